//! A chunk's pages, with their counts checked before a decoder allocates by them.

use std::sync::Arc;

use parquet::basic::{CompressionCodec, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::Chunk;
use super::thrift::Reader;

/// The pages of `chunk`, which holds `rows` rows of `column`.
pub(crate) fn pages<R: ChunkReader + 'static>(
    file: Arc<R>,
    chunk: &Chunk,
    column: &ColumnDescPtr,
    rows: u64,
    locations: Option<Vec<PageLocation>>,
) -> Result<Box<dyn PageReader>> {
    let codec = CompressionCodec::VARIANTS.iter().find(|codec| **codec as i64 == chunk.codec);
    let start = chunk.bytes.start as i64;
    let metadata = ColumnChunkMetaData::builder(Arc::clone(column))
        .set_compression_codec(*codec.ok_or_else(|| problem("its codec is unknown"))?)
        .set_dictionary_page_offset(chunk.has_dictionary.then_some(start))
        .set_data_page_offset(start)
        .set_total_compressed_size(chunk.bytes.end as i64 - start)
        .build()?;
    let flat = column.max_rep_level() == 0;
    Ok(Box::new(CheckedPages {
        inner: SerializedPageReader::new(file, &metadata, rows as usize, locations)?,
        values_left: if flat { rows } else { chunk.values },
        counted: true,
        flat,
        level_runs: u8::from(!flat) + u8::from(column.max_def_level() > 0),
    }))
}

fn problem(text: &str) -> ParquetError {
    ParquetError::General(text.to_owned())
}

struct CheckedPages<R: ChunkReader> {
    inner: SerializedPageReader<R>,
    values_left: u64,
    /// False once a page of unknown length was skipped, which leaves `values_left` a mere bound.
    counted: bool,
    flat: bool,
    /// How many runs of levels come before the values in a version 1 page.
    level_runs: u8,
}

impl<R: ChunkReader> CheckedPages<R> {
    fn spend(&mut self, values: u64) -> Result<()> {
        let left = self.values_left.checked_sub(values);
        self.values_left =
            left.ok_or_else(|| problem("a page has more values than its footer says"))?;
        Ok(())
    }

    fn is_plausible(&self, page: &Page) -> Option<bool> {
        let mut reader = Reader::new(page.buffer());
        let runs = match (page, page.encoding()) {
            (Page::DictionaryPage { buf, num_values, .. }, _) => {
                return Some(*num_values as usize <= buf.len().max(2));
            }
            (_, Encoding::DELTA_LENGTH_BYTE_ARRAY) => 1,
            (_, Encoding::DELTA_BYTE_ARRAY) => 2,
            _ => return Some(true),
        };
        if let Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } = page {
            reader.take(*def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
        } else {
            for _ in 0..self.level_runs {
                let length = u32::from_le_bytes(reader.take(4)?.try_into().ok()?);
                reader.take(length as usize)?;
            }
        }
        let empty = reader.position() == page.buffer().len();
        Some(empty || (0..runs).all(|_| skip_deltas(&mut reader, page.num_values()).is_some()))
    }
}

/// Skips a run of delta-packed numbers, unless it claims more than `most`.
fn skip_deltas(reader: &mut Reader<'_>, most: u32) -> Option<()> {
    let (block, miniblocks) = (reader.varint()?, reader.varint()?);
    let count = reader.varint().filter(|count| *count <= most.into())?;
    let each = block.checked_div(miniblocks).filter(|each| *each > 0)?;
    reader.varint()?;
    let mut left = count.saturating_sub(1);
    while left > 0 {
        reader.varint()?;
        for width in reader.take(miniblocks.try_into().ok()?)? {
            // The last miniblock is padded, except by some writers.
            if left > 0 && reader.take((each.checked_mul((*width).into())? / 8) as usize).is_none()
            {
                return (left <= each).then_some(());
            }
            left = left.saturating_sub(each);
        }
    }
    Some(())
}

impl<R: ChunkReader> PageReader for CheckedPages<R> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        // Stopping by count, as other readers do, ignores padding after the last page.
        if self.values_left == 0 {
            return Ok(None);
        }
        match self.inner.get_next_page()? {
            None if self.counted => Err(problem("it has fewer values than its footer says")),
            None => Ok(None),
            Some(page) if self.is_plausible(&page) != Some(true) => {
                Err(problem("a page is damaged"))
            }
            Some(page) => {
                if page.is_data_page() {
                    self.spend(page.num_values().into())?;
                }
                Ok(Some(page))
            }
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        if self.values_left == 0 { Ok(None) } else { self.inner.peek_next_page() }
    }

    fn skip_next_page(&mut self) -> Result<()> {
        if let Some(page) = self.peek_next_page()?.filter(|page| !page.is_dict) {
            match page.num_levels.or(page.num_rows.filter(|_| self.flat)) {
                Some(values) => self.spend(values as u64)?,
                None => self.counted = false,
            }
        }
        self.inner.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        Ok(self.values_left == 0 || self.inner.at_record_boundary()?)
    }
}

impl<R: ChunkReader> Iterator for CheckedPages<R> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
