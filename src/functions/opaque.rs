//! A function that gives its argument back, and that DataFusion's simplifier cannot see through.

use arrow::datatypes::DataType;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Opaque(Signature);

pub(super) fn function() -> ScalarUDF {
    Opaque(Signature::any(1, Volatility::Immutable)).into()
}

/// The value of `expr`, which DataFusion takes to be nullable.
pub(crate) fn opaque(expr: Expr) -> Expr {
    function().call(vec![expr])
}

impl ScalarUDFImpl for Opaque {
    fn name(&self) -> &str {
        "opaque"
    }

    /// With any cast spelt out, since a join puts its keys beside the columns that they are made of.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        take_function_args(self.name(), arguments).map(|[only]| only.to_string())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        take_function_args(self.name(), arguments).map(|[only]| only.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        take_function_args(self.name(), call.args).map(|[only]| only)
    }
}
