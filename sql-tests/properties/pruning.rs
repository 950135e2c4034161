//! Skipping never changes an answer: a query gives what it does on the files stacked in memory.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Float64Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray,
    new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Int64Type, TimeUnit};
use datafusion::datasource::MemTable;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};

use super::random::Dice;
use super::{assert_same_rows, context_with, query};
use crate::support::files;
use crate::support::place::Place;

const SCALARS: [&str; 10] = ["id", "k", "i", "i", "f", "f", "s", "d", "w", "st.a"];

/// Each way to skip, and a filter for which the first file makes sure of it.
const SKIPS: [(&str, &str); 4] = [
    ("files_pruned_by_path", "k = 0"),
    ("row_groups_pruned_by_statistics", "i > 150"),
    ("row_groups_pruned_by_bloom_filter", "i IN (11, 51, 151)"),
    ("rows_pruned_by_page_index", "i = 50"),
];

/// The types that files have for each column. The first is the table's.
fn columns() -> Vec<(&'static str, Vec<DataType>)> {
    let around = |inner| Struct(vec![Field::new("a", inner, true)].into());
    let time = |unit| Timestamp(unit, None);
    vec![
        ("i", vec![Int64, Int32, Int16]),
        ("f", vec![Float64, Float32, Int32]),
        ("s", vec![Utf8, LargeUtf8, Int64]),
        ("d", vec![Decimal128(24, 2), Decimal128(6, 1), Int32]),
        ("w", vec![time(TimeUnit::Microsecond), time(TimeUnit::Millisecond), Date32]),
        ("st", vec![around(Int64), around(Int16)]),
        ("l", vec![DataType::new_list(Int64, true)]),
    ]
}

/// Even numbers from `least` on, so that odd ones are left to bloom filters. NULLs come in stretches.
fn numbers(dice: &mut Dice, rows: i64, least: i64, tidy: bool) -> Int64Array {
    let sorted = tidy || !dice.one_in(5);
    let null_odds = if tidy { 0 } else { dice.pick(&[0, 0, 1, 10]) };
    let number = |row: i64| {
        let step = if sorted { row * 100 / rows } else { dice.within(0..100) };
        let is_absent = null_odds > 0 && row / 250 % 3 == 0 && dice.one_in(null_odds);
        (!is_absent).then_some(least + 2 * step)
    };
    (0..rows).map(number).collect()
}

fn stored_as(dice: &mut Dice, numbers: &Int64Array, data_type: &DataType) -> ArrayRef {
    let values: ArrayRef = match data_type {
        Float32 | Float64 => {
            let mut float = |number: i64| if dice.one_in(400) { f64::NAN } else { number as f64 };
            Arc::new(numbers.iter().map(|number| number.map(&mut float)).collect::<Float64Array>())
        }
        Utf8 | LargeUtf8 => {
            let text =
                |number: i64| format!("{number}{}", if number % 3 == 0 { "ééé" } else { "" });
            Arc::new(numbers.iter().map(|number| number.map(text)).collect::<StringArray>())
        }
        Timestamp(..) => cast(numbers, &Date32).unwrap(),
        Struct(fields) => {
            let inner = stored_as(dice, numbers, fields[0].data_type());
            Arc::new(StructArray::new(fields.clone(), vec![inner], numbers.nulls().cloned()))
        }
        List(_) => {
            let list = |number: i64| vec![Some(number); number.rem_euclid(3) as usize];
            let lists = numbers.iter().map(|number| number.map(list));
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))
        }
        _ => Arc::new(numbers.clone()),
    };
    cast(&values, data_type).unwrap()
}

fn batch_of(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    let nullable = columns.into_iter().map(|(name, array)| (name, array, true));
    RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
}

/// Writes file number `at`, and gives its rows as the table should. The first file has every column
/// in the table's type, and every index.
fn write_file(dice: &mut Dice, place: &Place, at: i64) -> RecordBatch {
    let is_first = at == 0;
    let rows = if is_first { 2400 } else { dice.pick(&[3, 100, 300, 1100, 2100]) };
    let least = if is_first { 0 } else { 2 * dice.within(-50..50) };
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values((0..rows).map(|row| row * 8 + at)));
    let (mut stored, mut merged) = (vec![("id", Arc::clone(&ids))], vec![("id", ids)]);
    for (name, types) in columns() {
        if !is_first && dice.one_in(5) {
            merged.push((name, new_null_array(&types[0], rows as usize)));
            continue;
        }
        let data_type = if is_first { types[0].clone() } else { dice.pick(&types) };
        let values = numbers(dice, rows, least, is_first);
        let array = stored_as(dice, &values, &data_type);
        merged.push((name, cast(&array, &types[0]).unwrap()));
        stored.push((name, array));
    }

    let key = if is_first { Some(0) } else { dice.pick(&[Some(1_i64), Some(2), Some(10), None]) };
    merged.push(("k", Arc::new(Int64Array::from(vec![key; rows as usize]))));
    let folder = key.map_or_else(|| "plain".to_owned(), |key| format!("k={key}"));
    let how = [
        dice.pick(&["group_rows=90", "group_rows=1000", "group_rows=5000"]),
        dice.pick(&["", "truncate=2", "truncate=4", "statistics=chunk", "statistics=none"]),
        dice.pick(&["", "bloom", "plain", "v2"]),
    ];
    let how = if is_first { "group_rows=1200 bloom".to_owned() } else { how.join(" ") };
    let file = files::parquet(&batch_of(stored), &format!("page_rows=100 {how}"));
    place.write(&format!("{folder}/part-{at}.parquet"), file);
    batch_of(merged)
}

fn literal(dice: &mut Dice, column: &str) -> String {
    let number = dice.within(-60..240);
    match column {
        "id" => (number * 80).to_string(),
        "k" => number.rem_euclid(4).to_string(),
        "f" if dice.one_in(5) => "CAST('NaN' AS DOUBLE)".to_owned(),
        "f" => format!("{number}.{}", dice.pick(&[0, 0, 5])),
        "s" => format!("'{number}{}'", dice.pick(&["", "", "é", "ééé"])),
        "w" => format!("TIMESTAMP '1970-0{}-{} 00:00:00'", dice.within(1..8), dice.within(10..29)),
        _ => number.to_string(),
    }
}

fn filter(dice: &mut Dice, depth: usize) -> String {
    let name = dice.pick(&SCALARS);
    let not = dice.pick(&["", "", "NOT "]);
    match dice.below(12) {
        0..=3 if depth > 0 => {
            let (left, right) = (filter(dice, depth - 1), filter(dice, depth - 1));
            format!("{not}({left} {} {right})", dice.pick(&["AND", "OR"]))
        }
        4 => format!("{name} IS {not}NULL"),
        5 => {
            let items: Vec<_> = (0..5).map(|_| literal(dice, name)).collect();
            format!("{name} {not}IN ({})", items.join(", "))
        }
        6 => format!("s {not}LIKE '{}%'", dice.within(1..20)),
        7 => {
            let value =
                dice.pick(&["-i", "coalesce(i, 0)", "CAST(d AS INT)", "TRY_CAST(s AS INT)"]);
            format!("{value} < {}", literal(dice, "i"))
        }
        _ => {
            let operator = dice.pick(&["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"]);
            format!("({name} {operator} {})", literal(dice, name))
        }
    }
}

fn statement(dice: &mut Dice) -> String {
    let (one, other, test) = (dice.pick(&SCALARS), dice.pick(&SCALARS), filter(dice, 2));
    let from = if dice.one_in(2) { "t".to_owned() } else { format!("t WHERE {test}") };
    let order = dice.pick(&["ASC", "DESC", "ASC NULLS FIRST", "DESC NULLS LAST"]);
    match dice.below(7) {
        0 => format!("SELECT {one} AS x FROM {from} ORDER BY x {order} LIMIT 7"),
        1 => format!("SELECT id, {one} AS x FROM {from} ORDER BY x {order}, id LIMIT 7"),
        2 => format!("SELECT min({one}), max({other}) FROM {from}"),
        3 => format!("SELECT min({one}), max({one}), count({other}), count(*) FROM {from}"),
        // So few rows pass that the other columns are decoded late.
        4 => format!("SELECT * FROM t WHERE {test} AND id % 37 = 0"),
        _ => format!("SELECT count(*), sum(id), count({one}) FROM t WHERE {test}"),
    }
}

fn metric(plan: &Arc<dyn ExecutionPlan>, name: &str) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.sum_by_name(name));
    let below: usize = plan.children().into_iter().map(|child| metric(child, name)).sum();
    below + own.map_or(0, |value| value.as_usize())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_pruned_query_equals_the_query_in_memory() {
    let mut skipped = [0_usize; SKIPS.len()];
    for seed in 0..4 {
        let (mut dice, place) = (Dice::new(seed), Place::local());
        let stacked: Vec<_> = (0..5).map(|at| write_file(&mut dice, &place, at)).collect();
        let in_memory =
            SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        let table = MemTable::try_new(stacked[0].schema(), vec![stacked]).unwrap();
        in_memory.register_table("t", Arc::new(table)).unwrap();
        let threads = 1 + usize::from(seed % 2);
        let config = SessionConfig::new().with_batch_size(256).with_target_partitions(threads);
        let context = context_with(&place, config, &[("types", "s VARCHAR")]).await;

        let mut statements: Vec<_> = (0..18).map(|_| statement(&mut dice)).collect();
        if seed == 0 {
            statements.extend(SKIPS.map(|(_, test)| format!("SELECT id, l FROM t WHERE {test}")));
        }
        for sql in statements {
            let case = format!("seed {seed}: {sql}");
            let frame = context.sql(&sql).await.expect(&case);
            let plan = frame.create_physical_plan().await.expect(&case);
            let got = collect(Arc::clone(&plan), context.task_ctx()).await.expect(&case);
            assert_same_rows(&got, &query(&in_memory, &sql).await, &case);
            for (total, (name, _)) in skipped.iter_mut().zip(SKIPS) {
                *total += metric(&plan, name);
            }
        }
    }
    for (total, (name, _)) in skipped.into_iter().zip(SKIPS) {
        assert!(total > 0, "no query had any {name}");
    }
}
