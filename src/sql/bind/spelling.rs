//! Makes a statement's names find columns whatever their letter case.
//!
//! DataFusion lowers unquoted names and then matches exactly. So each name gets one spelling for the
//! whole statement: its mentions are quoted in that spelling, and our tables are shown under it.
//! That needs no knowledge of scopes.

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::sql::sqlparser::ast::Ident;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::mentions::Mention;
use crate::schema::{NameIndex, children, fold};

/// By folded name.
#[derive(Default)]
pub(super) struct Spellings(HashMap<String, Name>);

#[derive(Default)]
struct Name {
    /// Of columns, each with its table's number and whether that table can be shown under another.
    columns: Vec<(String, usize, bool)>,
    unquoted_alias: Option<String>,
    quoted_aliases: Vec<String>,
    chosen: Option<String>,
    data_type: Option<DataType>,
    /// Of struct fields at any depth of the columns that the statement uses.
    fields: Vec<String>,
}

impl Spellings {
    pub fn note(&mut self, mention: Mention<'_>) {
        match mention {
            Mention::Field(field) => _ = self.entry(field),
            Mention::Reference(parts) => parts.iter().for_each(|part| _ = self.entry(part)),
            Mention::Alias(alias) if alias.quote_style.is_some() => {
                self.entry(alias).quoted_aliases.push(alias.value.clone())
            }
            Mention::Alias(alias) => {
                _ = self.entry(alias).unquoted_alias.get_or_insert_with(|| alias.value.clone())
            }
        }
    }

    fn entry(&mut self, ident: &Ident) -> &mut Name {
        self.0.entry(fold(&ident.value).into_owned()).or_default()
    }

    /// Notes a column of table number `table`, and says whether the statement mentions it.
    /// Where tables are matched `by_name`, every name counts as mentioned.
    pub fn offer(&mut self, name: &str, table: usize, can_respell: bool, by_name: bool) -> bool {
        if by_name {
            self.0.entry(fold(name).into_owned()).or_default();
        }
        self.0
            .get_mut(&*fold(name))
            .map(|known| known.columns.push((name.to_owned(), table, can_respell)))
            .is_some()
    }

    /// Picks the spellings. With a wildcard, columns keep theirs over an alias's.
    pub fn choose(&mut self, uses_all: bool) {
        for known in self.0.values_mut() {
            let columns = &known.columns;
            let clash = |a: &(String, usize, bool), b: &(String, usize, bool)| {
                a.0 != b.0 && (a.1 == b.1 || !(a.2 || b.2))
            };
            if columns.iter().any(|a| columns.iter().any(|b| clash(a, b))) {
                continue;
            }
            let fixed = columns.iter().find(|(.., can_respell)| {
                !can_respell || uses_all && columns.iter().all(|column| column.2)
            });
            let choices = [
                fixed.map(|column| &column.0),
                known.unquoted_alias.as_ref(),
                columns.first().map(|column| &column.0),
                known.quoted_aliases.first(),
            ];
            known.chosen = choices.into_iter().flatten().next().cloned();
        }
    }

    /// The spelling that the statement uses for a column.
    pub fn of(&self, name: &str) -> Option<&str> {
        self.0.get(&*fold(name))?.chosen.as_deref()
    }

    /// Notes a column's type, so that the fields of its structs can be found too.
    pub fn learn(&mut self, column: &Field) {
        if let (DataType::Struct(_), Some(known)) =
            (column.data_type(), self.0.get_mut(&*fold(column.name())))
        {
            known.data_type.get_or_insert_with(|| column.data_type().clone());
        }
        self.learn_fields(column.data_type());
    }

    fn learn_fields(&mut self, data_type: &DataType) {
        if let DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) = data_type
        {
            self.learn_fields(item.data_type());
        }
        for field in children(data_type) {
            self.0
                .get_mut(&*fold(field.name()))
                .into_iter()
                .for_each(|known| known.fields.push(field.name().clone()));
            self.learn_fields(field.data_type());
        }
    }

    /// How a field is spelled: in the struct whose fields are `inside`, or else in any.
    fn field<'a>(&'a self, typed: &str, inside: &'a [FieldRef]) -> Option<&'a String> {
        let anywhere = self
            .0
            .get(&*fold(typed))
            .into_iter()
            .flat_map(|known| &known.fields)
            .filter(|_| inside.is_empty());
        let alike = inside.iter().map(|field| field.name()).chain(anywhere).unique().collect_vec();
        NameIndex::new(alike.iter().map(|name| name.as_str())).find(typed).map(|at| alike[at])
    }

    pub fn apply(&self, mention: Mention<'_>, qualifiers: &HashSet<String>) {
        let parts = match mention {
            Mention::Alias(alias) if alias.quote_style.is_some() => return,
            Mention::Alias(alias) => std::slice::from_mut(alias),
            Mention::Reference(parts) => parts,
            Mention::Field(field) => {
                return *field =
                    Ident::with_quote('\'', self.field(&field.value, &[]).unwrap_or(&field.value));
            }
        };
        let qualified = parts
            .iter()
            .take(parts.len() - 1)
            .take_while(|part| qualifiers.contains(&*fold(&part.value)))
            .count();
        // A struct may have its table's name, and then what follows that name is no column.
        let is_column = |part: &Ident| {
            self.0
                .get(&*fold(&part.value))
                .is_some_and(|known| known.chosen.is_some() || !known.columns.is_empty())
        };
        let qualified = (0..=qualified).rfind(|at| is_column(&parts[*at])).unwrap_or(qualified);
        let Some((column, fields)) = parts[qualified..].split_first_mut() else { return };
        let Some(known) = self.0.get(&*fold(&column.value)) else { return };
        let is_alias = column.quote_style.is_some() && known.quoted_aliases.contains(&column.value);
        match &known.chosen {
            Some(chosen) if !is_alias => respell(column, chosen),
            // Where both spellings are columns, a name means the one that it is typed as.
            _ if known.columns.iter().any(|(name, ..)| *name == column.value) => {
                column.quote_style = Some('"')
            }
            _ => {}
        }
        let mut inside = known.data_type.as_ref().map_or(&[][..], children);
        for part in fields {
            let Some(name) = self.field(&part.value, inside) else { return };
            respell(part, name);
            inside = inside
                .iter()
                .find(|field| field.name() == name)
                .map_or(&[], |field| children(field.data_type()));
        }
    }
}

fn respell(ident: &mut Ident, spelling: &str) {
    if ident.quote_style.is_some() || ident.value.to_ascii_lowercase() != spelling {
        (ident.value, ident.quote_style) = (spelling.to_owned(), Some('"'));
    }
}
