//! A function that gives every NaN the positive sign, as the scan does. Arrow orders floats by their
//! bits, so a negative NaN would be less than any number.

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::functions::utils::make_scalar_function;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::schema::unsigned_nans;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PositiveNan(Signature);

impl PositiveNan {
    pub fn function() -> ScalarUDF {
        Self(Signature::any(1, Volatility::Immutable)).into()
    }

    /// The argument of `expr`, if it is a call of this function.
    pub fn argument(expr: &Expr) -> Option<&Expr> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.args.first().filter(|_| call.func.inner().is::<Self>())
    }
}

impl ScalarUDFImpl for PositiveNan {
    fn name(&self) -> &str {
        "positive_nan"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        take_function_args(self.name(), arguments).map(|[only]| only.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let [only] = take_function_args(self.name(), call.arg_fields)?;
        Ok(Field::new(self.name(), only.data_type().clone(), only.is_nullable()).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        make_scalar_function(|arrays| Ok(unsigned_nans(arrays[0].clone())), Vec::new())(&call.args)
    }
}
