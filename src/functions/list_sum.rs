//! `list_sum` of integers and decimals. DataFusion's own adds them as floats.

use arrow::array::{Array, AsArray, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::utils::take_function_args;
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, EmitTo, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};

use super::checked_sum::sums_by_group;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ListSum(Signature);

impl ListSum {
    pub fn new() -> Self {
        Self(Signature::any(1, Volatility::Immutable))
    }

    /// The type of the sum of a `list`, if it is one of exact numbers.
    pub fn sum_type(list: &DataType) -> Option<DataType> {
        use DataType::*;
        let (List(item) | LargeList(item) | FixedSizeList(item, _)) = list else { return None };
        match item.data_type() {
            UInt64 => Some(UInt64),
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => {
                Some(Decimal128(38, *scale))
            }
            Decimal256(_, scale) => Some(Decimal256(76, *scale)),
            other => other.is_integer().then_some(Int64),
        }
    }
}

impl ScalarUDFImpl for ListSum {
    fn name(&self) -> &str {
        "checked_list_sum"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [list] = take_function_args(self.name(), arguments)?;
        Self::sum_type(list)
            .ok_or_else(|| plan_datafusion_err!("{list} is not a list of integers or decimals"))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [argument] = take_function_args(self.name(), &call.args)?;
        let lists = cast(
            &argument.to_array(1)?,
            &DataType::new_large_list(call.return_type().clone(), true),
        )?;
        let lists = lists.as_list::<i64>();
        let lengths = lists.offsets().lengths().enumerate();
        let rows: Vec<_> =
            lengths.flat_map(|(row, length)| std::iter::repeat_n(row, length)).collect();
        let items = lists.values().slice(lists.offsets()[0] as usize, rows.len());
        // A NULL list may still span items. The filter also makes the sum of an empty list NULL.
        let in_valid_list: BooleanArray =
            rows.iter().map(|row| Some(lists.is_valid(*row))).collect();
        let mut sums = sums_by_group("list_sum", call.return_type())?;
        sums.update_batch(&[items], &rows, Some(&in_valid_list), lists.len())?;
        let sums = sums.evaluate(EmitTo::All)?;
        match argument {
            ColumnarValue::Scalar(_) => {
                ScalarValue::try_from_array(&sums, 0).map(ColumnarValue::Scalar)
            }
            ColumnarValue::Array(_) => Ok(sums.into()),
        }
    }
}
