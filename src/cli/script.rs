//! Cuts text into statements and dot commands, and runs them.

use std::path::Path;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::failure::Failure;
use super::runner::Runner;

/// The tokens of `text` with their byte offsets, and whether a quote or comment is left open.
pub(super) fn tokens(text: &str) -> (Vec<(usize, usize, Token)>, bool) {
    let mut found: Vec<TokenWithSpan> = Vec::new();
    let is_open =
        Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut found).is_err();
    let (mut chars, mut here) = (text.char_indices().peekable(), Location::new(1, 1));
    let mut offset_of = |place: Location| {
        while let Some((_, c)) = chars.next_if(|_| here < place) {
            here = if c == '\n' {
                Location::new(here.line + 1, 1)
            } else {
                Location::new(here.line, here.column + 1)
            };
        }
        chars.peek().map_or(text.len(), |(offset, _)| *offset)
    };
    (
        found
            .into_iter()
            .map(|token| (offset_of(token.span.start), offset_of(token.span.end), token.token))
            .collect(),
        is_open,
    )
}

/// The statements that a semicolon ends in `text`, each with its offset, and the offset of what
/// follows them, unless that is only space and comments.
pub(super) fn split(text: &str) -> (Vec<(usize, &str)>, Option<usize>) {
    let (tokens, is_open) = tokens(text);
    let (mut statements, mut start) = (Vec::new(), None);
    for (at, _, token) in &tokens {
        match token {
            Token::SemiColon => {
                statements.extend(start.take().map(|start| (start, &text[start..*at])))
            }
            Token::Whitespace(_) => {}
            _ => _ = start.get_or_insert(*at),
        }
    }
    (statements, start.or(is_open.then(|| tokens.last().map_or(0, |(_, end, _)| *end))))
}

pub(super) fn run_file(runner: &mut Runner, path: &Path) -> Result<(), Failure> {
    let script = std::fs::read_to_string(path)
        .map_err(|error| Failure::Failed(format!("cannot read {}: {error}", path.display())))?;
    run(runner, &script, Some(&path.display().to_string()))
}

/// Runs `script` up to its first error, which says where in `name` it was.
pub(super) fn run(runner: &mut Runner, script: &str, name: Option<&str>) -> Result<(), Failure> {
    let script = script.strip_prefix('\u{feff}').unwrap_or(script).replace("\r\n", "\n");
    let located = |offset: usize, outcome: Result<(), Failure>| match (outcome, name) {
        (Err(Failure::Failed(message)), Some(name)) => Err(Failure::Failed(format!(
            "{message}\n  in {name}, from line {}",
            1 + script[..offset].matches('\n').count()
        ))),
        (outcome, _) => outcome,
    };
    // Text from `done` on has not been run. It is split only where a statement may end or a command start.
    let (mut done, mut end) = (0, 0);
    for line in script.split_inclusive('\n') {
        let start = end;
        end += line.len();
        if line.trim_start().starts_with('.') && split(&script[done..start]).1.is_none() {
            located(start, runner.command(line.trim()))?;
            done = end;
        } else if line.contains(';') || end == script.len() {
            let (mut statements, rest) = split(&script[done..end]);
            statements.extend(
                rest.filter(|_| end == script.len())
                    .map(|rest| (rest, script[done + rest..].trim_end())),
            );
            statements
                .into_iter()
                .try_for_each(|(offset, sql)| located(done + offset, runner.statement(sql)))?;
            done = rest.map_or(end, |rest| done + rest);
        }
    }
    Ok(())
}
