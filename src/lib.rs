//! Reads a folder or bucket of Parquet files as one [DataFusion](datafusion) table, however much
//! the files disagree. It gives the right rows, or an error that names the file, the column and
//! the fix.
//!
//! There are three ways in:
//!
//! | Use | When |
//! |---|---|
//! | [`MergedTable`], [`LiveTable`], [`FolderSchema`] | You want a provider to register yourself |
//! | [`register`], [`SessionStateBuilderExt`] | You want `FROM 'folder/'` and `read_parquet` in your own `SessionContext` |
//! | [`Session`] | You want SQL as the command line runs it, which is the fastest on wide tables |
//!
//! ```
//! use datafusion::prelude::SessionContext;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let context = SessionContext::new();
//! marquetry::register(&context)?;
//! let clicked = context.sql("SELECT * FROM 'sample/events/' WHERE clicks IS NOT NULL").await?;
//! assert_eq!(clicked.count().await?, 300);
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod audit;
mod batches;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cluster")]
pub mod cluster;
mod decode;
mod discover;
mod error;
mod exec;
mod footer;
mod functions;
mod guard;
mod notice;
mod optimizer;
mod print;
#[cfg(feature = "proto")]
pub mod proto;
mod resources;
mod scan;
mod schema;
mod settings;
mod sql;
mod storage;
mod table;
mod text;
mod write;

pub use audit::{Change, ChangeKind, Check, Drift, Violation, ViolationKind};
/// The DataFusion that this crate is built against.
pub use datafusion;
pub use discover::Progress;
pub use error::{BadFile, Conflict, Error, Result};
pub use footer::{CacheUsage, FooterCache};
pub use guard::silence_caught_panics;
pub use notice::{Notice, Notices};
pub use optimizer::Rules;
pub use resources::Resources;
pub use schema::{Contract, OnBadFile, OnBadValue, Options};
pub use settings::Settings;
pub use sql::{Extension, Session, SessionStateBuilderExt, register, register_with};
pub use table::{FolderSchema, LiveTable, MergedTable, TableBuilder};
pub use write::{WriteOptions, Written};
