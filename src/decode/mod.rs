//! From a chunk's bytes to the parquet crate's decoder, with what is done to pages on the way.

mod decoder;
mod needles;
mod pages;
mod search;
mod zstd;

pub(crate) use decoder::{Pages, decoder};
pub(crate) use needles::rows_that_may_hold;
pub(crate) use pages::pages;
pub(crate) use search::Search;
