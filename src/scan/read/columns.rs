//! Decodes slots for a run of row groups, one slot at a time.
//!
//! The chunks that a slot has in many small files go through one decoder, as if they were row
//! groups of one file. So the cost follows the values that are stored, not files times columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, Int64Array, MutableArrayData, UInt32Array, make_array,
    new_null_array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, take};
use arrow::datatypes::DataType;
use foldhash::HashMap;
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection};
use parquet::errors::ParquetError;

use crate::decode::{PageUse, decoder};
use crate::error::{Error, Result};
use crate::guard::guard;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::dictionary::{DictionaryMemo, with_entries};
use crate::scan::plan::layout::SlotLocation;
use crate::scan::plan::slots::{Slot, SlotDecoding, SlotSource};
use crate::scan::row_group::RowGroupRead;
use crate::schema::{Fit, Loss, Misfit, null_under};
use crate::storage::Blocks;

/// The row groups, by position in the run, that have the same stored type for a slot.
type Part = Vec<(usize, SlotLocation)>;

/// Reads some slots of a run. A run of several row groups is one batch, and has no selection.
pub(crate) struct SlotReader<'a> {
    plan: &'a ScanPlan,
    slots: Range<usize>,
    row_groups: Arc<[RowGroupRead]>,
    /// The bytes of a lone row group whose data was not loaded beforehand.
    streamed: Option<Arc<Blocks>>,
    selection: Option<RowSelection>,
    batch_rows: usize,
    rows_left: usize,
    /// Where each row group's rows start in the batch.
    starts: Vec<usize>,
    /// For each slot, the row groups that store it.
    locations: Vec<Vec<(usize, SlotLocation)>>,
    /// A lone row group's decoders, by slot, kept between batches.
    decoders: HashMap<usize, ParquetRecordBatchReader>,
    entries: HashMap<usize, DictionaryMemo<ArrayRef>>,
    row_indexes: Option<Box<dyn Iterator<Item = i64> + Send + Sync>>,
}

impl<'a> SlotReader<'a> {
    pub async fn open(
        plan: &'a ScanPlan,
        row_groups: &Arc<[RowGroupRead]>,
        slots: Range<usize>,
        selection: Option<RowSelection>,
        batch_rows: usize,
    ) -> Result<Self> {
        let mut locations = vec![Vec::new(); slots.len()];
        for (at, row_group) in row_groups.iter().enumerate() {
            for location in plan.layout(row_group.meta.file).within(&slots) {
                locations[location.slot - slots.start].push((at, *location));
            }
        }
        let mut streamed = None;
        if let [row_group @ RowGroupRead { data: None, .. }] = &row_groups[..] {
            let ranges = row_group.ranges(plan, &slots);
            if !ranges.is_empty() {
                let stream = async { row_group.open(plan).await?.stream(ranges).await };
                streamed =
                    Some(Arc::new(stream.await.map_err(|fault| row_group.failed(plan, fault))?));
            }
        }
        let mut all_rows = 0;
        let starts = row_groups.iter().map(|row_group| {
            all_rows += row_group.meta.rows as usize;
            all_rows - row_group.meta.rows as usize
        });
        let starts = starts.collect();
        let rows_left = selection.as_ref().map_or(all_rows, RowSelection::row_count);
        let (row_groups, decoders) = (Arc::clone(row_groups), HashMap::default());
        Ok(Self {
            plan,
            slots,
            row_groups,
            streamed,
            selection,
            batch_rows,
            rows_left,
            starts,
            locations,
            decoders,
            entries: HashMap::default(),
            row_indexes: None,
        })
    }

    /// The next batch's arrays, which have `batch_rows` rows unless fewer are left. A slot with
    /// [`Slot::keeps_dictionary`] may come as a dictionary if its chunk is dictionary-encoded.
    pub fn next(&mut self) -> Result<Vec<ArrayRef>> {
        let rows = self.advance();
        let mut nulls: HashMap<&DataType, ArrayRef> = HashMap::default();
        let plan = self.plan;
        let arrays = self.slots.clone().map(|at| {
            let slot = &plan.slots[at];
            let stored = match self.locations[at - self.slots.start].is_empty() {
                true => None,
                false => Some(self.stored(at, rows)?),
            };
            Ok(match (stored, &slot.path) {
                (Some(stored), Some(_)) if stored.null_count() > 0 => {
                    zip(&is_null(&stored)?, &self.stand_ins(slot, rows)?, &stored)?
                }
                (Some(stored), _) => stored,
                (None, Some(_)) => self.stand_ins(slot, rows)?,
                (None, None) if slot.fill.is_some() => self.stand_ins(slot, rows)?,
                (None, None) if slot.wanted == SlotSource::RowIndex => self.row_indexes(rows),
                (None, None) => Arc::clone(
                    nulls
                        .entry(&slot.data_type)
                        .or_insert_with(|| new_null_array(&slot.data_type, rows)),
                ),
            })
        });
        let arrays = arrays.collect();
        // A file that changed explains any error, and spoils any success.
        self.verify().and(arrays)
    }

    /// Starts the next batch, and gives its length.
    pub fn advance(&mut self) -> usize {
        let rows = self.rows_left.min(self.batch_rows);
        self.rows_left -= rows;
        rows
    }

    pub fn verify(&self) -> Result<()> {
        let unchanged = self.streamed.as_ref().map_or(Ok(()), |blocks| blocks.verify());
        unchanged.map_err(|fault| self.row_groups[0].failed(self.plan, fault))
    }

    /// A slot's values in the batch of `rows` that was just started, with their row numbers. Row
    /// groups that lack the slot contribute nothing.
    pub fn stored_only(&mut self, slot: usize, rows: usize) -> Result<Vec<(Vec<u32>, ArrayRef)>> {
        let (parts, arrays) =
            self.parts(slot, rows).or_else(|error| self.verify().and(Err(error)))?;
        let of_row_group = |(row_group, _): &(usize, SlotLocation)| {
            self.starts[*row_group] as u32
                ..(self.starts[*row_group] + self.rows_of(*row_group, rows)) as u32
        };
        Ok(parts
            .iter()
            .map(|part| part.iter().flat_map(of_row_group).collect())
            .zip(arrays)
            .collect())
    }

    /// How many of a batch's `rows` are from the row group at `at`.
    fn rows_of(&self, at: usize, rows: usize) -> usize {
        if self.row_groups.len() == 1 { rows } else { self.row_groups[at].meta.rows as usize }
    }

    /// The path or fill values that stand in where a slot is not stored.
    fn stand_ins(&self, slot: &Slot, rows: usize) -> Result<ArrayRef> {
        let Some(path) = &slot.path else {
            let fill = slot.fill.clone().unwrap_or_else(|| new_null_array(&slot.data_type, 1));
            return Ok(take(&fill, &UInt32Array::from(vec![0; rows]), None)?);
        };
        let mut places = Vec::with_capacity(rows);
        for (at, row_group) in self.row_groups.iter().enumerate() {
            places.resize(
                places.len() + self.rows_of(at, rows),
                path.of_file[row_group.meta.file as usize],
            );
        }
        Ok(take(&path.values, &UInt32Array::from(places), None)?)
    }

    fn row_indexes(&mut self, rows: usize) -> ArrayRef {
        let indexes = self.row_indexes.get_or_insert_with(|| {
            let mut spans = self
                .row_groups
                .iter()
                .map(|row_group| {
                    row_group.meta.first_row..row_group.meta.first_row + row_group.meta.rows
                })
                .collect_vec();
            if let Some(selection) = &self.selection {
                let mut next = spans[0].start;
                let runs = selection.iter().map(|run| {
                    (
                        run.skip,
                        next..{
                            next += run.row_count as u64;
                            next
                        },
                    )
                });
                spans = runs.filter(|(skip, _)| !skip).map(|(_, span)| span).collect();
            }
            Box::new(spans.into_iter().flatten().map(|index| index as i64))
        });
        Arc::new(Int64Array::from_iter_values(indexes.take(rows)))
    }

    /// A slot's stored values in the table's type, and NULL for the row groups that lack it.
    fn stored(&mut self, slot: usize, rows: usize) -> Result<ArrayRef> {
        match self.parts(slot, rows)? {
            (_, arrays) if arrays.len() == 1 && arrays[0].len() == rows => {
                Ok(Arc::clone(&arrays[0]))
            }
            (parts, arrays) => self.interleave(&self.plan.slots[slot], &parts, arrays, rows),
        }
    }

    /// Splits the row groups that store a slot into parts, and decodes each part into one array.
    fn parts(&mut self, slot: usize, rows: usize) -> Result<(Vec<Part>, Vec<ArrayRef>)> {
        let locations = std::mem::take(&mut self.locations[slot - self.slots.start]);
        let mut parts: Vec<Part> = Vec::new();
        for entry in &locations {
            match parts.iter_mut().find(|part| part[0].1.stored_type == entry.1.stored_type) {
                Some(part) => part.push(*entry),
                None => parts.push(vec![*entry]),
            }
        }
        let mut decoded: Result<Vec<_>> =
            parts.iter().map(|part| self.decode(part, rows)).collect();
        let is_clean = decoded
            .as_ref()
            .is_ok_and(|parts| parts.iter().all(|(_, loss)| loss.nulled + loss.rounded == 0));
        if !is_clean && parts.len() < locations.len() {
            // Decode again one row group at a time, to learn which file to name.
            parts = locations.iter().map(|entry| vec![*entry]).collect();
            decoded = parts.iter().map(|part| self.decode(part, rows)).collect();
        }
        self.locations[slot - self.slots.start] = locations;
        let (arrays, losses): (Vec<_>, Vec<_>) = decoded?.into_iter().unzip();
        for (part, loss) in parts.iter().zip(losses) {
            for (values, rounded) in [(loss.nulled, false), (loss.rounded, true)]
                .into_iter()
                .filter(|(values, _)| *values > 0)
            {
                let ScanPlan { input, slots, metrics, .. } = self.plan;
                let (column, file) = (&slots[slot].name, self.file_name(part));
                metrics.count_bad_values(input, column, file, values, rounded);
            }
        }
        Ok((parts, arrays))
    }

    /// Merges the parts' arrays back into row group order, padding where the slot is absent.
    fn interleave(
        &self,
        slot: &Slot,
        parts: &[Part],
        mut arrays: Vec<ArrayRef>,
        rows: usize,
    ) -> Result<ArrayRef> {
        arrays.extend(slot.fill.as_ref().map(|_| self.stand_ins(slot, rows)).transpose()?);
        let pad_to = |whole: &mut MutableArrayData<'_>, end: usize| match slot.fill {
            Some(_) => whole.try_extend(parts.len(), whole.len(), end),
            None => whole.try_extend_nulls(end - whole.len()),
        };
        let data = arrays.iter().map(|array| array.to_data()).collect_vec();
        let mut whole = MutableArrayData::new(data.iter().collect(), true, rows);
        let mut used = vec![0; parts.len()];
        let in_order = parts.iter().enumerate().flat_map(|(part, locations)| {
            locations.iter().map(move |(row_group, _)| (*row_group, part))
        });
        for (row_group, part) in in_order.sorted_unstable() {
            let (start, length) = (self.starts[row_group], self.rows_of(row_group, rows));
            pad_to(&mut whole, start)?;
            whole.try_extend(part, used[part], used[part] + length)?;
            used[part] += length;
        }
        pad_to(&mut whole, rows)?;
        Ok(make_array(whole.freeze()))
    }

    fn file_name(&self, part: &[(usize, SlotLocation)]) -> String {
        self.plan.input.inventory.file_name(self.row_groups[part[0].0].meta.file)
    }

    /// One decoder for the chunks of all of `part`.
    fn decoder(
        &self,
        part: &[(usize, SlotLocation)],
        read: &SlotDecoding,
        batch_rows: usize,
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let part = Arc::<[_]>::from(part);
        let usage = PageUse { is_sparse: self.selection.is_some(), is_searched: false };
        let chunks = |leaf: usize| {
            let (row_groups, streamed) = (Arc::clone(&self.row_groups), self.streamed.clone());
            let (part, read) = (Arc::clone(&part), read.clone());
            (0..part.len()).map(move |at| {
                let (row_group, location) = part[at];
                row_groups[row_group].pages(streamed.as_ref(), location.chunk, &read, leaf, usage)
            })
        };
        let (location, SlotDecoding { decoding, fit, .. }) = (part[0].1, read);
        let is_dictionary = self.plan.slots[location.slot].keeps_dictionary
            && matches!(fit, Fit::Leaf(_))
            && matches!(&self.row_groups[..], [alone] if alone.chunks[location.chunk].is_mostly_dictionary);
        let levels =
            decoding.dictionary.as_ref().filter(|_| is_dictionary).unwrap_or(&decoding.levels);
        let rows =
            part.iter().map(|(row_group, _)| self.row_groups[*row_group].meta.rows as usize).sum();
        decoder(levels, rows, chunks, batch_rows, self.selection.clone())
    }

    /// The next values of one slot, from row groups that share its stored type.
    fn decode(&mut self, part: &[(usize, SlotLocation)], rows: usize) -> Result<(ArrayRef, Loss)> {
        let (plan, location) = (self.plan, part[0].1);
        let slot = &plan.slots[location.slot];
        let rows = part.iter().map(|(row_group, _)| self.rows_of(*row_group, rows)).sum();
        let mut loss = Loss::under(plan.input.on_bad_value);
        let has_no_nulls = |(row_group, location): &(usize, SlotLocation)| {
            self.row_groups[*row_group]
                .statistics(location)
                .is_some_and(|known| known.raw.nulls == Some(0))
        };
        if slot.is_only_counted
            && plan.read(&location).is_ok_and(|read| matches!(read.fit, Fit::Leaf(_)))
            && part.iter().all(has_no_nulls)
        {
            let blanks = ArrayData::new_null(&slot.data_type, rows).into_builder().nulls(None);
            return Ok((make_array(blanks.build()?), loss));
        }
        let fitted = guard(|| {
            let read = plan.read(&location).map_err(str::to_owned)?;
            let mut decoder = match self.decoders.remove(&location.slot) {
                Some(decoder) => decoder,
                None => self.decoder(part, read, rows).map_err(plain)?,
            };
            let batch =
                decoder.next().transpose().map_err(plain)?.filter(|batch| batch.num_rows() == rows);
            let mut array =
                Arc::clone(batch.ok_or("it has fewer rows than its footer says")?.column(0));
            for _ in 0..read.depth {
                array = null_under(&array, array.as_struct().column(0)).map_err(plain)?;
            }
            if self.rows_left > 0 {
                self.decoders.insert(location.slot, decoder);
            }
            if let DataType::Dictionary(..) = array.data_type() {
                let memo = self.entries.entry(location.slot).or_default();
                return with_entries(&array, &slot.data_type, memo).map(Ok).map_err(plain);
            }
            Ok::<_, String>(read.fit.apply(&array, &slot.data_type, &mut loss))
        });
        let damaged = |problem: String| Error::BadColumn {
            file: self.file_name(part),
            column: slot.name.clone(),
            problem,
        };
        match fitted.map_err(damaged)? {
            Ok(array) => Ok((array, loss)),
            Err(Misfit::Conflict(conflict)) => Err(Error::Conflict(conflict)),
            Err(Misfit::Arrow(error)) => Err(damaged(plain(error))),
            Err(Misfit::Value(bad)) => {
                let column = format!("{}{}", slot.name, bad.below);
                Err(Error::BadValue {
                    file: self.file_name(part),
                    hint: bad.hint(&column),
                    column,
                    value: bad.value,
                    target: bad.target,
                })
            }
        }
    }
}

/// An error's text without the names of the libraries that it came through.
fn plain(error: impl ToString) -> String {
    ["Parquet argument error: ", "Parquet error: ", "External: ", "Arrow: "]
        .iter()
        .fold(error.to_string(), |text, label| text.replace(label, ""))
}
