//! The merged table as DataFusion sees it.

mod builder;
mod grouping;
mod live;
mod long;
mod provider;
mod scan;
mod snapshot;
mod step;
mod tuning;

pub use builder::TableBuilder;
pub(crate) use live::LiveTable;
pub(crate) use long::LongTable;
pub use provider::MergedTable;
pub(crate) use scan::{contradictions, files_with_nulls, in_file_order, shrunk};
pub(crate) use snapshot::{Snapshot, Source};
pub(crate) use tuning::Tuning;
#[cfg(feature = "cluster")]
pub(crate) use {
    grouping::GroupByCodes,
    scan::{Scan, Spreading, Task, take_in_metrics},
    step::{Node, Operator, Step},
};
