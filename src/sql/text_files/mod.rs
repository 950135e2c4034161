//! CSV and JSON files in `FROM`, for joins. DataFusion reads them.

mod csv_types;
mod delimited;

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

use crate::discover::{is_remote, text_extension};
use crate::error::{Error, Result};
use crate::table::TableSpec;
use crate::text::redact;

const MISSING: &str = "it does not exist, or is empty";

/// `None` unless the first of `locations` is named as CSV or JSON is.
pub(in crate::sql) async fn open(
    locations: &[String],
    state: &SessionState,
    template: &TableSpec,
) -> Result<Option<Arc<dyn TableProvider>>> {
    let Some((extension, codec)) = locations.first().and_then(|location| text_extension(location))
    else {
        return Ok(None);
    };
    let compression = codec.map_or(Ok(FileCompressionType::UNCOMPRESSED), |codec| codec.parse())?;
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
    let formats: Vec<Arc<dyn FileFormat>> = match &*extension {
        "csv" | "tsv" => {
            let usual = if extension == "csv" { b',' } else { b'\t' };
            let (separator, schema) = delimited::describe(
                &urls,
                usual,
                compression,
                state,
                &template.environment.notices,
            )
            .await?
            .ok_or_else(|| Error::location(name, MISSING))?;
            let format = CsvFormat::default()
                .with_has_header(true)
                .with_delimiter(separator)
                .with_newlines_in_values(true);
            let options =
                ListingOptions::new(Arc::new(format.with_file_compression_type(compression)))
                    .with_file_extension("");
            let config =
                ListingTableConfig::new_with_multi_paths(urls).with_listing_options(options);
            return Ok(Some(Arc::new(ListingTable::try_new(
                config.with_schema(Arc::new(schema)),
            )?)));
        }
        "json" => vec![Arc::new(json(true)), Arc::new(json(false))],
        _ => vec![Arc::new(json(true))],
    };
    let mut problem = MISSING.to_owned();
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
