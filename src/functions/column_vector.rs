//! `column_vector`, once the binder has made it `column_vector('["a", "b"]', a, b)`.

use std::sync::Arc;

use arrow::array::{Array, FixedSizeListArray};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{internal_err, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;

use crate::schema::OnBadValue;
use crate::schema::{Cast, Loss, brief_type, common_type};
use crate::text::few;

/// The key in the field's metadata under which the columns' names are, as a JSON array.
const NAMES_KEY: &str = "marquetry:columns";

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ColumnVector(Signature);

impl ColumnVector {
    pub fn new() -> Self {
        Self(Signature::variadic_any(Volatility::Immutable))
    }
}

impl ScalarUDFImpl for ColumnVector {
    fn name(&self) -> &str {
        "column_vector"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("column_vector gives its type with its field")
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let names = arguments
            .scalar_arguments
            .first()
            .copied()
            .flatten()
            .and_then(|names| names.try_as_str()?);
        let (Some(names), Some(columns @ [_, ..])) = (names, arguments.arg_fields.get(1..)) else {
            return plan_err!("column_vector takes a regular expression in quotes");
        };
        let kinds = columns.iter().unique_by(|column| column.data_type()).collect_vec();
        let item = common_type(&kinds.iter().map(|column| column.data_type()).collect_vec())
            .ok_or_else(|| {
                let kinds = kinds.iter().map(|column| {
                    format!("\"{}\" ({})", column.name(), brief_type(column.data_type()))
                });
                plan_datafusion_err!(
                    "one vector cannot hold {}\n  hint: narrow the pattern",
                    few(kinds, " and ")
                )
            })?;
        let field = Field::new(
            self.name(),
            DataType::new_fixed_size_list(item, columns.len() as i32, true),
            false,
        );
        Ok(Arc::new(field.with_metadata([(NAMES_KEY.to_owned(), names.to_owned())].into())))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let DataType::FixedSizeList(item, size) = call.return_field.data_type() else {
            return internal_err!("column_vector lost its type");
        };
        let fit = |(value, field): (&ColumnarValue, &FieldRef)| {
            let values = value.to_array(call.number_rows)?;
            if values.data_type() == item.data_type() || values.data_type().is_null() {
                return Ok(arrow::compute::cast(&values, item.data_type())?);
            }
            let fitted = Cast::new(field, None).apply(
                &values,
                item.data_type(),
                &mut Loss::under(OnBadValue::Error),
            );
            fitted.map_err(|_| {
                plan_datafusion_err!(
                    "column \"{}\" has a value that a vector of {} cannot hold",
                    field.name(),
                    brief_type(item.data_type())
                )
            })
        };
        let columns: Vec<_> =
            call.args.iter().zip(&call.arg_fields).skip(1).map(fit).collect::<Result<_>>()?;
        let cells = (0..call.number_rows)
            .cartesian_product(0..columns.len())
            .map(|(row, column)| (column, row))
            .collect_vec();
        let items = interleave(
            &columns.iter().map(|column| column.as_ref() as &dyn Array).collect_vec(),
            &cells,
        )?;
        Ok(ColumnarValue::Array(Arc::new(FixedSizeListArray::try_new(
            Arc::clone(item),
            *size,
            items,
            None,
        )?)))
    }
}
