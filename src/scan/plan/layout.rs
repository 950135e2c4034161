//! Where each distinct schema stores a scan's slots.

use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;

use crate::footer::Leaf;
use crate::scan::plan::request::ScanRequest;
use crate::scan::plan::slots::{Slot, SlotSource};
use crate::schema::ColumnLocation;

const SCHEMAS_AT_ONCE: usize = 64;
/// Less work than this is not worth another thread.
const SLOTS_PER_TASK: usize = 16 << 10;

/// Where the files of one schema store the slots.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// In the file's order.
    pub leaves: Vec<Leaf>,
    /// In the slots' order.
    pub locations: Vec<SlotLocation>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct SlotLocation {
    pub slot: usize,
    pub stored_type: usize,
    /// The index of the slot's first leaf in the layout's `leaves`; `chunks` is its leaf count.
    pub chunk: usize,
    pub chunks: usize,
}

impl Layout {
    pub fn find(&self, slot: usize) -> Option<&SlotLocation> {
        self.locations
            .binary_search_by_key(&slot, |location| location.slot)
            .ok()
            .map(|at| &self.locations[at])
    }

    /// The locations of the slots whose numbers are in `slots`.
    pub fn within(&self, slots: &std::ops::Range<usize>) -> &[SlotLocation] {
        let before = |end: usize| self.locations.partition_point(|location| location.slot < end);
        &self.locations[before(slots.start)..before(slots.end)]
    }
}

/// Builds a layout per schema. Statistics are decoded only for the first `filter_slots` slots and
/// for slots that are only counted.
pub(crate) fn lay_out(request: &ScanRequest, slots: &[Slot], filter_slots: usize) -> Vec<Layout> {
    let mut readers: HashMap<usize, Vec<usize>> = HashMap::default();
    for (at, slot) in slots.iter().enumerate() {
        if let (SlotSource::Column(column, _) | SlotSource::Search(column, _), false) =
            (&slot.wanted, slot.reads.is_empty())
        {
            readers.entry(*column).or_default().push(at);
        }
    }
    let of_schema = |locations: Vec<ColumnLocation>| {
        let (mut leaves, mut found) = (Vec::new(), Vec::new());
        // Where every file has its own schema, these are most of a scan's memory.
        leaves.reserve_exact(locations.len());
        found.reserve_exact(locations.len());
        for location in locations {
            let column = &request.columns[location.wanted];
            let Some(stored_type) =
                column.stored_types.iter().position(|stored_type| stored_type.def == location.def)
            else {
                continue;
            };
            for &slot in readers.get(&location.wanted).into_iter().flatten() {
                let Some(read) = &slots[slot].reads[stored_type] else { continue };
                let (first, chunks) = read
                    .as_ref()
                    .map_or((0, 0), |read| (read.decoding.first_leaf, read.decoding.leaves.len()));
                found.push(SlotLocation { slot, stored_type, chunk: leaves.len(), chunks });
                let indices = (location.first_leaf + first..).take(chunks);
                let with_statistics = (slot < filter_slots || slots[slot].is_only_counted)
                    && matches!(slots[slot].wanted, SlotSource::Column(..));
                leaves.extend(indices.map(|index| Leaf { index, with_statistics }));
            }
        }
        found.sort_unstable_by_key(|location| location.slot);
        Layout { leaves, locations: found }
    };
    let mut layouts = Vec::new();
    for schemas in &request.locations(|_| !readers.is_empty()).chunks(SCHEMAS_AT_ONCE) {
        let (ids, locations): (Vec<_>, Vec<_>) = schemas.unzip();
        let per_task = SLOTS_PER_TASK.div_ceil(slots.len().max(1));
        let done: Vec<_> =
            locations.into_par_iter().with_min_len(per_task).map(of_schema).collect();
        for (schema, layout) in ids.into_iter().zip(done) {
            layouts.resize_with(layouts.len().max(schema as usize + 1), Layout::default);
            layouts[schema as usize] = layout;
        }
    }
    layouts
}
