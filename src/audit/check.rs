//! Checks files against a contract.

use std::sync::Arc;

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::history::{History, without};
use super::{Check, Violation, ViolationKind as Kind};
use crate::error::{Error, Result};
use crate::scan::files_with_nulls;
use crate::schema::{Contract, Fit, MergedColumn, Terms, brief_type, declares};
use crate::schema::{OnBadFile, OnBadValue};
use crate::table::TableSpec;
use crate::text::count;

fn violation(
    kind: Kind,
    path: Option<&str>,
    detail: impl Into<String>,
    places: Vec<u32>,
) -> Violation {
    Violation {
        column_path: path.map(str::to_owned),
        kind,
        detail: detail.into(),
        is_allowed: false,
        places,
    }
}

impl Check {
    pub(crate) async fn of(
        mut spec: TableSpec,
        contract: Contract,
        partitions: &[(String, String)],
    ) -> Result<Self> {
        let contract = Arc::new(contract);
        spec.options.set_contract(Arc::clone(&contract));
        // Options that let a query go on would hide what a check is for.
        (spec.options.on_bad_file, spec.options.on_bad_value) =
            (OnBadFile::Error, OnBadValue::Error);
        spec.options.types.clear();
        let snapshot = spec.open(None).await?;
        let (model, options) = (&snapshot.model, &spec.options);
        let is_chosen = |file: u32| {
            let has = |key: &str, value: &str| {
                let is_equal = |found: &str| {
                    found == value
                        || found.parse::<i64>().is_ok_and(|number| value.parse() == Ok(number))
                };
                model
                    .partitions
                    .of_file(file as usize)
                    .any(|(own, found)| options.same_name(own, key) && found.is_some_and(is_equal))
            };
            partitions.iter().all(|(key, _)| {
                partitions.iter().any(|(other, value)| other == key && has(key, value))
            })
        };
        let history = History::new(Arc::clone(&snapshot), is_chosen);

        let columns = snapshot.merge(model.columns());
        let places_by_type = history.places_by_type(&columns);
        let each =
            columns.par_iter().zip(&places_by_type).flat_map_iter(|(column, places_by_type)| {
                of_column(&history, &contract, column, places_by_type)
            });
        let mut violations: Vec<_> = each.collect();
        violations.extend(nulls(&history, &columns, &places_by_type).await?);
        violations.extend(of_partitions(&history, &contract));
        violations.extend(
            history
                .bad_files()
                .into_iter()
                .map(|(problem, places)| violation(Kind::BadFile, None, problem, places)),
        );
        violations.retain(|violation| !violation.places.is_empty());
        // A requested partition with no files at all also has too few rows.
        let wanted = partitions.iter().map(|(key, value)| format!("{key}={value}"));
        violations.extend(history.files.is_empty().then(|| {
            violation(
                Kind::TooFewRows,
                None,
                format!("no files in {}", { wanted }.join(", ")),
                Vec::new(),
            )
        }));
        violations.iter_mut().for_each(|found| {
            found.is_allowed = found.kind == Kind::NewColumn && contract.allow_new_columns
        });
        violations.sort_by_key(|found| (found.kind, found.places.first().copied()));
        Ok(Self { history, violations })
    }
}

fn sorted(mut places: Vec<u32>) -> Vec<u32> {
    places.sort();
    places
}

/// The places of the files whose folders give a column a value.
fn by_path(history: &History, column: &MergedColumn) -> Vec<u32> {
    let path = column.path.as_ref().and_then(|path| path.as_ref().ok());
    path.map(|path| {
        history.places(|file| path.values.is_valid(path.of_file[file as usize] as usize))
    })
    .unwrap_or_default()
}

fn of_column(
    history: &History,
    contract: &Contract,
    column: &MergedColumn,
    places_by_type: &[Vec<u32>],
) -> Vec<Violation> {
    let (name, rules) = (column.field.name().as_str(), &history.snapshot.model.rules);
    let mut found: IndexMap<(Kind, String, String), Vec<u32>> = IndexMap::new();
    let mut add = |kind, path: &str, detail: String, places: &[u32]| {
        found.entry((kind, path.to_owned(), detail)).or_default().extend(places)
    };
    let present = || sorted(places_by_type.concat());
    let terms = rules.terms(name);
    let mut keys = contract.partition_keys.iter().flatten();
    let is_listed_key = keys.any(|key| rules.options.same_name(key, name));
    match terms {
        None if is_listed_key => {}
        None => add(
            Kind::NewColumn,
            name,
            brief_type(column.field.data_type()),
            &present().into_iter().merge(by_path(history, column)).dedup().collect_vec(),
        ),
        Some(Terms { required: true, .. }) => {
            add(
                Kind::MissingColumn,
                name,
                "it is required".to_owned(),
                &without(&without(&history.sound, &present()), &by_path(history, column)),
            );
        }
        Some(_) => {}
    }
    if let Some(Err(Error::BadValue { file, value, target, .. })) = &column.path {
        add(
            Kind::WrongType,
            name,
            format!("the folder's {value} is not {target}"),
            &history.places(|at| history.snapshot.file_name(at) == *file),
        );
    }
    let set = terms.and_then(|terms| terms.data_type.as_ref());
    for (stored_type, places) in places_by_type.iter().enumerate() {
        if let Err(problem) = &column.stored_types[stored_type].typed {
            add(Kind::WrongType, name, format!("its type cannot be read: {problem}"), places);
        }
        for node in column.nodes(stored_type) {
            let is_declared =
                |path: &str| set.is_some_and(|set| declares(name, set, path, &rules.options));
            let is_typed = node.parent.is_none() && set.is_some() || is_declared(&node.path);
            let turns_to_text =
                node.turns_to_text() && !terms.is_some_and(|terms| terms.allow_non_text);
            if matches!(node.fit, Fit::Conflict(_))
                || (is_typed
                    && (turns_to_text
                        || !node.merges_into_table_type(rules.options.naive_timezone.as_ref())))
            {
                add(
                    Kind::WrongType,
                    &node.path,
                    format!(
                        "{}, not {}",
                        brief_type(node.stored.data_type()),
                        brief_type(node.table.data_type())
                    ),
                    places,
                );
            } else if !is_typed
                && node.is_named
                && node.parent.as_deref().is_some_and(is_declared)
                && *node.table.data_type() != DataType::Null
            {
                add(Kind::NewColumn, &node.path, brief_type(node.table.data_type()), places);
            }
        }
    }
    found
        .into_iter()
        .map(|((kind, path, detail), places)| violation(kind, Some(&path), detail, sorted(places)))
        .collect()
}

/// Finds NULLs in never-null columns. Files that declare a column required need no look.
async fn nulls(
    history: &History,
    columns: &[MergedColumn],
    places_by_type: &[Vec<Vec<u32>>],
) -> Result<Vec<Violation>> {
    let snapshot = &history.snapshot;
    let (mut suspects, mut files, mut found) = (Vec::new(), Vec::new(), Vec::new());
    for (column, places_by_type) in columns.iter().zip(places_by_type) {
        if !snapshot.model.rules.terms(column.field.name()).is_some_and(|terms| terms.never_null)
            || matches!(column.path, Some(Err(_)))
        {
            continue;
        }
        let may_be_null = |stored_type: &crate::schema::StoredType| {
            stored_type.typed.as_ref().is_ok_and(|(stored, _)| stored.field.is_nullable())
        };
        let mut places = column
            .stored_types
            .iter()
            .zip(places_by_type)
            .filter(|(stored_type, _)| may_be_null(stored_type))
            .flat_map(|(_, places)| places)
            .peekable();
        suspects.extend(places.peek().map(|_| column));
        files.extend(places.map(|place| history.files[*place as usize]));
        if column.path.is_some() {
            let has_key = |file: u32| {
                snapshot
                    .model
                    .partitions
                    .of_file(file as usize)
                    .any(|(key, _)| snapshot.spec.options.same_name(key, column.field.name()))
            };
            let places = without(
                &without(&history.places(has_key), &by_path(history, column)),
                &sorted(places_by_type.concat()),
            );
            found.push(violation(
                Kind::Nulls,
                Some(column.field.name()),
                "its folder says NULL",
                places,
            ));
        }
    }
    let ids = suspects.iter().map(|column| column.id).collect_vec();
    let with_nulls = files_with_nulls(
        &snapshot.scan_input(),
        snapshot.merge(&ids),
        &sorted(files).into_iter().dedup().collect_vec(),
    )
    .await?;
    for (column, files) in suspects.iter().zip(with_nulls).filter(|(_, files)| !files.is_empty()) {
        let places = history.places(|file| files.binary_search(&file).is_ok());
        found.push(violation(
            Kind::Nulls,
            Some(column.field.name()),
            "it is never to be NULL",
            places,
        ));
    }
    Ok(found)
}

fn of_partitions(history: &History, contract: &Contract) -> Vec<Violation> {
    let (snapshot, mut found) = (&history.snapshot, Vec::new());
    let partitions = &snapshot.model.partitions;
    for (layout, keys) in snapshot.model.layout_keys().enumerate() {
        let Some(wanted) = &contract.partition_keys else { break };
        if keys.len() != wanted.len()
            || !keys
                .iter()
                .zip(wanted)
                .all(|(key, wanted)| snapshot.spec.options.same_name(key, wanted))
        {
            let places = history.places(|file| partitions.layout_of(file as usize) == Some(layout));
            found.push(violation(
                Kind::PartitionKeys,
                None,
                format!("[{}], not [{}]", keys.join(", "), wanted.join(", ")),
                places,
            ));
        }
    }
    let mut sizes: IndexMap<Vec<_>, (u64, Vec<u32>)> = IndexMap::new();
    for (place, &file) in (0..).zip(&history.files).filter(|_| contract.min_rows_per_partition > 0)
    {
        let (rows, places) = sizes.entry(partitions.of_file(file as usize).collect()).or_default();
        *rows += snapshot.inventory.files[file as usize]
            .summary()
            .map_or(0, |summary| summary.total_rows());
        places.push(place);
    }
    for (rows, places) in
        sizes.into_values().filter(|(rows, _)| *rows < contract.min_rows_per_partition)
    {
        found.push(violation(
            Kind::TooFewRows,
            None,
            format!("{}, not {} or more", count(rows, "row"), contract.min_rows_per_partition),
            places,
        ));
    }
    found
}
