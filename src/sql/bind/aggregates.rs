//! Plans a select list of many aggregates in linear time.
//!
//! Directly above an aggregation, DataFusion indexes all of its expressions anew for each item of
//! the list. With `HAVING true` between the two it does not, and the optimizer drops that filter.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Expr, Query, SelectItem, SetExpr, Value, VisitorMut};

use crate::error::Error;

const MANY_ITEMS: usize = 32;

pub(super) struct ManyAggregates<'a> {
    state: &'a SessionState,
    /// Inner queries are left alone, since a correlated one is planned by its shape.
    is_outermost: bool,
}

impl<'a> ManyAggregates<'a> {
    pub fn new(state: &'a SessionState) -> Self {
        Self { state, is_outermost: true }
    }

    fn is_aggregate(&self, item: &SelectItem) -> bool {
        let (SelectItem::UnnamedExpr(Expr::Function(call))
        | SelectItem::ExprWithAlias { expr: Expr::Function(call), .. }) = item
        else {
            return false;
        };
        let name = call.name.to_string().to_lowercase();
        call.over.is_none()
            && self.state.aggregate_functions().contains_key(&name)
            && !self.state.scalar_functions().contains_key(&name)
    }
}

impl VisitorMut for ManyAggregates<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if std::mem::take(&mut self.is_outermost)
            && let SetExpr::Select(select) = &mut *query.body
            && select.projection.len() >= MANY_ITEMS
            && select.projection.iter().any(|item| self.is_aggregate(item))
        {
            select.having.get_or_insert_with(|| Expr::value(Value::Boolean(true)));
        }
        ControlFlow::Continue(())
    }
}
