//! The table functions.

use std::sync::Arc;

use arrow::array::{Array, MapBuilder, RecordBatch, StringBuilder};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use itertools::Itertools;

use super::call::{Call, Function};
use crate::audit::Drift;
use crate::batches::{batch, numbers, text_lists, texts};
use crate::error::{Error, Result};
use crate::schema::type_name;
use crate::table::{LiveTable, LongTable, MergedTable, Snapshot, TableSpec};

/// What a `FROM` item turned out to be.
#[derive(Clone)]
pub(super) enum Relation {
    /// Its types are worked out later, and only for the columns that the statement names.
    Merged(Arc<Snapshot>),
    Other(Arc<dyn TableProvider>),
}

/// Runs `call`. `named` is the table that its subject is the name of, if any.
pub(super) async fn open(
    call: &Call,
    named: Option<Arc<dyn TableProvider>>,
    template: &TableSpec,
) -> Result<Relation> {
    let live = named.as_ref().and_then(|table| table.downcast_ref::<LiveTable>());
    let fixed = named.as_ref().and_then(|table| table.downcast_ref::<MergedTable>());
    let snapshot = match (
        live,
        fixed,
        call.options.iter().all(|(name, _)| name == "keys" && call.function == Function::Long),
    ) {
        (Some(live), _, true) => live.snapshot(&template.environment.prefetch).await?,
        (_, Some(fixed), true) => Arc::clone(&fixed.snapshot),
        (Some(live), ..) => call.configure(live.spec.clone())?.open(None).await?,
        (_, Some(fixed), _) => call.configure(fixed.snapshot.spec.clone())?.open(None).await?,
        _ if named.is_some() => {
            return Err(Error::statement(format!(
                "table \"{}\" is not made of Parquet files",
                call.subjects.join("")
            )));
        }
        _ => {
            call.configure(TableSpec { locations: call.subjects.clone(), ..template.clone() })?
                .open(None)
                .await?
        }
    };
    let batch = match call.function {
        Function::Read => return Ok(Relation::Merged(snapshot)),
        Function::Long => {
            return Ok(Relation::Other(Arc::new(LongTable::new(snapshot, &call.keys()?)?)));
        }
        Function::Files => files(&snapshot)?,
        Function::Columns => columns_of(&snapshot, snapshot.model.columns())?,
        Function::Drift => Drift::of(snapshot).await?.to_batch()?,
    };
    Ok(Relation::Other(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?)))
}

fn files(snapshot: &Snapshot) -> Result<RecordBatch> {
    let (inventory, model) = (&snapshot.inventory, &snapshot.model);
    let mut schema_numbers = vec![0; model.set.schema_count()];
    model
        .schemas
        .iter()
        .zip(1..)
        .for_each(|(used, number)| schema_numbers[used.id as usize] = number);
    let data = inventory
        .files
        .iter()
        .enumerate()
        .map(|(at, file)| (&file.path, file.stamp.size, Some((at, file.summary()))));
    let rows = data
        .merge_by(
            inventory.skipped.iter().map(|file| (&file.path, file.stamp.size, None)),
            |a, b| a.0 <= b.0,
        )
        .collect_vec();
    let summaries = || rows.iter().map(|(.., data)| data.and_then(|(_, summary)| summary.ok()));

    let mut partitions = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for (.., data) in &rows {
        for (key, value) in data.iter().flat_map(|(at, _)| model.partitions.of_file(*at)) {
            partitions.keys().append_value(key);
            partitions.values().append_option(value);
        }
        partitions.append(data.is_some())?;
    }
    let status = rows.iter().map(|(.., data)| {
        Some(data.map_or("skipped", |(_, summary)| if summary.is_ok() { "ok" } else { "bad" }))
    });
    batch([
        ("path", texts(rows.iter().map(|(path, ..)| Some(inventory.root.show(path))))),
        ("status", texts(status)),
        ("error", texts(rows.iter().map(|(.., data)| data.and_then(|(_, summary)| summary.err())))),
        ("row_count", numbers(summaries().map(|summary| Some(summary?.total_rows())))),
        ("bytes", numbers(rows.iter().map(|(_, bytes, _)| Some(*bytes)))),
        ("partition_values", Arc::new(partitions.finish())),
        (
            "schema_id",
            numbers(summaries().map(|summary| Some(schema_numbers[summary?.schema as usize]))),
        ),
    ])
}

pub(crate) fn columns_of(snapshot: &Snapshot, columns: &[u32]) -> Result<RecordBatch> {
    let columns = snapshot.merge(columns);
    let seen = columns.iter().map(|column| {
        let stored = column.stored_types.iter().map(|stored_type| {
            stored_type
                .typed
                .as_ref()
                .map_or("unreadable".to_owned(), |(stored, _)| type_name(stored.field.data_type()))
        });
        stored.unique()
    });
    let file_counts = columns.iter().map(|column| {
        let by_path = column.path.iter().flatten().map(|path| {
            path.of_file.iter().filter(|at| path.values.is_valid(**at as usize)).count()
        });
        by_path
            .chain([column.stored_types.iter().map(|stored_type| stored_type.files).sum()])
            .max()
            .map(|files| files as u64)
    });
    batch([
        ("name", texts(columns.iter().map(|column| Some(column.field.name())))),
        ("type", texts(columns.iter().map(|column| Some(type_name(column.field.data_type()))))),
        ("types_seen", text_lists(seen)),
        ("file_count", numbers(file_counts)),
    ])
}
