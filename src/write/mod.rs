//! The one writer behind `COPY ... TO` and `compact`. It stages, checks row counts, then publishes.

mod annotate;
mod buffer;
mod dataset;
mod encode;
mod file;
mod layout;
mod lease;
mod local;
mod options;
mod partitions;
mod remote;
mod scratch;
mod text;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use tokio::sync::mpsc;

pub(crate) use self::options::FileKind;
pub use self::options::WriteOptions;
use crate::discover::is_remote;
use crate::error::{Error, Result};
use crate::optimizer::bound_batches;
use crate::resources::Resources;
use crate::scan::MemoryBudget;
use crate::table::{MergedTable, Snapshot, TableSpec};
use crate::text::redact;
use crate::text::{count, size};

/// What a write published.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The rows in all the files.
    pub rows: u64,
    /// The number of data files.
    pub files: usize,
    /// The total size of the data files.
    pub bytes: u64,
}

impl std::fmt::Display for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} in {}, {}",
            count(self.rows, "row"),
            count(self.files, "file"),
            size(self.bytes)
        )
    }
}

/// Files that are complete, in a local folder.
#[derive(Debug, Default)]
struct Staged {
    /// Paths relative to the staging folder, and later to the destination.
    paths: Vec<String>,
    written: Written,
}

/// Why a write failed, which the caller turns into an error that names the destination.
type Problem = String;

fn problem(error: impl std::fmt::Display) -> Problem {
    error.to_string()
}

enum Destination {
    Local(local::Claim),
    Remote(remote::Claim),
}

pub(crate) struct WriteJob<'a> {
    pub destination: &'a str,
    pub options: WriteOptions,
    /// The tables that the rows come from, which the write must not touch.
    pub sources: Vec<Arc<Snapshot>>,
    /// How many rows there must be, if that is known from elsewhere.
    pub expected_rows: Option<u64>,
    /// Supplies the object stores for a remote destination.
    pub template: &'a TableSpec,
    pub budget: MemoryBudget,
}

impl WriteJob<'_> {
    /// Writes all of `rows`, or on failure or cancellation leaves the destination as it was.
    pub async fn run(self, rows: SendableRecordBatchStream) -> Result<Written> {
        let outcome = self.stage_and_publish(rows).await;
        crate::storage::wait_for_background().await;
        outcome
    }

    async fn stage_and_publish(mut self, mut rows: SendableRecordBatchStream) -> Result<Written> {
        let name = redact(self.destination);
        let failed = |problem: Problem| Error::Write { destination: name.clone(), problem };
        let kind = FileKind::of(self.destination, &self.options).map_err(failed)?;
        let address = layout::address(self.destination).map_err(failed)?;
        let folder = match kind {
            None => &address,
            Some(FileKind::Parquet) => address.rsplit_once('/').map_or("", |(folder, _)| folder),
            Some(_) => "",
        };
        let keys = partitions::Keys::find(&rows.schema(), &self.options.partition_by, folder)?;
        if let Some(source) = self.sources.iter().find(|source| source.inventory.overlaps(&address))
        {
            return Err(failed(format!(
                "it overlaps the source, {}\n  hint: write to another place",
                source.inventory.root.name
            )));
        }
        let destination = match is_remote(&address) {
            true => Destination::Remote(
                remote::Claim::take(&address, kind.is_some(), &self.options, self.template)
                    .await
                    .map_err(failed)?,
            ),
            false => Destination::Local(
                local::Claim::take(address.into(), kind.is_some(), self.options.overwrite)
                    .map_err(failed)?,
            ),
        };

        // The writer's thread owns the claim, so that staging is cleared only once it has stopped.
        let (sender, mut batches) = mpsc::channel::<Option<RecordBatch>>(4);
        let (schema, options, budget) =
            (rows.schema(), std::mem::take(&mut self.options), self.budget);
        let writer = SpawnedTask::spawn_blocking(move || {
            let folder: PathBuf = match &destination {
                Destination::Local(claim) => claim.staging(),
                Destination::Remote(claim) => claim.staging(),
            };
            // `None` marks the end of the rows. A closed channel means the write was stopped.
            let mut batches = std::iter::from_fn(|| {
                batches.blocking_recv().ok_or("it was stopped".to_owned()).transpose()
            });
            let staged = match kind {
                Some(FileKind::Parquet) | None => dataset::write(
                    &folder,
                    kind.is_some(),
                    &schema,
                    keys,
                    &options,
                    budget,
                    &mut batches,
                ),
                Some(kind) => text::write(&folder, kind, &schema, &mut batches),
            };
            staged.map(|staged| (staged, destination))
        });
        let mut sent = 0;
        let feed = async {
            while let Some(batch) = rows.try_next().await? {
                sent += batch.num_rows() as u64;
                if sender.send(Some(batch)).await.is_err() {
                    break;
                }
            }
            _ = sender.send(None).await;
            Ok::<_, Error>(())
        };
        let fed = feed.await;
        drop(sender);
        let outcome = writer.join_unwind().await.map_err(problem).flatten();
        let (staged, destination) = match (fed, outcome) {
            (Ok(()), Ok(done)) => done,
            (Err(error), _) => return Err(error),
            (_, Err(problem)) => return Err(failed(problem)),
        };
        if let Some(wanted) = [Some(sent), self.expected_rows]
            .into_iter()
            .flatten()
            .find(|wanted| *wanted != staged.written.rows)
        {
            return Err(failed(format!(
                "the files hold {}, and not {wanted}",
                count(staged.written.rows, "row")
            )));
        }
        let written = staged.written.clone();
        match destination {
            Destination::Local(claim) => claim.publish(&staged),
            Destination::Remote(claim) => claim.publish(staged).await,
        }
        .map_err(failed)?;
        Ok(written)
    }
}

impl MergedTable {
    /// Writes a copy of the table with one schema, all or nothing. Unless `options` name other
    /// keys, it keeps the table's partitions.
    ///
    /// ```
    /// use marquetry::{MergedTable, WriteOptions};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let destination = folder.path().join("clean").display().to_string();
    /// let events = MergedTable::builder("sample/events").build().await?;
    /// let written = events.compact(&destination, WriteOptions::default()).await?;
    /// assert_eq!((written.rows, written.files), (600, 6));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn compact(&self, destination: &str, options: WriteOptions) -> Result<Written> {
        self.compact_in(&Resources::default().context()?.state(), destination, options).await
    }

    /// [`compact`](Self::compact), within the threads and memory of a context.
    pub async fn compact_in(
        &self,
        state: &datafusion::execution::SessionState,
        destination: &str,
        mut options: WriteOptions,
    ) -> Result<Written> {
        let (snapshot, model) = (&self.snapshot, &self.snapshot.model);
        if options.partition_by.is_none() && FileKind::of(destination, &options) == Ok(None) {
            options.partition_by = Some(
                model
                    .partition_columns()
                    .into_iter()
                    .map(|column| model.name(column).to_owned())
                    .collect(),
            );
        }
        for (name, _) in &options.sort_by {
            let key = &self.columns()[options::column(&self.schema(), name)?];
            key.turned_to_text().try_for_each(|turned| Err(turned.misused()))?;
        }
        // A declared order would give several streams, and the files' order is wanted here.
        let mut table = self.clone();
        table.uses_order = false;
        let mut plan = options.sorted(table.scan(state, None, &[], None).await?)?;
        if !options.sort_by.is_empty() {
            plan = bound_batches(plan, state.config_options())?;
        }
        let budget = MemoryBudget::new(&state.runtime_env().memory_pool, 1);
        let rows = datafusion::physical_plan::execute_stream(plan, state.task_ctx())?;
        let (sources, expected_rows) = (vec![Arc::clone(snapshot)], Some(snapshot.totals().rows));
        WriteJob { destination, options, sources, expected_rows, template: &snapshot.spec, budget }
            .run(rows)
            .await
    }
}
