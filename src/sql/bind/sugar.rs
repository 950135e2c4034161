//! Rewrites the SQL that DataFusion lacks, or would get wrong in silence, into SQL that it knows.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, GroupByExpr, Select, SelectFlavor, SelectItem, TableFactor,
    UnaryOperator, Value, VisitorMut,
};
use itertools::Itertools;

use crate::error::Error;
use crate::schema::fold;

/// A longer chain of `OR`s is balanced.
const LONG_CHAIN: usize = 32;

pub(super) struct Sugar;

/// DataFusion would pass over these in silence.
fn refuse(clause: &str, hint: &str) -> ControlFlow<Error> {
    ControlFlow::Break(Error::statement(format!("{clause} is not supported\n  hint: {hint}")))
}

impl VisitorMut for Sugar {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        select.flavor = SelectFlavor::Standard;
        name_repeated_casts(&mut select.projection);
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            as_grouping_sets(keys);
        }
        match select {
            Select { prewhere: Some(_), .. } => refuse("PREWHERE", "use WHERE"),
            _ if !select.connect_by.is_empty() => refuse("CONNECT BY", "use WITH RECURSIVE"),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => {
                refuse("TABLESAMPLE", "use WHERE random() < 0.1")
            }
            TableFactor::Table { with_ordinality: true, .. } => {
                refuse("WITH ORDINALITY", "use row_number() OVER ()")
            }
            TableFactor::Table { partitions, .. } if !partitions.is_empty() => {
                refuse("PARTITION (...)", "filter on the keys in WHERE")
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        balance_ors(expr);
        if let Some(exact) = as_decimal(expr) {
            *expr = exact;
        }
        let (text, data_type) = match expr {
            // The parser takes a column called `user` for a function, which DataFusion does not have.
            // After a dot, `current_date` and its like are names too.
            Expr::Function(ast::Function { name, args: ast::FunctionArguments::None, .. }) => {
                let parts: Vec<_> =
                    name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                match &parts[..] {
                    [word]
                        if word.value.to_lowercase().ends_with("user")
                            || word.value.eq_ignore_ascii_case("current_catalog") =>
                    {
                        *expr = Expr::Identifier(word.clone())
                    }
                    [_, _, ..] => *expr = Expr::CompoundIdentifier(parts),
                    _ => {}
                }
                return ControlFlow::Continue(());
            }
            Expr::Function(ast::Function { args: ast::FunctionArguments::List(list), .. })
                if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)
                    && list.args.iter().any(|argument| argument.to_string() == "*") =>
            {
                return ControlFlow::Break(Error::statement(
                    "DISTINCT * cannot be aggregated\n  hint: count the rows of a SELECT DISTINCT * in a subquery",
                ));
            }
            Expr::TypedString(typed) => {
                (typed.value.value.clone().into_string(), &mut typed.data_type)
            }
            Expr::Cast { expr, data_type, .. } if matches!(**expr, Expr::Value(_)) => {
                (crate::sql::call::text(expr), data_type)
            }
            _ => return ControlFlow::Continue(()),
        };
        // A timestamp literal is in nanoseconds, which reach only from 1677 to 2262.
        let year = text.and_then(|text| text.trim_start().split_once('-')?.0.parse::<u32>().ok());
        if let (ast::DataType::Timestamp(precision @ None, _), Some(..=1677 | 2262..)) =
            (data_type, year)
        {
            *precision = Some(6);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        restore_precedence(expr);
        // Joins the names at the start of `t.s.tags[1]`, so that each is looked up in its own place.
        if let Expr::CompoundFieldAccess { root, access_chain } = expr
            && let Expr::Identifier(first) = &**root
        {
            let names = access_chain.iter().map_while(|step| match step {
                ast::AccessExpr::Dot(Expr::Identifier(name)) => Some(name),
                _ => None,
            });
            let names: Vec<_> = [first].into_iter().chain(names).cloned().collect();
            if names.len() > 1 {
                access_chain.drain(..names.len() - 1);
                **root = Expr::CompoundIdentifier(names);
            }
            if access_chain.is_empty() {
                *expr = (**root).clone();
            }
        }
        ControlFlow::Continue(())
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// DataFusion names a cast after its operand, and would refuse `SELECT x, x::DATE` as one name twice.
fn name_repeated_casts(items: &mut [SelectItem]) {
    fn operand(expr: &Expr) -> &Expr {
        match expr {
            Expr::Cast { expr, .. }
            | Expr::Nested(expr)
            | Expr::AtTimeZone { timestamp: expr, .. } => operand(expr),
            other => other,
        }
    }
    let unnamed = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) => Some(fold(&operand(expr).to_string()).into_owned()),
        _ => None,
    };
    let is_cast = |item: &SelectItem| {
        matches!(item, SelectItem::UnnamedExpr(Expr::Cast { .. } | Expr::AtTimeZone { .. }))
    };
    if !items.iter().any(is_cast) {
        return;
    }
    let uses = items.iter().filter_map(unnamed).counts();
    for item in items.iter_mut().filter(|item| is_cast(item)) {
        if unnamed(item).is_some_and(|name| uses[&name] > 1)
            && let SelectItem::UnnamedExpr(expr) = item
        {
            let alias = ast::Ident::with_quote('"', expr.to_string());
            *item = SelectItem::ExprWithAlias { expr: take(expr), alias };
        }
    }
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// Makes a long chain of `OR`s a shallow tree, which is planned in about linear time.
fn balance_ors(expr: &mut Expr) {
    fn earlier(expr: &Expr) -> Option<&Expr> {
        if let Expr::BinaryOp { left, op: BinaryOperator::Or, .. } = expr {
            Some(left)
        } else {
            None
        }
    }
    if std::iter::successors(earlier(expr), |expr| earlier(expr)).nth(LONG_CHAIN).is_none() {
        return;
    }
    let (mut rest, mut terms) = (take(expr), Vec::new());
    while let Expr::BinaryOp { left, op: BinaryOperator::Or, right } = rest {
        terms.push(*right);
        rest = *left;
    }
    terms.push(rest);
    let balanced = terms.into_iter().rev().tree_reduce(|a, b| binary(a, BinaryOperator::Or, b));
    balanced.into_iter().for_each(|balanced| *expr = balanced);
}

/// A whole number that is too long for 64 bits would be read as a float.
fn as_decimal(expr: &Expr) -> Option<Expr> {
    let unsigned =
        if let Expr::UnaryOp { op: UnaryOperator::Minus, expr } = expr { &**expr } else { expr };
    let Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) = unsigned else {
        return None;
    };
    let number = crate::sql::call::text(expr).filter(|_| (19..=76).contains(&digits.len()))?;
    let is_long = digits.bytes().all(|digit| digit.is_ascii_digit())
        && number.parse::<i64>().is_err()
        && number.parse::<u64>().is_err();
    is_long.then(|| Expr::Cast {
        kind: ast::CastKind::Cast,
        expr: Box::new(Expr::value(Value::SingleQuotedString(number))),
        data_type: ast::DataType::Decimal(ast::ExactNumberInfo::PrecisionAndScale(
            digits.len() as u64,
            0,
        )),
        array: false,
        format: None,
    })
}

/// The parser reads `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`. This lifts such an
/// `AND` or `OR` out of the operators that bind more tightly. One in brackets is never lifted.
fn restore_precedence(expr: &mut Expr) {
    let (operand, lifts_and) = match expr {
        Expr::IsDistinctFrom(_, right) | Expr::IsNotDistinctFrom(_, right) => (right, true),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => (expr, true),
        Expr::BinaryOp { op: BinaryOperator::And, right, .. } => (right, false),
        _ => return,
    };
    let (op, mut left, right) = match &mut **operand {
        Expr::BinaryOp { left, op: op @ BinaryOperator::Or, right } => {
            (op.clone(), take(left), take(right))
        }
        Expr::BinaryOp { left, op: op @ BinaryOperator::And, right } if lifts_and => {
            (op.clone(), take(left), take(right))
        }
        _ => return,
    };
    std::mem::swap(&mut **operand, &mut left);
    restore_precedence(expr);
    *expr = binary(take(expr), op, right);
}

/// Beside `ROLLUP`, a plain key would bring the columns that it determines into every grouping set.
fn as_grouping_sets(keys: &mut [Expr]) {
    let is_sets =
        |key: &Expr| matches!(key, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_));
    if keys.iter().any(is_sets) {
        for key in keys
            .iter_mut()
            .filter(|key| !is_sets(key) && !matches!(key, Expr::Value(_) | Expr::Tuple(_)))
        {
            *key = Expr::GroupingSets(vec![vec![take(key)]]);
        }
    }
}
