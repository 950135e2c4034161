//! marquetry's SQL: what it adds to a DataFusion context, and the pass that comes before planning.

mod aggregates;
mod call;
#[cfg(feature = "cli")]
mod catalog;
mod copy;
mod describe;
mod direct;
mod expand;
mod external;
mod focus;
mod functions;
mod list_length;
mod parse;
mod plain;
mod planner;
mod prepare;
mod register;
mod session;
mod spelling;
mod statistics;
mod sugar;
mod summarize;
mod text_files;
mod time_literals;
mod usage;
mod vector;
mod visible;

pub use register::{register, register_with};
pub use session::Session;
#[cfg(feature = "cluster")]
pub(crate) use session::own_functions;
pub(crate) use text_files::is_text_file;
#[cfg(feature = "cli")]
pub(crate) use {call::table_functions, functions::columns_of, parse::tokens};
