//! SQL: what marquetry adds to a DataFusion context, and the `Session` that binds statements first.

mod bind;
mod call;
#[cfg(feature = "cli")]
mod catalog;
mod commands;
mod limits;
mod parse;
mod register;
mod relation_planner;
mod session;
mod table_functions;
mod text_files;

pub use register::{Extension, SessionStateBuilderExt, register, register_with};
pub use session::Session;
#[cfg(feature = "cli")]
pub(crate) use {call::table_functions, parse::tokens, table_functions::columns_of};
