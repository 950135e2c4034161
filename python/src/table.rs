//! A merged table.

use std::path::PathBuf;

use datafusion::catalog::TableProvider;
use marquetry::{Contract, MergedTable, Resources, WriteOptions};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::rows::{Rows, schema_capsule};
use crate::wait::{run, warn};
use crate::{provider, raise};

#[pyclass(frozen, module = "marquetry._marquetry")]
pub struct Table {
    pub merged: MergedTable,
    pub resources: Resources,
}

impl Table {
    fn run<T: Send + 'static, W: Future<Output = marquetry::Result<T>> + Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(MergedTable) -> W,
    ) -> PyResult<T> {
        let outcome = run(py, work(self.merged.clone()));
        warn(py, self.merged.notices())?;
        outcome
    }
}

#[pymethods]
impl Table {
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, &*self.run(py, |table| async move { Ok(table.schema()) })?)
    }

    fn summary(&self) -> String {
        self.merged.to_string()
    }

    fn refresh(&self, py: Python<'_>) -> PyResult<Self> {
        let merged = self.run(py, |table| async move { table.refresh().await })?;
        Ok(Self { merged, ..*self })
    }

    /// The report as text and as rows.
    fn drift(&self, py: Python<'_>) -> PyResult<(String, Rows)> {
        self.run(py, |table| async move {
            let drift = table.drift().await?;
            Ok((drift.to_string(), Rows::of_batch(drift.to_batch()?)))
        })
    }

    fn contract(&self, py: Python<'_>) -> PyResult<String> {
        self.run(py, |table| async move { Ok(table.contract().to_string()) })
    }

    /// The report as text and as rows, and whether it passed.
    fn check(
        &self,
        py: Python<'_>,
        contract: PathBuf,
        partitions: Vec<(String, String)>,
    ) -> PyResult<(String, Rows, bool)> {
        self.run(py, |table| async move {
            let check = table.check(Contract::read(contract)?, &partitions).await?;
            Ok((check.to_string(), Rows::of_batch(check.to_batch()?), check.passed()))
        })
    }

    /// The rows, files and bytes written.
    fn compact(
        &self,
        py: Python<'_>,
        destination: String,
        options: Vec<(String, String)>,
    ) -> PyResult<(u64, usize, u64)> {
        let mut how = WriteOptions::default();
        options.iter().try_for_each(|(name, value)| how.set(name, value)).map_err(raise)?;
        let state = self.resources.context().map_err(raise)?.state();
        let written =
            self.run(py, |table| async move { table.compact_in(&state, &destination, how).await })?;
        Ok((written.rows, written.files, written.bytes))
    }

    fn provider<'py>(&self, codec: &Bound<'py, PyCapsule>) -> PyResult<Bound<'py, PyCapsule>> {
        provider::export(self.merged.clone(), codec)
    }
}
