//! Spells out `USING` and `NATURAL` joins as joins with `ON`.
//!
//! The key of such a join is one column, with the value of whichever side has a row. DataFusion takes one
//! side's column for it, chosen by the tables' names, and finds it ambiguous in `WHERE`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    JoinConstraint, JoinOperator, OrderBy, Query, Select, SelectItem, SetExpr, TableAlias,
    TableFactor, TableWithJoins, Value, VisitMut, VisitorMut,
};
use itertools::Itertools;

use super::expand::Expander;
use super::sugar::binary;
use super::visible::{Visible, index_of, selected};
use crate::error::Result;
use crate::schema::fold;

pub(super) fn constraint_of(join: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match join {
        Join(on)
        | Inner(on)
        | Left(on)
        | LeftOuter(on)
        | Right(on)
        | RightOuter(on)
        | FullOuter(on)
        | CrossJoin(on)
        | Semi(on)
        | LeftSemi(on)
        | RightSemi(on)
        | Anti(on)
        | LeftAnti(on)
        | RightAnti(on)
        | StraightJoin(on)
        | AsOf { constraint: on, .. } => Some(on),
        _ => None,
    }
}

/// Calls `found` on each join in `from` that is by name.
fn joins_by_name(from: &mut TableWithJoins, found: &mut impl FnMut(&JoinOperator)) {
    let factors = [&mut from.relation]
        .into_iter()
        .chain(from.joins.iter_mut().map(|join| &mut join.relation));
    for factor in factors {
        if let TableFactor::NestedJoin { table_with_joins, alias: None } = factor {
            joins_by_name(table_with_joins, found);
        }
    }
    for join in &mut from.joins {
        if let Some(JoinConstraint::Using(_) | JoinConstraint::Natural) =
            constraint_of(&mut join.join_operator)
        {
            found(&join.join_operator);
        }
    }
}

impl Expander<'_> {
    pub fn spell_out_joins(&self, query: &mut Query) -> Result<()> {
        self.spell_out_in(&mut query.body, query.order_by.as_mut())
    }

    fn spell_out_in(&self, body: &mut SetExpr, order: Option<&mut OrderBy>) -> Result<()> {
        let select = match body {
            SetExpr::Select(select) => select,
            SetExpr::SetOperation { left, right, .. } => {
                return [left, right]
                    .into_iter()
                    .try_for_each(|side| self.spell_out_in(side, None));
            }
            _ => return Ok(()),
        };
        let (mut has_any, mut has_outer) = (false, false);
        let mut note = |join: &JoinOperator| {
            (has_any, has_outer) = (
                true,
                has_outer || !matches!(join, JoinOperator::Join(_) | JoinOperator::Inner(_)),
            );
        };
        select.from.iter_mut().for_each(|from| joins_by_name(from, &mut note));
        if !has_any {
            return Ok(());
        }
        let mut from = select.from.clone();
        from.iter_mut().enumerate().for_each(|(at, from)| name_subqueries(from, at));
        match from.iter_mut().map(|from| self.joined(from)).flatten_ok().try_collect() {
            Ok(columns) => {
                select.from = from;
                use_merged_keys(select, order, columns)
            }
            // Either side's key is right in an inner join, so that can be left to DataFusion.
            Err(_) if !has_outer => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The columns of a chain of joins, whose conditions it spells out.
    pub fn joined(&self, from: &mut TableWithJoins) -> Result<Vec<Visible>> {
        use JoinOperator::*;
        let mut left = self.columns_of(&mut from.relation)?;
        for join in &mut from.joins {
            let (mut right, kind) =
                (self.columns_of(&mut join.relation)?, join.join_operator.clone());
            let Some(constraint) = constraint_of(&mut join.join_operator) else {
                left.extend(right);
                continue;
            };
            if let JoinConstraint::On(condition) = constraint {
                _ = condition.visit(&mut MergedKeys::of(&left));
            }
            let keys = key_positions(constraint, &left, &right)?;
            if let JoinConstraint::Using(_) | JoinConstraint::Natural = constraint {
                let equal = keys
                    .iter()
                    .map(|(a, b)| binary(left[*a].expr(), BinaryOperator::Eq, right[*b].expr()));
                let all = equal.tree_reduce(|a, b| binary(a, BinaryOperator::And, b));
                *constraint = JoinConstraint::On(all.unwrap_or(Expr::value(Value::Boolean(true))));
            }
            match kind {
                Semi(_) | LeftSemi(_) | Anti(_) | LeftAnti(_) => {}
                RightSemi(_) | RightAnti(_) => left = right,
                _ => {
                    for (a, b) in keys.iter().sorted_by_key(|(_, b)| std::cmp::Reverse(*b)) {
                        let (own, other) = (left[*a].expr(), right.remove(*b).expr());
                        left[*a].merged = Some(match kind {
                            Right(_) | RightOuter(_) => other,
                            FullOuter(_) => coalesce(own, other),
                            _ => own,
                        });
                    }
                    left.extend(right);
                }
            }
        }
        Ok(left)
    }
}

/// Where each key of a join by name is, on the left and on the right.
fn key_positions(
    constraint: &JoinConstraint,
    left: &[Visible],
    right: &[Visible],
) -> Result<Vec<(usize, usize)>> {
    let positions = |names: &mut dyn Iterator<Item = &str>| {
        let sides = [index_of(left), index_of(right)];
        names
            .map(|name| Ok((sides[0].require(name)?, sides[1].require(name)?)))
            .collect::<Result<Vec<_>>>()
    };
    let keys = match constraint {
        JoinConstraint::Using(names) => positions(
            &mut names.iter().filter_map(|name| Some(&*name.0.last()?.as_ident()?.value)),
        )?,
        JoinConstraint::Natural => {
            let shared = index_of(left);
            positions(
                &mut right
                    .iter()
                    .map(|column| &*column.name)
                    .filter(|name| shared.find(name).is_some()),
            )?
        }
        JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
    };
    Ok(keys.into_iter().unique_by(|(_, right)| *right).collect())
}

/// A condition can name a subquery's column only if the subquery has a name.
fn name_subqueries(from: &mut TableWithJoins, number: usize) {
    let factors = [&mut from.relation]
        .into_iter()
        .chain(from.joins.iter_mut().map(|join| &mut join.relation));
    for (at, factor) in factors.enumerate() {
        if let TableFactor::Derived { alias: alias @ None, .. } = factor {
            *alias = Some(TableAlias {
                explicit: true,
                name: Ident::new(format!("subquery_{number}_{at}")),
                columns: Vec::new(),
                at: None,
            });
        }
    }
}

fn coalesce(a: Expr, b: Expr) -> Expr {
    let args = [a, b].map(|value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value))).into();
    Expr::Function(ast::Function {
        name: vec![Ident::new("coalesce")].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// Makes `*` and the keys' bare names mean the merged keys among `columns`.
fn use_merged_keys(
    select: &mut Select,
    order: Option<&mut OrderBy>,
    columns: Vec<Visible>,
) -> Result<()> {
    let mut keys = MergedKeys::of(&columns);
    let mut items = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => items.extend(selected(columns.clone(), &options)?),
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => items.push(match keys.find(&name) {
                Some(key) => key.item(),
                None => SelectItem::UnnamedExpr(Expr::Identifier(name)),
            }),
            other => items.push(other),
        }
    }
    select.projection = items;
    let from = std::mem::take(&mut select.from);
    _ = select.visit(&mut keys);
    select.from = from;
    // In ORDER BY, an alias goes before a column of its name.
    for item in &select.projection {
        if let SelectItem::ExprWithAlias { alias, .. } = item {
            keys.keys.retain(|key| fold(&key.name) != fold(&alias.value));
        }
    }
    order.into_iter().for_each(|order| _ = order.visit(&mut keys));
    Ok(())
}

/// Replaces the bare names of merged keys, except in subqueries, where they may mean other columns.
struct MergedKeys {
    keys: Vec<Visible>,
    subquery_depth: usize,
}

impl MergedKeys {
    fn of(columns: &[Visible]) -> Self {
        Self {
            keys: columns.iter().filter(|column| column.merged.is_some()).cloned().collect(),
            subquery_depth: 0,
        }
    }

    fn find(&self, name: &Ident) -> Option<&Visible> {
        index_of(&self.keys).find(&name.value).map(|at| &self.keys[at])
    }
}

impl VisitorMut for MergedKeys {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subquery_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.subquery_depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 0) = (&*expr, self.subquery_depth)
            && let Some(key) = self.find(name)
        {
            *expr = key.expr();
        }
        ControlFlow::Continue(())
    }
}
