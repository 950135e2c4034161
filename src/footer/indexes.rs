//! The indexes of one chunk. The parquet crate reads page indexes only for all chunks at once.
//!
//! An index is only an aid, so a damaged one gives `None` and the chunk is read without it.

use parquet::file::page_index::offset_index::PageLocation;

use super::chunk::read_statistics;
use super::thrift::{BINARY, I32, I64, LIST, STRUCT, TRUE, ThriftReader};
use super::{Chunk, RawStatistics};

/// The data pages of `chunk`, which has `rows` rows, from the bytes of its offset index.
pub(crate) fn page_locations(index: &[u8], chunk: &Chunk, rows: u64) -> Option<Vec<PageLocation>> {
    let mut pages = Vec::new();
    ThriftReader::new(index).fields(|reader, id, kind| match (id, kind) {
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

/// Parses a column index into the statistics of each of a chunk's `pages` pages.
pub(crate) fn page_statistics(index: &[u8], pages: usize) -> Option<Vec<RawStatistics>> {
    let mut all_statistics =
        vec![RawStatistics { ordered: true, ..RawStatistics::default() }; pages];
    let mut all_null = vec![false; pages];
    ThriftReader::new(index).fields(|reader, id, kind| {
        if kind != LIST || !matches!(id, 1 | 2 | 3 | 5 | 8) {
            return reader.skip(kind);
        }
        let (item, _) = reader.list().filter(|(_, length)| *length == pages)?;
        for (statistics, all_null) in all_statistics.iter_mut().zip(&mut all_null) {
            match (id, item) {
                (1, _) => *all_null = reader.byte()? == TRUE,
                (2, BINARY) => statistics.min = Some(reader.binary()?.to_vec()),
                (3, BINARY) => statistics.max = Some(reader.binary()?.to_vec()),
                (5, I64) => statistics.nulls = reader.int()?.try_into().ok(),
                (8, I64) => statistics.nans = reader.int()?.try_into().ok(),
                _ => return None,
            }
        }
        Some(())
    })?;
    for (statistics, _) in all_statistics.iter_mut().zip(all_null).filter(|(_, all_null)| *all_null)
    {
        (statistics.min, statistics.max) = (None, None);
    }
    Some(all_statistics)
}

/// The data pages of a chunk that has one value in each of its `rows`, and their statistics, from
/// the pages' own headers. Arrow C++ puts statistics there when it writes no index. `read` gives
/// the bytes from an offset on, as far as a header may reach.
pub(crate) fn pages_by_headers(
    chunk: &Chunk,
    rows: u64,
    read: impl Fn(u64) -> Option<bytes::Bytes>,
) -> Option<(Vec<PageLocation>, Vec<RawStatistics>)> {
    let is_ordered = chunk.statistics.as_ref()?.raw.ordered;
    let (mut pages, mut all_statistics) = (Vec::new(), Vec::new());
    let (mut offset, mut row) = (chunk.bytes.start, 0);
    while row < rows {
        let bytes = read(offset)?;
        let (mut reader, mut size, mut values, mut statistics) =
            (ThriftReader::new(&bytes), 0, None, None);
        reader.fields(|reader, page, kind| match (page, kind) {
            (3, I32) => reader.size().map(|bytes| size = bytes),
            // Both versions of a data page's header have their statistics under their own id.
            (5 | 8, STRUCT) => reader.fields(|reader, id, kind| match (id, kind) {
                (1, I32) => reader.size().map(|count| values = Some(count)),
                (_, STRUCT) if id == page => {
                    read_statistics(reader).map(|found| statistics = Some(found))
                }
                _ => reader.skip(kind),
            }),
            _ => reader.skip(kind),
        })?;
        let length = i32::try_from(size.checked_add(reader.position() as u64)?).ok()?;
        if let Some(values) = values {
            let statistics = statistics.filter(|_| values > 0)?;
            pages.push(PageLocation {
                offset: offset as i64,
                compressed_page_size: length,
                first_row_index: row as i64,
            });
            all_statistics
                .push(RawStatistics { ordered: statistics.ordered && is_ordered, ..statistics });
            row = row.checked_add(values)?;
        }
        offset = Some(offset + length as u64).filter(|end| *end <= chunk.bytes.end)?;
    }
    (row == rows).then_some((pages, all_statistics))
}

/// The length of a bloom filter, header included, from its first bytes.
pub(crate) fn bloom_filter_length(start: &[u8]) -> Option<u64> {
    let (mut reader, mut bits) = (ThriftReader::new(start), None);
    reader.fields(|reader, id, kind| match (id, kind) {
        (1, I32) => reader.size().map(|bytes| bits = Some(bytes)),
        _ => reader.skip(kind),
    })?;
    Some(reader.position() as u64 + bits.filter(|bytes| *bytes <= i32::MAX as u64)?)
}

/// The average bytes of a dictionary's entries, from the page header that `start` begins with.
pub(crate) fn dictionary_entry_bytes(start: &[u8]) -> Option<u64> {
    let (mut bytes, mut entries) = (0, 0);
    ThriftReader::new(start).fields(|reader, id, kind| match (id, kind) {
        (2, I32) => reader.size().map(|size| bytes = size),
        (7, STRUCT) => reader.fields(|reader, id, kind| match (id, kind) {
            (1, I32) => reader.size().map(|count| entries = count),
            _ => reader.skip(kind),
        }),
        _ => reader.skip(kind),
    })?;
    bytes.checked_div(entries)
}
