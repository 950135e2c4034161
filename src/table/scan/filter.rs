//! A scan's filters, sorted by what they can be used for.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, Literal};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::{
    is_volatile, snapshot_generation, snapshot_physical_expr,
};
use parking_lot::Mutex;

use super::plan::slot_schema;
use super::prune::Pruner;
use super::slots::Slot;
use crate::error::Result;

/// Whether a filter comes from a top-k, join or aggregate above, and changes as the query runs.
pub(super) fn is_dynamic(filter: &PhysicalExprRef) -> bool {
    filter.downcast_ref::<DynamicFilterPhysicalExpr>().is_some()
}

pub(super) struct Filter {
    pub schema: SchemaRef,
    /// These hold for all of a file's rows or for none.
    pub by_path: Vec<PhysicalExprRef>,
    /// Those on partition keys alone, where some files hold the key too.
    pub by_shared_keys: Vec<PhysicalExprRef>,
    /// Every row must pass this.
    required: Option<PhysicalExprRef>,
    /// Dynamic filters, which only save work, each with whether it is known to come from a top-k.
    optional: Vec<(PhysicalExprRef, bool)>,
    /// The dynamic filters' generation, and what followed from them then.
    current: Mutex<Option<(u64, Arc<Current>)>>,
}

/// The filters at one moment.
pub(super) struct Current {
    optional: Option<PhysicalExprRef>,
    all: Option<PhysicalExprRef>,
    schema: SchemaRef,
    pruner: std::sync::OnceLock<Option<Pruner>>,
}

impl Current {
    pub fn pruner(&self) -> Option<&Pruner> {
        self.pruner.get_or_init(|| Pruner::new(self.all.as_ref()?, &self.schema)).as_ref()
    }
}

impl Filter {
    pub fn new(
        conjuncts: Vec<PhysicalExprRef>,
        sorted_by: &[PhysicalExprRef],
        slots: &[Slot],
    ) -> Self {
        let (optional, fixed): (Vec<_>, Vec<_>) = conjuncts.into_iter().partition(is_dynamic);
        let (by_path, required): (Vec<_>, Vec<_>) = fixed.into_iter().partition(|filter| {
            !is_volatile(filter)
                && collect_columns(filter).iter().all(|column| slots[column.index()].is_of_path())
        });
        let is_on_keys = |filter: &&PhysicalExprRef| {
            !is_volatile(filter)
                && collect_columns(filter).iter().all(|column| slots[column.index()].path.is_some())
        };
        let is_top_k = |filter: &PhysicalExprRef| {
            !sorted_by.is_empty() && filter.children().into_iter().eq(sorted_by)
        };
        Self {
            schema: slot_schema(slots, |_| true),
            by_path,
            by_shared_keys: required.iter().filter(is_on_keys).cloned().collect(),
            required: conjunction_opt(required),
            optional: optional
                .into_iter()
                .map(|filter| (Arc::clone(&filter), is_top_k(&filter)))
                .collect(),
            current: Mutex::default(),
        }
    }

    pub fn has_top_k(&self) -> bool {
        self.optional.iter().any(|(_, is_top_k)| *is_top_k)
    }

    pub fn current(&self) -> Result<Arc<Current>> {
        let generation = self
            .optional
            .iter()
            .map(|(filter, _)| snapshot_generation(filter))
            .fold(0, u64::wrapping_add);
        let mut current = self.current.lock();
        if let Some((_, same)) = current.as_ref().filter(|(seen, _)| *seen == generation) {
            return Ok(Arc::clone(same));
        }
        let mut optional = Vec::new();
        for (filter, is_top_k) in &self.optional {
            let now = snapshot_physical_expr(Arc::clone(filter))?;
            let is_trivial = now
                .downcast_ref::<Literal>()
                .is_some_and(|value| *value.value() == ScalarValue::from(true));
            if !is_trivial && (*is_top_k || !may_be_from_aggregate(&now)) {
                optional.push(now);
            }
        }
        let all = conjunction_opt(self.required.iter().chain(&optional).cloned());
        let fresh = Current {
            optional: conjunction_opt(optional),
            all,
            schema: Arc::clone(&self.schema),
            pruner: Default::default(),
        };
        Ok(Arc::clone(&current.insert((generation, Arc::new(fresh))).1))
    }

    /// The rows of `batch` that pass, or `None` if there is nothing to test. `rest` counts down the
    /// batches for which optional filters are left out, after they did not earn their cost.
    pub fn test(
        &self,
        batch: impl FnOnce() -> Result<RecordBatch>,
        rest: &mut u32,
    ) -> Result<Option<BooleanBuffer>> {
        *rest = rest.saturating_sub(1);
        let optional = if self.optional.is_empty() || *rest > 0 {
            None
        } else {
            self.current()?.optional.clone()
        };
        if self.required.is_none() && optional.is_none() {
            return Ok(None);
        }
        let batch = batch()?;
        let required = self.required.as_ref().map(|filter| passing(filter, &batch)).transpose()?;
        // An optional filter may fail on rows that the required one removes. It is then of no use.
        let optional = optional.and_then(|filter| passing(&filter, &batch).ok());
        if optional.as_ref().is_some_and(|passed| passed.count_set_bits() * 2 > batch.num_rows()) {
            *rest = 16;
        }
        Ok(required.into_iter().chain(optional).reduce(|a, b| &a & &b))
    }
}

/// Whether a dynamic filter has the form `a < 1 OR b > 2` that `min` and `max` push down. Those
/// leave out aggregates that have seen only NULLs so far, as they have in files without the column,
/// and would skip the very rows that such an aggregate needs.
fn may_be_from_aggregate(filter: &PhysicalExprRef) -> bool {
    filter.downcast_ref::<BinaryExpr>().is_some_and(|binary| match binary.op() {
        Operator::Or => {
            may_be_from_aggregate(binary.left()) && may_be_from_aggregate(binary.right())
        }
        operator => matches!(operator, Operator::Lt | Operator::Gt),
    })
}

/// The rows for which `filter` is true.
pub(super) fn passing(filter: &PhysicalExprRef, batch: &RecordBatch) -> Result<BooleanBuffer> {
    if let Some(passed) = super::substring::passing(filter, batch) {
        return Ok(passed);
    }
    let verdicts = match filter.evaluate(batch)? {
        ColumnarValue::Array(verdicts) if verdicts.data_type().is_null() => {
            return Ok(BooleanBuffer::new_unset(batch.num_rows()));
        }
        ColumnarValue::Array(verdicts) => verdicts,
        ColumnarValue::Scalar(ScalarValue::Boolean(Some(true))) => {
            return Ok(BooleanBuffer::new_set(batch.num_rows()));
        }
        ColumnarValue::Scalar(_) => return Ok(BooleanBuffer::new_unset(batch.num_rows())),
    };
    let verdicts = as_boolean_array(&verdicts)?;
    Ok(verdicts
        .nulls()
        .map_or_else(|| verdicts.values().clone(), |nulls| verdicts.values() & nulls.inner()))
}
