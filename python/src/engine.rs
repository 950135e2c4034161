//! Opens tables and runs statements.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow::array::RecordBatchReader;
use arrow::ffi_stream::ArrowArrayStreamReader;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::MemTable;
use marquetry::cluster::{Access, Workers};
use marquetry::{FooterCache, MergedTable, Resources, Session, Settings};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::raise;
use crate::rows::{Query, Rows, STREAM};
use crate::table::Table;
use crate::wait::{run, warn};

#[pyclass(frozen, module = "marquetry._marquetry")]
pub struct Engine {
    resources: Resources,
    settings: Settings,
}

#[derive(FromPyObject)]
enum Source<'py> {
    Table(Bound<'py, Table>),
    Stream(Bound<'py, PyCapsule>),
    Locations(Vec<String>),
}

#[pymethods]
impl Engine {
    #[new]
    fn new(
        py: Python<'_>,
        threads: Option<NonZeroUsize>,
        memory_limit: Option<&str>,
        cache: bool,
        workers: Option<Vec<String>>,
    ) -> PyResult<Self> {
        let (mut resources, mut settings) = (Resources::default(), Settings::default());
        resources.threads = threads;
        if let Some(size) = memory_limit {
            resources.set_memory_limit(size).map_err(raise)?;
        }
        settings.cache = FooterCache::of_user().filter(|_| cache);
        let connect = |addresses| async { Workers::connect(addresses, Access::from_env()?).await };
        settings.workers = workers.map(|addresses| run(py, connect(addresses))).transpose()?;
        Ok(Self { resources, settings })
    }

    fn open(
        &self,
        py: Python<'_>,
        locations: Vec<String>,
        options: Vec<(String, String)>,
    ) -> PyResult<Table> {
        let mut builder = marquetry::TableBuilder::default().settings(self.settings.clone());
        builder = locations.iter().fold(builder, |builder, location| builder.location(location));
        builder =
            options.iter().fold(builder, |builder, (name, value)| builder.option(name, value));
        let table: MergedTable = run(py, builder.build())?;
        warn(py, table.notices())?;
        Ok(Table { merged: table, resources: self.resources })
    }

    /// Each statement has a session of its own, so that threads cannot see each other's tables.
    fn sql(
        &self,
        py: Python<'_>,
        text: String,
        tables: HashMap<String, Source<'_>>,
    ) -> PyResult<Rows> {
        let context = self.resources.context().map_err(raise)?;
        let session = Session::with(context, self.settings.clone()).map_err(raise)?;
        let mut inboxes = vec![session.notices().clone()];
        for (name, source) in tables {
            let table: Arc<dyn TableProvider> = match source {
                Source::Locations(locations) => {
                    session.add_table(&name, locations).map_err(raise)?;
                    continue;
                }
                Source::Table(table) => {
                    inboxes.push(table.get().merged.notices().clone());
                    Arc::new(table.get().merged.clone())
                }
                Source::Stream(capsule) => Arc::new(in_memory(&capsule)?),
            };
            let name = TableReference::bare(name.to_lowercase());
            session.context().register_table(name, table).map_err(raise)?;
        }
        Rows::of_query(py, Query { session, text, inboxes })
    }
}

fn in_memory(capsule: &Bound<'_, PyCapsule>) -> PyResult<MemTable> {
    let stream = capsule.pointer_checked(Some(STREAM))?;
    // SAFETY: a capsule of this name holds an ArrowArrayStream, which its consumer moves out.
    let reader =
        unsafe { ArrowArrayStreamReader::from_raw(stream.cast().as_ptr()) }.map_err(raise)?;
    let schema = reader.schema();
    let batches = capsule.py().detach(|| reader.collect::<Result<_, _>>()).map_err(raise)?;
    MemTable::try_new(schema, vec![batches]).map_err(raise)
}
