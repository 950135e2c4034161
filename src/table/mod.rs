//! The merged table as DataFusion sees it.

mod builder;
mod live;
mod provider;
mod scan;
mod snapshot;

pub use builder::TableBuilder;
pub(crate) use live::LiveTable;
pub use provider::MergedTable;
pub(crate) use scan::{compact, in_file_order};
pub(crate) use snapshot::{Snapshot, Source};
