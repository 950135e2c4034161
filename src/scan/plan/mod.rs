//! What a scan does with each distinct schema: decided once, and then only applied.

pub(crate) mod dictionary;
pub(crate) mod filter;
pub(crate) mod layout;
pub(crate) mod metrics;
pub(crate) mod predicate;
pub(crate) mod request;
pub(crate) mod slots;
mod substring;
pub(crate) mod units;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{lexsort_to_indices, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr, split_conjunction};
use itertools::Itertools;
use rayon::prelude::*;

use crate::batches::batch_of;
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::scan::input::ScanInput;
use crate::scan::memory::MemoryBudget;
use crate::scan::plan::filter::{Filter, passing};
use crate::scan::plan::layout::{Layout, SlotLocation, lay_out};
use crate::scan::plan::metrics::ScanMetrics;
use crate::scan::plan::request::{LongForm, ScanRequest};
use crate::scan::plan::slots::{Slot, SlotCollector, SlotDecoding, SlotSource};
use crate::schema::{OnBadFile, OnBadValue};

pub(crate) struct ScanPlan {
    pub input: ScanInput,
    /// The slots that filters read come first.
    pub slots: Vec<Slot>,
    /// Indexed by schema id. Trailing schemas with nothing to read are left out.
    layouts: Vec<Layout>,
    pub filter: Filter,
    /// A top-k's sort order and row count, if the filter's slots decide which rows it keeps.
    top: Option<(Vec<PhysicalSortExpr>, usize)>,
    /// Whether the output reads each of the filter's slots.
    pub passed_on: Vec<bool>,
    /// Expressions over all slots, and the schema they read. `None` outputs the slots unchanged.
    outputs: Option<(Vec<PhysicalExprRef>, SchemaRef)>,
    output_schema: SchemaRef,
    pub batch_rows: usize,
    pub budget: MemoryBudget,
    /// How many rows an operator above may copy into one batch.
    pub gathered_rows: u64,
    /// The fixed bytes of a row in memory, which excludes string data and list items.
    pub row_bytes: u64,
    pub long: Option<LongForm>,
    pub metrics: ScanMetrics,
}

impl ScanPlan {
    pub fn new(request: &ScanRequest, metrics: ScanMetrics) -> Result<Self> {
        let mut collector = SlotCollector::new(request);
        let conjuncts = request.filters.iter().flat_map(split_conjunction);
        let conjuncts =
            conjuncts.map(|filter| collector.rewrite_filter(filter)).collect::<Result<Vec<_>>>()?;
        let filter_slots = collector.wanted.len();
        let mut scratch = collector.clone();
        let sorted_by = request
            .order
            .iter()
            .map(|sort| scratch.rewrite(&sort.expr))
            .collect::<Result<Vec<_>>>()?;

        let (outputs, output_schema) = match &request.projection {
            None if filter_slots == 0 => {
                collector.wanted.extend(
                    (0..request.columns.len()).map(|column| SlotSource::Column(column, Vec::new())),
                );
                (None, Arc::clone(&request.schema))
            }
            projection => {
                let all = || {
                    ProjectionExprs::from_indices(
                        &Vec::from_iter(0..request.columns.len()),
                        &request.schema,
                    )
                };
                let projection = projection.clone().unwrap_or_else(all);
                let outputs = projection
                    .iter()
                    .map(|output| collector.rewrite(&output.expr))
                    .collect::<Result<Vec<_>>>()?;
                (Some(outputs), Arc::new(projection.project_schema(&request.schema)?))
            }
        };
        let wanted: Vec<_> = collector.wanted.into_iter().collect();
        let mut slots = wanted
            .into_par_iter()
            .with_min_len(256)
            .map(|wanted| Slot::new(request, wanted))
            .collect::<Result<Vec<_>>>()?;
        let mut passed_on = vec![false; filter_slots];
        for column in
            outputs.iter().flatten().filter(|_| filter_slots > 0).flat_map(collect_columns)
        {
            passed_on.get_mut(column.index()).into_iter().for_each(|read| *read = true);
        }
        let filter =
            Filter::new(conjuncts, &sorted_by, &slots[..filter_slots], request.trusts_pushdown);
        let asked_as_dictionary =
            outputs.iter().flatten().filter_map(|output| dictionary::asked_for(output, &slots));
        for slot in filter.dictionary_slots().chain(asked_as_dictionary).collect_vec() {
            slots[slot].keeps_dictionary = slots[slot].is_stored_text();
        }
        for slot in only_counted(request, outputs.as_deref()) {
            slots[slot].is_only_counted = slot >= filter_slots;
        }
        let order = sorted_by.into_iter().zip(&request.order);
        let order = order.map(|(expr, sort)| PhysicalSortExpr::new(expr, sort.options));
        Ok(Self {
            top: request.top.filter(|_| filter.has_top_k()).map(|rows| (order.collect(), rows)),
            input: request.input.clone(),
            layouts: lay_out(request, &slots, filter_slots),
            filter,
            outputs: outputs.map(|outputs| {
                let mut is_read = vec![false; slots.len()];
                let evaluated =
                    outputs.iter().filter(|output| dictionary::asked_for(output, &slots).is_none());
                evaluated.flat_map(collect_columns).for_each(|slot| is_read[slot.index()] = true);
                (outputs, slot_schema(&slots, |slot| is_read[slot]))
            }),
            output_schema,
            passed_on,
            batch_rows: request.batch_rows,
            budget: request.budget.clone(),
            gathered_rows: request.gathered_rows,
            long: request.long.clone(),
            row_bytes: slots
                .iter()
                .take(request.long.as_ref().map_or(usize::MAX, |long| long.keys))
                .map(|slot| width(&slot.data_type))
                .sum::<u64>()
                .max(1),
            slots,
            metrics,
        })
    }

    /// A plan for `only`, or else for all the request's columns, in every row.
    pub fn without_filters(request: &ScanRequest, only: Option<&PhysicalExprRef>) -> Result<Self> {
        let projection =
            only.map(|expr| ProjectionExprs::new([(Arc::clone(expr), String::new()).into()]));
        let request =
            ScanRequest { projection, filters: Vec::new(), order: Vec::new(), ..request.clone() };
        Self::new(&request, ScanMetrics::default())
    }

    /// Like [`Self::without_filters`], but decodes the statistics of every column.
    pub fn for_statistics(request: &ScanRequest, only: Option<&PhysicalExprRef>) -> Result<Self> {
        let mut plan = Self::without_filters(request, only)?;
        plan.layouts
            .iter_mut()
            .flat_map(|layout| &mut layout.leaves)
            .for_each(|leaf| leaf.with_statistics = true);
        Ok(plan)
    }

    pub fn layout(&self, file: u32) -> &Layout {
        static NOTHING: Layout = Layout { leaves: Vec::new(), locations: Vec::new() };
        let summary = self.input.inventory.files[file as usize].summary();
        summary.map_or(&NOTHING, |summary| {
            self.layouts.get(summary.schema as usize).unwrap_or(&NOTHING)
        })
    }

    /// How to decode the slot at `location`, or why its stored type cannot be read.
    pub fn read(&self, location: &SlotLocation) -> Result<&SlotDecoding, &str> {
        match &self.slots[location.slot].reads[location.stored_type] {
            Some(Ok(read)) => Ok(read),
            Some(Err(problem)) => Err(problem),
            None => Err("it is not in the file"),
        }
    }

    /// Fails, or gives a notice, if the scan needs some of these unreadable files.
    pub fn settle_bad_files(&self, files: &[u32]) -> Result<()> {
        let (input, mut bad) = (&self.input, files.to_vec());
        self.keep_needed(&mut bad)?;
        match (bad.is_empty(), input.on_bad_file) {
            (true, _) => {}
            (false, OnBadFile::Error) => return Err(input.inventory.bad_files(bad)),
            (false, OnBadFile::Skip) => input.notices.push(Notice::SkippedBadFiles {
                location: input.inventory.root.name.clone(),
                files: input.inventory.unreadable(bad),
            }),
        }
        Ok(())
    }

    /// Keeps the unreadable files that no filter on their paths rules out. Filters on a key that
    /// files may also store apply too, since the path is all there is to go by.
    fn keep_needed(&self, files: &mut Vec<u32>) -> Result<()> {
        let slots = &self.slots[..self.passed_on.len()];
        let has_all_keys = |file: &u32| {
            slots
                .iter()
                .filter_map(|slot| slot.path.as_ref())
                .all(|path| path.values.is_valid(path.of_file[*file as usize] as usize))
        };
        let (mut keyed, others): (Vec<u32>, Vec<u32>) =
            files.iter().copied().partition(has_all_keys);
        self.keep_passing(&self.filter.by_shared_keys, &mut keyed, |file| *file)?;
        *files = keyed.into_iter().merge(others).collect();
        self.keep_by_path(files, |file| *file)
    }

    /// Keeps the items whose files pass the filters that read nothing but paths.
    pub fn keep_by_path<T>(&self, items: &mut Vec<T>, file_of: impl Fn(&T) -> u32) -> Result<()> {
        self.keep_passing(&self.filter.by_path, items, file_of)
    }

    fn keep_passing<T>(
        &self,
        filters: &[PhysicalExprRef],
        items: &mut Vec<T>,
        file_of: impl Fn(&T) -> u32,
    ) -> Result<()> {
        for filter in filters.iter().filter(|_| !items.is_empty()).collect_vec() {
            let column = |slot: &Slot| match &slot.path {
                Some(path) => {
                    let places = items.iter().map(|item| path.of_file[file_of(item) as usize]);
                    take(&path.values, &UInt32Array::from_iter_values(places), None)
                }
                None => Ok(new_null_array(&slot.data_type, items.len())),
            };
            let columns =
                self.slots[..self.passed_on.len()].iter().map(column).collect::<Result<_, _>>()?;
            let passes = passing(filter, &batch_of(&self.filter.schema, columns, items.len())?).map_err(|error| {
                let keys = collect_columns(filter).into_iter().map(|key| format!("\"{}\"", self.slots[key.index()].name)).sorted().join(", ");
                Error::statement(format!("the filter on {keys} fails on some folder's value: {error}\n  hint: compare with text in quotes, or use TRY_CAST"))
            })?;
            let mut passes = passes.iter();
            items.retain(|_| passes.next() == Some(true));
        }
        Ok(())
    }

    /// Marks which of the `rows` rows in `early`, the filter's slots, could make the top-k. `None`
    /// keeps them all, also on an error, which is left for the sort itself to report.
    pub fn best_of(&self, early: &[ArrayRef], rows: usize) -> Option<BooleanBuffer> {
        let (order, top) = self.top.as_ref().filter(|(_, top)| *top < rows)?;
        let schema = slot_schema(&self.slots[..early.len()], |slot| self.passed_on[slot]);
        let early = batch_of(&schema, early.to_vec(), rows).ok()?;
        let keys: Vec<_> =
            order.iter().map(|key| key.evaluate_to_sort_column(&early)).try_collect().ok()?;
        let mut best = vec![false; rows];
        lexsort_to_indices(&keys, Some(*top))
            .ok()?
            .values()
            .iter()
            .for_each(|row| best[*row as usize] = true);
        Some(best.into())
    }

    /// The output for `rows` rows of all slots.
    pub fn project(&self, slots: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let Some((outputs, schema)) = &self.outputs else {
            return batch_of(&self.output_schema, slots, rows);
        };
        let plain =
            slots.iter().zip(schema.fields()).map(|(array, field)| match field.data_type() {
                DataType::Null => Ok(new_null_array(&DataType::Null, rows)),
                data_type => dictionary::decoded(array, data_type),
            });
        let plain = batch_of(schema, plain.try_collect()?, rows)?;
        let columns =
            outputs.iter().map(|output| match dictionary::asked_for(output, &self.slots) {
                Some(slot) => dictionary::encoded(&slots[slot]),
                None => Ok(output.evaluate(&plain)?.into_array(rows)?),
            });
        batch_of(&self.output_schema, columns.try_collect()?, rows)
    }
}

/// The slots that are output unchanged only to be counted, and that no other output reads.
fn only_counted(request: &ScanRequest, outputs: Option<&[PhysicalExprRef]>) -> Vec<usize> {
    // A lenient `on_bad_value` may turn stored values into NULLs.
    let is_strict = request.input.on_bad_value == OnBadValue::Error;
    if !is_strict || request.counted.is_empty() {
        return Vec::new();
    }
    let Some(outputs) = outputs else { return request.counted.clone() };
    let readers = outputs.iter().flat_map(collect_columns).map(|slot| slot.index()).counts();
    let slot_of = |at: &usize| outputs.get(*at)?.downcast_ref().map(Column::index);
    request.counted.iter().filter_map(slot_of).filter(|slot| readers[slot] == 1).collect()
}

/// A field for each slot, of the null type where the slot is not `kept`.
pub(crate) fn slot_schema(slots: &[Slot], kept: impl Fn(usize) -> bool) -> SchemaRef {
    let field = |(at, slot): (usize, &Slot)| {
        Field::new(
            at.to_string(),
            if kept(at) { slot.data_type.clone() } else { DataType::Null },
            true,
        )
        .with_metadata(slot.metadata.clone())
    };
    Arc::new(Schema::new(slots.iter().enumerate().map(field).collect::<Vec<_>>()))
}

/// The bytes that one value takes even if it is NULL.
pub(crate) fn width(data_type: &DataType) -> u64 {
    match data_type {
        DataType::Struct(fields) => {
            fields.iter().map(|field| width(field.data_type())).fold(0, u64::saturating_add)
        }
        DataType::FixedSizeList(item, size) => {
            width(item.data_type()).saturating_mul(*size as u64).min(1 << 40)
        }
        DataType::FixedSizeBinary(size) => *size as u64,
        DataType::Null | DataType::Boolean => 1,
        other => other.primitive_width().unwrap_or(16) as u64,
    }
}

/// Whether some values of this type take more than its [`width`].
pub(crate) fn has_varying_width(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| has_varying_width(field.data_type())),
        other => other.is_nested() || other.is_string() || other.is_binary(),
    }
}
