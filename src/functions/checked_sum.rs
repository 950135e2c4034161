//! `sum` of integers, decimals and durations that fails where DataFusion's wraps.
//!
//! It adds in 128 bits, or 256 for the widest decimals. So a sum of integers that fits its type is
//! exact in whatever order the rows come.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunctionParams};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion::physical_expr::NullState;

use super::checked_arithmetic::check_precision;
use crate::error::Error;
use crate::schema::{brief_type, relabel};

/// It takes the arguments and gives the column names of DataFusion's `sum`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Sum);

pub(crate) fn checked_sum() -> Arc<AggregateUDF> {
    Arc::new(CheckedSum(Sum::new()).into())
}

/// Calls `$make::<values, totals>($output)` with the Arrow types for the output's type.
macro_rules! for_type {
    ($make:ident, $output:expr) => {{
        let output: Output = $output;
        match output.data_type {
            DataType::Int64 => Ok($make::<Int64Type, Decimal128Type>(output)),
            DataType::UInt64 => Ok($make::<UInt64Type, Decimal128Type>(output)),
            DataType::Decimal32(..) => Ok($make::<Decimal32Type, Decimal128Type>(output)),
            DataType::Decimal64(..) => Ok($make::<Decimal64Type, Decimal128Type>(output)),
            DataType::Decimal128(..) => Ok($make::<Decimal128Type, Decimal128Type>(output)),
            DataType::Decimal256(..) => Ok($make::<Decimal256Type, Decimal256Type>(output)),
            DataType::Duration(TimeUnit::Second) => {
                Ok($make::<DurationSecondType, Decimal128Type>(output))
            }
            DataType::Duration(TimeUnit::Millisecond) => {
                Ok($make::<DurationMillisecondType, Decimal128Type>(output))
            }
            DataType::Duration(TimeUnit::Microsecond) => {
                Ok($make::<DurationMicrosecondType, Decimal128Type>(output))
            }
            DataType::Duration(TimeUnit::Nanosecond) => {
                Ok($make::<DurationNanosecondType, Decimal128Type>(output))
            }
            other => internal_err!("checked_sum does not take {other}"),
        }
    }};
}

/// Sums by group, of values in `data_type`. An error calls them `name`.
pub(super) fn sums_by_group(
    name: &str,
    data_type: &DataType,
) -> Result<Box<dyn GroupsAccumulator>> {
    fn make<V: Summand<T>, T: DecimalType>(output: Output) -> Box<dyn GroupsAccumulator> {
        Box::new(Sums::<V, T> {
            output,
            totals: Vec::new(),
            seen: NullState::new(),
            values: PhantomData,
        })
    }
    for_type!(make, Output { name: name.to_owned(), data_type: data_type.clone() })
}

fn one_sum(output: Output) -> Result<Box<dyn Accumulator>> {
    fn make<V: Summand<T>, T: DecimalType>(output: Output) -> Box<dyn Accumulator> {
        Box::new(OneSum::<V, T> { output, total: T::Native::ZERO, count: 0, values: PhantomData })
    }
    for_type!(make, output)
}

impl CheckedSum {
    fn either(
        &self,
        arguments: AccumulatorArgs<'_>,
        is_sliding: bool,
    ) -> Result<Box<dyn Accumulator>> {
        let output =
            Output { name: arguments.name.to_owned(), data_type: arguments.return_type().clone() };
        match (arguments.is_distinct, is_sliding) {
            (false, _) => one_sum(output),
            (true, false) => {
                Ok(Box::new(DistinctSum { values: self.0.accumulator(arguments)?, output }))
            }
            (true, true) => Ok(Box::new(DistinctSum {
                values: self.0.create_sliding_accumulator(arguments)?,
                output,
            })),
        }
    }
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        "checked_sum"
    }

    fn schema_name(&self, parameters: &AggregateFunctionParams) -> Result<String> {
        self.0.schema_name(parameters)
    }

    fn window_function_schema_name(&self, parameters: &WindowFunctionParams) -> Result<String> {
        self.0.window_function_schema_name(parameters)
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        let total = match arguments.return_type() {
            _ if arguments.is_distinct => return self.0.state_fields(arguments),
            DataType::Decimal256(..) => total_type::<Decimal256Type>(),
            _ => total_type::<Decimal128Type>(),
        };
        Ok(vec![Arc::new(Field::new(format_state_name(arguments.name, "sum"), total, true))])
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.either(arguments, false)
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        self.either(arguments, true)
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs<'_>) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        sums_by_group(arguments.name, arguments.return_type())
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// A type of values that are added up in `T`.
trait Summand<T: DecimalType>: ArrowPrimitiveType<Native: Into<T::Native>> + Send + Sync {}
impl<T: DecimalType, V: ArrowPrimitiveType<Native: Into<T::Native>> + Send + Sync> Summand<T>
    for V
{
}

/// A total is a plain integer, whatever the scale of its values.
fn total_type<T: DecimalType>() -> DataType {
    T::TYPE_CONSTRUCTOR(T::MAX_PRECISION, 0)
}

fn totals<T: DecimalType>(values: Vec<T::Native>, nulls: Option<NullBuffer>) -> PrimitiveArray<T> {
    PrimitiveArray::new(values.into(), nulls).with_data_type(total_type::<T>())
}

#[derive(Debug, Clone)]
struct Output {
    name: String,
    data_type: DataType,
}

impl Output {
    fn overflow(&self) -> Error {
        Error::Overflow { operation: self.name.clone(), data_type: brief_type(&self.data_type) }
    }

    /// `totals` in the sum's own type.
    fn narrow(&self, totals: &dyn Array) -> Result<ArrayRef> {
        let unscaled = match self.data_type {
            DataType::Duration(_) => DataType::Int64,
            DataType::Decimal32(precision, _) => DataType::Decimal32(precision, 0),
            DataType::Decimal64(precision, _) => DataType::Decimal64(precision, 0),
            DataType::Decimal128(..) | DataType::Decimal256(..) => totals.data_type().clone(),
            ref integer => integer.clone(),
        };
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let narrowed = cast_with_options(totals, &unscaled, &exact).map_err(|_| self.overflow())?;
        let sums = relabel(&narrowed, &self.data_type)?;
        check_precision(&sums).map_err(|_| self.overflow())?;
        Ok(sums)
    }
}

/// Adds `value` to `total`, and notes an overflow. Fewer than 2^63 narrower values cannot cause one.
#[inline]
fn add<V: Into<T>, T: ArrowNativeTypeOp>(total: &mut T, value: V, has_overflowed: &mut bool) {
    let (value, before) = (value.into(), *total);
    *total = before.add_wrapping(value);
    if size_of::<V>() == size_of::<T>() {
        *has_overflowed |= total.is_lt(before) != value.is_lt(T::ZERO);
    }
}

struct Sums<V, T: DecimalType> {
    output: Output,
    totals: Vec<T::Native>,
    seen: NullState,
    values: PhantomData<V>,
}

impl<V: Summand<T>, T: DecimalType> Sums<V, T> {
    fn add<I: Summand<T>>(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.totals.resize(count, T::Native::ZERO);
        let (totals, mut has_overflowed) = (&mut self.totals[..], false);
        self.seen.accumulate(groups, values.as_primitive::<I>(), filter, count, |group, value| {
            add(&mut totals[group], value, &mut has_overflowed);
        });
        if has_overflowed { Err(self.output.overflow().into()) } else { Ok(()) }
    }
}

impl<V: Summand<T>, T: DecimalType> GroupsAccumulator for Sums<V, T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.add::<V>(&values[0], groups, filter, count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add::<T>(&states[0], groups, None, count)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(totals::<T>(emit.take_needed(&mut self.totals), self.seen.build(emit)))])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let totals = self.state(emit)?;
        self.output.narrow(&totals[0])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let values = values[0].as_primitive::<V>();
        let passed = filter.map(|filter| NullBuffer::new(filter.values().clone()));
        let passed = NullBuffer::union(passed.as_ref(), filter.and_then(|filter| filter.nulls()));
        let wide = values.values().iter().map(|value| (*value).into()).collect();
        Ok(vec![Arc::new(totals::<T>(wide, NullBuffer::union(values.nulls(), passed.as_ref())))])
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}

/// The sum of all rows, or of a window's frame.
struct OneSum<V, T: DecimalType> {
    output: Output,
    total: T::Native,
    count: usize,
    values: PhantomData<V>,
}

impl<V, T: DecimalType> std::fmt::Debug for OneSum<V, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.output.fmt(f)
    }
}

impl<V: Summand<T>, T: DecimalType> OneSum<V, T> {
    /// `start` plus `values`, and how many of those are not NULL.
    fn sum<I: Summand<T>>(
        &self,
        mut start: T::Native,
        values: &ArrayRef,
    ) -> Result<(T::Native, usize)> {
        let (values, mut has_overflowed) = (values.as_primitive::<I>(), false);
        let mut add_all = |run: &[I::Native]| {
            run.iter().for_each(|value| add(&mut start, *value, &mut has_overflowed))
        };
        match values.nulls() {
            Some(nulls) => {
                nulls.valid_slices().for_each(|(from, to)| add_all(&values.values()[from..to]))
            }
            None => add_all(values.values()),
        }
        if has_overflowed {
            Err(self.output.overflow().into())
        } else {
            Ok((start, values.len() - values.null_count()))
        }
    }

    fn add<I: Summand<T>>(&mut self, values: &ArrayRef) -> Result<()> {
        let (total, count) = self.sum::<I>(self.total, values)?;
        (self.total, self.count) = (total, self.count + count);
        Ok(())
    }

    fn total(&self) -> PrimitiveArray<T> {
        totals(vec![self.total], (self.count == 0).then(|| NullBuffer::new_null(1)))
    }
}

impl<V: Summand<T>, T: DecimalType> Accumulator for OneSum<V, T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add::<V>(&values[0])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add::<T>(&states[0])
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (gone, count) = self.sum::<V>(T::Native::ZERO, &values[0])?;
        self.total = self.total.sub_checked(gone).map_err(|_| self.output.overflow())?;
        self.count -= count;
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.total(), 0)?])
    }

    /// A window asks this for each row, so the usual type goes without building arrays.
    fn evaluate(&mut self) -> Result<ScalarValue> {
        match (&self.output.data_type, self.total.to_i64()) {
            (DataType::Int64, Some(total)) => {
                Ok(ScalarValue::Int64((self.count > 0).then_some(total)))
            }
            _ => ScalarValue::try_from_array(&self.output.narrow(&self.total())?, 0),
        }
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

/// DataFusion's accumulator gathers the distinct values, and gives them as its state.
#[derive(Debug)]
struct DistinctSum {
    values: Box<dyn Accumulator>,
    output: Output,
}

impl Accumulator for DistinctSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.update_batch(values)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.values.merge_batch(states)
    }

    fn supports_retract_batch(&self) -> bool {
        self.values.supports_retract_batch()
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.retract_batch(values)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.values.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let [ScalarValue::List(distinct)] = &self.values.state()?[..] else {
            return internal_err!("the state of a distinct sum is not a list");
        };
        let mut sum = one_sum(self.output.clone())?;
        sum.update_batch(&[distinct.value(0)])?;
        sum.evaluate()
    }

    fn size(&self) -> usize {
        self.values.size()
    }
}
