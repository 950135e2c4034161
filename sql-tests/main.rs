//! All integration tests, in one binary because linking DataFusion is slow.

mod cache;
mod cases;
mod faults;
mod properties;
mod stores;
mod support;
