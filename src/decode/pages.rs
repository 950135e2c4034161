//! A chunk's pages, with their counts checked before a decoder allocates by them.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{CompressionCodec, Encoding, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::{BoxedPageReader, zstd};
use crate::footer::Chunk;
use crate::footer::thrift::ThriftReader;

/// A decoder is made to let go of a larger dictionary once its chunk goes on with plain pages.
const LARGE_DICTIONARY: usize = 4 << 20;

/// What a chunk's pages are read for.
#[derive(Clone, Copy)]
pub(crate) struct PageUse {
    /// Most pages may be skipped.
    pub is_sparse: bool,
    /// Their bytes are searched, and not decoded as they are.
    pub is_searched: bool,
}

/// The pages of `chunk`, which has `rows` rows of `column`.
pub(crate) fn pages<R: ChunkReader + 'static>(
    file: Arc<R>,
    chunk: &Chunk,
    column: &ColumnDescPtr,
    rows: u64,
    locations: Option<Vec<PageLocation>>,
    usage: PageUse,
) -> Result<BoxedPageReader> {
    let codec = CompressionCodec::VARIANTS.iter().find(|codec| **codec as i64 == chunk.codec);
    let codec = *codec.ok_or_else(|| problem("its codec is unknown"))?;
    let is_small_zstd = codec == CompressionCodec::ZSTD
        && chunk.bytes.end - chunk.bytes.start <= zstd::SMALL_CHUNK
        && chunk.decoded_size <= LARGE_DICTIONARY as u64;
    let start = chunk.bytes.start as i64;
    let metadata = ColumnChunkMetaData::builder(Arc::clone(column))
        .set_compression_codec(if is_small_zstd { CompressionCodec::UNCOMPRESSED } else { codec })
        .set_dictionary_page_offset(chunk.has_dictionary.then_some(start))
        .set_data_page_offset(start)
        .set_total_compressed_size(chunk.bytes.end as i64 - start)
        .build()?;
    let flat = column.max_rep_level() == 0;
    let open = |locations| {
        SerializedPageReader::new(Arc::clone(&file), &metadata, rows as usize, locations)
    };
    let (mut inner, mut dictionary) = (open(locations)?, None);
    if usage.is_sparse && flat && inner.peek_next_page()?.is_some_and(|page| page.is_dict) {
        inner.skip_next_page()?;
        dictionary = Some(Box::new(open(None)?));
    }
    // Only the decoders of byte arrays take a second dictionary.
    let may_let_go = !usage.is_searched
        && column.physical_type() == Type::BYTE_ARRAY
        && chunk.decoded_size > LARGE_DICTIONARY as u64;
    Ok(Box::new(CheckedPages {
        spare: may_let_go.then(|| open(None).map(Box::new)).transpose()?,
        has_large_dictionary: false,
        inner,
        dictionary,
        waiting: None,
        zstd_limit: is_small_zstd.then_some(chunk.decoded_size),
        column: Arc::clone(column),
        values_left: if flat { rows } else { chunk.values },
        counted: true,
        flat,
    }))
}

pub(super) fn problem(text: &str) -> ParquetError {
    ParquetError::General(text.to_owned())
}

struct CheckedPages<R: ChunkReader> {
    inner: SerializedPageReader<R>,
    /// The dictionary page, deferred until a data page needs it. Writers fall back to plain
    /// encoding once a dictionary is large, so most pages of such a chunk never need it.
    dictionary: Option<Box<SerializedPageReader<R>>>,
    /// To read the dictionary again, should a page need it after the decoder has let go of it.
    spare: Option<Box<SerializedPageReader<R>>>,
    has_large_dictionary: bool,
    /// A data page, to be returned right after the dictionary page that was put before it.
    waiting: Option<Box<Page>>,
    /// If `inner` leaves the pages compressed, the size that the footer gives for all of them.
    zstd_limit: Option<u64>,
    column: ColumnDescPtr,
    values_left: u64,
    /// False once a page of unknown length was skipped, which leaves `values_left` a mere bound.
    counted: bool,
    flat: bool,
}

impl<R: ChunkReader> CheckedPages<R> {
    fn spend(&mut self, values: u64) -> Result<()> {
        let left = self.values_left.checked_sub(values);
        self.values_left =
            left.ok_or_else(|| problem("a page has more values than its footer says"))?;
        Ok(())
    }

    fn next_unchecked(&mut self) -> Result<Option<Page>> {
        if let Some(page) = self.waiting.take() {
            return Ok(Some(*page));
        }
        let page = self.inner.get_next_page()?;
        let encoding = page.as_ref().map(Page::encoding);
        let needs_it =
            matches!(encoding, Some(Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY));
        if let Some(mut dictionary) = self.dictionary.take_if(|_| needs_it) {
            self.waiting = page.map(Box::new);
            return dictionary.get_next_page();
        }
        let is_plain = !needs_it && page.as_ref().is_some_and(Page::is_data_page);
        if let Some(spare) = self.spare.take_if(|_| is_plain && self.has_large_dictionary) {
            (self.dictionary, self.waiting) = (Some(spare), page.map(Box::new));
            let (buf, encoding) = (Bytes::new(), Encoding::PLAIN);
            return Ok(Some(Page::DictionaryPage {
                buf,
                num_values: 0,
                encoding,
                is_sorted: false,
            }));
        }
        if let Some(Page::DictionaryPage { buf, .. }) = &page {
            self.has_large_dictionary = buf.len() > LARGE_DICTIONARY;
        }
        Ok(page)
    }

    fn is_plausible(&self, page: &Page) -> Option<bool> {
        let mut reader = ThriftReader::new(page.buffer());
        let runs = match (page, page.encoding()) {
            (Page::DictionaryPage { buf, num_values, .. }, _) => {
                return Some(*num_values as usize <= buf.len().max(2));
            }
            (_, Encoding::DELTA_LENGTH_BYTE_ARRAY) => 1,
            (_, Encoding::DELTA_BYTE_ARRAY) => 2,
            _ => return Some(true),
        };
        reader.take(levels_length(page, &self.column)?)?;
        let empty = reader.position() == page.buffer().len();
        Some(empty || (0..runs).all(|_| skip_deltas(&mut reader, page.num_values()).is_some()))
    }
}

/// A page's bytes and the encoding of its values, to be replaced.
pub(super) fn values_of(page: &mut Page) -> (&mut Bytes, &mut Encoding) {
    let (Page::DataPage { buf, encoding, .. }
    | Page::DataPageV2 { buf, encoding, .. }
    | Page::DictionaryPage { buf, encoding, .. }) = page;
    (buf, encoding)
}

/// How many bytes of a page come before its values.
pub(super) fn levels_length(page: &Page, column: &ColumnDescPtr) -> Option<usize> {
    match page {
        Page::DictionaryPage { .. } => Some(0),
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            Some(*def_levels_byte_len as usize + *rep_levels_byte_len as usize)
        }
        Page::DataPage { buf, num_values, rep_level_encoding, def_level_encoding, .. } => {
            let runs = [
                (column.max_rep_level(), rep_level_encoding),
                (column.max_def_level(), def_level_encoding),
            ];
            runs.into_iter().try_fold(0, |start: usize, (deepest, encoding)| {
                let length = match (deepest.checked_ilog2(), encoding) {
                    (None, _) => 0,
                    (_, Encoding::RLE) => {
                        4 + u32::from_le_bytes(*buf.get(start..)?.first_chunk()?) as usize
                    }
                    (Some(log), _) => (*num_values as usize * (log as usize + 1)).div_ceil(8),
                };
                Some(start + length)
            })
        }
    }
}

/// Skips a run of delta-packed numbers, unless it claims more than `most`.
fn skip_deltas(reader: &mut ThriftReader<'_>, most: u32) -> Option<()> {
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
        let page = match (self.next_unchecked()?, self.zstd_limit) {
            (Some(page), Some(limit)) => Some(zstd::decompressed(page, limit)?),
            (page, _) => page,
        };
        match page {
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
