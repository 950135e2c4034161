//! The memory limit, and the limit on an expression's size.

use std::sync::Arc;

use arrow::array::{DictionaryArray, Int32Array, RecordBatch, StringArray};
use itertools::Itertools;
use marquetry::{Error, Resources, Session, Settings};

use crate::support::command::{fails, marquetry, succeeds};
use crate::support::place::Place;
use crate::support::{cells, files, run};

/// A session in which `t` has 2,000 rows of three texts of 50 kB.
async fn with_long_texts(place: &Place, limit: &str) -> Session {
    let texts = StringArray::from_iter_values(["a", "b", "c"].map(|letter| letter.repeat(50_000)));
    let rows = DictionaryArray::new(
        Int32Array::from_iter_values((0..2000).map(|row| row % 3)),
        Arc::new(texts),
    );
    place
        .put(
            "a.parquet",
            files::parquet(
                &RecordBatch::try_from_iter([("s", Arc::new(rows) as _)]).unwrap(),
                "no_hint",
            ),
        )
        .await;
    let mut resources = Resources::default();
    resources.threads = 2.try_into().ok();
    resources.set_memory_limit(limit).unwrap();
    let session = Session::with(resources.context().unwrap(), Settings::default()).unwrap();
    session.add_table("t", [place.root()]).unwrap();
    session
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_above_the_scan_are_bounded_in_bytes() {
    let place = Place::local();
    let session = with_long_texts(&place, "40MB").await;
    let sorted = run(&session, "SELECT s FROM t ORDER BY s").await.unwrap();
    assert_eq!(sorted.iter().map(RecordBatch::num_rows).sum::<usize>(), 2000);
    assert!(sorted.iter().all(|batch| batch.num_rows() * 50_000 < 2 << 20));
    let groups =
        run(&session, "SELECT count(*) FROM t GROUP BY s || 'x' ORDER BY 1").await.unwrap();
    assert_eq!(cells(&groups), [["666"], ["667"], ["667"]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn scans_count_against_the_limit_and_give_it_back() {
    let place = Place::local();
    let refused = run(&with_long_texts(&place, "100kB").await, "SELECT s FROM t").await;
    assert!(matches!(refused, Err(Error::OutOfMemory)), "{refused:?}");

    let session = with_long_texts(&place, "40MB").await;
    let pool = Arc::clone(&session.context().runtime_env().memory_pool);
    let mut rows = session.sql("SELECT s FROM t LIMIT 1000").await.unwrap();
    futures::StreamExt::next(&mut rows).await.unwrap().unwrap();
    assert!(pool.reserved() >= 150_000);
    drop(rows);
    assert_eq!(pool.reserved(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chunk_is_read_whole_past_a_large_dictionary() {
    let (place, session) = (Place::local(), Session::new().unwrap());
    let rows =
        files::batch("SELECT value AS id, value || repeat('x', 20000) AS s FROM range(600)").await;
    for (name, codec) in [("a", "snappy"), ("b", "zstd(1)")] {
        let how = format!("codec={codec} page_rows=100 dictionary_bytes=5000000");
        place.put(&format!("{name}.parquet"), files::parquet(&rows, &how)).await;
    }
    session.add_table("t", [place.root()]).unwrap();
    for (filter, count) in [
        ("true", "1200"),
        ("id % 97 = 0", "14"),
        ("s LIKE '%99x%'", "12"),
        ("s = '7' || repeat('x', 20000)", "2"),
    ] {
        let sql = format!(
            "SELECT count(*) FILTER (WHERE s = id || repeat('x', 20000)) FROM t WHERE {filter}"
        );
        assert_eq!(cells(&run(&session, &sql).await.unwrap()), [[count]], "{filter}");
    }
}

#[test]
fn spills_leave_no_files_and_a_failure_names_their_folder() {
    let home = tempfile::tempdir().unwrap();
    let sort = |spills: &std::path::Path| {
        let mut command = marquetry(home.path());
        let sql =
            "SELECT repeat(value::VARCHAR, 20) AS s FROM range(400000) ORDER BY s OFFSET 399999";
        command.env("TMPDIR", spills).args([
            "--threads",
            "1",
            "--memory-limit",
            "32MB",
            "--format",
            "csv",
            "-c",
            sql,
        ]);
        command
    };
    let spills = home.path().join("spills");
    let message = fails(&mut sort(&spills), 1);
    assert!(
        message.contains(&format!("cannot spill to {}", spills.display()))
            && message.contains("TMPDIR"),
        "{message}"
    );
    std::fs::create_dir(&spills).unwrap();
    assert!(succeeds(&mut sort(&spills)).ends_with(&format!("s\n{}\n", "9".repeat(100))));
    assert_eq!(std::fs::read_dir(spills).unwrap().count(), 0);
}

#[test]
fn a_long_expression_runs_or_is_refused() {
    let home = tempfile::tempdir().unwrap();
    let with = |terms: usize, term: fn(usize) -> String, operator: &str| {
        let script = home.path().join("long.sql");
        let test = (0..terms).map(term).join(operator);
        std::fs::write(
            &script,
            format!("SELECT count(*) FROM 'sample/events' WHERE ({test}) IS NOT NULL"),
        )
        .unwrap();
        let mut command = marquetry(home.path());
        command.args(["--format", "csv", "-f"]).arg(script);
        command
    };
    assert!(succeeds(&mut with(3000, |n| format!("event_id = {n}"), " OR ")).ends_with("600\n"));
    assert!(succeeds(&mut with(200, |_| "event_id".into(), " + ")).ends_with("600\n"));
    for (terms, operator) in [(50_000, " OR "), (1100, " AND "), (1100, " || "), (50_000, " + ")] {
        assert!(
            fails(&mut with(terms, |_| "event_id".into(), operator), 1)
                .contains("chains more than 1,000 operators")
        );
    }
}
