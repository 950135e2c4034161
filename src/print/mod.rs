//! Rows as text, for the command line and for `COPY` to CSV and JSON.

mod cells;
mod text;

use std::borrow::Cow;

#[cfg(feature = "cli")]
pub(crate) use self::cells::Cells;
use self::cells::Writer;
pub(crate) use self::text::Text;
use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the command line uses them all"))]
pub(crate) enum Format {
    Table,
    Line,
    Csv,
    Tsv,
    Json,
    Jsonl,
    Markdown,
    Arrow,
}

/// `text` with control characters spelled out, but for those in `kept`. Marks that turn the
/// direction of text around count too.
pub(crate) fn harmless<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let acts = |c: char| {
        (c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}'))
            && !kept.contains(&c)
    };
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    text.chars()
        .map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A value for a person to read, of which about `most` characters are needed. `None` is NULL, and
/// text that could be taken for NULL, or for nothing, is put in quotes.
pub(crate) fn shown(column: &Writer<'_>, row: usize, most: usize) -> Result<Option<String>> {
    if column.is_null(row) {
        return Ok(None);
    }
    let mut text = String::new();
    column.text(row, &mut text)?;
    text.truncate(text.floor_char_boundary(most.saturating_mul(4)));
    let is_misleading = matches!(text.trim_matches('\''), "NULL" | "");
    Ok(Some(if is_misleading { format!("'{text}'") } else { harmless(&text, &[]).into_owned() }))
}
