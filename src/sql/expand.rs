//! Spells out `COLUMNS('regex')`, `column_vector('regex')` and `* ILIKE 'pattern'`, and `ORDER BY ALL`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr,
    Ident, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, Value, VisitMut,
    VisitorMut, WildcardAdditionalOptions, visit_expressions_mut,
};
use itertools::Itertools;
use regex::{Regex, RegexBuilder};

use super::prepare::Relations;
use super::visible::Visible;
use crate::error::{Error, Result};
use crate::text::{nearest, suggestion};

/// Whether a statement's text may hold any of these, which saves a pass over most statements.
pub(super) fn may_apply(sql: &str) -> bool {
    let sql = sql.to_ascii_lowercase();
    ["columns", "column_vector", "ilike", "all"].iter().any(|word| sql.contains(word))
}

/// Inner queries are expanded first, so that their columns are known by name to the outer ones.
pub(super) struct Expander<'a> {
    pub relations: &'a Relations,
    /// For each enclosing query, its `WITH` clauses, and how many of those are expanded.
    pub scopes: Vec<(Vec<ast::Cte>, usize)>,
}

impl VisitorMut for Expander<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.scopes.push((query.with.iter().flat_map(|with| with.cte_tables.clone()).collect(), 0));
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        self.expand(select).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let (SetExpr::Select(select), Some(OrderByKind::Expressions(keys))) =
            (&*query.body, query.order_by.as_mut().map(|order| &mut order.kind))
        {
            let each = |key: &OrderByExpr| {
                Ok(self
                    .copies(&key.expr, select)?
                    .into_iter()
                    .map(|(expr, _)| OrderByExpr { expr, ..key.clone() })
                    .collect_vec())
            };
            *keys = keys
                .iter()
                .map(each)
                .flatten_ok()
                .collect::<Result<_>>()
                .map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
        }
        if let Some(OrderByKind::Expressions(keys)) =
            query.order_by.as_mut().map(|order| &mut order.kind)
            && let [all @ OrderByExpr { expr: Expr::Identifier(word), .. }] = &keys[..]
            && word.quote_style.is_none()
            && word.value.eq_ignore_ascii_case("all")
        {
            let width =
                self.width(&query.body).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
            let key = |place: usize| OrderByExpr {
                expr: Expr::value(Value::Number(place.to_string(), false)),
                ..all.clone()
            };
            *keys = (1..=width).map(key).collect();
        }
        self.scopes.pop();
        if let Some((tables, expanded)) = self.scopes.last_mut() {
            tables.get_mut(*expanded).into_iter().for_each(|table| *table.query = query.clone());
            *expanded += 1;
        }
        ControlFlow::Continue(())
    }
}

/// The pattern that `expr` calls `function` with, if it does. `*` matches every name.
fn pattern_of(expr: &Expr, function: &str) -> Option<String> {
    let Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expr
    else {
        return None;
    };
    match &list.args[..] {
        _ if !name.to_string().eq_ignore_ascii_case(function) => None,
        [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] => Some(String::new()),
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(text @ Expr::Value(_)))] => {
            super::call::text(text)
        }
        _ => None,
    }
}

/// Calls `change` on each part of `expr`. Subqueries were expanded before, and have nothing left.
fn rewrite(
    expr: &mut impl VisitMut,
    mut change: impl FnMut(&mut Expr) -> Result<()>,
) -> Result<()> {
    visit_expressions_mut(expr, |part| {
        change(part).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })
    .break_value()
    .map_or(Ok(()), Err)
}

impl Expander<'_> {
    fn expand(&self, select: &mut Select) -> Result<()> {
        let mut items = Vec::new();
        for item in &select.projection {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
                SelectItem::Wildcard(WildcardAdditionalOptions {
                    opt_ilike: Some(like), ..
                }) => {
                    let pattern = like
                        .pattern
                        .split('%')
                        .map(|part| part.split('_').map(regex::escape).join("."))
                        .join(".*");
                    items.extend(
                        self.matching(&format!("(?is)^{pattern}$"), select)?
                            .1
                            .iter()
                            .map(|column| SelectItem::UnnamedExpr(column.expr())),
                    );
                    continue;
                }
                SelectItem::QualifiedWildcard(
                    _,
                    WildcardAdditionalOptions { opt_ilike: Some(_), .. },
                ) => {
                    return Err(Error::statement(
                        "ILIKE cannot follow a table's name and *\n  hint: use COLUMNS('regex')",
                    ));
                }
                other => {
                    items.push(other.clone());
                    continue;
                }
            };
            let is_alone = select.projection.len() == 1;
            items.extend(self.copies(expr, select)?.into_iter().map(|(copy, matched)| {
                let name = match (matched, alias) {
                    (Some((regex, name)), Some(alias)) => {
                        Some(Ident::with_quote('"', fill_in(&alias.value, &regex, &name)))
                    }
                    // Two aggregates of the same columns could not both take the columns' names.
                    (Some((_, name)), None)
                        if is_alone && pattern_of(expr, "columns").is_none() =>
                    {
                        Some(Ident::with_quote('"', name))
                    }
                    (None, None) if pattern_of(expr, "column_vector").is_some() => {
                        Some(Ident::with_quote('"', expr.to_string()))
                    }
                    (_, alias) => alias.cloned(),
                };
                name.map_or(SelectItem::UnnamedExpr(copy.clone()), |alias| {
                    SelectItem::ExprWithAlias { expr: copy, alias }
                })
            }));
        }
        select.projection = items;
        let copies = |expr: &Expr| {
            Ok::<_, Error>(
                self.copies(expr, select)?.into_iter().map(|(copy, _)| copy).collect_vec(),
            )
        };
        let both = |left, right| Expr::BinaryOp {
            left: Box::new(Expr::Nested(Box::new(left))),
            op: BinaryOperator::And,
            right: Box::new(Expr::Nested(Box::new(right))),
        };
        let all = |condition: &Option<Expr>| {
            Ok::<_, Error>(
                condition
                    .as_ref()
                    .map(copies)
                    .transpose()?
                    .and_then(|copies| copies.into_iter().tree_reduce(both)),
            )
        };
        let (selection, having) = (all(&select.selection)?, all(&select.having)?);
        if let GroupByExpr::Expressions(keys, modifiers) = &select.group_by {
            select.group_by = GroupByExpr::Expressions(
                keys.iter().map(copies).flatten_ok().try_collect()?,
                modifiers.clone(),
            );
        }
        (select.selection, select.having) = (selection, having);
        Ok(())
    }

    /// `expr` once for each column that its `COLUMNS` matches, with that column's name, or else just once.
    #[allow(clippy::type_complexity, reason = "the comment above reads better than an alias would")]
    fn copies(&self, expr: &Expr, select: &Select) -> Result<Vec<(Expr, Option<(Regex, String)>)>> {
        let (mut expr, mut patterns) = (expr.clone(), Vec::new());
        rewrite(&mut expr, |part| {
            patterns.extend(pattern_of(part, "columns"));
            if let (
                Some(pattern),
                Expr::Function(ast::Function { args: FunctionArguments::List(list), .. }),
            ) = (pattern_of(part, "column_vector"), part)
            {
                let (_, columns) = self.matching(&pattern, select)?;
                let names =
                    serde_json::Value::from_iter(columns.iter().map(|column| &*column.name))
                        .to_string();
                let arguments = [Expr::value(Value::SingleQuotedString(names))]
                    .into_iter()
                    .chain(columns.iter().map(Visible::expr));
                list.args = arguments
                    .map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)))
                    .collect();
            }
            Ok(())
        })?;
        let (regex, columns) = match patterns.iter().all_equal_value() {
            Ok(pattern) => self.matching(pattern, select)?,
            Err(_) if patterns.is_empty() => return Ok(vec![(expr, None)]),
            Err(_) => {
                return Err(Error::statement(
                    "an expression can have only one pattern in COLUMNS(...)",
                ));
            }
        };
        let copy = |column: Visible| {
            let mut copy = expr.clone();
            rewrite(&mut copy, |part| {
                if pattern_of(part, "columns").is_some() {
                    *part = column.expr();
                }
                Ok(())
            })?;
            Ok((copy, Some((regex.clone(), column.name))))
        };
        columns.into_iter().map(copy).collect()
    }

    fn matching(&self, pattern: &str, select: &Select) -> Result<(Regex, Vec<Visible>)> {
        let regex = RegexBuilder::new(pattern)
            .build()
            .map_err(|error| Error::statement(error.to_string()))?;
        let (matching, others): (Vec<_>, Vec<_>) =
            self.visible(select)?.into_iter().partition(|column| regex.is_match(&column.name));
        if matching.is_empty() {
            let near = nearest(
                pattern.trim_matches(['^', '$']),
                others.iter().map(|column| &*column.name),
            );
            return Err(Error::statement(format!(
                "no column matches '{pattern}'{}",
                suggestion(&near)
            )));
        }
        Ok((regex, matching))
    }
}

/// `alias` with `\0` as the column's name, and `\1` and so on as the pattern's groups.
fn fill_in(alias: &str, regex: &Regex, name: &str) -> String {
    let groups = regex.captures(name);
    let group = |number: usize| {
        if number == 0 {
            name
        } else {
            groups.as_ref().and_then(|groups| groups.get(number)).map_or("", |found| found.as_str())
        }
    };
    let filled = (0..10)
        .fold(alias.to_owned(), |text, number| text.replace(&format!("\\{number}"), group(number)));
    if alias.contains('\\') { filled } else { format!("{alias}_{name}") }
}
