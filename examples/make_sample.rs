//! Writes `sample/events`: six daily drops of made-up events, whose schema drifts.
//!
//! Run it from the repository's root with `cargo run --example make_sample`.

use std::error::Error;
use std::fs::{self, File};
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;

const ROWS: i32 = 100;
const COUNTRIES: [&str; 5] = ["Brazil", "India", "Japan", "Kenya", "Norway"];

/// Numbers below `limit` that look random, and are the same in every run.
fn scatter(day: i32, salt: i32, limit: i32) -> impl Iterator<Item = i32> {
    let hash = move |row: i32| xxhash_rust::xxh3::xxh3_64(&[day, salt, row].map(|part| part as u8));
    (0..ROWS).map(move |row| (hash(row) % limit as u64) as i32)
}

fn drop_of(day: i32) -> Result<RecordBatch, Box<dyn Error>> {
    let ids = (0..ROWS).map(|row| (day - 1) * ROWS + row);
    let countries = scatter(day, 1, 5).map(|at| COUNTRIES[at as usize]);
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        // The ids outgrow 32 bits on the third day.
        match day {
            ..3 => ("event_id", Arc::new(Int32Array::from_iter_values(ids))),
            _ => (
                "event_id",
                Arc::new(Int64Array::from_iter_values(ids.map(|id| i64::from(id) + (1 << 32)))),
            ),
        },
        (
            if day < 3 { "user" } else { "user_id" },
            Arc::new(Int32Array::from_iter_values(scatter(day, 2, 50))),
        ),
        (
            if day == 2 { "Country" } else { "country" },
            Arc::new(StringArray::from_iter_values(countries)),
        ),
        match day {
            ..5 => ("amount", Arc::new(Int32Array::from_iter_values(scatter(day, 3, 100)))),
            _ => (
                "amount",
                Arc::new(Float64Array::from_iter_values(
                    scatter(day, 3, 400).map(|quarters| f64::from(quarters) / 4.0),
                )),
            ),
        },
    ];
    if day >= 4 {
        columns.push(("clicks", Arc::new(Int32Array::from_iter_values(scatter(day, 4, 9)))));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    for day in 1..=6 {
        let folder = format!("sample/events/day=2024-03-{day:02}");
        fs::create_dir_all(&folder)?;
        let batch = drop_of(day)?;
        let mut writer = ArrowWriter::try_new(
            File::create(format!("{folder}/part-0.parquet"))?,
            batch.schema(),
            None,
        )?;
        writer.write(&batch)?;
        writer.close()?;
    }
    Ok(())
}
