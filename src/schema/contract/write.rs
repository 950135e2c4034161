//! Drafts a contract from a table's columns, and writes it with comments.

use std::collections::BTreeSet;
use std::fmt;

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;

use super::{Contract, Terms, VERSION};
use crate::schema::{Finding, MergedColumn, Model, type_name};

/// This many optional columns with the same terms and kind of name become one pattern.
const PATTERN_COLUMNS: usize = 100;

impl Contract {
    /// The contract that the table's files keep to now. `columns` are all of the model's.
    pub(crate) fn draft(model: &Model, columns: &[MergedColumn]) -> Self {
        let all_files: usize = model.schemas.iter().map(|used| used.files).sum();
        let terms = |column: &MergedColumn| {
            let path = column.path.as_ref().and_then(|path| path.as_ref().ok());
            let in_every_path = path.is_some_and(|path| path.values.null_count() == 0);
            let required = in_every_path
                || column.stored_types.iter().map(|stored_type| stored_type.files).sum::<usize>()
                    == all_files;
            let declared_so = column.stored_types.iter().all(|stored_type| {
                stored_type.typed.as_ref().is_ok_and(|(stored, _)| !stored.field.is_nullable())
            });
            Terms {
                data_type: Some(column.field.data_type().clone())
                    .filter(|data_type| *data_type != DataType::Null),
                required,
                never_null: in_every_path || (declared_so && path.is_none()),
                allow_non_text: column
                    .findings
                    .iter()
                    .any(|finding| matches!(finding, Finding::TurnedToText { .. })),
            }
        };
        let mut listed =
            columns.iter().map(|column| (column.field.name().clone(), terms(column))).collect_vec();

        let mut kinds: IndexMap<_, Vec<&str>> = IndexMap::new();
        for (name, terms) in listed.iter().filter(|(_, terms)| !terms.required) {
            kinds
                .entry((terms, name.trim_end_matches(|c: char| c.is_alphanumeric())))
                .or_default()
                .push(name);
        }
        let large = kinds.iter().filter(|(_, names)| names.len() >= PATTERN_COLUMNS);
        let patterns: Vec<_> = large
            .filter_map(|((terms, stem), names)| Some((pattern(stem, names)?, (*terms).clone())))
            .collect();
        listed.retain(|(name, terms)| {
            patterns
                .iter()
                .find(|(pattern, _)| pattern.is_match(name))
                .is_none_or(|(_, shared)| shared != terms)
        });

        let options = &model.rules.options;
        let keys = model.layout_keys().all_equal_value().ok();
        Self {
            columns: listed,
            patterns,
            renames: options.all_renames().cloned().collect(),
            naive_timezone: options.naive_timezone.clone(),
            partition_keys: keys.map(|keys| keys.into_iter().map(str::to_owned).collect()),
            allow_new_columns: false,
            min_rows_per_partition: 0,
        }
    }
}

/// A pattern for `names`, which are `stem` and then letters or digits.
fn pattern(stem: &str, names: &[&str]) -> Option<Regex> {
    let ends = || names.iter().map(|name| &name[stem.len()..]);
    let used: BTreeSet<char> = ends().flat_map(str::chars).unique().collect();
    let digits = if used.iter().any(char::is_ascii_digit) { "0-9" } else { "" };
    let letters: String = used.iter().filter(|c| !c.is_ascii_digit()).collect();
    let length = ends()
        .map(|end| end.chars().count())
        .all_equal_value()
        .map_or("*".to_owned(), |length| format!("{{{length}}}"));
    Regex::new(&format!("^{}[{digits}{letters}]{length}$", regex::escape(stem))).ok()
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => format!("\\u{:04x}", c as u32),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).format(""))
}

fn key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare { name.to_owned() } else { quoted(name) }
}

impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data_type = self
            .data_type
            .as_ref()
            .map(|data_type| format!("type = {}", quoted(&type_name(data_type))));
        let flags =
            [format!("required = {}", self.required), format!("nullable = {}", !self.never_null)];
        let mixed = self.allow_non_text.then(|| "allow_non_text = true".to_owned());
        write!(f, "{{ {} }}", data_type.into_iter().chain(flags).chain(mixed).format(", "))
    }
}

impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# A contract for `marquetry check`, and for reading with contract => 'this-file.toml'."
        )?;
        writeln!(f, "version = {VERSION}\n")?;
        writeln!(
            f,
            "# Whether files may have columns, or struct fields, that are not described below."
        )?;
        writeln!(f, "allow_new_columns = {}\n", self.allow_new_columns)?;
        writeln!(
            f,
            "# The key=value folders that every file is in. Without this line, any will do."
        )?;
        match &self.partition_keys {
            Some(keys) => writeln!(
                f,
                "partition_keys = [{}]\n",
                keys.iter().map(|key| quoted(key)).format(", ")
            )?,
            None => writeln!(f, "# partition_keys = [\"day\"]\n")?,
        }
        writeln!(f, "# The least rows that each partition must have.")?;
        writeln!(f, "min_rows_per_partition = {}\n", self.min_rows_per_partition)?;
        if let Some(zone) = &self.naive_timezone {
            writeln!(
                f,
                "# The zone of timestamps that have none.\nnaive_timezone = {}\n",
                quoted(zone)
            )?;
        }
        writeln!(f, "# Old names, and the names to read them as: old = \"new\"\n[renames]")?;
        self.renames
            .iter()
            .try_for_each(|(old, new)| writeln!(f, "{} = {}", key(old), quoted(new)))?;
        writeln!(f, "\n# type: files may hold this type, or one that widens to it.")?;
        writeln!(f, "# required: every file has the column.")?;
        writeln!(f, "# nullable: where a file has the column, it may hold NULL.\n[columns]")?;
        self.columns.iter().try_for_each(|(name, terms)| writeln!(f, "{} = {terms}", key(name)))?;
        writeln!(
            f,
            "\n# Terms for other columns, by the first regular expression that finds a match in the name:"
        )?;
        writeln!(f, "# '^metric_' = {{ type = \"float64\" }}\n[patterns]")?;
        self.patterns
            .iter()
            .try_for_each(|(pattern, terms)| writeln!(f, "{} = {terms}", quoted(pattern.as_str())))
    }
}
