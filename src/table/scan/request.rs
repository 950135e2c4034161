//! What a scan is asked for.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use itertools::{Either, Itertools};

use super::long::Long;
use super::metrics::Metrics;
use super::plan::Plan;
use crate::error::Result;
use crate::footer::SchemaId;
use crate::schema::{Holder, MergedColumn};
use crate::table::Snapshot;

/// What a query asks of a table, as plain data.
#[derive(Debug, Clone)]
pub(super) struct Request {
    pub snapshot: Arc<Snapshot>,
    /// The columns that the expressions below are over.
    pub columns: Arc<[Arc<MergedColumn>]>,
    pub schema: SchemaRef,
    /// `None` gives the columns as they are.
    pub projection: Option<ProjectionExprs>,
    pub filters: Vec<PhysicalExprRef>,
    /// The sort that the rows go into, if any.
    pub order: Vec<PhysicalSortExpr>,
    /// How many rows that sort keeps, if they go straight into it and it keeps only some.
    pub top: Option<usize>,
    /// The outputs whose values only matter by being NULL or not.
    pub counted: Vec<usize>,
    pub batch_rows: usize,
    /// Set to give the long form of the columns, with no filter and no projection.
    pub long: Option<Long>,
    /// On a worker, which has no model of the table: where each schema holds the columns.
    pub sent_holders: Option<Arc<[Vec<Holder>]>>,
}

impl Request {
    /// Every row of `columns`.
    pub fn all(
        snapshot: Arc<Snapshot>,
        columns: Arc<[Arc<MergedColumn>]>,
        schema: SchemaRef,
        batch_rows: usize,
    ) -> Self {
        Self {
            snapshot,
            columns,
            schema,
            projection: None,
            filters: Vec::new(),
            order: Vec::new(),
            top: None,
            counted: Vec::new(),
            batch_rows,
            long: None,
            sent_holders: None,
        }
    }

    /// Where each of the schemas that `is_needed` picks holds the columns.
    pub fn holders<F: Fn(SchemaId) -> bool>(
        &self,
        is_needed: F,
    ) -> impl Iterator<Item = (SchemaId, Vec<Holder>)> {
        let ids = self.columns.iter().map(|column| column.id).collect_vec();
        match &self.sent_holders {
            Some(sent) => Either::Left((0..).zip(sent.iter().cloned())),
            None => Either::Right(self.snapshot.model.holders_among(&ids, is_needed)),
        }
    }

    /// Applies the filters that are on partition keys alone, and gives the files that pass them.
    pub fn settle_path_filters(&mut self) -> Result<Vec<u32>> {
        let is_key = |column: usize| {
            self.columns[column].path.is_some() && self.columns[column].forms.is_empty()
        };
        let (by_path, rest) =
            self.filters.iter().flat_map(split_conjunction).cloned().partition(|filter| {
                !is_volatile(filter)
                    && collect_columns(filter).iter().all(|column| is_key(column.index()))
            });
        self.filters = rest;
        let settled =
            Self { filters: by_path, projection: Some(ProjectionExprs::new([])), ..self.clone() };
        let mut files: Vec<u32> = (0..self.snapshot.inventory.files.len() as u32).collect();
        if !settled.filters.is_empty() {
            Plan::new(&settled, Metrics::default())?.keep_by_path(&mut files, |file| *file)?;
        }
        Ok(files)
    }
}
