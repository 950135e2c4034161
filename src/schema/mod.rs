//! The type rules: which columns are one, what type they take, and how values get there.
//!
//! Everything here is pure: no I/O, no async, no DataFusion.

mod cast;
mod conflict;
mod contract;
mod family;
mod fit;
mod merge;
mod model;
mod names;
mod partition;
mod raw;
mod review;
mod rules;
mod type_names;
mod walk;

pub(crate) use cast::{Cast, Loss};
pub use conflict::Conflict;
pub use contract::Contract;
pub(crate) use contract::Terms;
pub(crate) use family::{are_akin, common_type, keeps_order};
pub(crate) use fit::{Fit, Misfit};
pub(crate) use merge::Finding;
pub(crate) use model::{Form, Holder, MergedColumn, Model};
pub(crate) use names::fold;
pub(crate) use partition::{NULL_FOLDER, Partitions, PathValues, key_value};
pub(crate) use raw::{NANOS_PER_DAY, nanos_per, null_under, relabel};
pub(crate) use review::declares;
pub(crate) use type_names::{Words, brief_type, children, type_name};
pub(crate) use walk::Node;
