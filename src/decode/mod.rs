//! From a chunk's bytes to the parquet crate's decoder, with what is done to pages on the way.

mod decoder;
mod equality_search;
mod pages;
mod substring_search;
mod zstd;

pub(crate) use decoder::{BoxedPageReader, decoder};
pub(crate) use equality_search::rows_that_may_hold;
pub(crate) use pages::{PageUse, pages};
pub(crate) use substring_search::SubstringSearch;
