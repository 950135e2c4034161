//! The groups of one partition. A code's keys are hashed only the first time that it is seen.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays as evaluate;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::codes::{Coder, Meaning};
use crate::scan::plan::dictionary::decoded;

/// Past this size, batches go to DataFusion, which can emit its groups when memory is short.
const MOST_BYTES: usize = 16 << 20;
const UNSEEN: u32 = u32::MAX;

struct Function {
    arguments: Vec<PhysicalExprRef>,
    filter: Option<PhysicalExprRef>,
    accumulator: Box<dyn GroupsAccumulator>,
}

pub(super) struct Groups {
    keys: Vec<PhysicalExprRef>,
    functions: Vec<Function>,
    /// The keys, and then the functions' states.
    schema: SchemaRef,
    values: Box<dyn GroupValues>,
    coder: Coder,
    of_code: Vec<u32>,
    of_row: Vec<usize>,
}

impl Groups {
    pub fn new(aggregate: &AggregateExec) -> Result<Self> {
        let functions = aggregate.aggr_expr().iter().zip(aggregate.filter_expr());
        let functions = functions.map(|(function, filter)| {
            let accumulator = function.create_groups_accumulator()?;
            Ok(Function { arguments: function.expressions(), filter: filter.clone(), accumulator })
        });
        let key_schema = aggregate.group_expr().group_schema(&aggregate.input().schema())?;
        Ok(Self {
            keys: aggregate.group_expr().input_exprs(),
            functions: functions.collect::<Result<_>>()?,
            schema: aggregate.schema(),
            values: new_group_values(key_schema, &GroupOrdering::None)?,
            coder: Coder::default(),
            of_code: Vec::new(),
            of_row: Vec::new(),
        })
    }

    /// Aggregates `batch` if its keys have codes, and says whether they did.
    pub fn take(&mut self, batch: &RecordBatch) -> Result<bool> {
        let states: usize = self.functions.iter().map(|function| function.accumulator.size()).sum();
        if states + self.values.size() > MOST_BYTES {
            return Ok(false);
        }
        let keys = evaluate(&self.keys, batch)?;
        match self.coder.code(&keys) {
            None => return Ok(false),
            Some(Meaning::Same) => {}
            Some(Meaning::New(codes)) => {
                self.of_code.clear();
                self.of_code.resize(codes, UNSEEN);
            }
        }
        if !self.look_up() {
            self.learn(&keys)?;
            self.look_up();
        }
        for Function { arguments, filter, accumulator } in &mut self.functions {
            let filter = evaluate(filter.iter(), batch)?.pop();
            let filter = filter.as_deref().map(as_boolean_array).transpose()?;
            let arguments = evaluate(arguments.iter(), batch)?;
            accumulator.update_batch(&arguments, &self.of_row, filter, self.values.len())?;
        }
        Ok(true)
    }

    /// Sets each row's group, and says whether all have one.
    fn look_up(&mut self) -> bool {
        let (of_code, mut all) = (&self.of_code[..], 0);
        self.of_row.resize(self.coder.codes.len(), 0);
        for (group, code) in self.of_row.iter_mut().zip(&self.coder.codes) {
            let found = of_code[*code as usize];
            (*group, all) = (found as usize, all | found);
        }
        all != UNSEEN
    }

    /// Finds the groups of the batch's new codes, by hashing the keys of one row per code.
    fn learn(&mut self, keys: &[ArrayRef]) -> Result<()> {
        let mut rows = Vec::new();
        for (row, code) in (0u32..).zip(&self.coder.codes) {
            let group = &mut self.of_code[*code as usize];
            if *group == UNSEEN {
                *group = 0;
                rows.push(row);
            }
        }
        let (rows, mut groups) = (UInt32Array::from(rows), Vec::new());
        let samples = keys.iter().zip(self.schema.fields());
        let samples =
            samples.map(|(key, field)| decoded(&take(key, &rows, None)?, field.data_type()));
        self.values.intern(&samples.collect::<Result<Vec<_>, _>>()?, &mut groups)?;
        for (row, group) in rows.values().iter().zip(groups) {
            self.of_code[self.coder.codes[*row as usize] as usize] = group as u32;
        }
        Ok(())
    }

    /// A row for each group, if there are any.
    pub fn states(&mut self) -> Result<Option<RecordBatch>> {
        if self.values.is_empty() {
            return Ok(None);
        }
        let mut columns = self.values.emit(EmitTo::All)?;
        for function in &mut self.functions {
            columns.extend(function.accumulator.state(EmitTo::All)?);
        }
        Ok(Some(RecordBatch::try_new(Arc::clone(&self.schema), columns)?))
    }
}
