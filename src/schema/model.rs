//! The columns of a table: all their names at once, and their types only when asked for.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::family::Family;
use super::merge::{FieldPosition, Input, Merger};
use super::names::{Matching, NameIndex};
use super::rules::Rules;
use super::{Cast, Conflict, Finding, Fit, Loss, Partitions, PathValues, TurnedToText};
use crate::error::{Error, Result};
use crate::footer::{DefId, SchemaId, SchemaSet, StoredColumn};
use crate::schema::{OnBadValue, Options};

/// Names a file, given its position among the sorted paths.
pub(crate) type FileName<'a> = &'a (dyn Fn(u32) -> String + Sync);

/// A pure model of a table's distinct schemas and partition folders.
#[derive(Debug)]
pub(crate) struct Model {
    pub set: Arc<SchemaSet>,
    pub rules: Rules,
    /// The schemas that files have, in the order of their first files.
    pub schemas: Vec<UsedSchema>,
    pub partitions: Partitions,
    /// Matches names over the declared columns, then the schemas, then the partition layouts.
    pub(super) matching: Matching,
    /// The table's columns, in order.
    columns: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct UsedSchema {
    pub id: SchemaId,
    pub files: usize,
    pub first: u32,
}

/// A column with its merged type, and the fit from each of its stored types.
#[derive(Debug)]
pub(crate) struct MergedColumn {
    pub id: u32,
    pub field: FieldRef,
    pub stored_types: Vec<StoredType>,
    /// What each file's folders say, if the column is a partition key.
    pub path: Option<Result<PathValues>>,
    /// The single value that stands in for the column in files that lack it.
    pub fill: Option<arrow::array::ArrayRef>,
    pub findings: Vec<Finding>,
}

impl MergedColumn {
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the shell lists them"))]
    pub fn conflicts(&self) -> impl Iterator<Item = &Conflict> {
        self.findings.iter().filter_map(|finding| match finding {
            Finding::Conflict(conflict) => Some(&**conflict),
            Finding::TurnedToText(_) => None,
        })
    }

    /// The column, or the fields inside it, that are text in some files only.
    pub fn turned_to_text(&self) -> impl Iterator<Item = &Arc<TurnedToText>> {
        self.findings.iter().filter_map(|finding| match finding {
            Finding::TurnedToText(turned) => Some(turned),
            Finding::Conflict(_) => None,
        })
    }
}

/// One definition that files have for a column.
#[derive(Debug)]
pub(crate) struct StoredType {
    pub def: DefId,
    pub files: usize,
    /// The stored type and its fit, or why that type cannot be read.
    pub typed: Result<(Arc<StoredColumn>, Fit), String>,
}

/// Where a schema stores a wanted column.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ColumnLocation {
    /// The column's index among the wanted columns.
    pub wanted: usize,
    pub def: DefId,
    pub first_leaf: u32,
}

impl Model {
    /// `files` gives each file's schema, if it is readable, in the order of their paths.
    pub fn new(
        set: Arc<SchemaSet>,
        files: impl Iterator<Item = Option<SchemaId>>,
        partitions: Partitions,
        options: Options,
    ) -> Self {
        let rules = Rules::new(options);
        let mut schemas: Vec<UsedSchema> = Vec::new();
        let mut place = vec![None; set.schema_count()];
        for (file, id) in files.enumerate().filter_map(|(file, id)| Some((file as u32, id?))) {
            let at = *place[id as usize].get_or_insert_with(|| {
                schemas.push(UsedSchema { id, files: 0, first: file });
                schemas.len() - 1
            });
            schemas[at].files += 1;
        }
        let declared = &rules.options.declared;
        let stored = (0..set.def_count() as DefId).map(|def| set.name(def));
        let keys = partitions.keys.iter().chain(declared.iter().map(|(name, _)| name));
        let spellings: Vec<&str> = stored.chain(keys.map(String::as_str)).collect();
        let layouts: Vec<_> =
            (0..partitions.layouts.len()).map(|at| layout_items(&set, &partitions, at)).collect();
        let declared: Vec<u32> =
            (spellings.len() - declared.len()..spellings.len()).map(|at| at as u32).collect();
        let lists = schemas.iter().map(|used| set.schema(used.id));
        let lists: Vec<&[u32]> = [&declared[..]]
            .into_iter()
            .chain(lists)
            .chain(layouts.iter().map(Vec::as_slice))
            .collect();
        let matching = Matching::new(
            &spellings,
            &lists,
            |name| rules.renamed(None, name),
            rules.options.case_sensitive,
        );

        let count = if rules.options.only_declared { declared.len() } else { matching.len() };
        let columns = (0..count as u32)
            .filter(|column| rules.keeps(matching.name(*column as usize)))
            .collect();
        Self { set, rules, schemas, partitions, matching, columns }
    }

    /// The ids of the table's columns, in order.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    pub fn name(&self, column: u32) -> &str {
        self.matching.name(column as usize)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| self.name(*column))
    }

    /// An index for looking up the names that users type. It gives positions in [`Self::columns`].
    pub fn name_index(&self) -> NameIndex<'_> {
        NameIndex::new(self.names()).case_sensitive(self.rules.options.case_sensitive)
    }

    /// The id of the column that a user calls `typed`.
    pub fn find(&self, typed: &str) -> Result<u32> {
        Ok(self.columns[self.name_index().require(typed)?])
    }

    /// For each of [`Self::schemas`], where that schema stores the `wanted` columns.
    pub fn locations(&self, wanted: &[u32]) -> impl Iterator<Item = Vec<ColumnLocation>> {
        self.locations_among(wanted, |_| true).map(|(_, locations)| locations)
    }

    /// Like [`Self::locations`], for only the schemas that `is_needed` picks.
    pub fn locations_among<F: Fn(SchemaId) -> bool>(
        &self,
        wanted: &[u32],
        is_needed: F,
    ) -> impl Iterator<Item = (SchemaId, Vec<ColumnLocation>)> + use<'_, F> {
        const UNWANTED: u32 = u32::MAX;
        let mut place = vec![UNWANTED; self.matching.len()];
        wanted.iter().enumerate().for_each(|(at, column)| place[*column as usize] = at as u32);
        let any = !wanted.is_empty();
        let needed = self.schemas.iter().enumerate().filter(move |(_, used)| is_needed(used.id));
        needed.map(move |(at, used)| {
            let defs = if any { self.set.schema(used.id) } else { &[] };
            let (mut locations, mut first_leaf) = (Vec::new(), 0);
            for (column, &def) in self.matching.columns(1 + at, defs).zip(defs) {
                if place[column] != UNWANTED {
                    locations.push(ColumnLocation {
                        wanted: place[column] as usize,
                        def,
                        first_leaf,
                    });
                }
                first_leaf += self.set.leaves(def);
            }
            (used.id, locations)
        })
    }

    /// Works out the types of the `wanted` columns.
    pub fn merge(&self, wanted: &[u32], file_name: FileName<'_>) -> Vec<MergedColumn> {
        let mut uses: Vec<Vec<(DefId, usize, u32)>> = vec![Vec::new(); wanted.len()];
        for (used, locations) in self.schemas.iter().zip(self.locations(wanted)) {
            for location in locations {
                let uses = &mut uses[location.wanted];
                match uses.iter_mut().find(|(def, ..)| *def == location.def) {
                    Some((_, files, _)) => *files += used.files,
                    None => uses.push((location.def, used.files, used.first)),
                }
            }
        }
        let all_files: usize = self.schemas.iter().map(|used| used.files).sum();
        let columns = wanted.par_iter().zip(uses).with_min_len(256);
        columns.map(|(id, uses)| self.merge_column(*id, &uses, all_files, file_name)).collect()
    }

    fn merge_column(
        &self,
        id: u32,
        uses: &[(DefId, usize, u32)],
        all_files: usize,
        file_name: FileName<'_>,
    ) -> MergedColumn {
        let name = self.name(id);
        let stored: Vec<_> = uses.iter().map(|(def, ..)| self.set.decode(*def)).collect();
        let input = |(stored, &(_, files, first)): (&Result<Arc<StoredColumn>, _>, _)| {
            Some(Input { field: Arc::clone(&stored.as_ref().ok()?.field), files, first })
        };
        let mut inputs: Vec<Input> = stored.iter().zip(uses).filter_map(input).collect();
        let sometimes_absent = inputs.iter().map(|input| input.files).sum::<usize>() < all_files;
        let merge = |inputs: &[Input]| {
            let mut merger = Merger { rules: &self.rules, file_name, findings: Vec::new() };
            let (field, fits) = merger.merge(
                FieldPosition {
                    name,
                    path: name,
                    sometimes_absent,
                    inherited: self.rules.forced(name, true),
                },
                inputs,
            );
            (field, fits, merger.findings)
        };
        let (mut field, mut fits, mut findings) = merge(&inputs);

        let mut path = None;
        if let Some(text) = self.path_text(id) {
            // The files' type stands if the folders fit it. Else the folders join the merge.
            for joining in [text.natural_type(), DataType::Utf8] {
                if self.rules.forced(name, true).is_some()
                    || self.typed(&text, &field, file_name).is_ok()
                {
                    break;
                }
                inputs.push(Input {
                    field: Arc::new(Field::new(name, joining, false)),
                    files: 1,
                    first: u32::MAX,
                });
                (field, fits, findings) = merge(&inputs);
                inputs.pop();
            }
            let nullable = field.is_nullable() && text.values.null_count() > 0 || self.is_lenient();
            field.set_nullable(nullable);
            path = Some(self.typed(&text, &as_view(field.clone()), file_name));
        }
        let mut fits = fits.into_iter();
        let stored_types =
            stored.into_iter().zip(uses).map(|(stored, &(def, files, _))| StoredType {
                def,
                files,
                typed: stored.map(|stored| (stored, fits.next().unwrap_or(Fit::Nulls))),
            });
        let field = Arc::new(as_view(field));
        let fill = self.fill(&field).filter(|_| sometimes_absent && path.is_none());
        MergedColumn { id, field, stored_types: stored_types.collect(), path, fill, findings }
    }

    /// `fill_missing` in the type of `field`, if it fits. A number fills only numeric columns.
    fn fill(&self, field: &Field) -> Option<arrow::array::ArrayRef> {
        let (text, to) = (self.rules.options.fill_missing.as_deref()?, field.data_type());
        let is_meant = match to {
            DataType::Boolean => matches!(text, "true" | "false"),
            _ => {
                to.is_numeric() == text.parse::<f64>().is_ok()
                    && !matches!(text, "true" | "false")
                    && Family::of(to).can_be_set_over(Family::Text)
            }
        };
        let cast = Cast::new(
            &Field::new("", DataType::Utf8, true),
            self.rules.options.naive_timezone.as_ref(),
        );
        is_meant.then(|| {
            cast.apply(
                &(Arc::new(arrow::array::StringArray::from(vec![text])) as _),
                to,
                &mut Loss::default(),
            )
            .ok()
        })?
    }

    /// The columns that files define in more than one way. Only these can conflict.
    pub fn varied_columns(&self) -> Vec<u32> {
        let (mut first, mut varied) =
            (vec![None; self.columns.len()], vec![false; self.columns.len()]);
        for location in self.locations(&self.columns).flatten() {
            varied[location.wanted] |=
                *first[location.wanted].get_or_insert(location.def) != location.def;
        }
        self.columns
            .iter()
            .zip(varied)
            .filter_map(|(column, varied)| varied.then_some(*column))
            .collect()
    }

    /// The columns of each partition layout.
    fn layout_columns(&self) -> impl Iterator<Item = Vec<u32>> {
        (0..self.partitions.layouts.len()).map(|layout| {
            let items = layout_items(&self.set, &self.partitions, layout);
            self.matching
                .columns(1 + self.schemas.len() + layout, &items)
                .map(|column| column as u32)
                .collect()
        })
    }

    /// The keys of each partition layout, by their columns' names.
    pub fn layout_keys(&self) -> impl Iterator<Item = Vec<&str>> {
        self.layout_columns()
            .map(|columns| columns.into_iter().map(|column| self.name(column)).collect())
    }

    /// The table's columns that are partition keys, outermost first.
    pub fn partition_columns(&self) -> Vec<u32> {
        self.layout_columns()
            .flatten()
            .unique()
            .filter(|column| self.columns.binary_search(column).is_ok())
            .collect()
    }

    /// The type that a partition key's folders alone would give it.
    pub fn path_type(&self, column: u32) -> Option<DataType> {
        self.path_text(column).map(|text| text.natural_type())
    }

    fn is_lenient(&self) -> bool {
        self.rules.options.on_bad_value != OnBadValue::Error
    }

    /// The text that folders give for a column, if it is a partition key.
    fn path_text(&self, id: u32) -> Option<PathValues> {
        let positions = self
            .layout_columns()
            .map(|columns| columns.iter().position(|column| *column == id))
            .collect_vec();
        positions.iter().any(Option::is_some).then(|| self.partitions.column(&positions))
    }

    /// Casts folder values to the type of `field`. They must fit, whatever `on_bad_value` says.
    fn typed(
        &self,
        text: &PathValues,
        field: &Field,
        file_name: FileName<'_>,
    ) -> Result<PathValues> {
        let to = field.data_type();
        let cast = Cast::new(
            &Field::new("", DataType::Utf8, true),
            self.rules.options.naive_timezone.as_ref(),
        );
        let possible = Family::of(to).can_be_set_over(Family::Text);
        let values = possible
            .then(|| cast.apply(&text.values, to, &mut Loss::under(OnBadValue::Null)).ok())
            .flatten();
        let misfit = |at: &u32| {
            text.values.is_valid(*at as usize)
                && values.as_ref().is_none_or(|v| v.is_null(*at as usize))
        };
        match (text.of_file.iter().position(misfit), &values) {
            (None, Some(values)) => {
                Ok(PathValues { values: Arc::clone(values), of_file: Arc::clone(&text.of_file) })
            }
            (file, _) => Err(Error::BadValue {
                file: file_name(file.unwrap_or(0) as u32),
                column: field.name().clone(),
                value: format!(
                    "{:?} in its path",
                    array_value_to_string(
                        &text.values,
                        file.map_or(0, |file| text.of_file[file] as usize)
                    )
                    .unwrap_or_default()
                ),
                target: super::brief_type(to),
                hint: "choose another type, or ignore folder names with hive_partitioning => false"
                    .to_owned(),
            }),
        }
    }
}

/// A partition layout as items of the matching, where keys come after definitions.
fn layout_items(set: &SchemaSet, partitions: &Partitions, layout: usize) -> Vec<u32> {
    partitions.layouts[layout].iter().map(|key| set.def_count() as u32 + key).collect()
}

/// Whole columns of strings and bytes are views, as they are in DataFusion's own Parquet tables.
fn as_view(field: Field) -> Field {
    match field.data_type() {
        DataType::Utf8 => field.with_data_type(DataType::Utf8View),
        DataType::Binary => field.with_data_type(DataType::BinaryView),
        _ => field,
    }
}
