//! marquetry inside an application's own context.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::SchemaProvider;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext, col, lit};
use futures::TryStreamExt;
use itertools::Itertools;
use marquetry::{Error, Extension, MergedTable, Session, SessionStateBuilderExt};

use crate::support::place::Place;
use crate::support::{cells, files};

async fn put(place: &Place, path: &str, rows: &str) {
    place.put(path, files::parquet(&files::batch(rows).await, "")).await;
}

async fn answer(context: &SessionContext, sql: &str) -> Result<String, Error> {
    let batches = context.sql(sql).await?.collect().await?;
    Ok(cells(&batches).iter().map(|row| row.join(" ")).join(", "))
}

/// All that the application can see of its own things.
async fn own_things(context: &SessionContext, statements: &[&str]) -> Vec<String> {
    let mut seen = vec![format!("{:?}", context.state().config_options()), context.session_id()];
    for sql in statements {
        seen.push(answer(context, sql).await.unwrap());
    }
    seen
}

#[tokio::test]
async fn register_leaves_the_applications_own_things_as_they_were() {
    let unrelated = [
        "SELECT x + 1, sum(x) OVER () FROM own ORDER BY x",
        "EXPLAIN SELECT sum(a.x * 2), length([1, 2]) FROM own a LEFT JOIN own b ON a.x = b.x WHERE a.x NOT IN (1, NULL)",
        "EXPLAIN SELECT x FROM own ORDER BY x LIMIT 1",
        "EXECUTE twice(4)",
    ];
    for has_prepared in [false, true] {
        let context = SessionContext::new_with_config(SessionConfig::new().with_batch_size(7));
        answer(
            &context,
            "CREATE TABLE own AS SELECT * FROM (VALUES (1), (9223372036854775807)) t(x)",
        )
        .await
        .unwrap();
        answer(&context, "SET timezone = 'Asia/Tokyo'").await.unwrap();
        if has_prepared {
            answer(&context, "PREPARE twice(BIGINT) AS SELECT $1 * 2").await.unwrap();
        }
        let statements = &unrelated[..3 + usize::from(has_prepared)];
        let before = own_things(&context, statements).await;
        marquetry::register(&context).unwrap();
        assert_eq!(own_things(&context, statements).await, before);

        let wraps = answer(&context, "SELECT event_id + x FROM 'sample/events', own").await;
        assert!(matches!(wraps, Err(Error::Overflow { .. })), "{wraps:?}");
        // Physical rules go in wherever that loses nothing.
        let plan = answer(&context, "EXPLAIN SELECT event_id FROM 'sample/events'").await.unwrap();
        assert!(has_prepared || plan.contains("file_groups={1 group"), "{plan}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_registered_or_built_context_keeps_file_order() {
    let place = Place::local();
    for file in 0..40 {
        put(&place, &format!("{file:02}.parquet"), &format!("SELECT {file} AS n")).await;
    }
    let config = SessionConfig::new().with_target_partitions(4);
    let built = SessionStateBuilder::new_with_default_features()
        .with_config(config.clone())
        .with_marquetry(&Extension::default());
    let registered = SessionContext::new_with_config(config);
    marquetry::register(&registered).unwrap();
    for context in [registered, built.unwrap().build().into()] {
        let rows = answer(&context, &format!("SELECT n + 1 FROM '{}'", place.root())).await;
        assert_eq!(rows.unwrap(), (1..=40).join(", "));
    }
}

#[tokio::test]
async fn a_live_table_follows_its_folder_and_a_statement_sees_it_once() {
    let (place, context) = (Place::local(), SessionContext::new());
    marquetry::register(&context).unwrap();
    put(&place, "a.parquet", "SELECT 1 AS x").await;
    context
        .register_table(
            "t",
            Arc::new(MergedTable::builder(place.root()).build_live().await.unwrap()),
        )
        .unwrap();
    let earlier = context.table("t").await.unwrap();
    put(&place, "b.parquet", "SELECT 2 AS x").await;
    let later = context.table("t").await.unwrap();
    assert_eq!(
        (earlier.clone().count().await.unwrap(), later.clone().count().await.unwrap()),
        (1, 2)
    );
    assert_eq!(earlier.union(later).unwrap().count().await.unwrap(), 4);

    // A failure does not outlast its cause.
    for name in ["a.parquet", "b.parquet"] {
        place.remove(name).await;
    }
    assert!(matches!(answer(&context, "SELECT x FROM t").await, Err(Error::NoFiles { .. })));
    put(&place, "c.parquet", "SELECT 3 AS x, 4 AS added").await;
    assert_eq!(answer(&context, "SELECT x, added FROM t").await.unwrap(), "3 4");
}

#[tokio::test]
async fn a_folder_schema_has_a_table_for_each_folder_and_file() {
    let (place, context) = (Place::local(), SessionContext::new());
    for path in ["Events/a.parquet", "users.snappy.parquet", "_staging/a.parquet"] {
        put(&place, path, "SELECT 1 AS x").await;
    }
    place.put("notes.txt", b"no table".to_vec()).await;
    let lake = Arc::new(MergedTable::builder(place.root()).build_folder_schema().await.unwrap());
    context.catalog("datafusion").unwrap().register_schema("lake", lake.clone()).unwrap();
    assert_eq!(lake.table_names(), ["Events", "users"]);
    put(&place, "later/a.parquet", "SELECT 5 AS x").await;
    let sum =
        answer(&context, "SELECT e.x + u.x + l.x FROM lake.events e, lake.users u, lake.later l")
            .await;
    assert_eq!(sum.unwrap(), "7");
    assert!(lake.table("../later").await.unwrap().is_none());
}

#[tokio::test]
async fn a_builder_takes_a_schema_and_an_order() {
    let (place, context) = (Place::local(), SessionContext::new());
    put(&place, "a.parquet", "SELECT * FROM (VALUES (9, 'x'), (5, 'x')) t(n, extra)").await;
    put(&place, "b.parquet", "SELECT * FROM (VALUES (7), (1)) t(n)").await;
    let schema = Schema::new(vec![
        Field::new("absent", DataType::Utf8, true),
        Field::new("n", DataType::Int16, true),
    ]);
    let table = MergedTable::builder(place.root())
        .schema(&schema)
        .sorted_by("N", SortOptions::default().desc());
    context.register_table("t", Arc::new(table.build().await.unwrap())).unwrap();
    let sql = "SELECT *, arrow_typeof(n) FROM t ORDER BY n DESC";
    assert_eq!(
        answer(&context, sql).await.unwrap(),
        [9, 7, 5, 1].map(|n| format!("NULL {n} Int16")).join(", ")
    );
    let plan = answer(&context, &format!("EXPLAIN {sql}")).await.unwrap();
    assert!(plan.contains("CheckOrder") && !plan.contains("SortExec"), "{plan}");

    let rising = MergedTable::builder(place.root()).sorted_by("n", SortOptions::default());
    context.register_table("rising", Arc::new(rising.build().await.unwrap())).unwrap();
    let refused = answer(&context, "SELECT n FROM rising ORDER BY n NULLS FIRST").await;
    assert!(
        matches!(&refused, Err(Error::Unsorted { file, .. }) if file.ends_with(".parquet")),
        "{refused:?}"
    );

    let unknown =
        MergedTable::builder(place.root()).sorted_by("m", SortOptions::default()).build().await;
    assert!(matches!(unknown, Err(Error::UnknownColumn { .. })));
}

#[tokio::test]
async fn a_session_takes_parameters_and_gives_frames() {
    let (place, session) = (Place::local(), Session::new().unwrap());
    put(&place, "t/a.parquet", "SELECT * FROM (VALUES (1, 'a'), (2, 'it''s')) t(\"Id\", name)")
        .await;
    session.add_table("t", [format!("{}/t", place.root())]).unwrap();
    let copy =
        format!("COPY (SELECT id FROM t WHERE name = $name) TO '{}/out.parquet'", place.root());
    let written: Vec<_> = session
        .sql_with(&copy, vec![("name", ScalarValue::from("it's"))])
        .await
        .unwrap()
        .try_collect()
        .await
        .unwrap();
    assert_eq!(cells(&written), [["1"]]);

    let frame = session.frame("SELECT name, ID FROM t WHERE id >= $1").await.unwrap();
    let frame = frame
        .with_param_values(vec![ScalarValue::from(1i64)])
        .unwrap()
        .filter(col("name").eq(lit("a")))
        .unwrap();
    assert_eq!(cells(&frame.collect().await.unwrap()), [["a", "1"]]);
    assert_eq!(session.frame("DESCRIBE t").await.unwrap().count().await.unwrap(), 2);
}
