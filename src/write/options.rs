//! How to write.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use parquet::basic::Compression;

use super::Problem;
use crate::discover::is_data_name;
use crate::error::{Error, Result};
use crate::scan::hints::in_file_order;
use crate::schema::flag;
use crate::schema::{NameIndex, OptionParser};
use crate::text::{nearest, parse_size, suggestion};

/// How [`MergedTable::compact`](crate::MergedTable::compact) and `COPY ... TO` write.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WriteOptions {
    /// Whether to replace an existing destination.
    pub overwrite: bool,
    /// The columns that become `key=value` folders.
    pub partition_by: Option<Vec<String>>,
    /// The columns to sort by, each with whether it descends. `COPY` has `ORDER BY` instead.
    pub sort_by: Vec<(String, bool)>,
    /// The size in bytes that files aim at.
    pub file_size: u64,
    /// The compression codec for pages.
    pub codec: Compression,
    /// Whether to add `_metadata` and `_common_metadata`.
    pub write_metadata: bool,
    /// What `STORED AS` said.
    pub(crate) stored_as: Option<String>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        let (file_size, codec) = (256_000_000, Compression::SNAPPY);
        Self {
            overwrite: false,
            partition_by: None,
            sort_by: Vec::new(),
            file_size,
            codec,
            write_metadata: false,
            stored_as: None,
        }
    }
}

impl WriteOptions {
    /// Sets the option called `name` from its text form.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let sort_key = |parser: &mut OptionParser| {
            Ok((parser.name()?, !parser.eat_words("asc") && parser.eat_words("desc")))
        };
        let outcome = match &*name.to_lowercase() {
            "overwrite" => flag(value).map(|on| self.overwrite = on),
            "write_metadata" => flag(value).map(|on| self.write_metadata = on),
            "file_size" => parse_size(value).map(|size| self.file_size = size),
            "codec" | "compression" | "format.compression" => {
                codec(value).map(|codec| self.codec = codec)
            }
            "partition_by" => OptionParser::list(value, OptionParser::phrase)
                .map(|keys| self.partition_by = Some(keys)),
            "sort_by" => OptionParser::list(value, sort_key).map(|keys| self.sort_by = keys),
            _ => Err(format!(
                "there is no such option for writing{}",
                suggestion(&nearest(name, ["overwrite", "write_metadata", "file_size", "codec"]))
            )),
        };
        outcome.map_err(|problem| Error::option(name, problem))
    }

    /// The rows of a scan in the order of their files, or else sorted within each partition.
    pub(super) fn sorted(&self, scan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, rows) = (scan.schema(), in_file_order(&scan).unwrap_or(scan));
        let folders = self
            .partition_by
            .iter()
            .flatten()
            .filter(|_| !self.sort_by.is_empty())
            .map(|key| (key, false));
        let key = |(name, descending): (&String, bool)| {
            let at = column(&schema, name)?;
            Ok(PhysicalSortExpr::new(
                Arc::new(Column::new(schema.field(at).name(), at)),
                SortOptions { descending, nulls_first: false },
            ))
        };
        let keys = folders
            .chain(self.sort_by.iter().map(|(name, descending)| (name, *descending)))
            .map(key)
            .collect::<Result<Vec<_>>>()?;
        Ok(LexOrdering::new(keys)
            .map_or(Arc::clone(&rows), |order| Arc::new(SortExec::new(order, rows))))
    }
}

/// The index of the column that a user calls `name`.
pub(super) fn column(schema: &Schema, name: &str) -> Result<usize> {
    NameIndex::new(schema.fields().iter().map(|field| field.name().as_str())).require(name)
}

fn codec(text: &str) -> Result<Compression, String> {
    let name = match &*text.trim().to_lowercase() {
        "none" => "uncompressed".to_owned(),
        // The codec that Parquet calls LZ4 is deprecated, and read in two ways.
        "lz4" => "lz4_raw".to_owned(),
        "zstd" => "zstd(3)".to_owned(),
        "gzip" => "gzip(6)".to_owned(),
        "brotli" => "brotli(4)".to_owned(),
        other => other.to_owned(),
    };
    let known =
        crate::guard::guard(|| name.parse()).ok().filter(|codec| *codec != Compression::LZO);
    known.ok_or(format!("\"{text}\" is not one of snappy, zstd, gzip, brotli, lz4 and none, or a level such as zstd(9)"))
}

/// The format of a destination that is one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Parquet,
    Csv,
    JsonLines,
}

impl FileKind {
    /// `None` for a folder.
    pub(super) fn of(destination: &str, options: &WriteOptions) -> Result<Option<Self>, Problem> {
        let name = destination.rsplit('/').next().unwrap_or_default().to_lowercase();
        let format = options.stored_as.as_ref().map(|format| format.to_lowercase());
        let kind = match format.as_deref().or(name.rsplit_once('.').map(|(_, extension)| extension))
        {
            Some("csv") => Some(Self::Csv),
            Some("json" | "jsonl" | "ndjson") => Some(Self::JsonLines),
            Some(other)
                if other != "parquet"
                    && (format.is_some() || crate::discover::is_text_file(&name)) =>
            {
                return Err("only Parquet, CSV and JSON lines can be written\n  hint: for others, use --format and send the output to a file".to_owned());
            }
            _ => is_data_name(&name).then_some(Self::Parquet),
        };
        match kind.is_some() && (options.write_metadata || options.partition_by.as_ref().is_some_and(|keys| !keys.is_empty())) {
            true => Err("one file cannot have partitions or metadata files\n  hint: write Parquet to a folder, whose name ends in a slash".to_owned()),
            false => Ok(kind),
        }
    }
}
