//! The columns of a table: all their names at once, and their types only when asked for.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use foldhash::HashSet;
use rayon::prelude::*;

use super::family::Family;
use super::merge::{Input, Merger, Place, list_parts, map_side};
use super::names::{Matching, key};
use super::rules::Rules;
use super::type_names::children;
use super::{Cast, Finding, Fit, Loss, Partitions, PathValues};
use crate::error::{Error, Result};
use crate::footer::{DefId, SchemaId, SchemaSet, StoredColumn};
use crate::notice::Notice;
use crate::options::{OnBadValue, Options};
use crate::text::nearest;

/// Names a file by its place among sorted paths.
pub(crate) type FileName<'a> = &'a (dyn Fn(u32) -> String + Sync);

/// A pure model of a table's distinct schemas and partition folders.
#[derive(Debug)]
pub(crate) struct Model {
    pub set: Arc<SchemaSet>,
    pub rules: Rules,
    /// The schemas that files have, in the order of their first files.
    pub schemas: Vec<UsedSchema>,
    pub partitions: Partitions,
    /// Over the declared columns, then the schemas, then the partition layouts.
    matching: Matching,
    /// The table's columns, in order.
    columns: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct UsedSchema {
    pub id: SchemaId,
    pub files: usize,
    pub first: u32,
}

/// A column with its type, and the way to it from each of its stored forms.
#[derive(Debug)]
pub(crate) struct MergedColumn {
    pub id: u32,
    pub field: FieldRef,
    pub forms: Vec<Form>,
    /// What each file's folders say, if the column is a partition key.
    pub path: Option<Result<PathValues>>,
    pub findings: Vec<Finding>,
}

/// One definition that files have for a column.
#[derive(Debug)]
pub(crate) struct Form {
    pub def: DefId,
    pub files: usize,
    pub first: u32,
    /// The stored type and its fit, or why that type cannot be read.
    pub typed: Result<(StoredColumn, Fit), String>,
}

/// A place where a schema holds a wanted column.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Holder {
    /// Which of the wanted columns it is.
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

    /// For each of [`Self::schemas`], where it holds the `wanted` columns.
    pub fn holders(&self, wanted: &[u32]) -> impl Iterator<Item = Vec<Holder>> {
        const UNWANTED: u32 = u32::MAX;
        let mut place = vec![UNWANTED; self.matching.len()];
        wanted.iter().enumerate().for_each(|(at, column)| place[*column as usize] = at as u32);
        let any = !wanted.is_empty();
        self.schemas.iter().enumerate().map(move |(at, used)| {
            let defs = if any { self.set.schema(used.id) } else { &[] };
            let (mut holders, mut first_leaf) = (Vec::new(), 0);
            for (column, &def) in self.matching.columns(1 + at, defs).zip(defs) {
                if place[column] != UNWANTED {
                    holders.push(Holder { wanted: place[column] as usize, def, first_leaf });
                }
                first_leaf += self.set.leaves(def);
            }
            holders
        })
    }

    /// Works out the types of the `wanted` columns.
    pub fn merge(&self, wanted: &[u32], file_name: FileName<'_>) -> Vec<MergedColumn> {
        let mut uses: Vec<Vec<(DefId, usize, u32)>> = vec![Vec::new(); wanted.len()];
        for (used, holders) in self.schemas.iter().zip(self.holders(wanted)) {
            for holder in holders {
                let uses = &mut uses[holder.wanted];
                match uses.iter_mut().find(|(def, ..)| *def == holder.def) {
                    Some((_, files, _)) => *files += used.files,
                    None => uses.push((holder.def, used.files, used.first)),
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
        let input = |(stored, &(_, files, first)): (&Result<StoredColumn, _>, _)| {
            Some(Input { field: Arc::clone(&stored.as_ref().ok()?.field), files, first })
        };
        let mut inputs: Vec<Input> = stored.iter().zip(uses).filter_map(input).collect();
        let sometimes_absent = inputs.iter().map(|input| input.files).sum::<usize>() < all_files;
        let merge = |inputs: &[Input]| {
            let mut merger = Merger { rules: &self.rules, file_name, findings: Vec::new() };
            let (field, fits) =
                merger.merge(Place { name, path: name, sometimes_absent, inherited: None }, inputs);
            (field, fits, merger.findings)
        };
        let (mut field, mut fits, mut findings) = merge(&inputs);

        let mut path = None;
        if let Some(text) = self.path_text(id) {
            // The files' type stands if the folders fit it. Else the folders join the merge.
            for joining in [text.natural_type(), DataType::Utf8] {
                if self.rules.forced(name).is_some() || self.typed(&text, &field, file_name).is_ok()
                {
                    break;
                }
                inputs.push(Input {
                    field: Arc::new(Field::new(name, joining, false)),
                    files: 0,
                    first: 0,
                });
                (field, fits, findings) = merge(&inputs);
                inputs.pop();
            }
            let nullable = field.is_nullable() && text.values.null_count() > 0 || self.is_lenient();
            field.set_nullable(nullable);
            path = Some(self.typed(&text, &as_view(field.clone()), file_name));
        }
        let mut fits = fits.into_iter();
        let forms = stored.into_iter().zip(uses).map(|(stored, &(def, files, first))| Form {
            def,
            files,
            first,
            typed: stored.map(|stored| (stored, fits.next().unwrap_or(Fit::Nulls))),
        });
        MergedColumn { id, field: Arc::new(as_view(field)), forms: forms.collect(), path, findings }
    }

    fn is_lenient(&self) -> bool {
        self.rules.options.on_bad_value != OnBadValue::Error
    }

    /// The text that folders give for a column, if it is a partition key.
    fn path_text(&self, id: u32) -> Option<PathValues> {
        let positions = (0..self.partitions.layouts.len()).map(|layout| {
            let items = layout_items(&self.set, &self.partitions, layout);
            self.matching
                .columns(1 + self.schemas.len() + layout, &items)
                .position(|column| column == id as usize)
        });
        let positions: Vec<_> = positions.collect();
        positions.iter().any(Option::is_some).then(|| self.partitions.column(&positions))
    }

    /// Folders' `text` in the type of `field`. They must fit, whatever `on_bad_value` says.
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
                value: "its folder's value".to_owned(),
                target: super::brief_type(to),
                hint: "choose another type, or ignore folder names with hive_partitioning => false"
                    .to_owned(),
            }),
        }
    }

    /// Checks that `types` names real columns, and says which renames had no effect.
    pub fn review_options(&self, file_name: FileName<'_>) -> Result<Vec<Notice>> {
        let options = &self.rules.options;
        let key = |name: &str| key(name, options.case_sensitive).into_owned();
        let mut notices = Vec::new();
        for (old, list) in self.matching.kept.iter().take(1) {
            let file = self.schemas.get(list.wrapping_sub(1)).map_or(0, |used| used.first);
            let reason = format!("{} holds both it and its new name", file_name(file));
            notices.push(Notice::NotRenamed { old: old.clone(), reason });
        }
        if options.types.is_empty() && options.rename.is_empty() {
            return Ok(notices);
        }
        let all: foldhash::HashMap<String, u32> =
            (0..self.matching.len() as u32).map(|id| (key(self.name(id)), id)).collect();
        let exists = |path: &str| {
            let mut roots =
                path.match_indices(['.', '[']).filter_map(|(end, _)| all.get(&key(&path[..end])));
            let holds = |id: &u32| {
                self.merge(&[*id], file_name)
                    .iter()
                    .any(|c| self.has_path(c.field.name(), c.field.data_type(), path))
            };
            all.contains_key(&key(path)) || roots.any(holds)
        };
        if let Some((name, _)) = options.types.iter().find(|(name, _)| !exists(name)) {
            return Err(Error::option(
                "types",
                Error::UnknownColumn { name: name.clone(), nearest: nearest(name, self.names()) },
            ));
        }
        let stored = (0..self.set.def_count() as DefId).map(|def| self.set.name(def));
        let spelled: HashSet<String> =
            stored.chain(self.partitions.keys.iter().map(String::as_str)).map(key).collect();
        for (old, _) in options
            .rename
            .iter()
            .filter(|(old, _)| !old.contains('.') && !spelled.contains(&key(old)))
        {
            notices
                .push(Notice::NotRenamed { old: old.clone(), reason: "no file has it".to_owned() });
        }
        Ok(notices)
    }

    /// Whether `wanted` is `path`, or the path of a field inside its type.
    fn has_path(&self, path: &str, data_type: &DataType, wanted: &str) -> bool {
        let mut fields =
            children(data_type).iter().chain((0..2).filter_map(|side| map_side(data_type, side)));
        self.rules.options.same_name(path, wanted)
            || list_parts(data_type).is_some_and(|(item, _)| {
                self.has_path(&format!("{path}[]"), item.data_type(), wanted)
            })
            || fields.any(|field| {
                self.has_path(&format!("{path}.{}", field.name()), field.data_type(), wanted)
            })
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
