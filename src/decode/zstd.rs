//! zstd pages, with one context for each thread. The parquet crate makes two for each chunk, which
//! takes longer than a small chunk's pages do.

use std::cell::RefCell;
use std::io::Read;

use parquet::column::page::Page;
use parquet::errors::Result;
use zstd::stream::read::Decoder;
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::pages::{problem, values_of};

/// Larger chunks are left to the parquet crate, which knows the size of each page.
pub(super) const SMALL_CHUNK: u64 = 128 << 10;
/// A page may be this large whatever its footer says, since some writers understate a chunk's size.
const ALWAYS_ALLOWED: u64 = 64 << 20;

thread_local! {
    static CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
}

/// Decompresses a page that was read as if its chunk had no codec.
pub(super) fn decompressed(mut page: Page, limit: u64) -> Result<Page> {
    let levels = match page {
        Page::DataPageV2 { is_compressed: false, .. } => return Ok(page),
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            def_levels_byte_len as usize + rep_levels_byte_len as usize
        }
        Page::DataPage { .. } | Page::DictionaryPage { .. } => 0,
    };
    let (bytes, _) = values_of(&mut page);
    let (levels, frames) =
        bytes.split_at_checked(levels).ok_or_else(|| problem("a page is damaged"))?;
    let mut whole = Vec::with_capacity(bytes.len() * 4);
    whole.extend_from_slice(levels);
    if !frames.is_empty() {
        let limit = limit.clamp(ALWAYS_ALLOWED, i32::MAX as u64);
        let length = CONTEXT.with_borrow_mut(|context| {
            // The last page may have been damaged, and left off in the middle.
            _ = context.reset(ResetDirective::SessionOnly);
            Decoder::with_context(frames, context).take(limit + 1).read_to_end(&mut whole)
        })?;
        if length as u64 > limit {
            return Err(problem("a page is larger than its footer says"));
        }
    }
    *bytes = whole.into();
    Ok(page)
}
