//! Passes that make up for faults in DataFusion, and hooks that rest on its internals.
//!
//! `sql-tests/patches.rs` shows each fault in plain DataFusion. When an upgrade fails one of those tests,
//! its patch can go.

mod constants;
mod expressions;
mod filter_pushdown;
mod floats;
mod functions;
mod intervals;
mod multisets;
mod origin;
mod outer_references;
mod prepared;
mod scan_identity;
mod subqueries;
mod time_literals;
mod yielding;

pub(super) use constants::forget_unsound_constants;
pub(super) use expressions::expressions;
pub(super) use filter_pushdown::SafeFilterPushdown;
pub(super) use floats::{both_zeros_in_list, computed_nans, float_aggregates};
pub(super) use functions::{distinct_order_keys, list_functions, round_digits};
pub(super) use intervals::interval_order;
pub(super) use multisets::multiset_operations;
pub(super) use origin::{origin_without_order, push_origin_down};
pub(super) use outer_references::outer_reference_types;
pub(crate) use prepared::has_prepared_statements;
pub(super) use scan_identity::scan_identity;
pub(super) use subqueries::subqueries;
pub(super) use time_literals::exact_time_literals;
pub(super) use yielding::yielding_joins;
