//! Reads CSV and TSV files through once, for their separator, their columns and any fault in them.

use std::io::{self, Read};

use arrow::datatypes::{Field, Schema};
use bytes::{Buf, Bytes};
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use object_store::ObjectStoreExt;

use super::csv_types::ColumnType;
use crate::error::{Error, Result};
use crate::notice::{Notice, Notices};
use crate::storage::block_on;
use crate::text::{count, redact};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How much of the first file decides its separator.
const SAMPLE_BYTES: u64 = 64 << 10;

/// What the files read so far have in common.
struct Columns {
    separator: u8,
    header: csv::StringRecord,
    first_file: String,
    types: Vec<ColumnType>,
}

/// The separator and the schema of the files at `urls`, unless there are none or all are empty.
pub(super) async fn describe(
    urls: &[ListingTableUrl],
    usual_separator: u8,
    compression: FileCompressionType,
    state: &SessionState,
    notices: &Notices,
) -> Result<Option<(u8, Schema)>> {
    let mut columns = None;
    for url in urls {
        let store = state.runtime_env().object_store(url)?;
        let files: Vec<_> =
            url.list_all_files(state, store.as_ref(), "").await?.try_collect().await?;
        for file in files
            .into_iter()
            .filter(|file| file.size > 0)
            .sorted_by(|a, b| a.location.cmp(&b.location))
        {
            let name = redact(&format!(
                "{}{}",
                url.object_store().as_str().trim_start_matches("file://"),
                file.location
            ));
            let failed =
                |error: object_store::Error| Error::location(&name, redact(&error.to_string()));
            let bytes =
                store.get(&file.location).await.map_err(failed)?.into_stream().err_into().boxed();
            let text = Chunks(compression.convert_stream(bytes)?.fuse().boxed(), Bytes::new());
            let read = move || {
                read(text, &name, usual_separator, columns)
                    .map_err(|problem| Error::location(name, problem))
            };
            let done = SpawnedTask::spawn_blocking(read).join_unwind().await;
            columns = done.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
        }
    }
    Ok(columns.map(|Columns { separator, header, types, first_file }| {
        let field = |(name, found): (&str, ColumnType)| {
            let (data_type, unlike_a_number) = found.finish();
            if let Some(value) = unlike_a_number {
                notices.push(Notice::KeptAsText {
                    column: name.to_owned(),
                    file: first_file.clone(),
                    value,
                });
            }
            Field::new(name, data_type, true)
        };
        (separator, Schema::new(header.iter().zip(types).map(field).collect_vec()))
    }))
}

fn read(
    mut text: impl Read,
    name: &str,
    usual: u8,
    known: Option<Columns>,
) -> Result<Option<Columns>, String> {
    let mut sample = Vec::new();
    text.by_ref()
        .take(SAMPLE_BYTES)
        .read_to_end(&mut sample)
        .map_err(|error| redact(&error.to_string()))?;
    let separator =
        known.as_ref().map_or_else(|| separator_of(&sample, usual), |known| known.separator);
    let mut rows =
        csv::ReaderBuilder::new().delimiter(separator).from_reader(Read::chain(&sample[..], text));
    let header = rows.headers().map_err(explain)?.clone();
    if let Some(twice) = header.iter().duplicates().next() {
        return Err(format!(
            "line 1 names the column \"{twice}\" twice\n  hint: start the file with one line of distinct names"
        ));
    }
    let mut columns = match known {
        _ if header.is_empty() => return Ok(known),
        Some(known) if known.header != header => {
            return Err(format!(
                "line 1 has other columns than that of {}\n  hint: read each file alone, and join them with UNION ALL BY NAME",
                known.first_file
            ));
        }
        Some(known) => known,
        None => Columns {
            separator,
            types: header.iter().map(|_| ColumnType::default()).collect(),
            header,
            first_file: name.to_owned(),
        },
    };
    let mut row = csv::StringRecord::new();
    while rows.read_record(&mut row).map_err(explain)? {
        columns.types.iter_mut().zip(&row).for_each(|(column, value)| column.add(value));
    }
    Ok(Some(columns))
}

/// The separator that cuts the header, and the lines after it alike. In doubt, the usual one.
fn separator_of(sample: &[u8], usual: u8) -> u8 {
    let fit = |separator: &u8| {
        let rows = csv::ReaderBuilder::new()
            .delimiter(*separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(sample);
        let mut widths = rows.into_byte_records().flatten().map(|row| row.len()).collect_vec();
        // The sample may end in the middle of a line.
        widths.truncate(
            widths.len().saturating_sub(usize::from(sample.len() as u64 == SAMPLE_BYTES)).max(1),
        );
        let cuts_header = widths.first().is_some_and(|width| *width > 1);
        (cuts_header, cuts_header && widths.iter().all_equal(), *separator == usual)
    };
    SEPARATORS.into_iter().max_by_key(fit).unwrap_or(usual)
}

fn explain(error: csv::Error) -> String {
    let line = error.position().map_or(1, csv::Position::line);
    match error.kind() {
        csv::ErrorKind::UnequalLengths { expected_len, len, .. } => format!(
            "line {line} has {}, and the header has {expected_len}\n  hint: mend that line, or put values that hold the separator in double quotes",
            count(*len, "field")
        ),
        csv::ErrorKind::Utf8 { .. } => {
            format!("line {line} is not UTF-8\n  hint: save the file as UTF-8")
        }
        _ => redact(&error.to_string()),
    }
}

/// A stream of bytes for a thread that may block, and what is left of its last chunk.
struct Chunks(BoxStream<'static, Result<Bytes, DataFusionError>>, Bytes);

impl Read for Chunks {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.1.is_empty() {
            match block_on(self.0.try_next()).map_err(io::Error::other)? {
                Some(chunk) => self.1 = chunk,
                None => return Ok(0),
            }
        }
        (&mut self.1).reader().read(into)
    }
}
