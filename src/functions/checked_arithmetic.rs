//! Integer and decimal arithmetic that fails where DataFusion's operators wrap.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, PrimitiveArray, downcast_integer_array};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    DecimalType, Field, FieldRef,
};
use arrow::error::ArrowError;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;
use itertools::Itertools;

use crate::error::Error;
use crate::schema::brief_type;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Arithmetic {
    Binary(Operator),
    Negate,
}

impl Arithmetic {
    pub const ALL: [Self; 7] = [
        Self::Binary(Operator::Plus),
        Self::Binary(Operator::Minus),
        Self::Binary(Operator::Multiply),
        Self::Binary(Operator::Divide),
        Self::Binary(Operator::BitwiseShiftLeft),
        Self::Binary(Operator::BitwiseShiftRight),
        Self::Negate,
    ];

    /// As SQL writes it, which is also how DataFusion names its column.
    fn show(self, operands: impl Iterator<Item = String>) -> String {
        match self {
            Self::Binary(operator) => operands.format(&format!(" {operator} ")).to_string(),
            Self::Negate => format!("(- {})", operands.format("")),
        }
    }

    fn evaluate(self, operands: &[ColumnarValue]) -> Result<ColumnarValue> {
        let result = match (self, operands) {
            (Self::Binary(Operator::Plus), [a, b]) => apply(a, b, numeric::add)?,
            (Self::Binary(Operator::Minus), [a, b]) => apply(a, b, numeric::sub)?,
            (Self::Binary(Operator::Multiply), [a, b]) => apply(a, b, numeric::mul)?,
            (Self::Binary(Operator::Divide), [a, b]) => apply(a, b, numeric::div)?,
            (Self::Binary(shift), [_, _]) => {
                let arrays = ColumnarValue::values_to_arrays(operands)?;
                let (values, bits) = (&arrays[0], &arrays[1]);
                let shifted: ArrayRef = downcast_integer_array!(
                    values => Arc::new(shifted(values, bits.as_primitive(), shift)?),
                    other => return internal_err!("{other} cannot be shifted")
                );
                like(operands, shifted)?
            }
            (Self::Negate, [only]) => like(operands, numeric::neg(only.to_array(1)?.get().0)?)?,
            _ => return internal_err!("{self:?} was given {} operands", operands.len()),
        };
        check_precision(&result.to_array(1)?)?;
        Ok(result)
    }
}

/// `result` as a scalar if all its `operands` are.
fn like(operands: &[ColumnarValue], result: ArrayRef) -> Result<ColumnarValue> {
    match operands.iter().all(|operand| matches!(operand, ColumnarValue::Scalar(_))) {
        true => ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar),
        false => Ok(result.into()),
    }
}

fn shifted<T>(
    values: &PrimitiveArray<T>,
    bits: &PrimitiveArray<T>,
    shift: Operator,
) -> Result<PrimitiveArray<T>, ArrowError>
where
    T: ArrowPrimitiveType<Native: Into<i128> + TryFrom<i128>>,
{
    let exact = |value: i128, bits: i128| {
        let bits = u32::try_from(bits.min(64)).ok()?;
        if shift == Operator::BitwiseShiftLeft {
            value.checked_mul(1 << bits)
        } else {
            Some(value >> bits)
        }
    };
    try_binary(values, bits, |value, bits| {
        let result = exact(value.into(), bits.into()).and_then(|wide| wide.try_into().ok());
        result.ok_or_else(|| ArrowError::ArithmeticOverflow(String::new()))
    })
}

/// Arrow lets a decimal have more digits than its type, and then prints only the first ones.
pub(super) fn check_precision(values: &dyn Array) -> Result<(), ArrowError> {
    fn fits<T: DecimalType>(values: &dyn Array) -> bool {
        let values = values.as_primitive::<T>();
        let fits = |value| T::is_valid_decimal_precision(value, values.precision());
        // What stands under a NULL seldom fails, so the quick pass over all slots mostly decides.
        values.values().iter().copied().all(fits) || values.iter().flatten().all(fits)
    }
    let fits = match values.data_type() {
        DataType::Decimal32(..) => fits::<Decimal32Type>(values),
        DataType::Decimal64(..) => fits::<Decimal64Type>(values),
        DataType::Decimal128(..) => fits::<Decimal128Type>(values),
        DataType::Decimal256(..) => fits::<Decimal256Type>(values),
        _ => true,
    };
    if fits { Ok(()) } else { Err(ArrowError::ArithmeticOverflow(String::new())) }
}

fn is_overflow(error: &DataFusionError) -> bool {
    matches!(error, DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::ArithmeticOverflow(_)))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    arithmetic: Arithmetic,
    name: String,
    signature: Signature,
}

/// The function for one of [`Arithmetic::ALL`]. Its arguments must have been coerced for the operator.
pub(crate) fn checked(arithmetic: Arithmetic) -> ScalarUDF {
    let name = match arithmetic {
        Arithmetic::Binary(operator) => format!("checked_{operator:?}").to_lowercase(),
        Arithmetic::Negate => "checked_negate".to_owned(),
    };
    Checked { arithmetic, name, signature: Signature::variadic_any(Volatility::Immutable) }.into()
}

impl Checked {
    /// The error that shows the first row of `call` that overflows.
    fn overflow(&self, call: &ScalarFunctionArgs) -> Result<Error> {
        let arrays = ColumnarValue::values_to_arrays(&call.args)?;
        let row = |at: usize| arrays.iter().map(move |array| array.slice(at, 1));
        let fails =
            |at: &usize| self.arithmetic.evaluate(&row(*at).map(Into::into).collect_vec()).is_err();
        let at = (0..arrays[0].len()).find(fails).unwrap_or(0);
        let values = row(at).map(|value| {
            arrow::util::display::array_value_to_string(&value, 0).unwrap_or_default()
        });
        Ok(Error::Overflow {
            operation: self.arithmetic.show(values),
            data_type: brief_type(call.return_type()),
        })
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(self
            .arithmetic
            .show(arguments.iter().map(|argument| argument.schema_name().to_string())))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match (self.arithmetic, arguments) {
            (Arithmetic::Binary(operator), [a, b]) => {
                BinaryTypeCoercer::new(a, &operator, b).get_result_type()
            }
            (Arithmetic::Negate, [only]) => Ok(only.clone()),
            _ => internal_err!("{} was given {} arguments", self.name, arguments.len()),
        }
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let fields = arguments.arg_fields;
        let data_type =
            self.return_type(&fields.iter().map(|field| field.data_type().clone()).collect_vec())?;
        Ok(Arc::new(Field::new(
            &self.name,
            data_type,
            fields.iter().any(|field| field.is_nullable()),
        )))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match self.arithmetic.evaluate(&call.args) {
            Err(error) if is_overflow(&error) => Err(self.overflow(&call)?.into()),
            outcome => outcome,
        }
    }
}
