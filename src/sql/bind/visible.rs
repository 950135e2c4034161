//! The columns that a query can see, worked out before the query is planned.

use datafusion::sql::sqlparser::ast::{
    self, ExcludeSelectItem, Expr, Ident, Select, SelectItem, SelectItemQualifiedWildcardKind,
    SetExpr, TableFactor, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::expand::Expander;
use crate::error::{Error, Result};
use crate::schema::{NameIndex, fold};
use crate::sql::table_functions::Relation;

/// A column that a query can see.
#[derive(Clone)]
pub(super) struct Visible {
    pub name: String,
    /// The table that it is a column of, if the query has several.
    pub table: Option<Ident>,
    /// What gives its value, if it is the key of a join by name and so of several tables.
    pub merged: Option<Expr>,
}

impl Visible {
    pub fn expr(&self) -> Expr {
        let name = Ident::with_quote('"', &self.name);
        let own = || {
            self.table.clone().map_or(Expr::Identifier(name.clone()), |table| {
                Expr::CompoundIdentifier(vec![table, name.clone()])
            })
        };
        self.merged.clone().unwrap_or_else(own)
    }

    /// It as an item of a select list.
    pub fn item(&self) -> SelectItem {
        match self.expr() {
            expr @ Expr::Function(_) => {
                SelectItem::ExprWithAlias { expr, alias: Ident::with_quote('"', &self.name) }
            }
            column => SelectItem::UnnamedExpr(column),
        }
    }
}

pub(super) fn index_of(columns: &[Visible]) -> NameIndex<'_> {
    NameIndex::new(columns.iter().map(|column| &*column.name))
}

/// The items that a `*` over `columns` stands for, with its `EXCLUDE`, `EXCEPT` and `REPLACE`.
pub(super) fn selected(
    columns: Vec<Visible>,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<SelectItem>> {
    if options.opt_rename.is_some() {
        return Err(Error::statement(
            "* RENAME is not supported\n  hint: exclude the column, and select it with AS",
        ));
    }
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => &names[..],
        None => &[],
    };
    let excepted = options
        .opt_except
        .iter()
        .flat_map(|except| [&except.first_element].into_iter().chain(&except.additional_elements));
    let (names, mut items) =
        (index_of(&columns), columns.iter().map(|column| Some(column.item())).collect_vec());
    for name in excluded.iter().filter_map(|name| name.0.last()?.as_ident()).chain(excepted) {
        items[names.require(&name.value)?] = None;
    }
    for replaced in options.opt_replace.iter().flat_map(|replace| &replace.items) {
        let at = names.require(&replaced.column_name.value)?;
        let alias = Ident::with_quote('"', &columns[at].name);
        items[at] = Some(SelectItem::ExprWithAlias { expr: replaced.expr.clone(), alias });
    }
    Ok(items.into_iter().flatten().collect())
}

impl Expander<'_> {
    pub fn visible(&self, select: &Select) -> Result<Vec<Visible>> {
        let mut from = select.from.clone();
        let is_one_table = matches!(&from[..], [only] if only.joins.is_empty());
        let mut visible: Vec<Visible> =
            from.iter_mut().map(|from| self.joined(from)).flatten_ok().try_collect()?;
        visible.iter_mut().filter(|_| is_one_table).for_each(|column| column.table = None);
        Ok(visible)
    }

    /// The columns of one `FROM` item.
    pub fn columns_of(&self, factor: &mut TableFactor) -> Result<Vec<Visible>> {
        let (names, own_name, alias) = match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins);
            }
            TableFactor::Derived { subquery, alias, .. } => {
                (self.output(&subquery.body)?, None, alias)
            }
            TableFactor::Table { name, alias, args: None, .. } => {
                match (self.scopes.find(name), self.relations.get(&name.to_string())) {
                    (Some(clause), _) => (
                        renamed(self.output(&clause.query.body)?, Some(&clause.alias)),
                        Some(clause.alias.name.clone()),
                        alias,
                    ),
                    (_, Some(bound)) => {
                        let names = match &bound.relation {
                            Relation::Merged(snapshot) => {
                                snapshot.model.names().map(str::to_owned).collect()
                            }
                            Relation::Other(table) => table
                                .schema()
                                .fields()
                                .iter()
                                .map(|field| field.name().clone())
                                .collect(),
                        };
                        (names, Some(Ident::with_quote('"', bound.qualifier().table())), alias)
                    }
                    _ => return Err(unknown_columns()),
                }
            }
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. }
                if !alias.columns.is_empty() =>
            {
                let column = |column: &ast::TableAliasColumnDef| Visible {
                    name: column.name.value.clone(),
                    table: Some(alias.name.clone()),
                    merged: None,
                };
                return Ok(alias.columns.iter().map(column).collect());
            }
            _ => return Err(unknown_columns()),
        };
        let table = alias.as_ref().map(|alias| alias.name.clone()).or(own_name);
        Ok(renamed(names, alias.as_ref())
            .into_iter()
            .map(|name| Visible { name, table: table.clone(), merged: None })
            .collect())
    }

    /// How many columns a query gives, which needs no names unless it has a `*`.
    pub fn width(&self, body: &SetExpr) -> Result<usize> {
        let is_one = |item: &SelectItem| {
            matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
        };
        match body {
            SetExpr::Select(select) if select.projection.iter().all(is_one) => {
                Ok(select.projection.len())
            }
            SetExpr::SetOperation { left, .. } => self.width(left),
            _ => Ok(self.output(body)?.len()),
        }
    }

    /// The names of the columns that a query gives.
    fn output(&self, body: &SetExpr) -> Result<Vec<String>> {
        use ast::SetQuantifier::{AllByName, ByName, DistinctByName};
        match body {
            SetExpr::Select(select) => select
                .projection
                .iter()
                .map(|item| self.names_of(item, select))
                .flatten_ok()
                .collect(),
            SetExpr::Query(query) => self.output(&query.body),
            SetExpr::SetOperation {
                left,
                right,
                set_quantifier: ByName | AllByName | DistinctByName,
                ..
            } => Ok([self.output(left)?, self.output(right)?]
                .concat()
                .into_iter()
                .unique_by(|name| fold(name).into_owned())
                .collect()),
            SetExpr::SetOperation { left, .. } => self.output(left),
            SetExpr::Values(values) => Ok((1..=values.rows.first().map_or(0, |row| row.len()))
                .map(|at| format!("column{at}"))
                .collect()),
            _ => Err(unknown_columns()),
        }
    }

    fn names_of(&self, item: &SelectItem, select: &Select) -> Result<Vec<String>> {
        let (columns, options) = match item {
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                return Ok(vec![name.value.clone()]);
            }
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                return Ok(parts.last().map(|name| name.value.clone()).into_iter().collect());
            }
            SelectItem::Wildcard(options) => (self.visible(select)?, options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => {
                let factors = select.from.iter().flat_map(|from| {
                    [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation))
                });
                let mut all: Vec<Visible> = factors
                    .map(|factor| self.columns_of(&mut factor.clone()))
                    .flatten_ok()
                    .try_collect()?;
                let wanted =
                    table.0.last().and_then(|part| part.as_ident()).map(|table| fold(&table.value));
                all.retain(|column| column.table.as_ref().map(|own| fold(&own.value)) == wanted);
                (all, options)
            }
            _ => return Err(unknown_columns()),
        };
        selected(columns, options)?
            .iter()
            .map(|item| self.names_of(item, select))
            .flatten_ok()
            .collect()
    }
}

fn unknown_columns() -> Error {
    Error::statement(
        "ALL, a pattern or a join by name needs the names of the columns in FROM\n  hint: name each column of a subquery or function, with AS",
    )
}

fn renamed(mut names: Vec<String>, alias: Option<&ast::TableAlias>) -> Vec<String> {
    names
        .iter_mut()
        .zip(alias.iter().flat_map(|alias| &alias.columns))
        .for_each(|(name, column)| name.clone_from(&column.name.value));
    names
}
