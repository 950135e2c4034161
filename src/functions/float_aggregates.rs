//! Aggregates of floats that are right about NaN, the infinities and very large values.
//!
//! DataFusion's grouped `min` and `max` start from the largest finite number and stumble on NaN. Its
//! sliding `sum` and `avg` subtract what leaves the frame, which cannot undo a NaN or a rounding.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowNativeTypeOp, AsArray};
use arrow::datatypes::{ArrowPrimitiveType, DataType, FieldRef, Float32Type, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::{average, min_max, sum};
use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunctionParams};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::prim_op::PrimitiveGroupsAccumulator;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum FloatAggregate {
    GroupedMin,
    GroupedMax,
    SlidingSum,
    SlidingAverage,
}

impl FloatAggregate {
    #[cfg(feature = "proto")]
    pub const ALL: [Self; 4] =
        [Self::GroupedMin, Self::GroupedMax, Self::SlidingSum, Self::SlidingAverage];

    /// The function of DataFusion's that it stands in for.
    pub fn original(self) -> Arc<AggregateUDF> {
        match self {
            Self::GroupedMin => min_max::min_udaf(),
            Self::GroupedMax => min_max::max_udaf(),
            Self::SlidingSum => sum::sum_udaf(),
            Self::SlidingAverage => average::avg_udaf(),
        }
    }

    pub fn function(self) -> Arc<AggregateUDF> {
        let original = self.original();
        Arc::new(
            StandIn { kind: self, name: format!("float_{}", original.name()), original }.into(),
        )
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct StandIn {
    kind: FloatAggregate,
    name: String,
    original: Arc<AggregateUDF>,
}

impl AggregateUDFImpl for StandIn {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, parameters: &AggregateFunctionParams) -> Result<String> {
        self.original.schema_name(parameters)
    }

    fn window_function_schema_name(&self, parameters: &WindowFunctionParams) -> Result<String> {
        self.original.window_function_schema_name(parameters)
    }

    fn signature(&self) -> &Signature {
        self.original.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.original.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.original.return_type(arguments)
    }

    fn state_fields(&self, arguments: StateFieldsArgs<'_>) -> Result<Vec<FieldRef>> {
        self.original.state_fields(arguments)
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        self.original.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(SlidingSum {
            is_average: self.kind == FloatAggregate::SlidingAverage,
            ..SlidingSum::default()
        }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs<'_>) -> bool {
        matches!(self.kind, FloatAggregate::GroupedMin | FloatAggregate::GroupedMax)
    }

    fn create_groups_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let is_max = self.kind == FloatAggregate::GroupedMax;
        Ok(match arguments.return_type() {
            DataType::Float32 => extremes::<Float32Type>(is_max),
            _ => extremes::<Float64Type>(is_max),
        })
    }
}

/// Compares as a sort does, in which NaN is above every number.
fn extremes<T: ArrowPrimitiveType + Send>(is_max: bool) -> Box<dyn GroupsAccumulator> {
    let start = if is_max { T::Native::MIN_TOTAL_ORDER } else { T::Native::MAX_TOTAL_ORDER };
    let keep = move |best: &mut T::Native, value: T::Native| {
        if value.is_gt(*best) == is_max {
            *best = value;
        }
    };
    Box::new(
        PrimitiveGroupsAccumulator::<T, _>::new(&T::DATA_TYPE, keep).with_starting_value(start),
    )
}

/// A queue of two stacks, so that the sum is always made of the values in the frame alone.
#[derive(Debug, Default)]
struct SlidingSum {
    is_average: bool,
    /// For each of the older values, newest first, its sum with those that came after it.
    older: Vec<f64>,
    newer: Vec<f64>,
    newer_sum: f64,
}

impl Accumulator for SlidingSum {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.older.is_empty() {
                let mut sum = 0.0;
                self.older.extend(self.newer.drain(..).rev().map(|value| {
                    sum += value;
                    sum
                }));
                self.newer_sum = 0.0;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (sum, count) = (
            self.older.last().unwrap_or(&0.0) + self.newer_sum,
            self.older.len() + self.newer.len(),
        );
        Ok(ScalarValue::Float64(
            (count > 0).then(|| if self.is_average { sum / count as f64 } else { sum }),
        ))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        datafusion::common::internal_err!("a window's frame has no state to pass on")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        datafusion::common::internal_err!("a window's frame has no state to take in")
    }

    fn size(&self) -> usize {
        size_of_val(self) + (self.older.capacity() + self.newer.capacity()) * size_of::<f64>()
    }
}
