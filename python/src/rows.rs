//! A result, and its way out through the Arrow C stream interface.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion::common::runtime::SpawnedTask;
use futures::TryStreamExt;
use marquetry::cli::Preview;
use marquetry::{Notices, Session};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyCapsule;
use tokio::sync::mpsc;

use crate::spool::Spool;
use crate::wait::{bug, run, spawn, wait, warn};
use crate::{Error, raise};

pub const STREAM: &CStr = c"arrow_array_stream";
/// A result is read this far at once. So a small one is complete, with its errors and notices.
const HEAD_ROWS: usize = 10_000;
const HEAD_BYTES: usize = 16 << 20;

pub struct Query {
    pub session: Session,
    pub text: String,
    pub inboxes: Vec<Notices>,
}

impl Query {
    fn warn(&self, py: Python<'_>) -> PyResult<()> {
        self.inboxes.iter().try_for_each(|inbox| warn(py, inbox))
    }
}

/// One run of a query. Dropping it stops the work.
struct Run {
    schema: SchemaRef,
    /// `None` marks the end, so that a task that died is not taken for one that finished.
    batches: mpsc::Receiver<marquetry::Result<Option<RecordBatch>>>,
    query: Arc<Query>,
    _task: SpawnedTask<()>,
}

impl Run {
    fn start(py: Python<'_>, query: &Arc<Query>) -> PyResult<Self> {
        let own = Arc::clone(query);
        let mut stream = run(py, async move { own.session.sql(&own.text).await })?;
        let (schema, (sender, batches)) = (stream.schema(), mpsc::channel(2));
        let task = spawn(async move {
            loop {
                let next = stream.try_next().await.map_err(Into::into);
                let is_last = !matches!(next, Ok(Some(_)));
                if sender.send(next).await.is_err() || is_last {
                    return;
                }
            }
        });
        Ok(Self { schema, batches, query: Arc::clone(query), _task: task? })
    }

    fn next(&mut self, py: Python<'_>) -> PyResult<Option<RecordBatch>> {
        py.check_signals()?;
        let next = wait(py, self.batches.recv())?.ok_or_else(bug)?.map_err(raise);
        if !matches!(next, Ok(Some(_))) {
            self.query.warn(py)?;
        }
        next
    }
}

/// A reader may stop before the end, with rows that there is something to say about.
impl Drop for Run {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            self.query.warn(py).map_err(|error| error.write_unraisable(py, None))
        });
    }
}

#[pyclass(frozen, module = "marquetry._marquetry")]
#[derive(Clone)]
pub struct Rows {
    schema: SchemaRef,
    head: Vec<RecordBatch>,
    /// `None` if the head is all there is.
    rest: Option<Arc<Mutex<Rest>>>,
}

/// The rows after the head. Whichever reader is in front drives the query, and the others follow it.
struct Rest {
    spool: Spool,
    /// `None` once it has ended. After a failure, what every later reader is told.
    run: PyResult<Option<Run>>,
}

impl Rest {
    fn batch(
        &mut self,
        py: Python<'_>,
        number: usize,
        stays_in_memory: bool,
    ) -> PyResult<Option<RecordBatch>> {
        if let Some(batch) = py.detach(|| self.spool.get(number)).map_err(raise)? {
            return Ok(Some(batch));
        }
        let Some(run) = self.run.as_mut().map_err(|error| error.clone_ref(py))? else {
            return Ok(None);
        };
        let next = run.next(py);
        match &next {
            Ok(Some(batch)) => py.detach(|| self.spool.push(batch, stays_in_memory)),
            Ok(None) => self.run = Ok(None),
            // Ctrl-C stops the query too, so it cannot be taken up again.
            Err(error) if error.is_instance_of::<PyKeyboardInterrupt>(py) => {
                self.run = Err(Error::new_err("the statement was stopped\n  hint: run it again"))
            }
            Err(error) => self.run = Err(error.clone_ref(py)),
        }
        next
    }
}

impl Rows {
    pub fn of_batch(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), head: vec![batch], rest: None }
    }

    pub fn of_query(py: Python<'_>, query: Query) -> PyResult<Self> {
        let query = Arc::new(query);
        let mut run = Run::start(py, &query)?;
        let mut result = Self { schema: Arc::clone(&run.schema), head: Vec::new(), rest: None };
        let (mut rows, mut bytes) = (0, 0);
        while let Some(batch) = run.next(py)? {
            // Only a further batch shows that the result goes on.
            let is_enough = rows >= HEAD_ROWS || bytes >= HEAD_BYTES;
            (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
            result.head.push(batch);
            if is_enough {
                query.warn(py)?;
                result.rest = Some(Arc::new(Mutex::new(Rest {
                    spool: Spool::default(),
                    run: Ok(Some(run)),
                })));
                break;
            }
        }
        Ok(result)
    }

    fn preview(&self) -> Preview {
        Preview::new(Arc::clone(&self.schema), &self.head, self.rest.is_none())
    }

    fn reader(&self, stays_in_memory: bool) -> Reader {
        Reader {
            head: self.head.clone().into_iter(),
            rest: self.rest.clone(),
            next: 0,
            stays_in_memory,
        }
    }
}

struct Reader {
    head: std::vec::IntoIter<RecordBatch>,
    rest: Option<Arc<Mutex<Rest>>>,
    /// The number of its next batch after the head.
    next: usize,
    stays_in_memory: bool,
}

impl Reader {
    fn next(&mut self, py: Python<'_>) -> PyResult<Option<RecordBatch>> {
        let (None, Some(rest)) = (self.head.as_slice().first(), &self.rest) else {
            return Ok(self.head.next());
        };
        let mut rest = rest.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        let batch = rest.batch(py, self.next, self.stays_in_memory)?;
        self.next += usize::from(batch.is_some());
        Ok(batch)
    }
}

/// Only a message can cross the interface, and the reader raises it as an exception of its own.
fn as_arrow_error(py: Python<'_>, error: PyErr) -> ArrowError {
    let is_ours = error.is_instance_of::<Error>(py);
    let message = if is_ours { error.value(py).to_string() } else { error.to_string() };
    ArrowError::ExternalError(message.replace('\0', "\\0").into())
}

pub fn schema_capsule<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = FFI_ArrowSchema::try_from(schema).map_err(raise)?;
    PyCapsule::new_with_value(py, schema, c"arrow_schema")
}

#[pymethods]
impl Rows {
    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        schema_capsule(py, &self.schema)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let mut reader = self.reader(false);
        let batches = std::iter::from_fn(move || {
            let next = |py: Python<'_>| reader.next(py).map_err(|error| as_arrow_error(py, error));
            let ended = || Err(ArrowError::ExternalError("Python is shutting down".into()));
            Python::try_attach(next).unwrap_or_else(ended).transpose()
        });
        let batches = RecordBatchIterator::new(batches, Arc::clone(&self.schema));
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), STREAM)
    }

    /// All the rows, in memory.
    fn collect(&self, py: Python<'_>) -> PyResult<Self> {
        let mut reader = self.reader(true);
        let head = std::iter::from_fn(|| reader.next(py).transpose()).collect::<PyResult<_>>()?;
        Ok(Self { schema: Arc::clone(&self.schema), head, rest: None })
    }

    fn text(&self) -> PyResult<String> {
        self.preview().text().map_err(raise)
    }

    fn html(&self) -> PyResult<String> {
        self.preview().html().map_err(raise)
    }
}
