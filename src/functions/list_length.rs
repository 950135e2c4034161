//! `array_length` from a list's offsets. DataFusion's own makes an array of each row to count it.

use std::sync::Arc;

use arrow::compute::cast;
use arrow::compute::kernels::length::length;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions_nested::length::array_length_udf;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ListLength(Arc<ScalarUDF>);

impl ListLength {
    pub fn new() -> Self {
        Self(array_length_udf())
    }
}

impl ScalarUDFImpl for ListLength {
    fn name(&self) -> &str {
        "list_length_by_offsets"
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match &call.args[..] {
            [ColumnarValue::Array(lists)] if matches!(lists.data_type(), DataType::List(_)) => {
                Ok(cast(&length(lists)?, call.return_type())?.into())
            }
            _ => self.0.invoke_with_args(call),
        }
    }
}
