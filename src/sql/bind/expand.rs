//! Spells out `COLUMNS('regex')`, `column_vector('regex')`, `* ILIKE 'pattern'`, `ORDER BY ALL`, and joins by name.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr,
    Ident, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr, Value, VisitMut,
    VisitorMut, WildcardAdditionalOptions, visit_expressions_mut,
};
use itertools::Itertools;
use regex::{Regex, RegexBuilder};

use super::flow;
use super::relations::Relations;
use super::scopes::Scopes;
use super::sugar::binary;
use super::visible::{Visible, selected};
use crate::error::{Error, Result};
use crate::text::{nearest, suggestion};

/// Inner queries are expanded first, so that their columns are known by name to the outer ones.
pub(super) struct Expander<'a> {
    pub relations: &'a Relations,
    pub scopes: Scopes,
    /// False if the statement's text holds no pattern, which saves copying its expressions.
    may_have_patterns: bool,
}

impl<'a> Expander<'a> {
    pub fn new(relations: &'a Relations, sql: &str) -> Self {
        let sql = sql.to_ascii_lowercase();
        let may_have_patterns =
            ["columns", "column_vector", "ilike"].iter().any(|word| sql.contains(word));
        Self { relations, scopes: Scopes::default(), may_have_patterns }
    }

    fn expand_order(&self, query: &mut Query) -> Result<()> {
        let Some(OrderByKind::Expressions(keys)) =
            query.order_by.as_mut().map(|order| &mut order.kind)
        else {
            return Ok(());
        };
        if let (SetExpr::Select(select), true) = (&*query.body, self.may_have_patterns) {
            let each = |key: &OrderByExpr| {
                let copies = self.copies(&key.expr, select)?.into_iter();
                Ok(copies.map(|(expr, _)| OrderByExpr { expr, ..key.clone() }).collect_vec())
            };
            *keys = keys.iter().map(each).flatten_ok().collect::<Result<_>>()?;
        }
        if let [all @ OrderByExpr { expr: Expr::Identifier(word), .. }] = &keys[..]
            && word.quote_style.is_none()
            && word.value.eq_ignore_ascii_case("all")
        {
            let key = |place: usize| OrderByExpr {
                expr: Expr::value(Value::Number(place.to_string(), false)),
                ..all.clone()
            };
            *keys = (1..=self.width(&query.body)?).map(key).collect();
        }
        Ok(())
    }
}

impl VisitorMut for Expander<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.scopes.enter(query);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(if self.may_have_patterns { self.expand(select) } else { Ok(()) })
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(self.expand_order(query))?;
        flow(self.spell_out_joins(query))?;
        self.scopes.leave(query);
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
            crate::sql::call::text(text)
        }
        _ => None,
    }
}

/// Calls `change` on each part of `expr`. Subqueries were expanded before, and have nothing left.
fn rewrite(
    expr: &mut impl VisitMut,
    mut change: impl FnMut(&mut Expr) -> Result<()>,
) -> Result<()> {
    visit_expressions_mut(expr, |part| flow(change(part))).break_value().map_or(Ok(()), Err)
}

impl Expander<'_> {
    fn expand(&self, select: &mut Select) -> Result<()> {
        let mut items = Vec::new();
        for item in &select.projection {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, None),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
                SelectItem::Wildcard(
                    options @ WildcardAdditionalOptions { opt_ilike: Some(like), .. },
                ) => {
                    let pattern = like
                        .pattern
                        .split('%')
                        .map(|part| part.split('_').map(regex::escape).join("."))
                        .join(".*");
                    let (_, columns) = self.matching(&format!("(?is)^{pattern}$"), select)?;
                    items.extend(selected(columns, options)?);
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
        let both = |left, right| {
            binary(Expr::Nested(Box::new(left)), BinaryOperator::And, Expr::Nested(Box::new(right)))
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
