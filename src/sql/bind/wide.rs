//! Finds a selection of many columns of one table, and swaps it for that table's packed struct.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, OrderByKind, Query,
    SelectItem, SetExpr, WildcardAdditionalOptions, visit_expressions,
};
use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;

use super::relations::Relations;
use crate::error::Result;
use crate::schema::fold;
use crate::table::{MergedTable, PACKED, PackedOutput, PackedTable, Snapshot};

/// Below this many columns the planner is quick enough.
const WIDE: usize = 100;

pub(super) struct Selection {
    /// The key of the table.
    pub relation: String,
    /// With positions among all the table's columns.
    outputs: Vec<PackedOutput>,
}

impl Selection {
    /// The table that has the struct, and the columns with these ids beside it.
    pub fn into_table<'a>(
        mut self,
        snapshot: &Arc<Snapshot>,
        named: Vec<u32>,
        spelling: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<PackedTable> {
        let (count, mut ids) = (named.len(), IndexSet::<u32, RandomState>::from_iter(named));
        for position in self.outputs.iter_mut().flat_map(|output| &mut output.columns) {
            *position = ids.insert_full(snapshot.model.columns()[*position]).0;
        }
        let view = MergedTable::view(Arc::clone(snapshot), &Vec::from_iter(ids), spelling)?;
        Ok(PackedTable::new(view, count, self.outputs)?)
    }
}

/// The selection of `statement`, if it is a query of that kind. The rest of the query stays as it is.
pub(super) fn pack(statement: &mut Statement, relations: &Relations) -> Option<Selection> {
    match statement {
        Statement::Explain(explain) => pack(&mut explain.statement, relations),
        Statement::Statement(inner) => match &mut **inner {
            ast::Statement::Query(query) => pack_query(query, relations),
            _ => None,
        },
        _ => None,
    }
}

fn pack_query(query: &mut Query, relations: &Relations) -> Option<Selection> {
    let SetExpr::Select(select) = &mut *query.body else { return None };
    let [from] = &select.from[..] else { return None };
    let ast::TableFactor::Table { name, alias, .. } = &from.relation else { return None };
    let relation = name.to_string();
    let model = &relations.get(&relation)?.snapshot()?.model;
    // A subquery could name the same table, and would find the struct in it.
    let mut mentions = 0;
    _ = ast::visit_relations(&**select, |other| {
        mentions += usize::from(other == name);
        ControlFlow::<()>::Continue(())
    });
    let is_plain = model.columns().len() >= WIDE
        && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
        && matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && (from.joins.is_empty()
            && query.with.is_none()
            && query.pipe_operators.is_empty()
            && mentions == 1)
        && (select.distinct.is_none()
            && select.having.is_none()
            && select.qualify.is_none()
            && select.into.is_none());
    let items = &select.projection;
    let is_star = matches!(&items[..], [SelectItem::Wildcard(options)] if *options == WildcardAdditionalOptions::default());
    let columns = || {
        items
            .iter()
            .map(|item| parts(item).map_or(0, |(_, arguments)| arguments.len()))
            .sum::<usize>()
    };
    if !is_plain || !(is_star || columns() >= WIDE) {
        return None;
    }

    let own = |at: usize| PackedOutput {
        name: model.name(model.columns()[at]).to_owned(),
        columns: vec![at],
        vector: None,
    };
    let outputs: Vec<_> = if is_star {
        (0..model.columns().len()).map(own).collect()
    } else {
        let names = model.name_index().case_sensitive(false);
        let output = |item: &SelectItem| {
            let (alias, mut arguments) = parts(item)?;
            let vector = if arguments.len() > 1 {
                Some(crate::sql::call::text(arguments.remove(0))?)
            } else {
                None
            };
            let position = |expr: &Expr| {
                if let Expr::Identifier(name) = expr { names.find(&name.value) } else { None }
            };
            let columns: Vec<_> = arguments.into_iter().map(position).collect::<Option<_>>()?;
            Some(PackedOutput {
                name: alias.map_or_else(|| own(columns[0]).name, str::to_owned),
                columns,
                vector,
            })
        };
        items
            .iter()
            .map(output)
            .collect::<Option<Vec<_>>>()
            .filter(|all| all.iter().map(|output| &output.name).all_unique())?
    };

    // An order by position, or by an alias, needs the select list as it was written.
    let is_renamed = |output: &&PackedOutput| {
        output.vector.is_some() || output.name != model.name(model.columns()[output.columns[0]])
    };
    let aliases: HashSet<_> =
        outputs.iter().filter(is_renamed).map(|output| fold(&output.name)).collect();
    let needs_list = match query.order_by.as_ref().map(|order| &order.kind) {
        None => false,
        Some(OrderByKind::All(_)) => true,
        Some(OrderByKind::Expressions(keys)) => keys.iter().any(|key| {
            let find_alias = |part: &Expr| match part {
                Expr::Identifier(name) if aliases.contains(&fold(&name.value)) => {
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            };
            matches!(key.expr, Expr::Value(_))
                || visit_expressions(&key.expr, find_alias).is_break()
        }),
    };
    drop(aliases);
    (!needs_list).then(|| {
        select.projection =
            vec![SelectItem::UnnamedExpr(Expr::Identifier(Ident::with_quote('"', PACKED)))];
        Selection { relation, outputs }
    })
}

/// An item's alias, and the arguments of its `column_vector` or else its one expression.
fn parts(item: &SelectItem) -> Option<(Option<&str>, Vec<&Expr>)> {
    let (expr, alias) = match item {
        SelectItem::UnnamedExpr(expr) => (expr, None),
        SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value.as_str())),
        _ => return None,
    };
    match expr {
        Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            over: None,
            ..
        }) if name.to_string().eq_ignore_ascii_case("column_vector") && list.args.len() > 1 => {
            let arguments = list.args.iter().map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                _ => None,
            });
            Some((alias, arguments.collect::<Option<_>>()?))
        }
        _ => Some((alias, vec![expr])),
    }
}
