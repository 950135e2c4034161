//! Any columns and fields, read through a narrowed footer, are what the whole footer gives.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::{concat_batches, is_null, nullif};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Field, TimeUnit};
use bytes::Bytes;
use marquetry::Session;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::assert_same_rows;
use super::random::Dice;
use crate::support::place::Place;
use crate::support::{files, run};

/// A field that is nested up to `depth` deep.
fn field(dice: &mut Dice, name: &str, depth: usize) -> Field {
    let nullable = !dice.one_in(3);
    match if depth == 0 { None } else { Some(dice.below(8)) } {
        Some(0 | 1) => {
            let count = 1 + dice.below(3);
            let fields: Vec<_> =
                (0..count).map(|at| field(dice, &format!("f{at}"), depth - 1)).collect();
            Field::new_struct(name, fields, nullable)
        }
        Some(2) => Field::new_list(name, field(dice, "item", depth - 1), nullable),
        Some(3) => {
            let (key, value) = (Field::new("key", Utf8, false), field(dice, "value", depth - 1));
            Field::new_map(name, "entries", key, value, false, nullable)
        }
        _ => {
            let (decimal, time) = (Decimal128(22, 2), Timestamp(TimeUnit::Microsecond, None));
            let leaves =
                [Boolean, Int8, UInt32, Int64, Float64, Utf8, Binary, Date32, decimal, time];
            Field::new(name, dice.pick(&leaves), nullable)
        }
    }
}

/// Adds `array` and every struct field within it, each under its name in SQL.
fn gather(name: String, array: ArrayRef, found: &mut Vec<(String, ArrayRef)>) {
    if let Some(parent) = array.as_struct_opt() {
        // Even a required field is NULL where its struct is.
        let absent = is_null(parent).unwrap();
        for (field, child) in parent.fields().iter().zip(parent.columns()) {
            gather(format!("{name}.{}", field.name()), nullif(child, &absent).unwrap(), found);
        }
    }
    found.push((name, array));
}

/// All that a query can name, as the parquet crate reads it.
fn read_whole(file: Vec<u8>) -> Vec<(String, ArrayRef)> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(file)).unwrap();
    assert!(builder.parquet_schema().num_columns() > 64 && builder.metadata().num_row_groups() > 1);
    let batches: Vec<RecordBatch> = builder.build().unwrap().map(Result::unwrap).collect();
    let whole = concat_batches(&batches[0].schema(), &batches).unwrap();
    let mut found = Vec::new();
    for (field, column) in whole.schema_ref().fields().iter().zip(whole.columns()) {
        gather(field.name().clone(), column.clone(), &mut found);
    }
    found
}

#[tokio::test]
async fn a_narrowed_footer_reads_what_the_whole_one_does() {
    for seed in 0..6 {
        let mut dice = Dice::new(seed);
        let count = 65 + dice.below(30);
        let fields = (0..count).map(|at| field(&mut dice, &format!("c{at}"), 3)).collect();
        let group_rows = dice.within(11..25);
        let style = dice.pick(&["", "no_hint", "v2 plain", "standard", "statistics=none"]);
        let file =
            files::parquet(&dice.batch(fields, 40), &format!("group_rows={group_rows} {style}"));
        let (place, session) = (Place::local(), Session::new().unwrap());
        place.write("wide.parquet", &file);
        session.add_table("t", [place.root()]).unwrap();

        let mut readable = read_whole(file);
        for size in [1, 1, 2, 3, 5, 8, 20, 50] {
            dice.shuffle(&mut readable);
            let chosen = &readable[..size];
            let items: Vec<_> = chosen
                .iter()
                .enumerate()
                .map(|(at, (name, _))| format!("{name} AS a{at}"))
                .collect();
            let sql = format!("SELECT {} FROM t", items.join(", "));
            let case = format!("seed {seed}: {sql}");
            let got = run(&session, &sql).await.unwrap_or_else(|error| panic!("{case}: {error}"));
            let expected = RecordBatch::try_from_iter(chosen.iter().cloned()).unwrap();
            assert_same_rows(&got, &[expected], &case);
        }
    }
}
