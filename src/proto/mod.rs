//! Scans as bytes, for [datafusion-proto](datafusion_proto).
//!
//! An encoded scan holds its files' names and versions and no credentials. It must be decoded by
//! the same version of marquetry.

mod allow_list;
mod codec;
pub(crate) mod manifest;
mod task;
pub(crate) mod wire;

pub(crate) use allow_list::AllowList;
pub use codec::ScanCodec;
/// The datafusion-proto that this crate is built against.
pub use datafusion_proto;
