//! Finds a statement's equalities between a name and a constant.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, VisitorMut};

use crate::discover::PrefetchHint;
use crate::error::Error;

impl VisitorMut for PrefetchHint {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let (column, values) = match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Eq, right } => {
                (left, std::slice::from_ref(&**right))
            }
            Expr::InList { expr, list, negated: false } => (expr, &list[..]),
            _ => return ControlFlow::Continue(()),
        };
        let name = match &**column {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.last(),
            _ => None,
        };
        let constant = |value: &Expr| match value {
            Expr::Value(_) => crate::sql::call::text(value),
            Expr::TypedString(typed) => typed.value.value.clone().into_string(),
            _ => None,
        };
        if let Some(name) = name {
            values.iter().filter_map(constant).for_each(|value| self.add(&name.value, &value));
        }
        ControlFlow::Continue(())
    }
}
