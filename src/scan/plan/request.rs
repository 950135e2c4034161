//! What a scan is asked for.

use std::sync::Arc;

use arrow::array::StringViewArray;
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use itertools::Itertools;

use crate::error::Result;
use crate::footer::SchemaId;
use crate::scan::input::ScanInput;
use crate::scan::memory::MemoryBudget;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::metrics::ScanMetrics;
use crate::schema::{ColumnLocation, MergedColumn};

/// What a query asks of a table, as plain data.
#[derive(Debug, Clone)]
pub(crate) struct ScanRequest {
    pub input: ScanInput,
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
    pub long: Option<LongForm>,
    pub budget: MemoryBudget,
    /// How many rows an operator above may copy into one batch, if any does.
    pub gathered_rows: u64,
    /// Whether filters pushed down by the physical optimizer are known to be for this scan.
    pub trusts_pushdown: bool,
}

impl ScanRequest {
    /// Every row of `columns`.
    pub fn all(
        input: ScanInput,
        columns: Arc<[Arc<MergedColumn>]>,
        schema: SchemaRef,
        batch_rows: usize,
    ) -> Self {
        Self {
            input,
            columns,
            schema,
            projection: None,
            filters: Vec::new(),
            order: Vec::new(),
            top: None,
            counted: Vec::new(),
            batch_rows,
            long: None,
            budget: MemoryBudget::default(),
            gathered_rows: 0,
            trusts_pushdown: false,
        }
    }

    /// Where each schema that `is_needed` picks stores the request's columns.
    pub fn locations<F: Fn(SchemaId) -> bool>(
        &self,
        is_needed: F,
    ) -> impl Iterator<Item = (SchemaId, Vec<ColumnLocation>)> {
        let ids = self.columns.iter().map(|column| column.id).collect_vec();
        self.input.locations.of(&ids, is_needed)
    }

    /// Applies the filters that are on partition keys alone, and gives the files that pass them.
    pub fn settle_path_filters(&mut self) -> Result<Vec<u32>> {
        let is_key = |column: usize| {
            self.columns[column].path.is_some() && self.columns[column].stored_types.is_empty()
        };
        let (by_path, rest) =
            self.filters.iter().flat_map(split_conjunction).cloned().partition(|filter| {
                !is_volatile(filter)
                    && collect_columns(filter).iter().all(|column| is_key(column.index()))
            });
        self.filters = rest;
        let settled =
            Self { filters: by_path, projection: Some(ProjectionExprs::new([])), ..self.clone() };
        let mut files: Vec<u32> = (0..self.input.inventory.files.len() as u32).collect();
        if !settled.filters.is_empty() {
            ScanPlan::new(&settled, ScanMetrics::default())?
                .keep_by_path(&mut files, |file| *file)?;
        }
        Ok(files)
    }
}

/// A scan whose first `keys` slots are repeated for each cell of the others.
#[derive(Debug, Clone)]
pub(crate) struct LongForm {
    pub keys: usize,
    /// The names of the other slots.
    pub names: Arc<StringViewArray>,
    /// The keys, `name` and `value`.
    pub schema: SchemaRef,
}

impl LongForm {
    pub fn new(keys: usize, columns: &[Arc<MergedColumn>], schema: SchemaRef) -> Self {
        let names = columns.iter().skip(keys).map(|cell| cell.field.name());
        Self { keys, names: Arc::new(StringViewArray::from_iter_values(names)), schema }
    }
}
