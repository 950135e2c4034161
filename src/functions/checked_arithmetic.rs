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
use datafusion::common::{ScalarValue, internal_datafusion_err, internal_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, lit,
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

    /// One character for each of [`Self::ALL`].
    const SYMBOLS: &str = "+-*/<>~";

    fn symbol(self) -> Option<char> {
        Self::SYMBOLS
            .chars()
            .zip(Self::ALL)
            .find(|(_, step)| *step == self)
            .map(|(symbol, _)| symbol)
    }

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

/// DataFusion's work on nested calls grows with the cube of their depth, so a longer chain is one call.
const MOST_NESTED: usize = 4;

/// `checked('+*', a, b, c)` is `(a + b) * c`. Each binary step uses one more argument.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked(Signature);

pub(super) fn function() -> ScalarUDF {
    Checked(Signature::variadic_any(Volatility::Immutable)).into()
}

/// The steps and the operands of `expr`, if it is such a call.
fn as_checked(expr: &Expr) -> Option<(&str, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let (steps, operands) =
        call.args.split_first().filter(|_| call.func.inner().is::<Checked>())?;
    Some((steps.as_literal()?.try_as_str()??, operands))
}

/// One of [`Arithmetic::ALL`] on `operands`, which must have been coerced for the operator.
pub(crate) fn checked(arithmetic: Arithmetic, operands: &[&Expr]) -> Expr {
    let chain =
        std::iter::successors(as_checked(operands[0]), |(_, inner)| as_checked(inner.first()?));
    let is_long = chain.map(|(steps, _)| steps.len()).sum::<usize>() > MOST_NESTED;
    let (earlier, left) = as_checked(operands[0])
        .filter(|_| is_long)
        .unwrap_or(("", std::slice::from_ref(operands[0])));
    let steps: String = earlier.chars().chain(arithmetic.symbol()).collect();
    let operands = left.iter().chain(operands[1..].iter().copied()).cloned();
    function().call([lit(steps)].into_iter().chain(operands).collect())
}

/// The error that shows the first row of `operands` that overflows.
fn overflow(arithmetic: Arithmetic, operands: &[ColumnarValue]) -> Result<Error> {
    let arrays = ColumnarValue::values_to_arrays(operands)?;
    let row = |at: usize| arrays.iter().map(move |array| array.slice(at, 1));
    let fails = |at: &usize| arithmetic.evaluate(&row(*at).map(Into::into).collect_vec()).is_err();
    let at = (0..arrays[0].len()).find(fails).unwrap_or(0);
    let values = row(at)
        .map(|value| arrow::util::display::array_value_to_string(&value, 0).unwrap_or_default());
    let types = operands.iter().map(ColumnarValue::data_type).collect_vec();
    Ok(Error::Overflow {
        operation: arithmetic.show(values),
        data_type: brief_type(&result_type(arithmetic, &types)?),
    })
}

fn result_type(arithmetic: Arithmetic, operands: &[DataType]) -> Result<DataType> {
    match (arithmetic, operands) {
        (Arithmetic::Binary(operator), [a, b]) => {
            BinaryTypeCoercer::new(a, &operator, b).get_result_type()
        }
        (Arithmetic::Negate, [only]) => Ok(only.clone()),
        _ => internal_err!("{arithmetic:?} was given {} operands", operands.len()),
    }
}

/// Runs `apply` for each of `steps`, on the result so far and the step's own operand.
fn fold<T>(
    steps: Option<&ScalarValue>,
    mut operands: impl Iterator<Item = T>,
    apply: impl Fn(Arithmetic, Vec<T>) -> Result<T>,
) -> Result<T> {
    let malformed = || internal_datafusion_err!("checked arithmetic has the wrong arguments");
    let steps = steps.and_then(|steps| steps.try_as_str()?).ok_or_else(malformed)?;
    let first = operands.next().ok_or_else(malformed)?;
    steps.chars().try_fold(first, |so_far, symbol| {
        let step = Arithmetic::ALL[Arithmetic::SYMBOLS.find(symbol).ok_or_else(malformed)?];
        let own = operands.by_ref().take(usize::from(step != Arithmetic::Negate));
        apply(step, [so_far].into_iter().chain(own).collect())
    })
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        "checked"
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let names = arguments.iter().skip(1).map(|argument| argument.schema_name().to_string());
        let steps = arguments.first().and_then(Expr::as_literal);
        fold(steps, names, |step, names| Ok(step.show(names.into_iter())))
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of checked arithmetic depends on its steps")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        let fields = || call.arg_fields.iter().skip(1);
        let steps = call.scalar_arguments.first().copied().flatten();
        let types = fields().map(|field| field.data_type().clone());
        let data_type = fold(steps, types, |step, types| match &types[..] {
            [a, b] if a == b && a.is_integer() => Ok(a.clone()),
            _ => result_type(step, &types),
        })?;
        let is_nullable = fields().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name(), data_type, is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut arguments = call.args.into_iter();
        let steps = match arguments.next() {
            Some(ColumnarValue::Scalar(steps)) => Some(steps),
            _ => None,
        };
        fold(steps.as_ref(), arguments, |step, operands| match step.evaluate(&operands) {
            Err(error) if is_overflow(&error) => Err(overflow(step, &operands)?.into()),
            outcome => outcome,
        })
    }
}
