//! The type rules: which columns match, what type they take, and how values are cast to it.
//!
//! Nothing here uses DataFusion or async code, and the only I/O is reading a contract.

mod cast;
mod conflict;
mod contract;
mod family;
mod fit;
mod merge;
mod model;
mod names;
mod options;
mod partition;
mod raw;
mod review;
mod rules;
mod serde_with;
mod type_names;
mod walk;

use crate::error::Conflict;
pub(crate) use cast::{Cast, Loss};
pub use contract::Contract;
pub(crate) use contract::Terms;
pub(crate) use family::{are_akin, common_type, holds, keeps_order};
pub(crate) use fit::{Fit, Misfit};
pub(crate) use merge::{Finding, TurnedToText};
pub(crate) use model::{ColumnLocation, MergedColumn, Model, StoredType};
pub(crate) use names::{NameIndex, fold};
pub(crate) use options::flag;
pub use options::{OnBadFile, OnBadValue, Options};
pub(crate) use partition::{NULL_FOLDER, Partitions, PathValues, key_value, reads_back};
pub(crate) use raw::{NANOS_PER_DAY, nanos_per, null_under, relabel, unsigned_nans};
pub(crate) use review::declares;
pub(crate) use type_names::{OptionParser, brief_type, children, type_name};
pub(crate) use walk::FieldNode;
