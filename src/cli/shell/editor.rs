//! What the line editor needs to know of SQL: when a statement is complete, and its colours.

use std::borrow::Cow;

use datafusion::sql::sqlparser::tokenizer::Token;
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::complete::{KEYWORDS, complete};
use crate::Session;
use crate::cli::script::split;
use crate::cli::terminal::{DIM, paint};
use crate::sql::tokens;

pub(super) struct SqlEditor {
    session: Session,
}

impl SqlEditor {
    pub fn new(session: Session) -> Self {
        Self { session }
    }
}

impl Helper for SqlEditor {}

impl Hinter for SqlEditor {
    type Hint = String;
}

impl Validator for SqlEditor {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let text = context.input();
        let is_complete = split(text).1.is_none_or(|rest| text[rest..].starts_with('.'));
        Ok(if is_complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for SqlEditor {
    type Candidate = Pair;

    fn complete(
        &self,
        text: &str,
        cursor: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(complete(&self.session, &text[..cursor]))
    }
}

impl Highlighter for SqlEditor {
    fn highlight<'a>(&self, text: &'a str, _: usize) -> Cow<'a, str> {
        const TEXT: &str = "33";
        let (tokens, _) = tokens(text);
        let style = |token: &Token| match token {
            Token::Word(word)
                if word.quote_style.is_none()
                    && KEYWORDS.split(' ').any(|known| known.eq_ignore_ascii_case(&word.value)) =>
            {
                "1;32"
            }
            Token::SingleQuotedString(_) => TEXT,
            Token::Number(..) => "36",
            Token::Whitespace(space) if !space.to_string().trim().is_empty() => DIM,
            _ => "",
        };
        let painted =
            tokens.iter().map(|(start, end, token)| paint(&text[*start..*end], style(token), true));
        // What follows the last token is a quote that is still open.
        let rest = &text[tokens.last().map_or(0, |(_, end, _)| *end)..];
        painted.chain([paint(rest, TEXT, !rest.is_empty())]).collect()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
