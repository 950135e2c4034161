//! Reads bytes of local files and remote objects, and notices when they change.

mod blocks;
#[cfg(feature = "cloud")]
mod cloud;
mod confined;
mod handle;
mod local;
mod object;
mod remote;
mod runtime;
mod spill;
mod stores;
mod throttle;
mod wrapping;

pub(crate) use blocks::Blocks;
pub(crate) use confined::ConfinedPath;
pub(crate) use handle::Handle;
pub(crate) use local::{LocalFile, Stamp};
pub(crate) use object::Object;
pub(crate) use remote::Remote;
pub(crate) use runtime::{block_on, finish_in_background, spawn, wait_for_background};
pub(crate) use spill::SpillSpace;
pub(crate) use stores::{Stores, is_web, split_url};
pub(crate) use wrapping::Wrapping;

use crate::error::Error;

/// The first and last bytes of a Parquet file.
pub(crate) const MAGIC: &[u8] = b"PAR1";

/// Why bytes could not be read.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Fault {
    #[error("it changed")]
    Changed,
    /// Trying again will not help, but other files may be fine.
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Failed(String),
}

impl Fault {
    pub fn of(self, file: String) -> Error {
        match self {
            Self::Changed => Error::Changed { file },
            Self::Unreadable(problem) | Self::Failed(problem) => {
                Error::Location { location: file, problem }
            }
        }
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        match error.kind() {
            NotFound | UnexpectedEof | StaleNetworkFileHandle => Self::Changed,
            PermissionDenied => Self::Unreadable("permission denied".to_owned()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
