//! Completion of commands, paths, keywords, functions, tables and columns.

use datafusion::sql::sqlparser::keywords::{RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;
use rustyline::completion::Pair;

use crate::Session;
use crate::cli::dot::COMMANDS;
use crate::cli::terminal::harmless;
use crate::sql::tokens;
use crate::text::thousands;

/// The words that people type. The parser knows a thousand more, most of which DataFusion refuses.
pub(super) const KEYWORDS: &str = "ALL ANALYZE AND AS ASC BETWEEN BY CASE CAST COLUMNS COPY CREATE CROSS DESC DESCRIBE \
    DISTINCT DROP ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN EXTERNAL FALSE FILTER FROM FULL GROUP HAVING ILIKE IN INNER \
    INTERSECT INTERVAL IS JOIN LEFT LIKE LIMIT LOCATION NATURAL NOT NULL NULLS OFFSET ON OPTIONS OR ORDER OUTER OVER \
    PARQUET PARTITION PARTITIONED QUALIFY RECURSIVE REPLACE RIGHT SELECT SET SHOW STORED SUMMARIZE TABLE THEN TO TRUE \
    UNION UNNEST USING VALUES VIEW WHEN WHERE WINDOW WITH";

const MOST_CHOICES: usize = 60;

/// Where the word at the end of `typed` starts, and what it may become.
pub(super) fn complete(session: &Session, typed: &str) -> (usize, Vec<Pair>) {
    let (tokens, is_open) = tokens(typed);
    let open_at = tokens.last().map_or(0, |(_, end, _)| *end);
    if let Some((command, argument)) = typed.split_once(' ').filter(|_| typed.starts_with('.')) {
        let start = typed.len() - argument.trim_start().len();
        return match command {
            ".read" | ".output" => paths(typed, start),
            ".mode" => choose(
                typed,
                start,
                "table line csv tsv json jsonl markdown arrow".split(' '),
                str::to_owned,
            ),
            _ => choose(
                typed,
                start,
                session.table_names().iter().map(String::as_str),
                str::to_owned,
            ),
        };
    } else if typed.starts_with('.') {
        return choose(typed, 0, COMMANDS.iter().map(|(name, ..)| *name), str::to_owned);
    } else if is_open && typed[open_at..].starts_with('\'') {
        return paths(typed, open_at + 1);
    }

    let in_quotes = is_open && typed[open_at..].starts_with('"');
    let start = if in_quotes {
        open_at
    } else {
        typed.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len()
    };
    let mut earlier = tokens
        .iter()
        .rev()
        .filter(|(_, end, token)| *end <= start && !matches!(token, Token::Whitespace(_)));
    let before =
        earlier.next().map_or(String::new(), |(.., token)| token.to_string().to_uppercase());
    let wants_table = matches!(&*before, "FROM" | "JOIN" | "DESCRIBE" | "SUMMARIZE");
    let (tables, snapshots) = (session.table_names(), session.latest_snapshots());
    let columns =
        snapshots.iter().filter(|_| !wants_table).flat_map(|snapshot| snapshot.model.names());
    let names = tables.iter().map(String::as_str).filter(|_| before != ".").chain(columns);
    let (_, mut choices) =
        choose(typed, start + usize::from(in_quotes), names, |name| identifier(name, in_quotes));
    if !in_quotes && before != "." && (start < typed.len() || wants_table) {
        let state = session.context().state();
        let builtin = state
            .scalar_functions()
            .keys()
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys());
        let functions = builtin.map(String::as_str).filter(|_| !wants_table).chain(
            crate::sql::table_functions().filter(|_| wants_table).map(|name| -> &str { name }),
        );
        // A name of the user's own comes before the hundreds of functions that start alike.
        if choices.is_empty() {
            let lower = typed[start..].starts_with(char::is_lowercase);
            let keywords = KEYWORDS.split(' ').filter(|_| !wants_table);
            choices = choose(typed, start, keywords, |word| {
                if lower { word.to_lowercase() } else { word.to_owned() }
            })
            .1;
        }
        if choices.is_empty() {
            choices = choose(typed, start, functions.sorted(), |name| format!("{name}(")).1;
        }
    }
    (start, choices)
}

/// The first few `names` that begin with `typed[start..]`, in any letter case.
fn choose<'a>(
    typed: &str,
    start: usize,
    names: impl Iterator<Item = &'a str>,
    spell: impl Fn(&str) -> String,
) -> (usize, Vec<Pair>) {
    let prefix = &typed[start..];
    let mut matching = names.filter(|name| {
        name.get(..prefix.len()).is_some_and(|head| head.eq_ignore_ascii_case(prefix))
    });
    // The editor would write a control character to the terminal as it is.
    let first =
        matching.by_ref().take(MOST_CHOICES).filter(|name| harmless(name, &[]) == *name).unique();
    let mut choices =
        first.map(|name| Pair { display: name.to_owned(), replacement: spell(name) }).collect_vec();
    // A "more" entry also stops the editor from filling in a prefix that only the first few share.
    let more = matching.count() as u64;
    choices.extend((more > 0).then(|| Pair {
        display: format!("({} more)", thousands(more)),
        replacement: prefix.to_owned(),
    }));
    (start, choices)
}

/// `name` as SQL, in quotes if it needs them.
fn identifier(name: &str, in_quotes: bool) -> String {
    let (tokens, is_open) = tokens(name);
    let is_word = matches!(&tokens[..], [(.., Token::Word(word))] if word.value == name
        && !RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword)
        && !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword));
    if is_word && !is_open && !in_quotes {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

fn paths(typed: &str, start: usize) -> (usize, Vec<Pair>) {
    let name_start = typed[start..].rfind('/').map_or(start, |slash| start + slash + 1);
    let folder = Some(&typed[start..name_start]).filter(|folder| !folder.is_empty()).unwrap_or(".");
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry
            .file_name()
            .into_string()
            .ok()
            .filter(|name| name.starts_with(&typed[name_start..]))?;
        let is_folder = entry
            .file_type()
            .is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()));
        (!name.starts_with('.') || name_start < typed.len())
            .then(|| if is_folder { name + "/" } else { name })
    });
    let in_sql = !typed.starts_with('.');
    choose(typed, name_start, entries.sorted().collect_vec().iter().map(String::as_str), |name| {
        if in_sql { name.replace('\'', "''") } else { name.to_owned() }
    })
}
