//! `LIKE '%text%'` with one search over all of a batch's short strings, in place of one for each.

use arrow::array::{Array, AsArray, BooleanBufferBuilder, RecordBatch, StringViewArray};
use arrow::buffer::BooleanBuffer;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, LikeExpr, Literal};
use memchr::memmem::Finder;

/// A view starts with its string's length, and holds the string itself if there is room.
const VIEW: usize = 16;
const LENGTH: usize = 4;

/// A filter that searches a column for some text.
pub(crate) struct Substring<'a> {
    pub column: usize,
    pub text: &'a str,
    pub negated: bool,
}

impl<'a> Substring<'a> {
    pub fn of(filter: &'a PhysicalExprRef) -> Option<Self> {
        let like = filter.downcast_ref::<LikeExpr>().filter(|like| !like.case_insensitive())?;
        let pattern = like.pattern().downcast_ref::<Literal>()?.value().try_as_str()??;
        let text = pattern.strip_prefix('%')?.strip_suffix('%')?;
        let column = like.expr().downcast_ref::<Column>()?.index();
        let is_plain = !text.is_empty() && !text.contains(['%', '_', '\\']);
        is_plain.then_some(Self { column, text, negated: like.negated() })
    }
}

/// The rows that pass `filter`, if it is such a search.
pub(crate) fn passing(filter: &PhysicalExprRef, batch: &RecordBatch) -> Option<BooleanBuffer> {
    let search = Substring::of(filter)?;
    let strings = batch.columns().get(search.column)?.as_string_view_opt()?;
    let found = containing(strings, search.text);
    let passed = if search.negated { !&found } else { found };
    Some(strings.nulls().map_or_else(|| passed.clone(), |nulls| &passed & nulls.inner()))
}

fn containing(strings: &StringViewArray, text: &str) -> BooleanBuffer {
    let (finder, views) = (Finder::new(text), strings.views());
    let length = |row: usize| views[row] as u32 as usize;
    let is_inline = |row: usize| LENGTH + length(row) <= VIEW;
    let mut found = BooleanBufferBuilder::new(strings.len());
    found.append_n(strings.len(), false);

    let (bytes, mut from) = (views.inner().as_slice(), 0);
    while let Some(at) = finder.find(&bytes[from..]).map(|at| from + at) {
        let (row, start) = (at / VIEW, at % VIEW);
        let is_inside =
            is_inline(row) && start >= LENGTH && start + text.len() <= LENGTH + length(row);
        found.set_bit(row, is_inside);
        from = if is_inside { (row + 1) * VIEW } else { at + 1 };
    }
    if !strings.data_buffers().is_empty() {
        for row in (0..strings.len()).filter(|row| !is_inline(*row)) {
            found.set_bit(row, finder.find(strings.value(row).as_bytes()).is_some());
        }
    }
    found.finish()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn lengths_padding_and_neighbours_never_match() {
        let fragments = ["", "a", "ab", "\0", "\u{2}", "é", "bbbbbbbbbb"];
        let texts = itertools::repeat_n(fragments, 3)
            .multi_cartesian_product()
            .map(|parts| parts.concat())
            .collect_vec();
        let strings = StringViewArray::from_iter_values(&texts).slice(1, texts.len() - 1);
        for text in texts.iter().filter(|text| !text.is_empty()) {
            let expected: BooleanBuffer =
                texts[1..].iter().map(|whole| whole.contains(text)).collect();
            assert_eq!(containing(&strings, text), expected, "{text:?}");
        }
    }
}
