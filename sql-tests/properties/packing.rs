//! A selection of many columns that is planned as one struct gives what its columns would.

use arrow::datatypes::{DataType, Field};
use marquetry::Session;

use super::random::Dice;
use crate::support::files::{batch, parquet};
use crate::support::place::Place;
use crate::support::{cells, run};

#[tokio::test(flavor = "multi_thread")]
async fn packing_changes_no_answer() {
    let (mut dice, place, session) = (Dice::new(0), Place::local(), Session::new().unwrap());
    for file in 0..3 {
        let held = (0..120).filter(|at| at % 3 != file);
        let fields = held
            .map(|at| {
                Field::new(format!("c{at}"), dice.pick(&[DataType::Int32, DataType::Int64]), true)
            })
            .collect();
        let values = dice.batch(fields, 8);
        let ids = batch(&format!("SELECT value * 3 + {file} AS \"Id\" FROM range(8)")).await;
        let names = [&ids, &values].map(|part| {
            part.schema().fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>()
        });
        let all = names.concat().into_iter().zip([ids.columns(), values.columns()].concat());
        place.write(
            &format!("{file}.parquet"),
            parquet(&arrow::array::RecordBatch::try_from_iter(all).unwrap(), ""),
        );
    }
    session.add_table("t", [place.root()]).unwrap();
    let outputs =
        ["*", "COLUMNS('^c')", "ID, column_vector('^c') AS v", "c7 AS id, COLUMNS('^c.[^7]')"];
    for output in outputs {
        for _ in 0..4 {
            let filter =
                dice.pick(&["", "WHERE C1 > 30", "WHERE id % 2 = 0 AND c5 IS NULL", "WHERE false"]);
            let order = dice.pick(&["c2 DESC, c3, c4", "c2 NULLS FIRST, c3 DESC NULLS LAST, c4"]);
            let limit = dice.pick(&["", "LIMIT 3", "LIMIT 4 OFFSET 2", "LIMIT 0"]);
            let sql = |from: &str| {
                format!(
                    "SELECT {output} FROM {from} {filter} ORDER BY {order}, c5, c6, c8, c9, c10 {limit}"
                )
            };
            let direct = run(&session, &sql("t")).await.unwrap();
            let planned = run(&session, &sql("(SELECT * FROM t)")).await.unwrap();
            assert_eq!(cells(&direct), cells(&planned), "{}", sql("t"));
        }
    }
}
