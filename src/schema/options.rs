//! One set of options for Rust, SQL and the command line.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::schema::{Contract, OptionParser, type_name};
use crate::text::{nearest, parse_zone, suggestion};

/// How to read a location.
///
/// Set the fields, or give names and values as SQL and the command line spell them:
///
/// ```
/// use marquetry::{OnBadFile, Options};
///
/// let mut options = Options::default();
/// options.on_bad_file = OnBadFile::Skip;
/// options.set("types", "qty BIGINT, price DECIMAL(10, 2)")?;
/// assert_eq!(options.types.len(), 2);
/// # Ok::<(), marquetry::Error>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// Pairs of an old name and the name to read it as. A struct's field goes by its path.
    pub rename: Vec<(String, String)>,
    /// The types of columns, or of struct fields by their paths. Casts to them are checked.
    pub types: Vec<(String, DataType)>,
    /// The value of absent columns whose type it fits. A number fits numeric columns only.
    pub fill_missing: Option<String>,
    /// The zone of timestamps that have none.
    pub naive_timezone: Option<Arc<str>>,
    /// Keep only the columns in whose names this finds a match.
    pub columns: Option<Regex>,
    /// Leave out the columns in whose names this finds a match.
    pub exclude: Option<Regex>,
    /// What to do when a value fails a checked cast, or its type conflicts.
    pub on_bad_value: OnBadValue,
    /// What to do with a file whose footer cannot be read.
    pub on_bad_file: OnBadFile,
    /// Whether names that differ only in letter case are different columns.
    pub case_sensitive: bool,
    /// Whether `key=value` folders are columns.
    pub hive_partitioning: bool,
    /// Whether to read the files of a Delta, Iceberg or Hudi table, deleted rows and all.
    pub ignore_table_log: bool,
    /// Whether to read a public bucket without credentials.
    pub anonymous: bool,
    /// Set through [`Self::set_contract`].
    pub(crate) contract: Option<Arc<Contract>>,
    /// Columns that the table has even if no file does. They come first, in this order.
    pub(crate) declared: Vec<(String, DataType)>,
    /// Whether the table has the declared columns and no others.
    pub(crate) only_declared: bool,
}

/// What happens to a value that its column's type cannot hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnBadValue {
    /// The query fails, naming the file, column and value.
    #[default]
    Error,
    /// The value is read as NULL.
    Null,
    /// The value is rounded, or read as NULL if nothing is near it.
    Round,
}

/// What happens to a data file whose footer cannot be read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OnBadFile {
    /// A query that needs the file fails.
    #[default]
    Error,
    /// The file is left out, with a notice.
    Skip,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            rename: Vec::new(),
            types: Vec::new(),
            fill_missing: None,
            contract: None,
            naive_timezone: None,
            columns: None,
            exclude: None,
            on_bad_value: OnBadValue::default(),
            on_bad_file: OnBadFile::default(),
            case_sensitive: false,
            hive_partitioning: true,
            ignore_table_log: false,
            anonymous: false,
            declared: Vec::new(),
            only_declared: false,
        }
    }
}

type Setter = fn(&mut Options, &str) -> Result<(), String>;

const SETTERS: &[(&str, Setter)] = &[
    ("rename", |o, v| renames(v).map(|pairs| o.rename.extend(pairs))),
    ("types", |o, v| types(v).map(|pairs| o.types.extend(pairs))),
    ("fill_missing", |o, v| {
        o.fill_missing = Some(v.to_owned());
        Ok(())
    }),
    ("contract", |o, v| {
        Contract::read(v)
            .map(|contract| o.set_contract(contract))
            .map_err(|error| error.to_string())
    }),
    ("naive_timezone", |o, v| parse_zone(v).map(|zone| o.naive_timezone = Some(zone))),
    ("columns", |o, v| pattern(v).map(|regex| o.columns = Some(regex))),
    ("exclude", |o, v| pattern(v).map(|regex| o.exclude = Some(regex))),
    ("on_bad_value", |o, v| {
        use OnBadValue::*;
        choice(v, &[("error", Error), ("null", Null), ("round", Round)]).map(|c| o.on_bad_value = c)
    }),
    ("on_bad_file", |o, v| {
        choice(v, &[("error", OnBadFile::Error), ("skip", OnBadFile::Skip)])
            .map(|c| o.on_bad_file = c)
    }),
    ("case_sensitive", |o, v| flag(v).map(|on| o.case_sensitive = on)),
    ("hive_partitioning", |o, v| flag(v).map(|on| o.hive_partitioning = on)),
    ("ignore_table_log", |o, v| flag(v).map(|on| o.ignore_table_log = on)),
    ("anonymous", |o, v| flag(v).map(|on| o.anonymous = on)),
];

impl Options {
    /// Sets the option called `name` from text. `rename` and `types` add to earlier values.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let known = SETTERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let Some((name, set)) = known else {
            let hint = match name {
                "union_by_name" => {
                    "\n  hint: leave it out, as columns always match by name".to_owned()
                }
                "filename" => "\n  hint: select input_file_name() instead".to_owned(),
                _ => suggestion(&nearest(name, Self::names())),
            };
            return Err(Error::option(name, format!("there is no such option{hint}")));
        };
        set(self, value).map_err(|problem| Error::option(name, problem))
    }

    /// The names that [`Self::set`] takes.
    pub fn names() -> impl Iterator<Item = &'static str> {
        SETTERS.iter().map(|(name, _)| *name)
    }

    /// Takes columns, types and renames from `contract`. Other options take precedence over it.
    pub fn set_contract(&mut self, contract: impl Into<Arc<Contract>>) {
        let contract = contract.into();
        let columns = contract
            .columns
            .iter()
            .map(|(name, terms)| (name.clone(), terms.data_type.clone().unwrap_or(DataType::Null)));
        self.declared = columns.collect();
        self.naive_timezone = self.naive_timezone.take().or(contract.naive_timezone.clone());
        self.contract = Some(contract);
    }

    /// Makes `fields` the table's columns, in this order, and no others.
    pub(crate) fn declare(&mut self, fields: &[FieldRef]) -> Result<()> {
        (self.declared, self.only_declared) = (without_encodings(fields)?, true);
        Ok(())
    }

    /// Sets the types of `fields`.
    pub(crate) fn set_types(&mut self, fields: &[FieldRef]) -> Result<()> {
        without_encodings(fields).map(|types| self.types.extend(types))
    }

    pub(crate) fn all_renames(&self) -> impl Iterator<Item = &(String, String)> {
        self.contract.iter().flat_map(|contract| &contract.renames).chain(&self.rename)
    }

    /// Whether two names refer to the same column.
    pub(crate) fn same_name(&self, a: &str, b: &str) -> bool {
        a == b || (!self.case_sensitive && crate::schema::fold(a) == crate::schema::fold(b))
    }
}

impl Contract {
    /// Reads the contract in a local file.
    pub fn read(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        Self::parse(
            &std::fs::read_to_string(path).map_err(|error| Error::location(&name, error))?,
            &name,
        )
    }
}

/// Strips encodings such as dictionaries and views, by printing each type and parsing it back.
fn without_encodings(fields: &[FieldRef]) -> Result<Vec<(String, DataType)>> {
    let plain = |field: &FieldRef| {
        let parsed = OptionParser::list(&type_name(field.data_type()), OptionParser::data_type);
        let types = parsed.map_err(|problem| Error::option("types", problem))?;
        Ok(types.into_iter().map(|data_type| (field.name().clone(), data_type)).collect::<Vec<_>>())
    };
    fields.iter().map(plain).flatten_ok().collect()
}

fn renames(text: &str) -> Result<Vec<(String, String)>, String> {
    let pair = |parser: &mut OptionParser| {
        let old = parser.phrase()?;
        parser.expect('=')?;
        Ok((old, parser.phrase()?))
    };
    OptionParser::list(text, pair)
        .map_err(|problem| format!("{problem}; write it as 'old=new, ...'"))
}

fn types(text: &str) -> Result<Vec<(String, DataType)>, String> {
    OptionParser::list(text, |parser| Ok((parser.name()?, parser.data_type()?)))
        .map_err(|problem| format!("{problem}; write it as 'qty BIGINT, name VARCHAR'"))
}

fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|error| error.to_string())
}

pub(crate) fn flag(text: &str) -> Result<bool, String> {
    match text.trim() {
        "1" => Ok(true),
        "0" => Ok(false),
        word => choice(word, &[("true", true), ("false", false)]),
    }
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        format!("\"{text}\" is not one of {}", words.join(", "))
    })
}
