//! Finds the names that a statement uses.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, ExcludeSelectItem, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    JoinConstraint, ObjectName, ObjectNamePart, OneOrManyWithParens, Query, Select, SelectItem,
    SetExpr, SetQuantifier, Statement, TableAlias, TableFactor, TableWithJoins, Value, VisitorMut,
    WildcardAdditionalOptions,
};
use foldhash::HashSet;

use super::joins::constraint_of;
use crate::error::Error;
use crate::schema::fold;

/// A place where a statement has a column's name.
pub(super) enum Mention<'a> {
    /// Perhaps after a table's name, and perhaps before those of struct fields.
    Reference(&'a mut [Ident]),
    Alias(&'a mut Ident),
    /// A struct's field, after a subscript or a bracket.
    Field(&'a mut Ident),
}

/// Hands every mention of a column to `found`.
pub(super) struct Mentions<F> {
    found: F,
    /// Whether the statement uses columns without naming them.
    pub uses_all: bool,
    /// Whether it matches the columns of two relations by their names.
    pub matches_by_name: bool,
    /// The tables whose columns it renames by position.
    pub with_column_aliases: Vec<String>,
    /// The folded names of tables and their aliases.
    pub qualifiers: HashSet<String>,
}

impl<F: FnMut(Mention<'_>)> Mentions<F> {
    pub fn new(found: F) -> Self {
        Self {
            found,
            uses_all: false,
            matches_by_name: false,
            with_column_aliases: Vec::new(),
            qualifiers: HashSet::default(),
        }
    }

    fn reference(&mut self, ident: &mut Ident) {
        (self.found)(Mention::Reference(std::slice::from_mut(ident)));
    }

    fn name(&mut self, name: &mut ObjectName) {
        if let Some(ObjectNamePart::Identifier(last)) = name.0.last_mut() {
            self.reference(last);
        }
    }

    fn table_alias(&mut self, alias: &mut TableAlias) {
        self.qualifiers.insert(fold(&alias.name.value).into_owned());
        alias.columns.iter_mut().for_each(|column| (self.found)(Mention::Alias(&mut column.name)));
    }

    fn joins(&mut self, from: &mut TableWithJoins) {
        for constraint in
            from.joins.iter_mut().filter_map(|join| constraint_of(&mut join.join_operator))
        {
            match constraint {
                JoinConstraint::Using(names) => names.iter_mut().for_each(|name| self.name(name)),
                JoinConstraint::Natural => (self.uses_all, self.matches_by_name) = (true, true),
                JoinConstraint::On(_) | JoinConstraint::None => {}
            }
        }
    }

    fn wildcard(&mut self, options: &mut WildcardAdditionalOptions) {
        self.uses_all = true;
        match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => self.name(name),
            Some(ExcludeSelectItem::Multiple(names)) => {
                names.iter_mut().for_each(|name| self.name(name))
            }
            None => {}
        }
        let excepted = options.opt_except.iter_mut().flat_map(|except| {
            [&mut except.first_element].into_iter().chain(&mut except.additional_elements)
        });
        let replaced = options
            .opt_replace
            .iter_mut()
            .flat_map(|replace| &mut replace.items)
            .map(|item| &mut item.column_name);
        excepted.chain(replaced).for_each(|ident| self.reference(ident));
    }
}

impl<F: FnMut(Mention<'_>)> VisitorMut for Mentions<F> {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        self.uses_all |=
            matches!(statement, Statement::Update(_) | Statement::Delete(_) | Statement::Merge(_));
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.uses_all |= !query.pipe_operators.is_empty();
        let mut body = &*query.body;
        while let SetExpr::SetOperation { left, set_quantifier, .. } = body {
            use SetQuantifier::{AllByName, ByName, DistinctByName};
            self.matches_by_name |= matches!(set_quantifier, ByName | AllByName | DistinctByName);
            body = left;
        }
        query
            .with
            .iter_mut()
            .flat_map(|with| &mut with.cte_tables)
            .for_each(|table| self.table_alias(&mut table.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        select.from.iter_mut().for_each(|from| self.joins(from));
        for item in &mut select.projection {
            match item {
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    self.wildcard(options)
                }
                SelectItem::ExprWithAlias { alias, .. } => (self.found)(Mention::Alias(alias)),
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Table { name, alias, .. } => {
                self.qualifiers.extend(
                    name.0
                        .iter()
                        .filter_map(|part| Some(fold(&part.as_ident()?.value).into_owned())),
                );
                if alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()) {
                    self.with_column_aliases.push(name.to_string());
                }
                alias.iter_mut().for_each(|alias| self.table_alias(alias));
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.joins(table_with_joins);
                self.uses_all |= alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
                alias.iter_mut().for_each(|alias| self.table_alias(alias));
            }
            TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. }
            | TableFactor::Function { alias: Some(alias), .. } => self.table_alias(alias),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Identifier(ident) => self.reference(ident),
            Expr::CompoundIdentifier(parts) => (self.found)(Mention::Reference(parts)),
            // DataFusion takes only text for a field there.
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for step in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(field)) = step {
                        (self.found)(Mention::Field(field));
                        if field.quote_style == Some('\'') {
                            *step = AccessExpr::Dot(Expr::value(Value::SingleQuotedString(
                                field.value.clone(),
                            )));
                        }
                    }
                }
            }
            Expr::Wildcard(_) | Expr::QualifiedWildcard(..) => self.uses_all = true,
            Expr::Lambda(lambda) => {
                let parameters = match &mut lambda.params {
                    OneOrManyWithParens::One(only) => std::slice::from_mut(only),
                    OneOrManyWithParens::Many(all) => all,
                };
                parameters
                    .iter_mut()
                    .for_each(|parameter| (self.found)(Mention::Alias(&mut parameter.name)));
            }
            Expr::Function(function) => {
                let FunctionArguments::List(list) = &function.args else {
                    return ControlFlow::Continue(());
                };
                let is_count = function.name.to_string().eq_ignore_ascii_case("count");
                self.uses_all |= list.args.iter().any(|argument| match argument {
                    FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => !is_count,
                    FunctionArg::Unnamed(other) => !matches!(other, FunctionArgExpr::Expr(_)),
                    _ => false,
                });
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
