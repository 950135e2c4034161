//! Points at the place in a statement that an error is about.

use datafusion::sql::sqlparser::tokenizer::Token;
use unicode_width::UnicodeWidthStr;

use crate::Error;
use crate::sql::tokens;
use crate::text::redact;

/// Characters shown on each side of the place.
const CONTEXT: usize = 36;

/// The line of `sql` with marks under the place, if the error has one.
pub(super) fn excerpt(error: &Error, sql: &str) -> Option<String> {
    let (tokens, _) = tokens(sql);
    let word = |name: &str| {
        let is_name = |token: &Token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name));
        tokens.iter().find(|(.., token)| is_name(token)).map(|(start, ..)| *start)
    };
    let offset = |line: usize, column: usize| {
        let before: usize =
            sql.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
        sql[before..].char_indices().nth(column.checked_sub(1)?).map(|(at, _)| before + at)
    };
    let start = match error {
        Error::UnknownColumn { name, .. }
        | Error::UnknownTable { name, .. }
        | Error::InvalidOption { name, .. } => word(name)?,
        Error::DataFusion(inner) => {
            let message = error.to_string();
            let stated = message.rsplit_once(" at Line: ").and_then(|(_, place)| {
                let mut numbers = place
                    .split(|c: char| !c.is_ascii_digit())
                    .filter_map(|number| number.parse().ok());
                offset(numbers.next()?, numbers.next()?)
            });
            let spanned = || {
                inner
                    .diagnostic()?
                    .span
                    .and_then(|span| offset(span.start.line as usize, span.start.column as usize))
            };
            stated.or_else(spanned).or(message.ends_with("found: EOF").then_some(sql.len()))?
        }
        _ => return None,
    };
    let end = tokens.iter().find(|(at, ..)| *at == start).map_or(start, |(_, end, _)| *end);
    let line_start = sql[..start].rfind('\n').map_or(0, |newline| newline + 1);
    let line_end = sql[start..].find('\n').map_or(sql.len(), |newline| start + newline);
    // Each part is made safe before it is cut, as a cut URL would not be recognised.
    let shown =
        |text: &str| super::terminal::harmless(&redact(text).replace('\t', " "), &[]).into_owned();
    let [before, marked, after] =
        [line_start..start, start..end.min(line_end), end.min(line_end)..line_end]
            .map(|part| shown(&sql[part]));
    let before = &before[before.floor_char_boundary(before.len().saturating_sub(CONTEXT))..];
    let [marked, after] = [&marked, &after].map(|part| &part[..part.floor_char_boundary(CONTEXT)]);
    Some(format!(
        "    {before}{marked}{after}\n    {}{}",
        " ".repeat(before.width()),
        "^".repeat(marked.width().max(1))
    ))
}
