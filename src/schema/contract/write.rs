//! Drafts a contract from a table's columns, and writes it with comments.

use std::collections::BTreeSet;
use std::fmt;

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;
use toml_edit::{DocumentMut, InlineTable, Item, Key, Table, Value};

use super::{Contract, Terms, VERSION};
use crate::schema::{MergedColumn, Model, type_name};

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
                allow_non_text: column.turned_to_text().next().is_some(),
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

impl Terms {
    fn to_toml(&self) -> InlineTable {
        let data_type =
            self.data_type.as_ref().map(|data_type| ("type", Value::from(type_name(data_type))));
        let flags = [("required", self.required.into()), ("nullable", (!self.never_null).into())];
        let mixed = self.allow_non_text.then(|| ("allow_non_text", true.into()));
        data_type.into_iter().chain(flags).chain(mixed).collect()
    }
}

/// Adds a setting or a table to `document`, with the lines of `comment` above it.
fn add(document: &mut DocumentMut, comment: &str, name: &str, mut item: Item) {
    let gap = if document.is_empty() { "" } else { "\n" };
    let mut key = Key::new(name);
    let decor = item.as_table_mut().map_or(key.leaf_decor_mut(), Table::decor_mut);
    let lines = comment
        .lines()
        .map(|line| if line.is_empty() { String::new() } else { format!("# {line}") });
    decor.set_prefix(format!("{gap}{}\n", lines.format("\n")));
    document.insert_formatted(&key, item);
}

impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const KEYS: &str =
            "The key=value folders that every file is in. Without this line, any will do.";
        let mut document = DocumentMut::new();
        let mut add =
            |comment: &str, name: &str, item: Item| add(&mut document, comment, name, item);
        add(
            "A contract for `marquetry check`, and for reading with contract => 'this-file.toml'.",
            "version",
            VERSION.into(),
        );
        let comment =
            "Whether files may have columns, or struct fields, that are not described below.";
        add(comment, "allow_new_columns", self.allow_new_columns.into());
        let mut comment = "The least rows that each partition must have.".to_owned();
        match &self.partition_keys {
            Some(keys) => add(KEYS, "partition_keys", Value::from_iter(keys).into()),
            None => comment = format!("{KEYS}\npartition_keys = [\"day\"]\n\n{comment}"),
        }
        add(
            &comment,
            "min_rows_per_partition",
            i64::try_from(self.min_rows_per_partition).unwrap_or(i64::MAX).into(),
        );
        if let Some(zone) = &self.naive_timezone {
            add("The zone of timestamps that have none.", "naive_timezone", (&**zone).into());
        }
        let renames = Table::from_iter(self.renames.iter().map(|(old, new)| (old, new)));
        add("Old names, and the names to read them as: old = \"new\"", "renames", renames.into());
        let comment = "type: files may hold this type, or one that widens to it.\n\
            required: every file has the column.\n\
            nullable: where a file has the column, it may hold NULL.";
        add(
            comment,
            "columns",
            Table::from_iter(self.columns.iter().map(|(name, terms)| (name, terms.to_toml())))
                .into(),
        );
        let comment = "Terms for other columns, by the first regular expression that finds a match in the name:\n\
            '^metric_' = { type = \"float64\" }";
        let patterns =
            self.patterns.iter().map(|(pattern, terms)| (pattern.as_str(), terms.to_toml()));
        add(comment, "patterns", Table::from_iter(patterns).into());
        document.fmt(f)
    }
}
