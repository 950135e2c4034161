//! A location's files and columns at one moment.

use std::sync::Arc;
use std::time::Instant;

use arrow::compute::SortOptions;
use datafusion::execution::runtime_env::RuntimeEnv;

use crate::discover::{Environment, Inventory};
use crate::error::Result;
use crate::notice::Notice;
use crate::scan::{ColumnLocations, ScanInput, SortKey};
use crate::schema::Options;
use crate::schema::{Contract, MergedColumn, Model, Partitions};
use crate::text::count;

/// Everything needed to open a table.
#[derive(Clone, Default)]
pub(crate) struct TableSpec {
    pub locations: Vec<String>,
    pub options: Options,
    /// The columns that each file is said to be sorted by.
    pub order: Vec<(String, SortOptions)>,
    pub environment: Environment,
}

pub(crate) struct Snapshot {
    pub spec: TableSpec,
    pub inventory: Arc<Inventory>,
    pub model: Arc<Model>,
    /// The spec's order, by the columns' ids.
    pub order: Vec<SortKey>,
    pub taken_at: Instant,
}

pub(crate) struct Totals {
    files: usize,
    pub rows: u64,
    columns: usize,
    schemas: usize,
}

impl std::fmt::Display for Totals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (files, rows) = (count(self.files, "file"), count(self.rows, "row"));
        write!(
            f,
            "{files}, {rows}, {}, {}",
            count(self.columns, "column"),
            count(self.schemas, "schema")
        )
    }
}

impl TableSpec {
    /// A copy that uses the object stores registered in `runtime`.
    pub fn with_stores_of(&self, runtime: &RuntimeEnv) -> Self {
        let mut spec = self.clone();
        spec.environment.stores.registry = Some(Arc::clone(&runtime.object_store_registry));
        spec
    }

    /// Looks at the location, and reads the footers that `earlier` and the cache do not know.
    pub async fn open(&self, earlier: Option<&Arc<Snapshot>>) -> Result<Arc<Snapshot>> {
        let known = earlier.map(|snapshot| &*snapshot.inventory);
        let inventory =
            Inventory::take(&self.locations, &self.options, &self.environment, known).await?;
        if let Some(earlier) = earlier.filter(|earlier| inventory.repeats(&earlier.inventory)) {
            return Ok(Arc::clone(earlier));
        }
        self.describe(Arc::new(inventory))
    }

    /// The table that the files of `inventory` make under these options.
    pub fn describe(&self, inventory: Arc<Inventory>) -> Result<Arc<Snapshot>> {
        let paths = inventory.files.iter().map(|file| &*file.path);
        let partitions = match self.options.hive_partitioning {
            true => Partitions::parse(inventory.root.partition_suffix(), paths),
            false => Partitions::default(),
        };
        let schemas = inventory.files.iter().map(|file| Some(file.summary().ok()?.schema));
        let model =
            Model::new(Arc::clone(&inventory.set), schemas, partitions, self.options.clone());
        let key = |(name, direction): &(String, _)| Ok((model.find(name)?, *direction));
        let snapshot = Snapshot {
            spec: self.clone(),
            order: self.order.iter().map(key).collect::<Result<_>>()?,
            inventory,
            model: Arc::new(model),
            taken_at: Instant::now(),
        };
        for notice in snapshot.model.review_options(&|file| snapshot.file_name(file))? {
            snapshot.notify(notice);
        }
        let skipped = snapshot.inventory.skipped.iter().filter(|file| file.looks_like_data);
        let files: Vec<_> = skipped.map(|file| file.path.to_string()).collect();
        if !files.is_empty() {
            snapshot.notify(Notice::SkippedFiles {
                location: snapshot.inventory.root.name.clone(),
                files,
            });
        }
        Ok(Arc::new(snapshot))
    }
}

impl Snapshot {
    /// A file's path as the user would type it.
    pub fn file_name(&self, file: u32) -> String {
        self.inventory.file_name(file)
    }

    pub fn scan_input(&self) -> ScanInput {
        let TableSpec { options, environment, .. } = &self.spec;
        ScanInput {
            inventory: Arc::clone(&self.inventory),
            locations: ColumnLocations::InModel(Arc::clone(&self.model)),
            on_bad_value: options.on_bad_value,
            on_bad_file: options.on_bad_file,
            anonymous: options.anonymous,
            notices: environment.notices.clone(),
            progress: Arc::clone(&environment.progress),
        }
    }

    pub fn merge(&self, columns: &[u32]) -> Vec<MergedColumn> {
        self.model.merge(columns, &|file| self.file_name(file))
    }

    /// Fails if no file is readable. A statement would otherwise report an unknown column.
    pub fn require_columns(&self) -> Result<()> {
        match self.model.schemas.is_empty() {
            true => Err(self.inventory.bad_files(0..self.inventory.files.len() as u32)),
            false => Ok(()),
        }
    }

    pub fn totals(&self) -> Totals {
        let files = &self.inventory.files;
        let rows = files
            .iter()
            .filter_map(|file| file.summary().ok())
            .map(|summary| summary.total_rows())
            .sum();
        Totals {
            files: files.len(),
            rows,
            columns: self.model.columns().len(),
            schemas: self.model.schemas.len(),
        }
    }

    pub fn contract(&self) -> Contract {
        Contract::draft(&self.model, &self.merge(self.model.columns()))
    }

    pub fn notify(&self, notice: Notice) {
        self.spec.environment.notices.push(notice);
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (root, files) = (&self.inventory.root.name, self.inventory.files.len());
        f.debug_struct("Snapshot")
            .field("location", root)
            .field("files", &files)
            .finish_non_exhaustive()
    }
}

/// A location may hold a signature, which must not reach a log.
impl std::fmt::Debug for TableSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.locations.iter().map(|location| crate::text::redact(location)))
            .finish()
    }
}
