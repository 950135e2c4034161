//! Selections of thousands of columns, which DataFusion's planner takes quadratic time over.
//!
//! The table offers the whole selection as one struct column, beside the few columns that the rest
//! of the statement names. DataFusion plans a narrow query, and a last operator unpacks the struct.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::PlanProperties;
use itertools::Itertools;

use super::MergedTable;
use crate::exec::{ExecRef, UnaryOperator, bare_properties, map_batches};
use crate::functions::ColumnVector;

/// The name of the struct column.
pub(crate) const PACKED: &str = "marquetry:selection";

/// One item of the selection.
pub(crate) struct PackedOutput {
    pub name: String,
    /// Positions in the view: exactly one, unless the item is a `column_vector`.
    pub columns: Vec<usize>,
    /// The first argument of a `column_vector`.
    pub vector: Option<String>,
}

#[derive(Debug)]
pub(crate) struct PackedTable {
    /// The columns that the statement names, and then those that are only selected.
    pub view: MergedTable,
    outputs: Arc<[PhysicalExprRef]>,
    schema: SchemaRef,
}

impl PackedTable {
    /// The first `named` columns of `view` are also offered as they are.
    pub fn new(view: MergedTable, named: usize, outputs: Vec<PackedOutput>) -> Result<Self> {
        let all = view.schema();
        let column = |at: usize| Arc::new(Column::new(all.field(at).name(), at)) as PhysicalExprRef;
        let plan = |output: PackedOutput| {
            let expr = match output.vector {
                None => column(output.columns[0]),
                Some(names) => {
                    let arguments =
                        [lit(names)].into_iter().chain(output.columns.into_iter().map(column));
                    let function = Arc::new(ColumnVector::new().into());
                    Arc::new(ScalarFunctionExpr::try_new(
                        function,
                        arguments.collect(),
                        &all,
                        Arc::default(),
                    )?)
                }
            };
            let field = Field::clone(&*expr.return_field(&all)?).with_name(output.name);
            Ok((expr, field))
        };
        let (outputs, fields): (Vec<_>, Vec<_>) =
            outputs.into_iter().map(plan).collect::<Result<_>>()?;
        let packed = Arc::new(Field::new_struct(PACKED, fields, false));
        let schema =
            Schema::new(all.fields()[..named].iter().cloned().chain([packed]).collect_vec());
        Ok(Self { view, outputs: outputs.into(), schema: Arc::new(schema) })
    }
}

#[async_trait]
impl TableProvider for PackedTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        self.view.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<ExecRef> {
        let packed = self.schema.fields().len() - 1;
        let projection = projection.cloned().unwrap_or_else(|| (0..=packed).collect());
        if !projection.contains(&packed) {
            return self.view.scan(state, Some(&projection), filters, limit).await;
        }
        let pack = Pack {
            schema: Arc::new(self.schema.project(&projection)?),
            sources: projection.into_iter().map(|at| (at != packed).then_some(at)).collect(),
            outputs: Arc::clone(&self.outputs),
        };
        Ok(pack.over(self.view.scan(state, None, filters, limit).await?))
    }
}

/// Puts the selection into its struct.
#[derive(Debug, Clone)]
pub(crate) struct Pack {
    schema: SchemaRef,
    /// For each output column, its index in the input, or `None` for the struct.
    sources: Vec<Option<usize>>,
    outputs: Arc<[PhysicalExprRef]>,
}

impl Pack {
    fn selection(&self, batch: &RecordBatch, data_type: &DataType) -> Result<ArrayRef> {
        let values =
            self.outputs.iter().map(|output| output.evaluate(batch)?.into_array(batch.num_rows()));
        Ok(Arc::new(StructArray::try_new(fields_of(data_type), values.try_collect()?, None)?))
    }
}

impl UnaryOperator for Pack {
    const NAME: &str = "PackColumns";
    const IS_TRANSPARENT: bool = true;

    fn properties(&self, input: &ExecRef) -> Arc<PlanProperties> {
        Arc::new(bare_properties(input, Arc::clone(&self.schema)))
    }

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let this = self.clone();
        Ok(map_batches(
            input.execute(partition, context)?,
            Arc::clone(&self.schema),
            move |batch| {
                let columns = this.sources.iter().zip(this.schema.fields()).map(
                    |(source, field)| match source {
                        Some(at) => Ok(Arc::clone(batch.column(*at))),
                        None => this.selection(&batch, field.data_type()),
                    },
                );
                Ok(RecordBatch::try_new(Arc::clone(&this.schema), columns.try_collect()?)?)
            },
        ))
    }
}

fn fields_of(data_type: &DataType) -> Fields {
    if let DataType::Struct(fields) = data_type { fields.clone() } else { Fields::empty() }
}

/// The columns of the selection, if `schema` has nothing but its struct.
pub(crate) fn unpacked_schema(schema: &Schema) -> Option<SchemaRef> {
    let packed = schema.fields().iter().exactly_one().ok().filter(|only| only.name() == PACKED)?;
    Some(Arc::new(Schema::new(fields_of(packed.data_type()))))
}

/// Expands the struct into its columns, if it is the only output of `plan`.
pub(crate) fn unpack(plan: &ExecRef) -> Option<ExecRef> {
    Some(Unpack(unpacked_schema(&plan.schema())?).over(Arc::clone(plan)))
}

#[derive(Debug, Clone)]
struct Unpack(SchemaRef);

impl UnaryOperator for Unpack {
    const NAME: &str = "UnpackColumns";

    fn properties(&self, input: &ExecRef) -> Arc<PlanProperties> {
        Arc::new(bare_properties(input, Arc::clone(&self.0)))
    }

    fn run(
        &self,
        input: &ExecRef,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let schema = Arc::clone(&self.0);
        Ok(map_batches(input.execute(partition, context)?, Arc::clone(&schema), move |batch| {
            Ok(RecordBatch::try_new(
                Arc::clone(&schema),
                batch.column(0).as_struct().columns().to_vec(),
            )?)
        }))
    }
}
