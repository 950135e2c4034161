//! All integration tests, in one binary because linking DataFusion is slow.

mod cache;
mod cases;
#[cfg(feature = "cluster")]
mod cluster;
mod command_line;
mod contracts;
mod embedding;
mod faults;
mod layers;
mod limits;
mod patches;
mod properties;
mod shell;
mod stores;
mod support;
mod writer;
