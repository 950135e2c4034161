//! The merged table as DataFusion sees it.

mod builder;
mod live;
mod long;
mod provider;
mod scan;
mod snapshot;

pub use builder::TableBuilder;
pub(crate) use live::LiveTable;
pub(crate) use long::LongTable;
pub use provider::MergedTable;
pub(crate) use scan::{compact, contradictions, files_with_nulls, in_file_order};
pub(crate) use snapshot::{Snapshot, Source};
