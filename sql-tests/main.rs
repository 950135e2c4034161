//! All integration tests, in one binary because linking DataFusion is slow.

mod cases;
mod support;
