//! Refuses expressions that are too long, before they are parsed.
//!
//! A chain of operators parses into a tree as deep as it is long. DataFusion works on such a tree by
//! recursion, and in time that grows with the square of its depth.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::error::{Error, Result};
use crate::text::thousands;

const DEEPEST: usize = 1000;
/// The binder balances a chain of `OR`s, so it may be longer.
const MOST_ORS: usize = 10_000;

/// No shorter text can pass a limit.
pub(super) const SHORTEST_AT_RISK: usize = DEEPEST;

/// The operators seen so far inside one pair of brackets, each kind since the last weaker one.
#[derive(Default)]
struct Chain {
    /// Joins and set operations.
    relations: usize,
    ors: usize,
    ands: usize,
    others: usize,
    /// The depth of the deepest brackets in the current expression.
    inner: usize,
    deepest: usize,
}

pub(super) fn check<'a>(tokens: impl Iterator<Item = &'a Token>) -> Result<()> {
    use Keyword::*;
    let (mut chain, mut enclosing) = (Chain::default(), Vec::new());
    for token in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { NoKeyword };
        match (token, keyword) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) => {
                chain.others += usize::from(*token == Token::LBracket);
                enclosing.push(std::mem::take(&mut chain));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => {
                let closed = std::mem::replace(&mut chain, enclosing.pop().unwrap_or_default());
                chain.inner = chain.inner.max(closed.deepest);
            }
            (Token::Comma, _) | (_, SELECT | FROM | WHERE | HAVING | ON | WHEN | THEN | ELSE) => {
                chain =
                    Chain { relations: chain.relations, deepest: chain.deepest, ..Chain::default() }
            }
            (_, UNION | INTERSECT | EXCEPT | JOIN) => chain.relations += 1,
            (_, OR) => (chain.ors, chain.ands, chain.others) = (chain.ors + 1, 0, 0),
            (_, AND) => (chain.ands, chain.others) = (chain.ands + 1, 0),
            (_, IS | IN | LIKE | ILIKE | SIMILAR | BETWEEN | AT | XOR | DIV | COLLATE) => {
                chain.others += 1
            }
            (
                Token::Word(_)
                | Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Placeholder(_)
                | Token::Whitespace(_)
                | Token::Period,
                _,
            ) => {}
            _ => chain.others += 1,
        }
        chain.deepest =
            chain.deepest.max(chain.relations + chain.ands.max(chain.others) + chain.inner);
        if chain.deepest > DEEPEST || chain.ors > MOST_ORS {
            return Err(Error::statement(format!(
                "the statement chains more than {} operators, or more than {} ORs\n  hint: use IN (...), a join with \
                 VALUES, or column_vector, or put brackets around groups of terms",
                thousands(DEEPEST as u64),
                thousands(MOST_ORS as u64)
            )));
        }
    }
    Ok(())
}
