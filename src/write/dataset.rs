//! Stages Parquet files: one, or a folder of them that are partitioned and of about one size.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use indexmap::IndexMap;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};

use super::buffer::{Buffer, value_bytes};
use super::encode::Encoder;
use super::file::{OpenFile, unique_id};
use super::layout::ONE_FILE;
use super::partitions::Keys;
use super::{Problem, Staged, WriteOptions, problem};
use crate::footer::{Interner, footer_range, skim};
use crate::scan::{MemoryBudget, Reservation};
use crate::storage::LocalFile;

const GROUP_ROWS: usize = 1 << 20;
/// The values in a row group, before compression. Wide data gets more, as each group has metadata
/// for every column.
const GROUP_BYTES: usize = 32 << 20;
const GROUP_BYTES_PER_COLUMN: usize = 4 << 10;
/// How many row groups' worth of rows all partitions together may buffer.
const GROUPS_IN_MEMORY: usize = 3;
/// Buffered rows and their copies for encoding stay within about a third of the memory limit.
const GROUPS_PER_LIMIT: u64 = 16;
/// Unfinished files keep metadata for each of their column chunks, at about this many bytes each.
const CHUNK_METADATA_BYTES: usize = 1500;
/// The format counts row groups in 16 bits.
const MOST_GROUPS: usize = 32_000;

#[derive(Default)]
struct Partition {
    buffer: Buffer,
    file: Option<OpenFile>,
    /// The number of the last batch that had rows for this partition.
    last_batch: usize,
}

struct Dataset<'a> {
    staging: &'a Path,
    is_one_file: bool,
    options: &'a WriteOptions,
    encoder: Encoder,
    partitions: IndexMap<String, Partition>,
    group_bytes: usize,
    memory: usize,
    reservation: Reservation,
    batches: usize,
    /// Total bytes before and after compression, over the row groups written so far.
    compression: (u64, u64),
    id: String,
    files_begun: usize,
    staged: Staged,
    /// For `_metadata`.
    row_groups: Vec<RowGroupMetaData>,
}

pub(super) fn write(
    staging: &Path,
    is_one_file: bool,
    schema: &Schema,
    keys: Keys,
    options: &WriteOptions,
    budget: MemoryBudget,
    batches: &mut dyn Iterator<Item = Result<RecordBatch, Problem>>,
) -> Result<Staged, Problem> {
    let plain = |error: ParquetError| match error {
        ParquetError::External(cause) => cause.to_string(),
        other => other.to_string(),
    };
    let mut dataset = Dataset {
        staging,
        is_one_file,
        options,
        encoder: Encoder::new(Arc::new(schema.project(&keys.stored).map_err(problem)?), options)
            .map_err(plain)?,
        partitions: IndexMap::new(),
        group_bytes: (keys.stored.len() * GROUP_BYTES_PER_COLUMN)
            .clamp(GROUP_BYTES, 8 * GROUP_BYTES)
            .min((budget.limit / GROUPS_PER_LIMIT) as usize)
            .max(1),
        memory: 0,
        reservation: budget.reservation("marquetry writer"),
        batches: 0,
        compression: (1, 1),
        id: unique_id(),
        files_begun: 0,
        staged: Staged::default(),
        row_groups: Vec::new(),
    };
    for batch in batches {
        for (folder, rows) in keys.split(&batch?)? {
            crate::guard::guard(|| dataset.add(folder, rows).map_err(plain))?;
        }
        dataset.batches += 1;
    }
    // With no rows there is still a file, so that the schema can be read. Having no folders, it
    // holds the keys too.
    if dataset.partitions.is_empty() {
        dataset.partitions.insert(String::new(), Partition::default());
        dataset.encoder = Encoder::new(Arc::new(schema.clone()), options).map_err(plain)?;
    }
    crate::guard::guard(|| dataset.finish().map_err(plain))
}

impl Dataset<'_> {
    fn add(&mut self, folder: String, mut rows: RecordBatch) -> Result<()> {
        let entry = self.partitions.entry(folder);
        let at = entry.index();
        entry.or_default().last_batch = self.batches;
        let row_bytes = (rows.columns().iter().map(|column| value_bytes(column)).sum::<usize>()
            / rows.num_rows().max(1))
        .max(1);
        while rows.num_rows() > 0 {
            let room = self.room(at);
            let buffer = &mut self.partitions[at].buffer;
            let fitting = (room.saturating_sub(buffer.bytes) / row_bytes + 1)
                .min(GROUP_ROWS - buffer.rows)
                .min(rows.num_rows());
            self.memory -= buffer.memory;
            buffer.add(&if fitting == rows.num_rows() {
                rows.clone()
            } else {
                rows.slice(0, fitting)
            })?;
            self.memory += buffer.memory;
            let (is_full, encoded) =
                (buffer.bytes >= room || buffer.rows == GROUP_ROWS, buffer.bytes);
            let needed = self.reservation.grow_to((self.memory + encoded) as u64);
            needed.map_err(|error| ParquetError::External(error.into()))?;
            if is_full {
                self.flush(at)?;
            }
            if fitting == rows.num_rows() {
                break;
            }
            rows = rows.slice(fitting, rows.num_rows() - fitting);
        }
        if self.memory > GROUPS_IN_MEMORY * self.group_bytes {
            self.finish_idle()?;
            let mut largest_last: Vec<usize> = (0..self.partitions.len()).collect();
            largest_last.sort_by_key(|at| self.partitions[*at].buffer.memory);
            while let Some(largest) =
                largest_last.pop().filter(|_| self.memory > GROUPS_IN_MEMORY * self.group_bytes / 2)
            {
                self.flush(largest)?;
            }
        }
        Ok(())
    }

    /// Finishes the partitions that have waited longest for rows, until the open files' metadata is
    /// small enough. If rows arrive a partition at a time, those partitions get no more anyway.
    fn finish_idle(&mut self) -> Result<()> {
        let group_metadata = self.encoder.parquet.num_columns() * CHUNK_METADATA_BYTES;
        let metadata = |partition: &Partition| {
            group_metadata * (1 + partition.file.as_ref().map_or(0, OpenFile::row_groups))
        };
        self.partitions.sort_by(|_, a, _, b| b.last_batch.cmp(&a.last_batch));
        let mut kept = 0;
        let is_kept = |partition: &&Partition| {
            kept += metadata(partition);
            kept <= GROUPS_IN_MEMORY * self.group_bytes / 2
        };
        let keep = self.partitions.values().take_while(is_kept).count().max(1);
        (keep..self.partitions.len()).rev().try_for_each(|at| self.finish_partition(at))?;
        self.partitions.truncate(keep);
        Ok(())
    }

    fn finish_partition(&mut self, at: usize) -> Result<()> {
        self.flush(at)?;
        if self.partitions[at].file.is_some() || self.files_begun == 0 {
            let file = self.open(at)?;
            self.close(file)?;
        }
        Ok(())
    }

    /// The uncompressed size for a partition's next row group, by the compression ratio so far.
    fn room(&self, at: usize) -> usize {
        let left = self
            .options
            .file_size
            .saturating_sub(self.partitions[at].file.as_ref().map_or(0, OpenFile::size));
        let before_compression =
            left as f64 * self.compression.0 as f64 / self.compression.1 as f64;
        if self.is_one_file {
            self.group_bytes
        } else {
            self.group_bytes.min(before_compression as usize)
        }
    }

    fn open(&mut self, at: usize) -> Result<OpenFile> {
        let (folder, partition) =
            self.partitions.get_index_mut(at).ok_or(ParquetError::IndexOutOfBound(at, 0))?;
        partition.file.take().map(Ok).unwrap_or_else(|| {
            let path = if self.is_one_file {
                ONE_FILE.to_owned()
            } else {
                format!("{folder}part-{:06}-{}.parquet", self.files_begun, self.id)
            };
            self.files_begun += 1;
            OpenFile::create(self.staging, path, &self.encoder)
        })
    }

    fn flush(&mut self, at: usize) -> Result<()> {
        let buffer = std::mem::take(&mut self.partitions[at].buffer);
        if buffer.rows == 0 {
            return Ok(());
        }
        self.memory -= buffer.memory;
        let mut file = self.open(at)?;
        let (bytes, before) = (buffer.bytes as u64, file.size());
        file.append(buffer, &self.encoder)?;
        self.compression = (self.compression.0 + bytes, self.compression.1 + file.size() - before);
        if !self.is_one_file
            && (file.size() >= self.options.file_size / 10 * 9 || file.row_groups() == MOST_GROUPS)
        {
            return self.close(file);
        }
        self.partitions[at].file = Some(file);
        Ok(())
    }

    /// Closes `file`, and counts its rows by reading its footer back from disk.
    fn close(&mut self, file: OpenFile) -> Result<()> {
        let path = file.path.clone();
        let metadata = file.close()?;
        let read_back = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let file = LocalFile::open(&self.staging.join(&path))?;
            let size = file.stamp.size;
            let footer = footer_range(&file.read(size.saturating_sub(8)..size)?, size)?;
            Ok((
                skim(&file.read(footer.clone())?, footer.start, &Interner::default())?.total_rows(),
                size,
            ))
        };
        let (rows, size) = read_back().map_err(ParquetError::External)?;
        for group in metadata
            .into_builder()
            .take_row_groups()
            .into_iter()
            .filter(|_| self.options.write_metadata)
        {
            let mut group = group.into_builder();
            let in_file = group
                .take_columns()
                .into_iter()
                .map(|chunk| chunk.into_builder().set_file_path(path.clone()).build());
            self.row_groups
                .push(group.set_column_metadata(in_file.collect::<Result<_>>()?).build()?);
        }
        let written = &mut self.staged.written;
        (written.rows, written.files, written.bytes) =
            (written.rows + rows, written.files + 1, written.bytes + size);
        self.staged.paths.push(path);
        Ok(())
    }

    fn finish(mut self) -> Result<Staged> {
        (0..self.partitions.len()).try_for_each(|at| self.finish_partition(at))?;
        let groups = std::mem::take(&mut self.row_groups);
        for (name, groups) in [("_common_metadata", Vec::new()), ("_metadata", groups)]
            .into_iter()
            .filter(|_| self.options.write_metadata)
        {
            let (properties, rows) =
                (&self.encoder.properties, groups.iter().map(RowGroupMetaData::num_rows).sum());
            let about = FileMetaData::new(
                1,
                rows,
                Some(properties.created_by().to_owned()),
                properties.key_value_metadata().cloned(),
                Arc::clone(&self.encoder.parquet),
                None,
            );
            let mut file = File::create(self.staging.join(name))?;
            std::io::Write::write_all(&mut file, crate::storage::MAGIC)?;
            ParquetMetaDataWriter::new(file, &ParquetMetaData::new(about, groups)).finish()?;
            self.staged.paths.push(name.to_owned());
        }
        Ok(self.staged)
    }
}
