//! Statements that run on several machines, through
//! [datafusion-distributed](datafusion_distributed).
//!
//! A [`Worker`] reads files and computes for its clients. A client connects to its [`Workers`], and
//! names them in the [`Settings`](crate::Settings) of a session or of its own context:
//!
//! ```
//! use marquetry::cluster::{Access, Worker, Workers};
//! use marquetry::{Resources, Session, Settings};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let access = Access::new("a shared secret")?;
//! let worker = Worker::new(access.clone()).allow("sample")?.listen("127.0.0.1:0")?;
//! let address = worker.address().to_string();
//! tokio::spawn(worker.serve());
//!
//! let mut settings = Settings::default();
//! settings.workers = Some(Workers::connect([address], access).await?);
//! let session = Session::with(Resources::default().context()?, settings)?;
//! let clicked = session.context().sql("SELECT clicks FROM 'sample/events' WHERE clicks >= 0").await?;
//! assert_eq!(clicked.count().await?, 300);
//! # Ok(())
//! # }
//! ```
//!
//! An application with a cluster of its own needs only [`with_scans`].

mod access;
mod channel;
mod codec;
mod deal;
mod footers;
mod metrics;
mod operators;
mod planner;
mod sendable;
mod worker;
mod workers;

pub use access::Access;
pub use codec::with_scans;
/// The datafusion-distributed that this crate is built against.
pub use datafusion_distributed;
pub use worker::{Listening, Worker};
pub use workers::Workers;

/// Plans and footers are encoded in formats that are stable within one version only.
const VERSION: &str = concat!("marquetry ", env!("CARGO_PKG_VERSION"));
