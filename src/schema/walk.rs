//! Visits the fields of a stored type beside those of the table's.

use arrow::datatypes::{DataType, Field};

use super::family::Family;
use super::merge::{list_parts, map_side};
use super::type_names::children;
use super::{Fit, MergedColumn};

/// A column, or a field inside one, as one of the column's stored types has it.
pub(crate) struct FieldNode<'a> {
    pub path: String,
    pub parent: Option<String>,
    pub table: &'a Field,
    pub stored: &'a Field,
    pub fit: &'a Fit,
    /// Whether the field has a name of its own, unlike a list's items.
    pub is_named: bool,
}

impl MergedColumn {
    /// The fields of one stored type, parents first. A type that cannot be read has none.
    pub fn nodes(&self, stored_type: usize) -> Vec<FieldNode<'_>> {
        let Ok((stored, fit)) = &self.stored_types[stored_type].typed else { return Vec::new() };
        let mut nodes = vec![FieldNode {
            path: self.field.name().clone(),
            parent: None,
            table: &self.field,
            stored: &stored.field,
            fit,
            is_named: true,
        }];
        let mut next = 0;
        while let Some(node) = nodes.get(next) {
            nodes.extend(node.children());
            next += 1;
        }
        nodes
    }
}

impl<'a> FieldNode<'a> {
    fn children(&self) -> Vec<Self> {
        let (table, stored) = (self.table.data_type(), self.stored.data_type());
        let child = |step: String, table: &'a Field, stored: &'a Field, fit, is_named| Self {
            path: format!("{}{step}", self.path),
            parent: Some(self.path.clone()),
            table,
            stored,
            fit,
            is_named,
        };
        match self.fit {
            Fit::Struct(sources) => {
                let field = |(place, position, fit): &'a (usize, usize, Fit)| {
                    let field = &children(table)[*place];
                    child(
                        format!(".{}", field.name()),
                        field,
                        &children(stored)[*position],
                        fit,
                        true,
                    )
                };
                sources.iter().map(field).collect()
            }
            Fit::List(fit) => {
                let items = list_parts(table).zip(list_parts(stored));
                items
                    .map(|((table, _), (stored, _))| {
                        child("[]".to_owned(), table, stored, fit, false)
                    })
                    .into_iter()
                    .collect()
            }
            Fit::Map(fits) => {
                let side = |(side, step): (usize, &str)| {
                    Some(child(
                        step.to_owned(),
                        map_side(table, side)?,
                        map_side(stored, side)?,
                        &fits[side],
                        false,
                    ))
                };
                [".key", ".value"].into_iter().enumerate().filter_map(side).collect()
            }
            Fit::Nulls | Fit::Leaf(_) | Fit::Conflict(_) => Vec::new(),
        }
    }

    /// The name of the stored type without its children, which have nodes of their own.
    pub fn shape(&self) -> String {
        match self.stored.data_type() {
            DataType::Struct(_) => "struct".to_owned(),
            DataType::List(_) => "list".to_owned(),
            DataType::FixedSizeList(_, size) => format!("list of {size}"),
            DataType::Map(..) => "map".to_owned(),
            leaf => super::type_name(leaf),
        }
    }

    /// Whether the field is stored as something other than text or bytes, and read as text.
    pub fn turns_to_text(&self) -> bool {
        let is_other =
            !matches!(Family::of(self.stored.data_type()), Family::Text | Family::Binary);
        matches!(self.fit, Fit::Leaf(_))
            && Family::of(self.table.data_type()) == Family::Text
            && is_other
    }

    /// Whether merging the stored type with the table's type leaves the table's type unchanged.
    pub fn merges_into_table_type(&self, naive_zone: Option<&std::sync::Arc<str>>) -> bool {
        let (table, stored) = (self.table.data_type(), self.stored.data_type());
        let family = Family::of(table);
        // Zones only say how an instant is shown.
        let plain = |data_type: &DataType| match data_type {
            DataType::Timestamp(unit, _) => super::type_name(&DataType::Timestamp(*unit, None)),
            other => super::type_name(other),
        };
        match self.fit {
            Fit::Conflict(_) => false,
            Fit::Leaf(_) => {
                family.admits(Family::of_stored(self.stored, naive_zone))
                    && plain(&family.unite(&[table, stored], naive_zone)) == plain(table)
            }
            Fit::List(_) => list_parts(table)
                .zip(list_parts(stored))
                .is_some_and(|((_, set), (_, size))| set.is_none() || set == size),
            Fit::Nulls | Fit::Struct(_) | Fit::Map(_) => true,
        }
    }
}
