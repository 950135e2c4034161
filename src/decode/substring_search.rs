//! Searches a text column in its pages, and gives the decoder pages of booleans in their place.
//! No string is ever built, and a dictionary is searched once.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use memchr::memmem::Finder;
use parquet::arrow::FieldLevels;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;
use simdutf8::basic::from_utf8;

use super::pages::{levels_length, problem, values_of};
use super::{BoxedPageReader, decoder};

/// A plain value starts with its length.
const LENGTH: usize = 4;
const NOT_TEXT: &str = "it holds text that is not UTF-8";

#[derive(Debug)]
pub(crate) struct SubstringSearch {
    finder: Finder<'static>,
    /// The column, and how it decodes as text.
    leaf: ColumnDescPtr,
    text: FieldLevels,
}

impl SubstringSearch {
    pub fn new(needle: &str, leaf: ColumnDescPtr, text: FieldLevels) -> Self {
        Self { finder: Finder::new(needle).into_owned(), leaf, text }
    }

    /// Pages that say whether each value of `pages` holds the text.
    pub fn in_pages(self: &Arc<Self>, pages: BoxedPageReader) -> BoxedPageReader {
        Box::new(Verdicts { search: Arc::clone(self), pages })
    }

    fn in_page(&self, mut page: Page) -> Result<Page> {
        let count = page.num_values() as usize;
        let levels = levels_length(&page, &self.leaf);
        let (levels, values) = levels
            .and_then(|length| page.buffer().split_at_checked(length))
            .ok_or_else(|| problem("a page is damaged"))?;
        let found = match (page.is_data_page(), page.encoding()) {
            (true, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY) => return Ok(page),
            (false, _) | (_, Encoding::PLAIN) => in_plain(&self.finder, values, count)?,
            _ => self.in_decoded(page.clone())?,
        };
        let bytes = [levels, found.values()].concat().into();
        let (buf, encoding) = values_of(&mut page);
        (*buf, *encoding) = (bytes, Encoding::PLAIN);
        Ok(page)
    }

    fn in_decoded(&self, page: Page) -> Result<BooleanBuffer> {
        let rows = page.num_values() as usize;
        let alone =
            |_| std::iter::once(Ok(Box::new(OnePage(Some(page.clone()))) as BoxedPageReader));
        let batch = decoder(&self.text, rows, alone, rows, None)?.next().transpose()?;
        let texts = batch.iter().flat_map(|batch| batch.column(0).as_string_view()).flatten();
        Ok(texts.map(|text| self.finder.find(text.as_bytes()).is_some()).collect())
    }
}

/// Whether each of up to `most` plain values holds the text. One search runs over them all.
fn in_plain(finder: &Finder<'_>, bytes: &[u8], most: usize) -> Result<BooleanBuffer> {
    let mut found = BooleanBufferBuilder::new(0);
    found.append_n(most.min(bytes.len() / LENGTH), false);
    let next_match = |from: usize| finder.find(&bytes[from..]).map_or(usize::MAX, |at| from + at);
    // Lengths under 128 are text too, so most pages are checked whole.
    let is_text = from_utf8(bytes).is_ok();
    let (mut value, mut at, mut hit) = (0, 0, next_match(0));
    while let Some(prefix) = bytes[at..].first_chunk::<LENGTH>().filter(|_| value < found.len()) {
        // While lengths repeat, the next value's offset is known without waiting for a load.
        let step = LENGTH + u32::from_le_bytes(*prefix) as usize;
        let before = value;
        // Such a length byte is valid UTF-8 only if the previous value ends mid-character.
        if is_text && (0x80..0xc0).contains(&prefix[0]) {
            return Err(problem(NOT_TEXT));
        }
        for whole in bytes[at..].chunks_exact(step).take(found.len() - value) {
            if !whole.starts_with(prefix) {
                break;
            } else if !is_text && from_utf8(&whole[LENGTH..]).is_err() {
                return Err(problem(NOT_TEXT));
            }
            if hit < at + step {
                found.set_bit(value, finder.find(&whole[LENGTH..]).is_some());
                hit = next_match(at + step);
            }
            (value, at) = (value + 1, at + step);
        }
        if value == before {
            return Err(problem("a page is damaged"));
        }
    }
    found.truncate(value);
    Ok(found.finish())
}

struct Verdicts {
    search: Arc<SubstringSearch>,
    pages: BoxedPageReader,
}

impl PageReader for Verdicts {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.pages.get_next_page()?.map(|page| self.search.in_page(page)).transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}

impl Iterator for Verdicts {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// A reader of a single page. It is only ever read from start to end.
struct OnePage(Option<Page>);

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        Ok(self.0.as_ref().map(|_| PageMetadata {
            num_rows: None,
            num_levels: None,
            is_dict: false,
        }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for OnePage {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn plain(values: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let of = |value: &[u8]| [&(value.len() as u32).to_le_bytes(), value].concat();
        values.iter().flat_map(|value| of(value.as_ref())).collect()
    }

    #[test]
    fn lengths_and_neighbours_never_match() {
        let long = "b".repeat(97);
        let fragments = ["", "a", "ab", "\0", "\u{2}", "é", &long];
        let texts = itertools::repeat_n(fragments, 3).multi_cartesian_product();
        let texts = texts.map(|parts| parts.concat()).collect_vec();
        for text in texts.iter().filter(|text| !text.is_empty()) {
            let expected: BooleanBuffer = texts.iter().map(|whole| whole.contains(text)).collect();
            let found = in_plain(&Finder::new(text), &plain(&texts), texts.len());
            assert_eq!(found.unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn damage_is_an_error() {
        let finder = Finder::new("a");
        assert!(in_plain(&finder, &plain(&[b"a", b"\xff"]), 2).is_err());
        assert!(in_plain(&finder, &plain(&[&b"a\xc3"[..], &[b'a'; 0xa9]]), 2).is_err());
        assert!(in_plain(&finder, &plain(&["abc", "abc"])[..13], 2).is_err());
    }
}
