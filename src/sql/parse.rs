//! Parses one statement.

use std::borrow::Cow;

use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ObjectName, Query, SetExpr, TableFactor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::limits;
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
    if sql.len() >= limits::SHORTEST_AT_RISK {
        limits::check(tokens(sql).0.iter().map(|(.., token)| token))?;
    }
    let sql = &*without_digit_separators(sql);
    let parse = |sql: &str| state.sql_to_statement(sql, &state.config_options().sql_parser.dialect);
    Ok(parse(sql).or_else(|error| parse(&with_selects(sql)).map_err(|_| error))?)
}

/// The tokenizer would read `1_000` as 1 with an alias. Spaces before the number make up for the
/// separators, so that errors still point at the right place.
fn without_digit_separators(sql: &str) -> Cow<'_, str> {
    let is_separator = |at: usize| {
        matches!(
            sql.as_bytes().get(at.wrapping_sub(1)..=at + 1),
            Some([b'0'..=b'9', b'_', b'0'..=b'9'])
        )
    };
    if !sql.match_indices('_').any(|(at, _)| is_separator(at)) {
        return sql.into();
    }
    let (mut text, mut done) = (String::with_capacity(sql.len()), 0);
    for (start, _, token) in tokens(sql).0 {
        if start >= done && matches!(token, Token::Number(..)) {
            let is_part =
                |at: &usize| matches!(sql.as_bytes()[*at], b'0'..=b'9' | b'.') || is_separator(*at);
            let number = &sql[start..start + (start..sql.len()).take_while(is_part).count()];
            let (digits, width) = (number.replace('_', ""), number.len());
            text.push_str(&sql[done..start]);
            text.push_str(&format!("{digits:>width$}"));
            done = start + width;
        }
    }
    (text + &sql[done..]).into()
}

/// `SELECT * FROM` a table.
pub(super) fn select_all(table: ObjectName) -> Result<Box<Query>> {
    let mut query = Parser::new(&GenericDialect)
        .try_with_sql("SELECT * FROM t")
        .and_then(|mut parser| parser.parse_query())
        .map_err(DataFusionError::from)?;
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Table { name, .. } = &mut select.from[0].relation
    {
        *name = table;
    }
    Ok(query)
}

pub(super) fn as_statement(query: Box<Query>) -> Statement {
    Statement::Statement(Box::new(ast::Statement::Query(query)))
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
