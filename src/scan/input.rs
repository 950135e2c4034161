//! What a scan needs to know of its table. A worker gets this from its client, without the table.

use std::sync::Arc;

use itertools::Either;

use crate::discover::{Inventory, Progress};
use crate::footer::SchemaId;
use crate::notice::Notices;
use crate::schema::{ColumnLocation, Model, OnBadFile, OnBadValue};

#[derive(Debug, Clone)]
pub(crate) struct ScanInput {
    pub inventory: Arc<Inventory>,
    pub locations: ColumnLocations,
    pub on_bad_value: OnBadValue,
    pub on_bad_file: OnBadFile,
    /// Whether the table's bucket is read without credentials.
    #[cfg_attr(not(feature = "proto"), allow(dead_code, reason = "only workers are told"))]
    pub anonymous: bool,
    pub notices: Notices,
    pub progress: Arc<Progress>,
}

/// Where each distinct schema stores the columns of a scan.
#[derive(Debug, Clone)]
pub(crate) enum ColumnLocations {
    /// Looked up when the scan needs them.
    InModel(Arc<Model>),
    /// By schema id.
    #[cfg_attr(not(feature = "proto"), allow(dead_code, reason = "only workers have these"))]
    Listed(Arc<[Vec<ColumnLocation>]>),
}

impl ColumnLocations {
    /// The locations of the columns with these `ids`, in each schema that `is_needed` picks.
    pub fn of<F: Fn(SchemaId) -> bool>(
        &self,
        ids: &[u32],
        is_needed: F,
    ) -> impl Iterator<Item = (SchemaId, Vec<ColumnLocation>)> + use<'_, F> {
        match self {
            Self::Listed(listed) => Either::Left((0..).zip(listed.iter().cloned())),
            Self::InModel(model) => Either::Right(model.locations_among(ids, is_needed)),
        }
    }
}
