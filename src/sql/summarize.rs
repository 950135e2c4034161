//! `SUMMARIZE`: a row of statistics for each column, in one pass whose cost is linear in the width.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, RecordBatch};
use arrow::compute::{cast, filter, is_not_null};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::functions_aggregate::approx_percentile_cont::ApproxPercentileAccumulator;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;
use futures::TryStreamExt;
use rayon::prelude::*;

use crate::batches::{batch, numbers, texts};
use crate::error::Result;
use crate::schema::type_name;

/// Distinct values are counted exactly up to this many, and estimated to about 3% beyond.
const SKETCH: usize = 1024;

/// The query that a `SUMMARIZE` statement is about.
pub(super) fn subject(sql: &str) -> Option<String> {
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
struct Tally {
    values: u64,
    extremes: Option<(MinAccumulator, MaxAccumulator)>,
    /// The least hashes seen.
    sketch: BTreeSet<u64>,
    numbers: Option<Moments>,
}

struct Moments {
    mean: f64,
    squares: f64,
    digest: ApproxPercentileAccumulator,
}

impl Tally {
    fn add(&mut self, column: &ArrayRef) -> Result<()> {
        if column.logical_null_count() == column.len() {
            return Ok(());
        }
        let values = filter(column, &is_not_null(column)?)?;
        let (data_type, before) = (values.data_type(), self.values as f64);
        self.values += values.len() as u64;
        if !data_type.is_nested() {
            let fresh = (MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?);
            let (min, max) = self.extremes.get_or_insert(fresh);
            min.update_batch(std::slice::from_ref(&values))?;
            max.update_batch(std::slice::from_ref(&values))?;
        }
        let mut hashes = vec![0; values.len()];
        create_hashes([&values], &RandomState::default(), &mut hashes)?;
        let mut limit = self.threshold();
        for hash in hashes.iter().map(|hash| xxhash_rust::xxh3::xxh3_64(&hash.to_le_bytes())) {
            if hash < limit && self.sketch.insert(hash) && self.sketch.len() > SKETCH {
                self.sketch.pop_last();
                limit = self.threshold();
            }
        }
        if data_type.is_numeric() {
            let floats = cast(&values, &DataType::Float64)?;
            let digest = || ApproxPercentileAccumulator::new(0.5, DataType::Float64);
            let moments = self.numbers.get_or_insert_with(|| Moments {
                mean: 0.0,
                squares: 0.0,
                digest: digest(),
            });
            let list =
                arrow::array::AsArray::as_primitive::<arrow::datatypes::Float64Type>(&floats)
                    .values();
            let (added, all) = (list.len() as f64, self.values as f64);
            let mean = list.iter().sum::<f64>() / added;
            let shift = mean - moments.mean;
            moments.squares += list.iter().map(|value| (value - mean).powi(2)).sum::<f64>()
                + shift * shift * before * added / all;
            moments.mean += shift * added / all;
            let finite: Float64Array =
                list.iter().copied().filter(|value| value.is_finite()).map(Some).collect();
            moments.digest.update_batch(&[Arc::new(finite) as _])?;
        }
        Ok(())
    }

    fn threshold(&self) -> u64 {
        self.sketch.last().copied().filter(|_| self.sketch.len() >= SKETCH).unwrap_or(u64::MAX)
    }

    fn distinct(&self) -> u64 {
        let estimate = self.sketch.len() as f64 * (u64::MAX as f64 / self.threshold() as f64);
        (estimate as u64).min(self.values)
    }

    fn extreme(&mut self, greatest: bool) -> Option<String> {
        let (min, max) = self.extremes.as_mut()?;
        let value = if greatest { max.evaluate() } else { min.evaluate() };
        array_value_to_string(&value.ok()?.to_array().ok()?, 0).ok()
    }

    fn quantile(&mut self, share: f64) -> Option<f64> {
        let state = self.numbers.as_mut()?.digest.state().ok()?;
        let mut asked = ApproxPercentileAccumulator::new(share, DataType::Float64);
        asked
            .merge_batch(
                &state.iter().map(|part| part.to_array().ok()).collect::<Option<Vec<_>>>()?,
            )
            .ok()?;
        asked.evaluate().ok()?.try_into().ok()
    }
}

pub(super) async fn summarize(mut rows: SendableRecordBatchStream) -> Result<RecordBatch> {
    let schema = rows.schema();
    let mut tallies: Vec<Tally> = schema.fields().iter().map(|_| Tally::default()).collect();
    let mut count = 0;
    while let Some(batch) = rows.try_next().await? {
        count += batch.num_rows() as u64;
        tallies
            .par_iter_mut()
            .zip(batch.columns())
            .try_for_each(|(tally, column)| tally.add(column))?;
    }
    let [min, max] = [false, true]
        .map(|greatest| texts(tallies.iter_mut().map(|tally| tally.extreme(greatest))));
    let distinct = numbers(tallies.iter().map(|tally| Some(tally.distinct())));
    let mut floats = |of: &dyn Fn(&mut Tally) -> Option<f64>| {
        Arc::new(tallies.iter_mut().map(of).collect::<Float64Array>()) as ArrayRef
    };
    batch([
        ("column_name", texts(schema.fields().iter().map(|field| Some(field.name())))),
        (
            "column_type",
            texts(schema.fields().iter().map(|field| Some(type_name(field.data_type())))),
        ),
        ("min", min),
        ("max", max),
        ("approx_unique", distinct),
        ("avg", floats(&|tally| Some(tally.numbers.as_ref()?.mean))),
        (
            "std",
            floats(&|tally| {
                Some((tally.numbers.as_ref()?.squares / (tally.values as f64 - 1.0)).sqrt())
                    .filter(|_| tally.values > 1)
            }),
        ),
        ("q25", floats(&|tally| tally.quantile(0.25))),
        ("q50", floats(&|tally| tally.quantile(0.5))),
        ("q75", floats(&|tally| tally.quantile(0.75))),
        ("count", numbers(schema.fields().iter().map(|_| Some(count)))),
        (
            "null_percentage",
            floats(&|tally| {
                (count > 0).then(|| {
                    (10_000.0 * (count - tally.values) as f64 / count as f64).round() / 100.0
                })
            }),
        ),
    ])
}
