//! The native part of the Python package. `marquetry/__init__.py` holds its public face.

mod engine;
mod provider;
mod rows;
mod spool;
mod table;
mod wait;

use pyo3::exceptions::{PyException, PyUserWarning};
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(marquetry, Error, PyException, "Says what went wrong, where, and the fix.");
pyo3::create_exception!(marquetry, Notice, PyUserWarning, "Something was skipped or changed.");

fn raise(error: impl Into<marquetry::Error>) -> PyErr {
    Error::new_err(error.into().to_string())
}

#[pymodule]
fn _marquetry(module: &Bound<'_, PyModule>) -> PyResult<()> {
    marquetry::silence_caught_panics();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("OPTIONS", marquetry::Options::names().collect::<Vec<_>>())?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add("Notice", module.py().get_type::<Notice>())?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<table::Table>()
}
