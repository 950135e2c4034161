//! Recognises the queries that only pick many columns of one table, and filter, sort or limit rows.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, OrderByExpr, OrderByKind, Query,
    SelectItem, SetExpr, Value, WildcardAdditionalOptions,
};
use foldhash::HashMap;
use itertools::Itertools;

use super::functions::Relation;
use super::planner::tag_of;
use super::prepare::Opened;
use crate::schema::fold;
use crate::table::Snapshot;

/// Below this many columns the planner is quick enough.
const WIDE: usize = 100;

pub(super) struct Plain<'a> {
    pub snapshot: &'a Arc<Snapshot>,
    /// `None` for `*`.
    pub outputs: Option<Vec<Output>>,
    pub order: Vec<(u32, SortOptions)>,
    /// The query with a constant for its columns and no order, which leaves its filter and limit.
    pub rest: Query,
}

pub(super) struct Output {
    pub name: String,
    /// Just one, unless it is a `column_vector`.
    pub columns: Vec<u32>,
    /// The first argument of a `column_vector`.
    pub vector: Option<String>,
}

impl<'a> Plain<'a> {
    pub fn of(opened: &'a Opened<'_>, query: &Query) -> Option<Self> {
        let SetExpr::Select(select) = &*query.body else { return None };
        let [from] = &select.from[..] else { return None };
        let ast::TableFactor::Table { alias, .. } = &from.relation else { return None };
        let (_, Relation::Merged(snapshot)) =
            opened.relations.get(tag_of(&from.relation)?)?.as_ref()?
        else {
            return None;
        };
        let is_plain = snapshot.model.columns().len() >= WIDE
            && alias.as_ref().is_none_or(|alias| alias.columns.is_empty())
            && matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty())
            && from.joins.is_empty()
            && select.distinct.is_none()
            && query.pipe_operators.is_empty();
        let items = &select.projection;
        let is_star = matches!(&items[..], [SelectItem::Wildcard(options)] if *options == WildcardAdditionalOptions::default());
        if !is_plain
            || !(is_star
                || items
                    .iter()
                    .map(|item| parts(item).map_or(0, |(_, arguments)| arguments.len()))
                    .sum::<usize>()
                    >= WIDE)
        {
            return None;
        }

        let mut rest = query.clone();
        if let SetExpr::Select(select) = &mut *rest.body {
            select.projection = vec![SelectItem::UnnamedExpr(Expr::value(Value::Boolean(true)))];
        }
        let names = Names(
            snapshot,
            snapshot.model.names().zip(snapshot.model.columns().iter().copied()).collect(),
        );
        let outputs = match is_star {
            true => None,
            false => Some(items.iter().map(|item| names.output(item)).collect::<Option<Vec<_>>>()?),
        };
        let shown = || outputs.iter().flatten();
        let key = |key: &OrderByExpr| {
            let (column, descending) = (names.column(&key.expr)?, key.options.asc == Some(false));
            // An alias would go before the table's column of that name.
            let name = fold(snapshot.model.name(column));
            let is_hidden = shown().any(|output| {
                fold(&output.name) == name
                    && (output.vector.is_some() || output.columns != [column])
            });
            let nulls_first = key.options.nulls_first.unwrap_or(descending);
            (!is_hidden).then_some((column, SortOptions { descending, nulls_first }))
        };
        let order = match rest.order_by.take().map(|order| order.kind) {
            None => Vec::new(),
            Some(OrderByKind::Expressions(keys))
                if opened.state.config_options().sql_parser.default_null_ordering
                    == "nulls_max" =>
            {
                keys.iter().map(key).collect::<Option<_>>()?
            }
            Some(_) => return None,
        };
        let is_unambiguous = shown().map(|output| &output.name).all_unique();
        is_unambiguous.then_some(Self { snapshot, outputs, order, rest })
    }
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

/// A table's columns by their exact names.
struct Names<'a>(&'a Snapshot, HashMap<&'a str, u32>);

impl Names<'_> {
    fn column(&self, expr: &Expr) -> Option<u32> {
        let Expr::Identifier(name) = expr else { return None };
        let in_any_case = || {
            let folded = fold(&name.value);
            let alike =
                self.1.iter().filter(|(own, _)| name.quote_style.is_none() && fold(own) == folded);
            alike.map(|(_, column)| column).exactly_one().ok()
        };
        self.1.get(name.value.as_str()).or_else(in_any_case).copied()
    }

    fn output(&self, item: &SelectItem) -> Option<Output> {
        let (alias, mut arguments) = parts(item)?;
        let vector = match arguments.len() {
            1 => None,
            _ => Some(super::call::text(arguments.remove(0))?),
        };
        let columns: Vec<u32> =
            arguments.into_iter().map(|expr| self.column(expr)).collect::<Option<_>>()?;
        let name = alias.unwrap_or(self.0.model.name(columns[0])).to_owned();
        Some(Output { name, columns, vector })
    }
}
