//! Tables as DataFusion sees them: its `TableProvider`s, and the snapshot of files behind each.

mod builder;
mod folder;
mod live;
mod long;
mod packed;
mod provider;
mod snapshot;

pub use builder::TableBuilder;
pub use folder::FolderSchema;
pub use live::LiveTable;
pub(crate) use long::LongTable;
pub(crate) use packed::{PACKED, Pack, PackedOutput, PackedTable, unpack, unpacked_schema};
pub use provider::MergedTable;
pub(crate) use provider::{merged_table_of, snapshot_of};
pub(crate) use snapshot::{Snapshot, TableSpec};
