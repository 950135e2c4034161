//! Parquet footers, read only as far as a query needs. The only code that knows thrift.
//!
//! [`skim`] walks a footer once and keeps a small [`Summary`]. [`Summary::narrow`] later decodes
//! the metadata of the wanted columns and no others.

mod cache;
mod chunk;
mod column;
mod hint;
mod indexes;
mod intern;
mod summary;
pub(crate) mod thrift;

pub use cache::{CacheUsage, FooterCache};
pub(crate) use cache::{Content, Known};
pub(crate) use chunk::{Chunk, ChunkStatistics, Leaf, RawStatistics};
pub(crate) use column::{Decoding, INT96_MARK, JSON_EXTENSION, StoredColumn, UUID_EXTENSION};
pub(crate) use indexes::{
    bloom_filter_length, dictionary_entry_bytes, page_locations, page_statistics, pages_by_headers,
};
pub(crate) use intern::{DefId, Interner, SchemaId, SchemaSet};
pub(crate) use summary::{Summary, footer_range, skim};

/// Why some bytes cannot be read as Parquet.
pub(crate) type Damage = &'static str;
