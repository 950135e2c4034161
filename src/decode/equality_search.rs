//! Finds the pages that may hold some values, by a search in their bytes and without decoding them.

use std::ops::Range;

use memchr::memmem::Finder;
use parquet::basic::{Encoding, Type as Physical};
use parquet::errors::Result;

use super::BoxedPageReader;

/// The row ranges, in order, of the `pages` that may hold one of `values`. The column must be flat,
/// with `rows` rows.
///
/// Kept pages are decompressed again when they are read. So once the values prove to be common, the
/// remaining pages are kept without a search.
pub(crate) fn rows_that_may_hold(
    pages: BoxedPageReader,
    rows: usize,
    physical: Physical,
    values: &[Vec<u8>],
    is_mostly_dictionary: bool,
) -> Result<Vec<Range<usize>>> {
    let finder = |value: &Vec<u8>| match physical {
        Physical::BYTE_ARRAY => {
            Finder::new(&[&(value.len() as u32).to_le_bytes(), &value[..]].concat()).into_owned()
        }
        _ => Finder::new(value).into_owned(),
    };
    let finders: Vec<_> = values.iter().map(finder).collect();
    let holds = |bytes: &[u8]| finders.iter().any(|finder| finder.find(bytes).is_some());
    let (mut kept, mut start, mut is_in_dictionary) = (Vec::new(), 0, true);
    let (mut searched, mut found) = (0, 0);
    for page in pages {
        let page = page?;
        if page.is_dictionary_page() {
            is_in_dictionary = holds(page.buffer());
            if is_in_dictionary && is_mostly_dictionary {
                break;
            }
            continue;
        }
        let may_hold = match page.encoding() {
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => is_in_dictionary,
            Encoding::PLAIN => {
                let has_one = holds(page.buffer());
                (searched, found) = (searched + 1, found + usize::from(has_one));
                has_one
            }
            _ => break,
        };
        let end = start + page.num_values() as usize;
        kept.extend(may_hold.then_some(start..end));
        start = end;
        if found * 4 > searched + 2 {
            break;
        }
    }
    kept.push(start..rows);
    Ok(kept)
}
