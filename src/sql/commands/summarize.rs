//! `SUMMARIZE`: a row of statistics for each column, in one pass whose cost is linear in the width.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, UInt64Array};
use arrow::compute::{cast, concat, filter, is_not_null};
use arrow::datatypes::{DataType, Field, Float64Type, Schema};
use arrow::util::display::array_value_to_string;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::functions_aggregate::approx_distinct::approx_distinct_udaf;
use datafusion::functions_aggregate::approx_percentile_cont::ApproxPercentileAccumulator;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::functions_aggregate::variance::VarianceAccumulator;
use datafusion::logical_expr::Accumulator;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{Column, StatsType};
use futures::TryStreamExt;
use itertools::Itertools;
use rayon::prelude::*;

use crate::batches::{batch, numbers, shrunk, texts};
use crate::error::Result;
use crate::schema::type_name;

/// A column's values wait until there are this many. Accumulators cost kilobytes and microseconds each
/// time they are used, and most columns of a wide table never get this far.
const FEW_VALUES: usize = 1024;

/// The query that a `SUMMARIZE` statement is about.
pub(in crate::sql) fn subject(sql: &str) -> Option<String> {
    let (word, rest) = sql.trim_start().split_once(char::is_whitespace)?;
    let first = rest
        .trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
        .unwrap_or_default();
    let is_query =
        ["select", "from", "with", "values"].iter().any(|start| start.eq_ignore_ascii_case(first));
    // As long as the word that it replaces, so that errors point at the right place.
    let start = if is_query { "         " } else { "FROM     " };
    word.eq_ignore_ascii_case("summarize").then(|| format!("{start} {rest}"))
}

#[derive(Default)]
struct ColumnSummary {
    /// How many values were not NULL.
    values: u64,
    waiting: Vec<ArrayRef>,
    waiting_values: usize,
    /// Takes hashes, so that it works for every type.
    distinct: Option<Box<dyn Accumulator>>,
    extremes: Option<(MinAccumulator, MaxAccumulator)>,
    numbers: Option<(VarianceAccumulator, ApproxPercentileAccumulator)>,
}

/// One row of the result, without the column's name and type.
#[derive(Default)]
struct Row {
    values: u64,
    extremes: [Option<String>; 2],
    distinct: u64,
    /// The mean, the standard deviation and the three quartiles.
    numbers: [Option<f64>; 5],
}

fn hashes(values: &ArrayRef) -> Result<Vec<u64>> {
    let mut hashes = vec![0; values.len()];
    create_hashes([values], &RandomState::default(), &mut hashes)?;
    Ok(hashes)
}

impl ColumnSummary {
    fn add(&mut self, column: &ArrayRef) -> Result<()> {
        let values = match column.logical_null_count() {
            nulls if nulls == column.len() => return Ok(()),
            0 => Arc::clone(column),
            _ => filter(column, &is_not_null(column)?)?,
        };
        self.waiting_values += values.len();
        self.waiting.push(shrunk(values));
        if self.waiting_values < FEW_VALUES {
            return Ok(());
        }
        let mut distinct = self.distinct.take().map_or_else(distinct_counter, Ok)?;
        for values in self.accumulate()?.iter() {
            distinct.update_batch(&[Arc::new(UInt64Array::from(hashes(values)?))])?;
        }
        self.distinct = Some(distinct);
        Ok(())
    }

    /// Takes the waiting values into all but the distinct count, and gives them.
    fn accumulate(&mut self) -> Result<Option<ArrayRef>> {
        let waiting = std::mem::take(&mut self.waiting);
        if waiting.is_empty() {
            return Ok(None);
        }
        let values = [concat(&waiting.iter().map(AsRef::as_ref).collect_vec())?];
        let data_type = values[0].data_type();
        self.values += std::mem::take(&mut self.waiting_values) as u64;
        if !data_type.is_nested() {
            let fresh = (MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?);
            let (min, max) = self.extremes.get_or_insert(fresh);
            min.update_batch(&values)?;
            max.update_batch(&values)?;
        }
        if data_type.is_numeric() {
            let fresh = (
                VarianceAccumulator::try_new(StatsType::Sample)?,
                ApproxPercentileAccumulator::new(0.5, DataType::Float64),
            );
            let (variance, digest) = self.numbers.get_or_insert(fresh);
            let floats = cast(&values[0], &DataType::Float64)?;
            let finite = floats
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .copied()
                .filter(|value| value.is_finite());
            digest.update_batch(&[Arc::new(Float64Array::from_iter_values(finite))])?;
            variance.update_batch(&[floats])?;
        }
        Ok(values.into_iter().next())
    }

    fn finish(mut self) -> Result<Row> {
        let last = self.accumulate()?.as_ref().map(hashes).transpose()?.unwrap_or_default();
        let mut row = Row { values: self.values, ..Row::default() };
        row.distinct = match &mut self.distinct {
            Some(distinct) => {
                distinct.update_batch(&[Arc::new(UInt64Array::from(last))])?;
                u64::try_from(distinct.evaluate()?)?.min(self.values)
            }
            None => last.into_iter().sorted_unstable().dedup().count() as u64,
        };
        if let Some((min, max)) = &mut self.extremes {
            row.extremes = [min.evaluate()?, max.evaluate()?]
                .map(|value| array_value_to_string(&value.to_array().ok()?, 0).ok());
        }
        if let Some((variance, digest)) = &mut self.numbers {
            let state: Vec<_> = digest.state()?.iter().map(|part| part.to_array()).try_collect()?;
            let quantile = |share: f64| {
                let mut asked = ApproxPercentileAccumulator::new(share, DataType::Float64);
                asked.merge_batch(&state).ok()?;
                asked.evaluate().ok()?.try_into().ok()
            };
            let deviation = f64::try_from(variance.evaluate()?).ok().map(f64::sqrt);
            row.numbers = [
                Some(variance.get_mean()),
                deviation,
                quantile(0.25),
                quantile(0.5),
                quantile(0.75),
            ];
        }
        Ok(row)
    }
}

fn distinct_counter() -> Result<Box<dyn Accumulator>> {
    let schema = Arc::new(Schema::new(vec![Field::new("hash", DataType::UInt64, false)]));
    let call =
        AggregateExprBuilder::new(approx_distinct_udaf(), vec![Arc::new(Column::new("hash", 0))]);
    Ok(call.schema(schema).alias("distinct").build()?.create_accumulator()?)
}

pub(in crate::sql) async fn summarize(mut rows: SendableRecordBatchStream) -> Result<RecordBatch> {
    let schema = rows.schema();
    let fields = || schema.fields().iter();
    let (mut columns, mut count) = (fields().map(|_| ColumnSummary::default()).collect_vec(), 0);
    while let Some(batch) = rows.try_next().await? {
        count += batch.num_rows() as u64;
        columns
            .par_iter_mut()
            .zip(batch.columns())
            .try_for_each(|(summary, column)| summary.add(column))?;
    }
    let rows: Vec<Row> =
        columns.into_par_iter().map(ColumnSummary::finish).collect::<Result<_>>()?;
    let extreme = |at: usize| texts(rows.iter().map(|row| row.extremes[at].as_ref()));
    let floats = |of: &dyn Fn(&Row) -> Option<f64>| {
        Arc::new(rows.iter().map(of).collect::<Float64Array>()) as ArrayRef
    };
    let number = |at: usize| floats(&|row| row.numbers[at]);
    let null_percentage = |row: &Row| {
        (count > 0).then(|| (10_000.0 * (count - row.values) as f64 / count as f64).round() / 100.0)
    };
    batch([
        ("column_name", texts(fields().map(|field| Some(field.name())))),
        ("column_type", texts(fields().map(|field| Some(type_name(field.data_type()))))),
        ("min", extreme(0)),
        ("max", extreme(1)),
        ("approx_unique", numbers(rows.iter().map(|row| Some(row.distinct)))),
        ("avg", number(0)),
        ("std", number(1)),
        ("q25", number(2)),
        ("q50", number(3)),
        ("q75", number(4)),
        ("count", numbers(fields().map(|_| Some(count)))),
        ("null_percentage", floats(&null_percentage)),
    ])
}
