//! A table's types and rows do not depend on the order of its files.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, TimeUnit};
use datafusion::prelude::SessionConfig;

use super::random::Dice;
use super::{assert_same_rows, context_of, query};
use crate::support::files;
use crate::support::place::Place;

const EVERY_LEAF: &str = "SELECT num, word, seen, nums, geo.lat, geo.lon, geo.path FROM t";

fn number(dice: &mut Dice) -> DataType {
    match dice.below(5) {
        0 => dice.pick(&[Float32, Float64]),
        1 => dice.pick(&[Decimal128(5, 2), Decimal128(12, 0), Decimal128(38, 20)]),
        _ => dice.pick(&[Boolean, Int8, UInt8, Int16, Int32, UInt32, Int64, UInt64]),
    }
}

fn numbers(dice: &mut Dice) -> DataType {
    DataType::new_list(number(dice), dice.one_in(2))
}

/// The fields in any order. Unless they must be `complete`, some are left out or of the null type.
fn drifted(dice: &mut Dice, wanted: Vec<(&str, DataType)>, complete: bool) -> Vec<Field> {
    let mut fields = Vec::new();
    for (name, data_type) in wanted {
        fields.push(match !complete && dice.one_in(8) {
            true => Field::new(name, Null, true),
            false => Field::new(name, data_type, dice.one_in(2)),
        });
    }
    dice.shuffle(&mut fields);
    if !complete {
        let absent = dice.below(3);
        fields.truncate(fields.len() - absent);
    }
    fields
}

/// A `complete` file has every column, and the string that lets all types of `word` merge.
fn file(dice: &mut Dice, complete: bool) -> Vec<u8> {
    let unit = dice.pick(&[TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond]);
    let word = dice.pick(&[Utf8, LargeUtf8, Binary, Int32, Float64, Date32]);
    let geo = vec![("lat", number(dice)), ("lon", number(dice)), ("path", numbers(dice))];
    let columns = vec![
        ("num", number(dice)),
        ("word", if complete { Utf8 } else { word }),
        ("seen", if dice.one_in(4) { Date32 } else { Timestamp(unit, None) }),
        ("nums", numbers(dice)),
        ("geo", Struct(drifted(dice, geo, complete).into())),
    ];
    let fields = drifted(dice, columns, complete);
    let how = dice.pick(&["", "no_hint", "standard"]);
    files::parquet(&dice.batch(fields, 6), how)
}

/// A field's type. Fields stand in the order first seen, so here they are sorted.
fn outline(field: &Field) -> String {
    let data_type = match field.data_type() {
        Struct(fields) => {
            let mut inner: Vec<_> = fields.iter().map(|field| outline(field)).collect();
            inner.sort();
            format!("({})", inner.join(", "))
        }
        other => other.to_string(),
    };
    format!("{} {data_type}{}", field.name(), if field.is_nullable() { "" } else { " NOT NULL" })
}

#[tokio::test]
async fn merging_does_not_depend_on_file_order() {
    for seed in 0..20 {
        let mut dice = Dice::new(seed);
        let count = 2 + dice.below(4);
        let mut contents: Vec<_> = (0..count).map(|at| file(&mut dice, at == 0)).collect();
        let mut outcomes = Vec::new();
        for round in 0..3 {
            let place = Place::local();
            for (at, bytes) in contents.iter().enumerate() {
                place.write(&format!("part-{at}.parquet"), bytes);
            }
            let context = context_of(&place, SessionConfig::new().with_target_partitions(1)).await;
            let schema = context.table_provider("t").await.unwrap().schema();
            let types = outline(&Field::new_struct("t", schema.fields().clone(), false));
            outcomes.push((types, query(&context, EVERY_LEAF).await));
            match round {
                0 => contents.reverse(),
                _ => dice.shuffle(&mut contents),
            }
        }
        let (first_types, first_rows) = &outcomes[0];
        for (types, rows) in &outcomes[1..] {
            assert_eq!(types, first_types, "seed {seed}");
            assert_same_rows(rows, first_rows, &format!("seed {seed}"));
        }
    }
}
