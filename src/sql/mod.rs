//! marquetry's SQL: what it adds to a DataFusion context, and the pass that comes before planning.

mod call;
mod describe;
mod direct;
mod external;
mod functions;
mod planner;
mod prepare;
mod register;
mod session;
mod spelling;
mod statistics;
mod sugar;
mod text_files;
mod time_literals;
mod usage;

pub use register::{Settings, register, register_with};
pub use session::Session;
pub(crate) use text_files::is_text_file;
