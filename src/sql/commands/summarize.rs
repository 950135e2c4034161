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
use foldhash::HashSet;
use futures::TryStreamExt;
use itertools::Itertools;
use rayon::prelude::*;

use crate::batches::{batch, numbers, shrunk, texts};
use crate::error::Result;
use crate::schema::type_name;

/// A column's values wait until they are as large as its sketches would be. Most columns of a wide
/// table never get this far.
const FEW_VALUES: usize = 2048;
const QUARTILES: [f64; 3] = [0.25, 0.5, 0.75];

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
    extremes: Option<(MinAccumulator, MaxAccumulator)>,
    variance: Option<VarianceAccumulator>,
    sketches: Option<Sketches>,
}

/// What the distinct count and the quartiles need of some values.
#[derive(Default)]
struct Sample {
    /// Hashes, so that values of every type can be counted.
    hashes: Vec<u64>,
    finite: Vec<f64>,
}

/// Estimates for a column that has too many values to keep.
struct Sketches {
    distinct: Box<dyn Accumulator>,
    digest: ApproxPercentileAccumulator,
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
        let sample = self.accumulate()?;
        let mut sketches = self.sketches.take().map_or_else(Sketches::new, Ok)?;
        sketches.add(sample)?;
        self.sketches = Some(sketches);
        Ok(())
    }

    /// Takes the waiting values into the statistics that need no sketch.
    fn accumulate(&mut self) -> Result<Sample> {
        let (waiting, mut sample) = (std::mem::take(&mut self.waiting), Sample::default());
        if waiting.is_empty() {
            return Ok(sample);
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
            let floats = cast(&values[0], &DataType::Float64)?;
            let floats = floats.as_primitive::<Float64Type>();
            sample.finite = floats.values().to_vec();
            sample.finite.retain(|value| value.is_finite());
            let fresh = VarianceAccumulator::try_new(StatsType::Sample)?;
            self.variance.get_or_insert(fresh).merge_batch(&moments(floats))?;
        }
        sample.hashes = vec![0; values[0].len()];
        create_hashes(&values, &RandomState::default(), &mut sample.hashes)?;
        Ok(sample)
    }

    fn finish(mut self) -> Result<Row> {
        let mut last = self.accumulate()?;
        let (distinct, [q25, q50, q75]) = match self.sketches {
            Some(sketches) => sketches.finish(last)?,
            None => (
                HashSet::from_iter(last.hashes).len() as u64,
                QUARTILES.map(|share| quantile(&mut last.finite, share)),
            ),
        };
        let mut row =
            Row { values: self.values, distinct: distinct.min(self.values), ..Row::default() };
        if let Some((min, max)) = &mut self.extremes {
            row.extremes = [min.evaluate()?, max.evaluate()?]
                .map(|value| array_value_to_string(&value.to_array().ok()?, 0).ok());
        }
        if let Some(variance) = &mut self.variance {
            let deviation = f64::try_from(variance.evaluate()?).ok().map(f64::sqrt);
            row.numbers = [Some(variance.get_mean()), deviation, q25, q50, q75];
        }
        Ok(row)
    }
}

/// The state of a variance over `values`. The accumulator itself would divide once for each value.
fn moments(values: &Float64Array) -> [ArrayRef; 3] {
    // Counted from the first value, so that equal values have exactly that mean.
    let first = values.values().first().copied().filter(|first| first.is_finite()).unwrap_or(0.0);
    let mean = first
        + values.values().iter().map(|value| value - first).sum::<f64>() / values.len() as f64;
    let squares: f64 = values.values().iter().map(|value| (value - mean).powi(2)).sum();
    let float = |value| Arc::new(Float64Array::from(vec![value])) as ArrayRef;
    [Arc::new(UInt64Array::from(vec![values.len() as u64])), float(mean), float(squares)]
}

/// Interpolates as a t-digest of these values would.
fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let last = values.len().checked_sub(1)?;
    let rank = (share * values.len() as f64 - 0.5).clamp(0.0, last as f64);
    let (_, &mut low, above) = values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let high = above.iter().copied().reduce(f64::min).unwrap_or(low);
    Some(if low == high { low } else { low * (1.0 - rank.fract()) + high * rank.fract() })
}

impl Sketches {
    fn new() -> Result<Self> {
        let schema = Arc::new(Schema::new(vec![Field::new("hash", DataType::UInt64, false)]));
        let hashes = vec![Arc::new(Column::new("hash", 0)) as _];
        let call = AggregateExprBuilder::new(approx_distinct_udaf(), hashes).schema(schema);
        Ok(Self {
            distinct: call.alias("distinct").build()?.create_accumulator()?,
            digest: ApproxPercentileAccumulator::new(0.5, DataType::Float64),
        })
    }

    fn add(&mut self, sample: Sample) -> Result<()> {
        self.distinct.update_batch(&[Arc::new(UInt64Array::from(sample.hashes))])?;
        Ok(self.digest.update_batch(&[Arc::new(Float64Array::from(sample.finite))])?)
    }

    /// The distinct count and the quartiles.
    fn finish(mut self, last: Sample) -> Result<(u64, [Option<f64>; 3])> {
        self.add(last)?;
        let state: Vec<_> =
            self.digest.state()?.iter().map(|part| part.to_array()).try_collect()?;
        let estimate = |share: f64| {
            let mut asked = ApproxPercentileAccumulator::new(share, DataType::Float64);
            asked.merge_batch(&state).ok()?;
            asked.evaluate().ok()?.try_into().ok()
        };
        Ok((u64::try_from(self.distinct.evaluate()?)?, QUARTILES.map(estimate)))
    }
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
