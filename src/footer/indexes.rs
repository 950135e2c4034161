//! The indexes of one chunk. The parquet crate reads page indexes only for all chunks at once.
//!
//! An index is only an aid, so a damaged one gives `None` and the chunk is read without it.

use parquet::file::page_index::offset_index::PageLocation;

use super::chunk::read_extent;
use super::thrift::{BINARY, I32, I64, LIST, Reader, STRUCT, TRUE};
use super::{Chunk, Extent};

/// The data pages of `chunk`, which has `rows` rows, from the bytes of its offset index.
pub(crate) fn page_locations(index: &[u8], chunk: &Chunk, rows: u64) -> Option<Vec<PageLocation>> {
    let mut pages = Vec::new();
    Reader::new(index).fields(|reader, id, kind| match (id, kind) {
        (1, LIST) => (0..reader.list_of(STRUCT)?).try_for_each(|_| {
            let mut numbers = [0; 3];
            reader.fields(|reader, id, kind| match (id, kind) {
                (1..=3, I32 | I64) => reader.int().map(|number| numbers[id as usize - 1] = number),
                _ => reader.skip(kind),
            })?;
            let [offset, size, first_row_index] = numbers;
            pages.push(PageLocation {
                offset,
                compressed_page_size: size.try_into().ok()?,
                first_row_index,
            });
            Some(())
        }),
        _ => reader.skip(kind),
    })?;
    let end = |page: &PageLocation| page.offset.saturating_add(page.compressed_page_size.into());
    let in_order = |a: &PageLocation, b: &PageLocation| {
        a.offset < b.offset && end(a) <= b.offset && a.first_row_index < b.first_row_index
    };
    let (first, last) = (pages.first()?, pages.last()?);
    let sound = pages.is_sorted_by(in_order)
        && (first.first_row_index == 0 && last.first_row_index < rows as i64)
        && (first.offset >= chunk.bytes.start as i64 && end(last) <= chunk.bytes.end as i64)
        && last.compressed_page_size > 0;
    sound.then_some(pages)
}

/// The statistics of a chunk's pages, which are `pages`, from the bytes of its column index.
pub(crate) fn page_extents(index: &[u8], pages: usize) -> Option<Vec<Extent>> {
    let mut extents = vec![Extent { ordered: true, ..Extent::default() }; pages];
    let mut all_null = vec![false; pages];
    Reader::new(index).fields(|reader, id, kind| {
        if kind != LIST || !matches!(id, 1 | 2 | 3 | 5 | 8) {
            return reader.skip(kind);
        }
        let (item, _) = reader.list().filter(|(_, length)| *length == pages)?;
        for (extent, all_null) in extents.iter_mut().zip(&mut all_null) {
            match (id, item) {
                (1, _) => *all_null = reader.byte()? == TRUE,
                (2, BINARY) => extent.min = Some(reader.binary()?.to_vec()),
                (3, BINARY) => extent.max = Some(reader.binary()?.to_vec()),
                (5, I64) => extent.nulls = reader.int()?.try_into().ok(),
                (8, I64) => extent.nans = reader.int()?.try_into().ok(),
                _ => return None,
            }
        }
        Some(())
    })?;
    for (extent, _) in extents.iter_mut().zip(all_null).filter(|(_, all_null)| *all_null) {
        (extent.min, extent.max) = (None, None);
    }
    Some(extents)
}

/// The data pages of a chunk that has one value in each of its `rows`, and their statistics, from the
/// pages' own headers. Arrow C++ puts statistics there when it writes no index. `read` gives the
/// bytes from an offset on, as far as a header may reach.
pub(crate) fn pages_by_headers(
    chunk: &Chunk,
    rows: u64,
    read: impl Fn(u64) -> Option<bytes::Bytes>,
) -> Option<(Vec<PageLocation>, Vec<Extent>)> {
    let is_ordered = chunk.statistics.as_ref()?.extent.ordered;
    let (mut pages, mut extents) = (Vec::new(), Vec::new());
    let (mut offset, mut row) = (chunk.bytes.start, 0);
    while row < rows {
        let bytes = read(offset)?;
        let (mut reader, mut size, mut values, mut extent) = (Reader::new(&bytes), 0, None, None);
        reader.fields(|reader, page, kind| match (page, kind) {
            (3, I32) => reader.size().map(|bytes| size = bytes),
            // Both versions of a data page's header have their statistics under their own id.
            (5 | 8, STRUCT) => reader.fields(|reader, id, kind| match (id, kind) {
                (1, I32) => reader.size().map(|count| values = Some(count)),
                (_, STRUCT) if id == page => read_extent(reader).map(|found| extent = Some(found)),
                _ => reader.skip(kind),
            }),
            _ => reader.skip(kind),
        })?;
        let length = i32::try_from(size.checked_add(reader.position() as u64)?).ok()?;
        if let Some(values) = values {
            let extent = extent.filter(|_| values > 0)?;
            pages.push(PageLocation {
                offset: offset as i64,
                compressed_page_size: length,
                first_row_index: row as i64,
            });
            extents.push(Extent { ordered: extent.ordered && is_ordered, ..extent });
            row = row.checked_add(values)?;
        }
        offset = Some(offset + length as u64).filter(|end| *end <= chunk.bytes.end)?;
    }
    (row == rows).then_some((pages, extents))
}

/// The length of the bloom filter that `start` is the start of.
pub(crate) fn bloom_filter_length(start: &[u8]) -> Option<u64> {
    let (mut reader, mut bits) = (Reader::new(start), None);
    reader.fields(|reader, id, kind| match (id, kind) {
        (1, I32) => reader.size().map(|bytes| bits = Some(bytes)),
        _ => reader.skip(kind),
    })?;
    Some(reader.position() as u64 + bits.filter(|bytes| *bytes <= i32::MAX as u64)?)
}
