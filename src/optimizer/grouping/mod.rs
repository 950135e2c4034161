//! `GROUP BY` without hashing, where the keys are dictionary codes or integers of a small range.
//!
//! [`GroupByCodes`] stands in front of DataFusion's partial aggregation, and passes on the batches
//! that it cannot handle. The final aggregation merges the states from both.

mod codes;
mod groups;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, Partitioning, PlanProperties,
    replace_children_if_necessary,
};
use futures::{StreamExt, TryStreamExt, future, stream};
use parking_lot::Mutex;

use self::groups::Groups;
use crate::exec::{ExecRef, UnaryOperator};
use crate::scan::hints::with_dictionaries;
use crate::scan::plan::dictionary::{decoded, is_text};

/// A faster replacement for `aggregate`, if it is a partial aggregation directly above a scan.
pub(super) fn by_codes(aggregate: &AggregateExec) -> Option<ExecRef> {
    let (keys, schema) = (aggregate.group_expr(), aggregate.input().schema());
    // States of a fixed size keep the groups small enough to stay outside the memory pool.
    let is_simple = |function: &Arc<AggregateFunctionExpr>| {
        function.groups_accumulator_supported()
            && function.order_bys().is_empty()
            && function
                .state_fields()
                .is_ok_and(|state| state.iter().all(|field| field.data_type().is_primitive()))
    };
    let applies = *aggregate.mode() == AggregateMode::Partial
        && (keys.is_single() && !keys.is_empty())
        && aggregate.limit_options().is_none()
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.aggr_expr().iter().all(is_simple);
    if !applies {
        return None;
    }
    let mut texts = Vec::new();
    let mut others: Vec<_> = aggregate.filter_expr().iter().flatten().cloned().collect();
    others.extend(aggregate.aggr_expr().iter().flat_map(|function| function.expressions()));
    for (key, _) in keys.expr() {
        match (key.data_type(&schema).ok()?, key.downcast_ref::<Column>()) {
            (text, Some(column)) if is_text(&text) => texts.push(column.index()),
            (other, _) if codes::is_code(&other) => others.push(Arc::clone(key)),
            _ => return None,
        }
    }
    if others.iter().flat_map(collect_columns).any(|column| texts.contains(&column.index())) {
        return None;
    }
    Some(GroupByCodes(aggregate.clone()).over(with_dictionaries(aggregate.input(), &texts)?))
}

/// Runs the wrapped aggregation on an input whose text keys are dictionaries.
#[derive(Debug, Clone)]
pub(crate) struct GroupByCodes(pub AggregateExec);

impl UnaryOperator for GroupByCodes {
    const NAME: &str = "GroupByCodes";

    fn properties(&self, input: &ExecRef) -> Arc<PlanProperties> {
        let partitions = input.properties().partitioning.partition_count();
        let of_aggregate = PlanProperties::clone(self.0.properties());
        Arc::new(of_aggregate.with_partitioning(Partitioning::UnknownPartitioning(partitions)))
    }

    fn show(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, before ", Self::NAME)?;
        self.0.fmt_as(format, f)
    }

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let groups = Arc::new(Mutex::new(Groups::new(&self.0)?));
        let (taker, plain) = (Arc::clone(&groups), self.0.input().schema());
        let schema = Arc::clone(&plain);
        let offer = move |batch: RecordBatch| {
            if taker.lock().take(&batch)? {
                return Ok(None);
            }
            let columns = batch.columns().iter().zip(schema.fields());
            let columns = columns.map(|(array, field)| decoded(array, field.data_type()));
            Ok(Some(RecordBatch::try_new(Arc::clone(&schema), columns.collect::<Result<_, _>>()?)?))
        };
        let rest = input
            .execute(partition, Arc::clone(&context))?
            .try_filter_map(move |batch| future::ready(offer(batch)));
        let rest = Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&plain), rest));
        let rest = Arc::new(Once(Arc::clone(&plain), Mutex::new(Some(rest))));
        let rest = StreamingTableExec::try_new(plain, vec![rest], None, [], false, None)?;
        let hashed = replace_children_if_necessary(Arc::new(self.0.clone()), vec![Arc::new(rest)])?;
        let states_by_code = stream::once(async move { groups.lock().states().transpose() });
        let states = hashed.execute(0, context)?.chain(states_by_code.filter_map(future::ready));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.0.schema(), states)))
    }
}

/// A running stream as the input of a plan.
struct Once(SchemaRef, Mutex<Option<SendableRecordBatchStream>>);

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.1.lock().take().unwrap_or_else(|| {
            let spent = stream::iter([internal_err!("a stream was read twice")]);
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.0), spent))
        })
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Once")
    }
}
