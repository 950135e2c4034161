//! The type rules: which columns are one, what type they take, and how values get there.
//!
//! Everything here is pure: no I/O, no async, no DataFusion.

mod cast;
mod conflict;
mod family;
mod fit;
mod merge;
mod model;
mod names;
mod partition;
mod raw;
mod rules;
mod type_names;

pub(crate) use cast::{Cast, Loss};
pub use conflict::Conflict;
pub(crate) use family::keeps_order;
pub(crate) use fit::{Fit, Misfit};
pub(crate) use merge::Finding;
pub(crate) use model::{MergedColumn, Model};
pub(crate) use names::fold;
pub(crate) use partition::{Partitions, PathValues, key_value};
pub(crate) use raw::{NANOS_PER_DAY, nanos_per, relabel};
pub(crate) use type_names::{Words, brief_type, children, type_name};
