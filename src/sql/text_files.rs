//! CSV and JSON files in `FROM`, for joins. DataFusion reads them.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::json::JsonFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::execution::SessionState;

use crate::discover::is_remote;
use crate::error::{Error, Result};
use crate::storage::redact;
use crate::table::Source;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Delimited(u8),
    Json,
    JsonLines,
}

fn kind(location: &str) -> Option<(Kind, FileCompressionType)> {
    let name = location.to_ascii_lowercase();
    let (rest, last) = name.rsplit_once('.')?;
    let compression =
        last.parse::<FileCompressionType>().ok().filter(FileCompressionType::is_compressed);
    let kind = match if compression.is_some() { rest.rsplit_once('.')?.1 } else { last } {
        "csv" => Kind::Delimited(b','),
        "tsv" => Kind::Delimited(b'\t'),
        "json" => Kind::Json,
        "jsonl" | "ndjson" => Kind::JsonLines,
        _ => return None,
    };
    Some((kind, compression.unwrap_or(FileCompressionType::UNCOMPRESSED)))
}

/// Whether a location is named as CSV or JSON is.
pub(crate) fn is_text_file(location: &str) -> bool {
    kind(location).is_some()
}

/// `None` unless the first of `locations` is named as CSV or JSON is.
pub(super) async fn open(
    locations: &[String],
    state: &SessionState,
    template: &Source,
) -> Result<Option<Arc<dyn TableProvider>>> {
    let Some((kind, compression)) = locations.first().and_then(|location| kind(location)) else {
        return Ok(None);
    };
    let name = redact(&locations.join(", "));
    let urls = locations.iter().map(ListingTableUrl::parse).collect::<Result<Vec<_>, _>>()?;
    for url in urls.iter().filter(|url| {
        is_remote(url.as_str()) && state.runtime_env().object_store(url.object_store()).is_err()
    }) {
        let origin = url.object_store();
        let remote = template
            .environment
            .stores
            .client(origin.as_str().trim_end_matches('/'), template.options.anonymous)
            .await;
        state.runtime_env().register_object_store(
            origin.as_ref(),
            Arc::clone(&remote.map_err(|fault| fault.of(name.clone()))?.store),
        );
    }
    let json = |lines: bool| {
        JsonFormat::default()
            .with_newline_delimited(lines)
            .with_file_compression_type(compression)
            .with_schema_infer_max_rec(usize::MAX)
    };
    // Types are inferred from every row, so that a late one cannot contradict them.
    let formats: Vec<Arc<dyn FileFormat>> = match kind {
        Kind::Delimited(delimiter) => {
            let csv = CsvFormat::default()
                .with_has_header(true)
                .with_delimiter(delimiter)
                .with_newlines_in_values(true);
            vec![Arc::new(
                csv.with_file_compression_type(compression).with_schema_infer_max_rec(usize::MAX),
            )]
        }
        Kind::JsonLines => vec![Arc::new(json(true))],
        Kind::Json => vec![Arc::new(json(true)), Arc::new(json(false))],
    };
    let mut problem = "it does not exist, or is empty".to_owned();
    for format in formats {
        let options = ListingOptions::new(format).with_file_extension("");
        match ListingTableConfig::new_with_multi_paths(urls.clone())
            .with_listing_options(options)
            .infer_schema(state)
            .await
        {
            Ok(config)
                if config
                    .file_schema
                    .as_ref()
                    .is_some_and(|schema| !schema.fields().is_empty()) =>
            {
                return Ok(Some(Arc::new(ListingTable::try_new(config)?)));
            }
            Ok(_) => {}
            Err(error) => problem = redact(&error.strip_backtrace()),
        }
    }
    Err(Error::location(name, problem))
}
