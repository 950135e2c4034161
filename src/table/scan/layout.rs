//! Where each distinct schema holds a scan's slots.

use foldhash::HashMap;

use super::request::Request;
use super::slots::{Slot, Wanted};
use crate::footer::Leaf;

/// Where the files of one schema hold the slots.
#[derive(Debug, Default)]
pub(super) struct Layout {
    /// In the file's order.
    pub leaves: Vec<Leaf>,
    /// In the slots' order.
    pub held: Vec<Held>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Held {
    pub slot: usize,
    pub form: usize,
    /// Where its leaves start among the layout's, and how many they are.
    pub chunk: usize,
    pub chunks: usize,
}

impl Layout {
    pub fn find(&self, slot: usize) -> Option<&Held> {
        self.held.binary_search_by_key(&slot, |held| held.slot).ok().map(|at| &self.held[at])
    }

    /// Where it holds the slots in `slots`.
    pub fn within(&self, slots: &std::ops::Range<usize>) -> &[Held] {
        let before = |end: usize| self.held.partition_point(|held| held.slot < end);
        &self.held[before(slots.start)..before(slots.end)]
    }
}

/// Statistics are decoded for the first `filter_slots`, and for those that are only counted.
pub(super) fn lay_out(request: &Request, slots: &[Slot], filter_slots: usize) -> Vec<Layout> {
    let mut readers: HashMap<usize, Vec<usize>> = HashMap::default();
    for (at, slot) in slots.iter().enumerate() {
        if let (Wanted::Column(column, _) | Wanted::Search(column, _), false) =
            (&slot.wanted, slot.reads.is_empty())
        {
            readers.entry(*column).or_default().push(at);
        }
    }
    let mut layouts = Vec::new();
    for (schema, holders) in request.holders(|_| !readers.is_empty()) {
        layouts.resize_with(layouts.len().max(schema as usize + 1), Layout::default);
        let Layout { leaves, held } = &mut layouts[schema as usize];
        // Where every file has its own schema, these are most of a scan's memory.
        leaves.reserve_exact(holders.len());
        held.reserve_exact(holders.len());
        for holder in holders {
            let column = &request.columns[holder.wanted];
            let Some(form) = column.forms.iter().position(|form| form.def == holder.def) else {
                continue;
            };
            for &slot in readers.get(&holder.wanted).into_iter().flatten() {
                let Some(read) = &slots[slot].reads[form] else { continue };
                let (first, chunks) = read
                    .as_ref()
                    .map_or((0, 0), |read| (read.decoding.first_leaf, read.decoding.leaves.len()));
                held.push(Held { slot, form, chunk: leaves.len(), chunks });
                let indices = (holder.first_leaf + first..).take(chunks);
                let with_statistics = (slot < filter_slots || slots[slot].is_only_counted)
                    && matches!(slots[slot].wanted, Wanted::Column(..));
                leaves.extend(indices.map(|index| Leaf { index, with_statistics }));
            }
        }
        held.sort_unstable_by_key(|held| held.slot);
    }
    layouts
}
