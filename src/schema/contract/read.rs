//! Reads a contract, and gives the line of any mistake.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use serde_spanned::Spanned;

use super::{Contract, Terms, VERSION};
use crate::error::{Error, Result};
use crate::schema::OptionParser;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    allow_new_columns: bool,
    partition_keys: Option<Vec<String>>,
    #[serde(default)]
    min_rows_per_partition: u64,
    naive_timezone: Option<Spanned<String>>,
    #[serde(default)]
    renames: BTreeMap<String, Spanned<String>>,
    #[serde(default)]
    columns: BTreeMap<Spanned<String>, Entry>,
    #[serde(default)]
    patterns: BTreeMap<Spanned<String>, Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { type = \"int64\", required = true }")]
struct Entry {
    r#type: Option<Spanned<String>>,
    #[serde(default)]
    required: bool,
    nullable: Option<bool>,
    #[serde(default)]
    allow_non_text: bool,
}

/// Where a mistake is, and what it is.
type Mistake = (Range<usize>, String);

impl Contract {
    /// Reads a contract's text. `name` says in errors where it came from.
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        read(text).map_err(|(span, problem)| {
            let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
            Error::Contract { file: name.to_owned(), line, problem }
        })
    }
}

fn read(text: &str) -> Result<Contract, Mistake> {
    let mistake = |span: Option<Range<usize>>, message: &str| {
        (span.unwrap_or_default(), message.trim().to_owned())
    };
    let table = toml_edit::Document::parse(text.to_owned())
        .map_err(|error| mistake(error.span(), error.message()))?;
    // A later version may have keys that this one would call mistakes.
    match table.get("version") {
        None => {
            return Err((
                0..0,
                format!("it has no version\n  hint: start it with version = {VERSION}"),
            ));
        }
        Some(version) if version.as_integer().is_some_and(|number| number != VERSION) => {
            return Err((
                version.span().unwrap_or_default(),
                format!(
                    "this release reads contracts of version {VERSION} only\n  hint: upgrade marquetry"
                ),
            ));
        }
        Some(_) => {}
    }
    let document = Document::deserialize(toml_edit::de::Deserializer::from(table))
        .map_err(|error| mistake(error.span(), error.message()))?;
    let in_order = |entries: BTreeMap<Spanned<String>, Entry>| {
        entries.into_iter().sorted_by_key(|(name, _)| name.span().start)
    };
    let pattern = |(pattern, entry): (Spanned<String>, Entry)| {
        let regex =
            Regex::new(pattern.get_ref()).map_err(|error| (pattern.span(), error.to_string()))?;
        Ok((regex, terms(entry)?))
    };
    let rename =
        |(old, new): (String, Spanned<String>)| match old.is_empty() || new.get_ref().is_empty() {
            true => Err((new.span(), "a rename needs an old name and a new one".to_owned())),
            false => Ok((old, new.into_inner())),
        };
    let zone = |zone: Spanned<String>| {
        crate::text::parse_zone(zone.get_ref()).map_err(|problem| (zone.span(), problem))
    };
    Ok(Contract {
        columns: in_order(document.columns)
            .map(|(name, entry)| Ok::<_, Mistake>((name.into_inner(), terms(entry)?)))
            .try_collect()?,
        patterns: in_order(document.patterns).map(pattern).collect::<Result<_, Mistake>>()?,
        renames: document.renames.into_iter().map(rename).collect::<Result<_, _>>()?,
        naive_timezone: document.naive_timezone.map(zone).transpose()?,
        partition_keys: document.partition_keys,
        allow_new_columns: document.allow_new_columns,
        min_rows_per_partition: document.min_rows_per_partition,
    })
}

fn terms(entry: Entry) -> Result<Terms, Mistake> {
    let data_type = |name: Spanned<String>| {
        let types = OptionParser::list(name.get_ref(), OptionParser::data_type)
            .map_err(|problem| (name.span(), problem))?;
        types.into_iter().exactly_one().map_err(|_| (name.span(), "expected one type".to_owned()))
    };
    Ok(Terms {
        data_type: entry.r#type.map(data_type).transpose()?,
        required: entry.required,
        never_null: entry.nullable == Some(false),
        allow_non_text: entry.allow_non_text,
    })
}
