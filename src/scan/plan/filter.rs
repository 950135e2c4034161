//! A scan's filters, sorted by what they can be used for.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, DynamicFilterPhysicalExpr, Literal};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::{
    is_volatile, snapshot_generation, snapshot_physical_expr,
};
use foldhash::HashMap;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::batches::batch_of;
use crate::error::Result;
use crate::scan::plan::dictionary::{DictionaryMemo, decoded, passing_by_entry};
use crate::scan::plan::predicate::Pruner;
use crate::scan::plan::slot_schema;
use crate::scan::plan::slots::Slot;

/// Whether a filter comes from a top-k, join or aggregate above, and changes as the query runs.
pub(crate) fn is_dynamic(filter: &PhysicalExprRef) -> bool {
    filter.downcast_ref::<DynamicFilterPhysicalExpr>().is_some()
}

pub(crate) struct Filter {
    pub schema: SchemaRef,
    /// Filters on file paths alone, which pass all of a file's rows or none.
    pub by_path: Vec<PhysicalExprRef>,
    /// Filters on partition keys alone, where some files also store the key as a column.
    pub by_shared_keys: Vec<PhysicalExprRef>,
    /// Every row must pass this.
    required: Option<PhysicalExprRef>,
    /// `required`, split into the filters that each read one text slot, and the rest.
    by_text: Vec<ByText>,
    rest: Option<PhysicalExprRef>,
    /// Dynamic filters, which only save work, each with whether it is known to come from a top-k.
    optional: Vec<(PhysicalExprRef, bool)>,
    /// The latest snapshot, with the generation of the dynamic filters that it was built from.
    current: Mutex<Option<(u64, Arc<FilterSnapshot>)>>,
}

/// The filters on a slot of text that no other filter reads.
struct ByText {
    slot: usize,
    /// Reads the slot as the only column of `schema`.
    filter: PhysicalExprRef,
    schema: SchemaRef,
}

/// Filter state that is carried from one batch of a run to the next.
#[derive(Default)]
pub(crate) struct FilterCache {
    /// How many more batches skip the optional filters, after those removed too few rows.
    pause: u32,
    verdicts: HashMap<usize, DictionaryMemo<Vec<bool>>>,
}

/// The filters at one moment.
pub(crate) struct FilterSnapshot {
    optional: Option<PhysicalExprRef>,
    all: Option<PhysicalExprRef>,
    schema: SchemaRef,
    pruner: std::sync::OnceLock<Option<Pruner>>,
}

impl FilterSnapshot {
    pub fn pruner(&self) -> Option<&Pruner> {
        self.pruner.get_or_init(|| Pruner::new(self.all.as_ref()?, &self.schema)).as_ref()
    }
}

impl Filter {
    pub fn new(
        conjuncts: Vec<PhysicalExprRef>,
        sorted_by: &[PhysicalExprRef],
        slots: &[Slot],
        trusts_pushdown: bool,
    ) -> Self {
        let (mut optional, fixed): (Vec<_>, Vec<_>) = conjuncts.into_iter().partition(is_dynamic);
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
        let (schema, mut rest) = (slot_schema(slots, |_| true), required.clone());
        // A join takes 0.0 and -0.0 for equal, and the filter that it pushes down does not.
        let is_float =
            |key: &&PhysicalExprRef| key.data_type(&schema).is_ok_and(|key| key.is_floating());
        optional.retain(|filter| {
            is_top_k(filter) || (trusts_pushdown && !filter.children().iter().any(is_float))
        });
        let mut by_text = Vec::new();
        for slot in slots.iter().positions(Slot::is_stored_text) {
            let reads = |filter: &&PhysicalExprRef| {
                collect_columns(filter).iter().any(|column| column.index() == slot)
            };
            let is_alone = |filter| !is_volatile(filter) && collect_columns(filter).len() == 1;
            let alone = Arc::new(Schema::new(vec![schema.field(slot).clone()]));
            if !optional.iter().any(|filter| reads(&filter))
                && rest.iter().filter(reads).all(is_alone)
                && let Some(filter) = conjunction_opt(rest.iter().filter(reads).cloned())
                && let Ok(filter) = reassign_expr_columns(filter, &alone)
            {
                rest.retain(|filter| !reads(&filter));
                by_text.push(ByText { slot, filter, schema: alone });
            }
        }
        Self {
            schema,
            by_text,
            rest: conjunction_opt(rest),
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

    /// The slots whose filters can be evaluated on a dictionary.
    pub fn dictionary_slots(&self) -> impl Iterator<Item = usize> {
        self.by_text.iter().map(|part| part.slot)
    }

    pub fn has_top_k(&self) -> bool {
        self.optional.iter().any(|(_, is_top_k)| *is_top_k)
    }

    pub fn current(&self) -> Result<Arc<FilterSnapshot>> {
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
        let fresh = FilterSnapshot {
            optional: conjunction_opt(optional),
            all,
            schema: Arc::clone(&self.schema),
            pruner: Default::default(),
        };
        Ok(Arc::clone(&current.insert((generation, Arc::new(fresh))).1))
    }

    /// Which of `rows` rows of the filter's slots pass, or `None` if there is nothing to test.
    pub fn test(
        &self,
        arrays: &[ArrayRef],
        rows: usize,
        cache: &mut FilterCache,
    ) -> Result<Option<BooleanBuffer>> {
        cache.pause = cache.pause.saturating_sub(1);
        let optional = if self.optional.is_empty() || cache.pause > 0 {
            None
        } else {
            self.current()?.optional.clone()
        };
        let plain = || {
            let arrays = arrays.iter().zip(self.schema.fields());
            let arrays = arrays.map(|(array, field)| decoded(array, field.data_type()));
            batch_of(&self.schema, arrays.try_collect()?, rows)
        };
        let required = self.required.as_ref().map(|whole| {
            // A part may fail on rows that an earlier part removes, so fall back to the whole.
            let in_parts = self.in_parts(arrays, rows, cache).ok().flatten();
            in_parts.map_or_else(|| passing(whole, &plain()?), Ok)
        });
        let required = required.transpose()?;
        // An optional filter may fail on rows that the required one removes. It is then of no use.
        let optional = optional.and_then(|filter| passing(&filter, &plain().ok()?).ok());
        if optional.as_ref().is_some_and(|passed| passed.count_set_bits() * 2 > rows) {
            cache.pause = 16;
        }
        Ok(required.into_iter().chain(optional).reduce(|a, b| &a & &b))
    }

    /// The rows that pass the required filters, if dictionaries offer a quicker way to find them.
    fn in_parts(
        &self,
        arrays: &[ArrayRef],
        rows: usize,
        cache: &mut FilterCache,
    ) -> Result<Option<BooleanBuffer>> {
        let dictionary = |part: &ByText| arrays[part.slot].as_dictionary_opt();
        if !self.by_text.iter().any(|part| dictionary(part).is_some()) {
            return Ok(None);
        }
        let mut passed = BooleanBuffer::new_set(rows);
        for part in &self.by_text {
            let ByText { slot, filter, schema } = part;
            let memo = cache.verdicts.entry(*slot).or_default();
            passed &= &match dictionary(part) {
                Some(dictionary) => passing_by_entry(filter, schema, dictionary, memo)?,
                None => {
                    passing(filter, &batch_of(schema, vec![Arc::clone(&arrays[*slot])], rows)?)?
                }
            };
        }
        if let Some(rest) = self.rest.as_ref().filter(|_| passed.count_set_bits() > 0) {
            let (mut fields, mut arrays) = (self.schema.fields().to_vec(), arrays.to_vec());
            for (slot, (field, array)) in fields.iter_mut().zip(&mut arrays).enumerate() {
                match self.dictionary_slots().contains(&slot) {
                    true => Arc::make_mut(field).set_data_type(array.data_type().clone()),
                    false => *array = decoded(array, field.data_type())?,
                }
            }
            passed &= &passing(rest, &batch_of(&Arc::new(Schema::new(fields)), arrays, rows)?)?;
        }
        Ok(Some(passed))
    }
}

/// Whether a dynamic filter has the shape `a < 1 OR b > 2` that `min` and `max` push down. Such a
/// filter omits aggregates that have seen only NULLs so far, as in files without the column, and so
/// would skip the very rows that those aggregates need.
fn may_be_from_aggregate(filter: &PhysicalExprRef) -> bool {
    filter.downcast_ref::<BinaryExpr>().is_some_and(|binary| match binary.op() {
        Operator::Or => {
            may_be_from_aggregate(binary.left()) && may_be_from_aggregate(binary.right())
        }
        operator => matches!(operator, Operator::Lt | Operator::Gt),
    })
}

/// The rows for which `filter` is true.
pub(crate) fn passing(filter: &PhysicalExprRef, batch: &RecordBatch) -> Result<BooleanBuffer> {
    if let Some(passed) = crate::scan::plan::substring::passing(filter, batch) {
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
