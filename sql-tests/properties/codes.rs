//! Working on dictionaries and pages never changes an answer: a query gives what it does in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, StructArray, new_null_array};
use arrow::compute::{cast, is_null, nullif};
use arrow::datatypes::{DataType, Field};
use datafusion::datasource::MemTable;
use datafusion::prelude::{SessionConfig, SessionContext};

use super::random::Dice;
use super::{assert_same_rows, context_of, query};
use crate::support::place::Place;
use crate::support::{cells, files};

const KEYS: [&str; 7] = ["few", "s.inner", "many", "small", "wide", "day", "small % 3"];

/// Writes file number `at`, and gives its rows as the table should.
fn write_file(dice: &mut Dice, place: &Place, at: usize) -> RecordBatch {
    let rows = if at == 3 { 50 } else { 12_000 + dice.below(3000) };
    let null_odds = dice.pick(&[usize::MAX >> 1, 9, 9, 2]);
    let mut numbers = |low: i64, high: i64| -> Int64Array {
        (0..rows).map(|_| (!dice.one_in(null_odds)).then(|| dice.within(low..high))).collect()
    };
    let text = |numbers: Int64Array| -> ArrayRef {
        let word =
            |n: i64| format!("{}{n}{}", "x".repeat(n as usize % 3 * 70), ["", "é"][n as usize % 2]);
        Arc::new(numbers.iter().map(|number| number.map(word)).collect::<StringArray>())
    };
    let shift = at as i64 * 7;
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("few", text(numbers(shift, shift + 12))),
        ("many", text(numbers(0, 3000))),
        ("small", Arc::new(numbers(-40 - shift, 40))),
        ("wide", Arc::new(numbers(0, [50, 1 << 40][at % 2]))),
        ("day", cast(&numbers(19_000, 19_030), &DataType::Date32).unwrap()),
        ("n", Arc::new(numbers(0, 1000))),
        ("id", Arc::new(Int64Array::from_iter_values((0..rows).map(|row| (row * 8 + at) as i64)))),
    ];
    let inner = Field::new("inner", DataType::Utf8, true);
    let absent = is_null(&numbers(0, 1)).unwrap();
    let words = nullif(&text(numbers(0, 9)), &absent).unwrap();
    let nulls = Some((!absent.values()).into());
    columns.push(("s", Arc::new(StructArray::new(vec![inner].into(), vec![words], nulls))));
    let batch = |columns: &[(&str, ArrayRef)]| {
        let nullable = columns.iter().map(|(name, array)| (*name, Arc::clone(array), true));
        RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
    };
    let absent = usize::from(at == 2);
    let how = [
        dice.pick(&["", "", "plain", "dictionary_bytes=20000"]),
        dice.pick(&["", "v2"]),
        dice.pick(&["", "codec=zstd(1)"]),
        dice.pick(&["page_rows=700", "page_rows=5000"]),
    ];
    let how = if at == 0 { "page_rows=700".to_owned() } else { how.join(" ") };
    place.write(&format!("{at}.parquet"), files::parquet(&batch(&columns[absent..]), &how));
    columns[..absent].fill(("few", new_null_array(&DataType::Utf8, rows)));
    batch(&columns)
}

fn filter(dice: &mut Dice) -> String {
    let (column, not) = (dice.pick(&["few", "many", "s.inner"]), dice.pick(&["", "", "NOT "]));
    let number = dice.within(0..30);
    match dice.below(11) {
        8 => format!("{column} = '{}'", number * 6),
        9 => format!("id IN ({}, {})", dice.within(0..90_000), dice.within(0..90_000)),
        10 => format!("wide = {number}"),
        0..=2 => format!("{column} {not}LIKE '%{}%'", dice.pick(&["1", "x2", "1é", "777", "zz"])),
        3 => format!("{column} {not}IN ('0', '6', '12', '{number}')"),
        4 => format!("{column} IS {not}NULL"),
        5 => format!("coalesce(length({column}), 0) < {}", dice.pick(&[1, 3, 100])),
        6 => format!("({column} > '{number}' OR n < 20)"),
        _ => format!("n = {number}"),
    }
}

fn statement(dice: &mut Dice) -> String {
    let filters: Vec<_> = (0..dice.below(3)).map(|_| format!(" AND {}", filter(dice))).collect();
    let from = format!("t WHERE true{}", filters.concat());
    let (key, other) = (dice.pick(&KEYS), dice.pick(&KEYS));
    match dice.below(6) {
        5 => format!("SELECT few, s, id FROM {from} ORDER BY {key} DESC, n, id LIMIT 5"),
        0 => format!(
            "SELECT count(*), sum(n), count(day), count(s.inner) FROM {from} AND {}",
            filter(dice)
        ),
        1 => format!("SELECT few, many, n FROM {from} AND small = 3 AND n < 200"),
        2 => format!(
            "SELECT {key} AS a, {other} AS b, count(*) FROM {from} AND n < 99 GROUP BY 1, 2"
        ),
        3 => format!(
            "SELECT {key}, count(few), max(n) FILTER (WHERE n % 2 = 0) FROM {from} GROUP BY 1"
        ),
        _ => format!("SELECT {key}, sum(n), count(small), avg(n) FROM {from} GROUP BY 1"),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_query_on_codes_equals_the_query_in_memory() {
    for seed in 0..3 {
        let (mut dice, place) = (Dice::new(seed), Place::local());
        let stacked: Vec<_> = (0..5).map(|at| write_file(&mut dice, &place, at)).collect();
        let in_memory = SessionContext::new();
        let table = MemTable::try_new(stacked[0].schema(), vec![stacked]).unwrap();
        in_memory.register_table("t", Arc::new(table)).unwrap();
        let config = SessionConfig::new().with_batch_size(4096).with_target_partitions(2);
        let context = context_of(&place, config).await;

        let plan = query(&context, "EXPLAIN SELECT few, small, sum(n) FROM t GROUP BY ALL").await;
        assert!(cells(&plan).concat().concat().contains("GroupByCodes"));
        let plan = query(&context, "EXPLAIN ANALYZE SELECT * FROM t WHERE many = '4'").await;
        assert!(!cells(&plan).concat().concat().contains("rows_pruned_by_search=0"));
        for sql in (0..20).map(|_| statement(&mut dice)) {
            let (got, expected) = (query(&context, &sql).await, query(&in_memory, &sql).await);
            assert_same_rows(&got, &expected, &format!("seed {seed}: {sql}"));
        }
    }
}
