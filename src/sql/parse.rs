//! Parses one statement.

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use crate::error::Result;

/// The tokens of `text` with their byte offsets, and whether a quote or comment is left open.
pub(crate) fn tokens(text: &str) -> (Vec<(usize, usize, Token)>, bool) {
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

/// The parser ends a query that starts with `FROM` unless a `SELECT` follows. So where it fails, each
/// such query is given its `SELECT *`.
pub(super) fn statement(state: &SessionState, sql: &str) -> Result<Statement> {
    let parse = |sql: &str| state.sql_to_statement(sql, &state.config_options().sql_parser.dialect);
    Ok(parse(sql).or_else(|error| parse(&with_selects(sql)).map_err(|_| error))?)
}

fn with_selects(sql: &str) -> String {
    use Keyword::{FROM, GROUP, HAVING, QUALIFY, SELECT, WHERE};
    // For each open bracket, whether a query in it has had a FROM and no SELECT so far.
    let (mut levels, mut text) = (vec![None], String::new());
    for (start, end, token) in tokens(sql).0 {
        match (&token, levels.last_mut()) {
            (Token::LParen, _) => levels.push(None),
            (Token::RParen, _) => _ = levels.pop(),
            (Token::Word(word), Some(level)) => match word.keyword {
                SELECT => *level = Some(false),
                FROM => _ = level.get_or_insert(true),
                Keyword::UNION | Keyword::INTERSECT => *level = None,
                WHERE | GROUP | HAVING | QUALIFY if level.replace(false) == Some(true) => {
                    text.push_str("SELECT * ")
                }
                _ => {}
            },
            _ => {}
        }
        text.push_str(&sql[start..end]);
    }
    text
}
