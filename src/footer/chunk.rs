//! Decodes the metadata of chosen column chunks ("narrowing"), and mends old writers' quirks.

use std::ops::Range;

use bytes::Bytes;

use super::summary::STRIDE;
use super::thrift::{BINARY, DAMAGED, FALSE, I32, I64, STRUCT, TRUE, ThriftReader};
use super::{Damage, Summary};
use crate::storage::MAGIC;

/// Room for a dictionary page's header, where a writer did not count it.
const DICTIONARY_HEADER: u64 = 100;

/// A leaf column whose chunk metadata is wanted.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Leaf {
    pub index: u32,
    /// Whether to decode its statistics too.
    pub with_statistics: bool,
}

/// One leaf column of one row group.
#[derive(Debug, Clone, Default)]
pub(crate) struct Chunk {
    pub bytes: Range<u64>,
    pub values: u64,
    /// About how many bytes its values take once decoded, unless they are of fixed width.
    pub decoded_size: u64,
    /// False if a dictionary may expand far beyond `decoded_size` and the writer gave no size.
    pub is_size_known: bool,
    pub codec: i64,
    pub has_dictionary: bool,
    /// Whether the chunk is so small per value that it must be mostly dictionary indices.
    pub is_mostly_dictionary: bool,
    pub offset_index: Option<Range<u64>>,
    pub statistics: Option<Box<ChunkStatistics>>,
}

/// What a file offers for skipping a chunk, or parts of it.
#[derive(Debug, Clone, Default)]
pub(crate) struct ChunkStatistics {
    pub raw: RawStatistics,
    pub column_index: Option<Range<u64>>,
    /// Older writers give no length: the range then runs to the end of the file's data.
    pub bloom_filter: Option<Range<u64>>,
}

/// The statistics of a chunk or page. The bounds are plain-encoded values.
#[derive(Debug, Clone, Default)]
pub(crate) struct RawStatistics {
    pub min: Option<Vec<u8>>,
    pub max: Option<Vec<u8>>,
    pub nulls: Option<u64>,
    pub nans: Option<u64>,
    pub distinct: Option<u64>,
    /// Whether the bounds follow the order of the column's type, and not just signed comparison.
    pub ordered: bool,
    /// Whether the writer says that both bounds are whole values.
    pub exact: bool,
}

impl Summary {
    fn marks_of(&self, group: usize) -> &[u32] {
        let each = self.marks.len() / self.rows.len().max(1);
        self.marks.get(group * each..(group + 1) * each).unwrap_or_default()
    }

    /// The bytes of the file that hold a leaf's metadata, with that of its neighbours.
    fn stretch(&self, marks: &[u32], leaf: Leaf) -> Option<Range<u64>> {
        let [from, to] = marks.get(leaf.index as usize / STRIDE..)?.first_chunk()?;
        Some(self.start + u64::from(*from)..self.start + u64::from(*to))
    }

    /// The bytes of the file that [`Self::narrow`] needs.
    pub fn ranges(&self, group: usize, leaves: &[Leaf]) -> impl Iterator<Item = Range<u64>> {
        let marks = self.marks_of(group);
        let together =
            leaves.chunk_by(|a, b| a.index as usize / STRIDE == b.index as usize / STRIDE);
        together.filter_map(move |run| self.stretch(marks, run[0]))
    }

    /// Decodes the metadata of `leaves` in a row group. Fastest if `leaves` are in ascending order.
    pub fn narrow(
        &self,
        group: usize,
        leaves: &[Leaf],
        fetched: impl Fn(Range<u64>) -> Option<Bytes>,
    ) -> Result<Vec<Chunk>, Damage> {
        let marks = self.marks_of(group);
        let mut chunks = Vec::with_capacity(leaves.len());
        let together = |a: &Leaf, b: &Leaf| {
            a.index < b.index && a.index as usize / STRIDE == b.index as usize / STRIDE
        };
        for run in leaves.chunk_by(together) {
            let bytes = self.stretch(marks, run[0]).and_then(&fetched).ok_or(DAMAGED)?;
            let (mut reader, mut next) = (ThriftReader::new(&bytes), 0);
            for leaf in run {
                let place = leaf.index as usize % STRIDE;
                (next..place).try_for_each(|_| reader.skip(STRUCT)).ok_or(DAMAGED)?;
                next = place + 1;
                let raw = RawChunk::read(&mut reader, leaf.with_statistics).ok_or(DAMAGED)?;
                chunks.push(raw.mend(self, *leaf, self.rows[group])?);
            }
        }
        Ok(chunks)
    }
}

/// A chunk's fields as its writer gave them.
#[derive(Default)]
struct RawChunk {
    codec: i64,
    values: u64,
    compressed: u64,
    uncompressed: u64,
    unencoded: u64,
    data_page: i64,
    dictionary_page: i64,
    offset_index: [i64; 2],
    column_index: [i64; 2],
    bloom_filter: [i64; 2],
    statistics: RawStatistics,
}

impl RawChunk {
    /// Skips fields of an unexpected type: some writers used ids that the format later assigned.
    fn read(reader: &mut ThriftReader<'_>, with_statistics: bool) -> Option<Self> {
        let mut raw = Self::default();
        reader.fields(|reader, id, kind| {
            match (id, kind) {
                (3, STRUCT) => raw.read_metadata(reader, with_statistics)?,
                (4 | 5, I32 | I64) => raw.offset_index[id as usize - 4] = reader.int()?,
                (6 | 7, I32 | I64) => raw.column_index[id as usize - 6] = reader.int()?,
                _ => reader.skip(kind)?,
            }
            Some(())
        })?;
        Some(raw)
    }

    fn read_metadata(
        &mut self,
        reader: &mut ThriftReader<'_>,
        with_statistics: bool,
    ) -> Option<()> {
        reader.fields(|reader, id, kind| {
            match (id, kind) {
                (4, I32) => self.codec = reader.int()?,
                (5, I32 | I64) => self.values = reader.size()?,
                (6, I32 | I64) => self.uncompressed = reader.size()?,
                (7, I32 | I64) => self.compressed = reader.size()?,
                (9, I32 | I64) => self.data_page = reader.int()?,
                (11, I32 | I64) => self.dictionary_page = reader.int()?,
                (12, STRUCT) if with_statistics => self.statistics = read_statistics(reader)?,
                (12, STRUCT) if self.dictionary_page > 0 => {
                    reader.fields(|reader, id, kind| match (id, kind) {
                        (4, I64) => reader
                            .int()
                            .map(|count| self.statistics.distinct = count.try_into().ok()),
                        _ => reader.skip(kind),
                    })?
                }
                (14 | 15, I32 | I64) => self.bloom_filter[id as usize - 14] = reader.int()?,
                (16, STRUCT) => reader.fields(|reader, id, kind| match (id, kind) {
                    (1, I64) => reader.size().map(|size| self.unencoded = size),
                    _ => reader.skip(kind),
                })?,
                _ => reader.skip(kind)?,
            }
            Some(())
        })
    }

    /// A dictionary can expand to far more bytes than are stored. If the writer omits that size, as
    /// DuckDB does, each value counts as a dictionary entry of average length.
    fn decoded_size(&self, has_dictionary: bool) -> u64 {
        let distinct = self.statistics.distinct.unwrap_or(0);
        if self.unencoded > 0 || !has_dictionary || distinct == 0 {
            return self.uncompressed.max(self.unencoded);
        }
        let indexes = self.compressed.saturating_sub(self.data_page.abs_diff(self.dictionary_page));
        let entry = self.uncompressed.saturating_sub(indexes) / distinct;
        self.uncompressed.max(entry.saturating_mul(self.values))
    }

    fn mend(mut self, file: &Summary, leaf: Leaf, rows: u64) -> Result<Chunk, Damage> {
        // Some writers say that there is no dictionary by placing it at offset 0.
        let has_dictionary = (MAGIC.len() as i64..self.data_page).contains(&self.dictionary_page);
        let start = if has_dictionary { self.dictionary_page } else { self.data_page };
        let bytes = inside(file, [start, self.compressed as i64]);
        let Some(mut bytes) = bytes.filter(|_| self.values >= rows) else {
            return Err("its footer does not match its data");
        };
        if file.short_chunks {
            bytes.end = file.start.min(bytes.end + DICTIONARY_HEADER);
        }
        if self.bloom_filter[1] == 0 {
            self.bloom_filter[1] = (file.start as i64).saturating_sub(self.bloom_filter[0]);
        }
        self.statistics.ordered &= file.ordered;
        Ok(Chunk {
            bytes,
            values: self.values,
            decoded_size: self.decoded_size(has_dictionary),
            is_size_known: !has_dictionary
                || self.unencoded > 0
                || self.statistics.distinct > Some(0),
            // A plain value takes four bytes or more, and a string takes those for its length.
            is_mostly_dictionary: has_dictionary && self.uncompressed / 4 < self.values,
            codec: self.codec,
            has_dictionary,
            offset_index: inside(file, self.offset_index),
            statistics: leaf.with_statistics.then(|| {
                Box::new(ChunkStatistics {
                    raw: self.statistics,
                    column_index: inside(file, self.column_index).filter(|_| file.ordered),
                    bloom_filter: inside(file, self.bloom_filter),
                })
            }),
        })
    }
}

/// The range at an offset and length, if it lies between the file's magic and its footer.
fn inside(file: &Summary, [offset, length]: [i64; 2]) -> Option<Range<u64>> {
    let (start, length) = (u64::try_from(offset).ok()?, u64::try_from(length).ok()?);
    let fits = start >= MAGIC.len() as u64 && length > 0 && start + length <= file.start;
    fits.then_some(start..start + length)
}

pub(super) fn read_statistics(reader: &mut ThriftReader<'_>) -> Option<RawStatistics> {
    let mut statistics = RawStatistics::default();
    let (mut legacy, mut current, mut exact) = ([None; 2], [None; 2], [false; 2]);
    reader.fields(|reader, id, kind| {
        match (id, kind) {
            (1 | 2, BINARY) => legacy[id as usize - 1] = Some(reader.binary()?),
            (3, I64) => statistics.nulls = reader.int()?.try_into().ok(),
            (4, I64) => statistics.distinct = reader.int()?.try_into().ok(),
            (5 | 6, BINARY) => current[id as usize - 5] = Some(reader.binary()?),
            (7 | 8, TRUE | FALSE) => exact[id as usize - 7] = kind == TRUE,
            (9, I64) => statistics.nans = reader.int()?.try_into().ok(),
            _ => reader.skip(kind)?,
        }
        Some(())
    })?;
    statistics.ordered = current != [None; 2];
    statistics.exact = exact == [true; 2];
    let [max, min] = if statistics.ordered { current } else { legacy };
    (statistics.min, statistics.max) = (min.map(Vec::from), max.map(Vec::from));
    Some(statistics)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dictionary_counts_by_what_it_stands_for() {
        // 40,000 values from three strings of 60,000 bytes.
        let chunk = RawChunk {
            values: 40_000,
            compressed: 9_000,
            uncompressed: 180_500,
            dictionary_page: 4,
            data_page: 8_504,
            statistics: RawStatistics { distinct: Some(3), ..RawStatistics::default() },
            ..RawChunk::default()
        };
        assert_eq!(chunk.decoded_size(true), 40_000 * 60_000);
        assert_eq!(RawChunk { unencoded: 200_000, ..chunk }.decoded_size(true), 200_000);
    }
}
