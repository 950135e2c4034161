//! Each fault that marquetry patches, shown in plain DataFusion and gone in a `Session`.
//!
//! When an upgrade makes "plain DataFusion is now right" fail, the patch of that name can go.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use futures::FutureExt;
use itertools::Itertools;
use marquetry::{MergedTable, Session, Settings};

use crate::support::place::Place;
use crate::support::{cells, files, run};

const TABLES: [(&str, &str); 6] = [
    ("a", "SELECT * FROM (VALUES (1, 1), (NULL, 7)) t(id, k)"),
    ("b", "SELECT * FROM (VALUES (10, 1), (20, 2)) t(id, k)"),
    ("numbers", "SELECT * FROM (VALUES (2), (10)) t(x)"),
    ("zero", "SELECT 0.0 AS x"),
    ("minus_zero", "SELECT -0.0 AS x"),
    ("times", "SELECT arrow_cast(1, 'Timestamp(ms)') AS t"),
];

/// The tables as DataFusion's own, and as ours.
async fn engines(place: &Place, threads: usize) -> (SessionContext, Session) {
    let config = SessionConfig::new()
        .with_target_partitions(threads)
        .set_bool("datafusion.execution.parquet.pushdown_filters", true);
    let plain = SessionContext::new_with_config(config.clone());
    let session =
        Session::with(SessionContext::new_with_config(config), Settings::default()).unwrap();
    for (name, rows) in TABLES {
        let path = format!("{}/{name}.parquet", place.root());
        place.put(&format!("{name}.parquet"), files::parquet(&files::batch(rows).await, "")).await;
        plain.register_parquet(name, &path, ParquetReadOptions::default()).await.unwrap();
        session.add_table(name, [path]).unwrap();
    }
    (plain, session)
}

/// Each case is a statement and its right rows. For `error`, the session must refuse it.
async fn check(threads: usize, cases: &[(&str, &str)]) {
    let place = Place::local();
    let (plain, session) = engines(&place, threads).await;
    let show = |batches: Vec<_>| cells(&batches).iter().map(|row| row.join(" ")).join(", ");
    let mut failures = Vec::new();
    for (sql, right) in cases {
        let ours = run(&session, sql).await.map(show);
        if ours.as_deref().unwrap_or("error") != *right {
            failures.push(format!("{sql}\n  gives {ours:?}, and not {right}"));
        }
        let theirs =
            AssertUnwindSafe(async { plain.sql(sql).await?.collect().await }).catch_unwind().await;
        if theirs.is_ok_and(|rows| rows.map_or("error".to_owned(), show) == *right) {
            failures.push(format!("{sql}\n  plain DataFusion is now right"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! patch {
    ($name:ident $(on $threads:literal)?: $($sql:literal => $right:literal),+ $(,)?) => {
        #[tokio::test]
        async fn $name() {
            check([2 $(, $threads)?].into_iter().last().unwrap(), &[$(($sql, $right)),+]).await;
        }
    };
}

patch!(constants on 1:
    "SELECT m, x FROM numbers LEFT JOIN (SELECT 10 AS m) c ON m = x ORDER BY m NULLS LAST, x LIMIT 1" => "10 10",
    "SELECT c FROM (SELECT 3 AS c FROM numbers) GROUP BY ROLLUP (c) ORDER BY c NULLS LAST" => "3, NULL",
);

patch!(constants_of_a_union:
    "SELECT 1 AS c, x FROM (VALUES (2), (10)) t(x) UNION ALL SELECT 0, x FROM (VALUES (20), (30)) t(x) ORDER BY c, x LIMIT 1" => "0 20",
);

patch!(expressions:
    "SELECT CAST(x AS INT) = 1 FROM (VALUES (1.4::DECIMAL(3, 1))) t(x)" => "true",
    "SELECT count(*) FROM (VALUES (300)) t(x) WHERE TRY_CAST(x AS TINYINT) > 1" => "0",
    "SELECT count(*) FROM (VALUES (1)) t(x) WHERE x IN (1, 2) AND x NOT IN (3, NULL)" => "0",
    "SELECT x IN (1, 3) AND x IN (2, 4) FROM (VALUES (NULL::BIGINT)) t(x)" => "NULL",
    "SELECT s ~ '.*', regexp_like(s, '.*') FROM (VALUES (NULL::VARCHAR), ('')) t(s)" => "NULL NULL, true true",
    "SELECT x ^ x FROM (VALUES (NULL::BIGINT)) t(x)" => "NULL",
    "SELECT s SIMILAR TO 'b' FROM (VALUES ('ab'), ('b')) t(s)" => "false, true",
    "SELECT length(lpad(s, n, 'xy')) FROM (VALUES ('a', -1), ('b', 2)) t(s, n)" => "0, 2",
    "SELECT count(*) OVER (ORDER BY x ROWS BETWEEN 1 PRECEDING AND 18446744073709551615 FOLLOWING) FROM numbers" => "2, 2",
);

patch!(filter_pushdown:
    "SELECT a.id, b.id FROM a RIGHT JOIN b ON a.k = b.k WHERE a.id IS NULL" => "NULL 20",
);

patch!(floats:
    "SELECT count(*) FROM zero JOIN minus_zero ON zero.x = minus_zero.x" => "1",
    "SELECT count(*) FROM minus_zero WHERE x IN (0.0, 1, 2, 3, 4)" => "1",
    "SELECT count(*) OVER (PARTITION BY f) FROM (VALUES (0.0), (-0.0)) t(f)" => "2, 2",
    "SELECT min(f) FROM (VALUES (1, 'inf'::DOUBLE)) t(g, f) GROUP BY g" => "inf",
    "SELECT min(f), max(f) FROM (VALUES (1, -1.5), (1, 'NaN'::DOUBLE), (1, 1)) t(g, f) GROUP BY g" => "-1.5 NaN",
    "SELECT sum(f) OVER (ORDER BY i ROWS 1 PRECEDING) FROM (VALUES (1, 1e20), (2, 1), (3, 2)) t(i, f)" => "1e20, 1e20, 3.0",
    "SELECT avg(f) OVER (ORDER BY i ROWS 1 PRECEDING) FROM (VALUES (1, 'NaN'::DOUBLE), (2, 1), (3, 2), (4, NULL)) t(i, f)" => "NaN, NaN, 1.5, 2.0",
);

patch!(computed_nans:
    "SELECT -f > 1, f / f < 0.5 FROM (VALUES ('NaN'::DOUBLE), (0)) t(f)" => "true false, false false",
);

patch!(functions:
    "SELECT DISTINCT ON (k) id FROM b ORDER BY k, id DESC, id" => "10, 20",
    "SELECT length([10, 20])" => "2",
    "SELECT list_sum([9007199254740993, 0])" => "9007199254740993",
    "SELECT count(*) FROM (VALUES (1.5::DECIMAL(12, 3))) l(d) JOIN (VALUES (1.5::DECIMAL(12, 3))) r(e) ON round(d, 1) = e" => "1",
);

patch!(intervals:
    "SELECT TIMESTAMP '2024-03-01' - TIMESTAMP '2024-01-01' > INTERVAL '1 day'" => "true",
    "SELECT n FROM (VALUES (1, INTERVAL '100 hours'), (2, INTERVAL '1 day')) t(n, i) ORDER BY i" => "2, 1",
);

patch!(multisets:
    "SELECT * FROM (VALUES (1), (1), (1)) l(x) EXCEPT ALL SELECT 1" => "1, 1",
    "SELECT * FROM (VALUES (1), (1), (1)) l(x) INTERSECT ALL SELECT 1" => "1",
);

/// DataFusion's own tables tell it their size, which spares them the repartition.
#[tokio::test]
async fn origin() {
    let place = Place::local();
    let (plain, session) = engines(&place, 2).await;
    let table = MergedTable::builder(format!("{}/numbers.parquet", place.root())).build().await;
    plain.register_table("bare", Arc::new(table.unwrap())).unwrap();
    let sql = |table| format!("SELECT file_row_index() + 1 FROM {table} WHERE x > 2");
    let theirs = plain.sql(&sql("bare")).await.unwrap().collect().await;
    assert!(theirs.is_err(), "plain DataFusion is now right");
    assert_eq!(cells(&run(&session, &sql("numbers")).await.unwrap()), [["2"]]);
}

patch!(outer_references:
    "SELECT count(*) FROM (SELECT 1 AS x UNION ALL SELECT 2.5) l WHERE EXISTS (SELECT 1 FROM (VALUES (1::INT)) r(y) WHERE y = l.x)" => "1",
);

patch!(scan_identity:
    "SELECT (SELECT sum(value) FROM generate_series(1, 2)) AS p, (SELECT sum(value) FROM generate_series(1, 3)) AS q" => "3 6",
);

patch!(statistics_through_casts:
    "SELECT min(s), max(s) FROM (SELECT x::VARCHAR AS s FROM numbers)" => "10 2",
);

patch!(subqueries:
    "SELECT x FROM numbers WHERE x NOT IN (SELECT id FROM a) OR x = 10" => "10",
    "SELECT count(*) FROM numbers WHERE x NOT IN (SELECT id FROM a WHERE k < x)" => "1",
    "SELECT count(*) FROM numbers WHERE 3 NOT IN (SELECT id FROM a)" => "0",
    "SELECT (SELECT 1 WHERE false) IS NULL FROM zero" => "true",
    "SELECT count(*) FROM numbers WHERE EXISTS (SELECT count(*) FROM b WHERE id = x)" => "2",
    "SELECT x FROM numbers WHERE EXISTS (SELECT 1 FROM b WHERE id = x HAVING count(*) = 0)" => "2",
    "SELECT x FROM numbers WHERE x - 2 IN (SELECT count(*) FROM b WHERE id = x)" => "2",
    "SELECT x FROM numbers WHERE EXISTS (SELECT 1 FROM b WHERE id = x OFFSET 1)" => "error",
);

patch!(time_literals:
    "SELECT count(*) FROM times WHERE t = TIMESTAMP '1970-01-01 00:00:00.0015'" => "0",
);

// The binder mends these before DataFusion sees them.

patch!(joins_by_name:
    "SELECT * FROM (VALUES (1)) l(x) RIGHT JOIN (VALUES (2)) r(x) USING (x)" => "2",
    "SELECT * FROM (VALUES (1)) z(x) LEFT JOIN (VALUES (2)) a(x) USING (x)" => "1",
    "SELECT k, a.id, b.id FROM a FULL JOIN b USING (k) ORDER BY k" => "1 1 10, 2 NULL 20, 7 NULL NULL",
    "SELECT count(*) FROM a JOIN b USING (k) WHERE k = 1" => "1",
);

patch!(sugar:
    "SELECT 10 * 1_000" => "10000",
    "SELECT 18446744073709551617 - 1" => "18446744073709551616",
    "SELECT true IS DISTINCT FROM true AND false" => "false",
    "SELECT k, v FROM (SELECT k, max(id) AS v FROM b WHERE k < 2 GROUP BY k) GROUP BY k, ROLLUP (v) ORDER BY v" => "1 10, 1 NULL",
);

// What our hooks assume of DataFusion's internals.

#[tokio::test]
async fn joins_and_filter_pushdown_have_the_names_that_they_are_found_by() {
    let place = Place::local();
    let (plain, _) = engines(&place, 2).await;
    let state = plain.state();
    assert_eq!(
        state
            .physical_optimizers()
            .iter()
            .filter(|rule| rule.name().starts_with("FilterPushdown"))
            .count(),
        2
    );
    for join in ["JOIN b ON a.k = b.k", "JOIN b ON a.k < b.k", "CROSS JOIN b"] {
        let plan = plain
            .sql(&format!("SELECT a.id FROM a {join}"))
            .await
            .unwrap()
            .create_physical_plan()
            .await
            .unwrap();
        assert!(plan.exists(|node| Ok(node.name().ends_with("JoinExec"))).unwrap(), "{join}");
    }
}

/// A scan ignores a dynamic filter of this shape, which leaves out aggregates that have seen only NULLs.
#[tokio::test]
async fn the_filter_that_an_aggregate_pushes_down_is_strict_comparisons_joined_by_or() {
    let place = Place::local();
    let (_, session) = engines(&place, 2).await;
    for file in 0..8 {
        place
            .put(
                &format!("many/{file}.parquet"),
                files::parquet(&files::batch("SELECT 1 AS x, 2 AS y").await, ""),
            )
            .await;
    }
    let query = session
        .frame(&format!("SELECT min(x), max(y) FROM '{}/many' WHERE x > 0", place.root()))
        .await
        .unwrap();
    let plan = query.create_physical_plan().await.unwrap();
    collect(Arc::clone(&plan), session.context().task_ctx()).await.unwrap();
    let shown = displayable(plan.as_ref()).indent(false).to_string();
    assert!(shown.contains("DynamicFilter [ x@0 < 1 OR y@1 > 2 ]"), "{shown}");
}

/// `with_batch_size` tells a scan that it is being run, and DataFusion's counts of "files" are hidden from then.
#[tokio::test]
async fn a_scan_is_told_its_batch_size_when_it_starts() {
    let place = Place::local();
    engines(&place, 1).await;
    let context = SessionContext::new();
    let table =
        MergedTable::builder(format!("{}/numbers.parquet", place.root())).build().await.unwrap();
    let plan = context.read_table(Arc::new(table)).unwrap().create_physical_plan().await.unwrap();
    let row_by_row = SessionContext::new_with_config(SessionConfig::new().with_batch_size(1));
    assert_eq!(collect(Arc::clone(&plan), row_by_row.task_ctx()).await.unwrap().len(), 2);
    let metrics = plan.metrics().unwrap();
    assert_eq!(metrics.sum_by_name("files_read").unwrap().as_usize(), 1);
    assert!(metrics.sum_by_name("files_opened").is_none());
}
