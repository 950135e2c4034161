//! The statements that marquetry runs itself, in place of DataFusion.

pub(super) mod copy;
mod describe;
mod external;
pub(super) mod summarize;

pub(super) use describe::{describe, described};
pub(super) use external::ExternalTables;
