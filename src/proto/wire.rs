//! Values as bytes between a worker and its client, which are always of one version.

use crate::error::{Error, Result};

pub(crate) fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(garbled)
}

pub(crate) fn decode<'a, T: serde::Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(garbled)
}

pub(crate) fn garbled(problem: impl std::fmt::Display) -> Error {
    Error::statement(format!("a message to or from a worker makes no sense: {problem}"))
}
