//! A location's files and columns at one moment.

use std::sync::Arc;

use crate::discover::{Environment, Inventory};
use crate::error::{BadFile, Result};
use crate::notice::Notice;
use crate::options::Options;
use crate::schema::{Contract, MergedColumn, Model, Partitions};
use crate::text::count;

/// Everything needed to open a table.
#[derive(Clone, Default)]
pub(crate) struct Source {
    pub locations: Vec<String>,
    pub options: Options,
    pub environment: Environment,
}

pub(crate) struct Snapshot {
    pub source: Source,
    pub inventory: Inventory,
    pub model: Model,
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

impl Source {
    /// Looks at the location, and reads the footers that `earlier` and the cache do not know.
    pub async fn open(&self, earlier: Option<&Arc<Snapshot>>) -> Result<Arc<Snapshot>> {
        let known = earlier.map(|snapshot| &snapshot.inventory);
        let inventory =
            Inventory::take(&self.locations, &self.options, &self.environment, known).await?;
        if let Some(earlier) = earlier.filter(|earlier| inventory.repeats(&earlier.inventory)) {
            return Ok(Arc::clone(earlier));
        }
        let paths = inventory.files.iter().map(|file| &*file.path);
        let partitions = match self.options.hive_partitioning {
            true => Partitions::parse(inventory.root.partition_suffix(), paths),
            false => Partitions::default(),
        };
        let schemas = inventory.files.iter().map(|file| Some(file.summary().ok()?.schema));
        let model =
            Model::new(Arc::clone(&inventory.set), schemas, partitions, self.options.clone());
        let snapshot = Snapshot { source: self.clone(), inventory, model };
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
        self.inventory
            .files
            .get(file as usize)
            .map(|file| self.inventory.shown(file))
            .unwrap_or_default()
    }

    pub fn merge(&self, columns: &[u32]) -> Vec<MergedColumn> {
        self.model.merge(columns, &|file| self.file_name(file))
    }

    /// Fails if no file is sound. A statement would otherwise fail on its first column's name.
    pub fn require_columns(&self) -> Result<()> {
        match self.model.schemas.is_empty() {
            true => Err(self.bad_files(0..self.inventory.files.len() as u32)),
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
        self.source.environment.notices.push(notice);
    }

    /// Those of `files` whose footers cannot be read.
    pub fn unreadable(&self, files: impl IntoIterator<Item = u32>) -> Vec<BadFile> {
        let files = files.into_iter().map(|file| &self.inventory.files[file as usize]);
        let bad = files.filter_map(|file| Some((file, file.summary().err()?)));
        bad.map(|(file, problem)| BadFile {
            path: file.path.to_string(),
            problem: problem.to_owned(),
        })
        .collect()
    }

    /// The error for a query that needs `files`, some of which are bad.
    pub fn bad_files(&self, files: impl IntoIterator<Item = u32>) -> crate::Error {
        crate::Error::BadFiles {
            location: self.inventory.root.name.clone(),
            files: self.unreadable(files),
        }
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
impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.locations.iter().map(|location| crate::storage::redact(location)))
            .finish()
    }
}
