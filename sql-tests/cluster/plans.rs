//! What runs where, and that it gives the rows of one process.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_distributed::{
    DistributedExt, SessionStateBuilderExt, WorkerQueryContext, WorkerResolver,
};
use marquetry::cluster::with_scans;
use marquetry::{MergedTable, Session};
use regex::Regex;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use url::Url;

use super::{SUM, data, session_on, sum_on, two_workers};
use crate::support::command::succeeds;
use crate::support::files::{batch, parquet};
use crate::support::place::Place;
use crate::support::server::Server as Bucket;
use crate::support::totals::{ids, printed, total};
use crate::support::worker::{Worker, addresses, with_token};
use crate::support::{cells, run};

async fn text(session: &Session, sql: &str) -> String {
    cells(&run(session, sql).await.unwrap()).concat().join(" ")
}

/// The rows that `worker` scanned, by an analysed plan.
fn rows_from(worker: &Worker, plan: &str) -> String {
    let metric = Regex::new(&format!(r"rows_from_{}=([^,\]]+)", worker.address)).unwrap();
    metric.captures(plan).unwrap_or_else(|| panic!("{plan}"))[1].to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn both_workers_scan_their_share() {
    let place = data().await;
    let workers = two_workers(&place);
    let session = session_on(&workers, &place).await;
    for sql in [
        "SELECT sum(id) FROM t",
        "SELECT id % 7, count(*) FROM t GROUP BY 1",
        "SELECT * FROM t",
        "SELECT * FROM parquet_long(t)",
        "SELECT sum(id) FILTER (WHERE id > 5) OVER (PARTITION BY id % 2) FROM t",
        "SELECT name, sum(value) FROM parquet_long(t) GROUP BY name",
    ] {
        let plan = text(&session, &format!("EXPLAIN ANALYZE {sql}")).await;
        assert_eq!(
            workers.each_ref().map(|worker| rows_from(worker, &plan)),
            ["2.00 K"; 2],
            "{sql}"
        );
        assert!(text(&session, &format!("EXPLAIN {sql}")).await.contains("Stage 1"), "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shares_go_by_bytes_and_a_lone_worker_gets_them_all() {
    let place = Place::local();
    place.write("data/0.parquet", ids(0..60_000).await);
    for file in 1..=6 {
        place.write(&format!("data/{file}.parquet"), ids(0..10_000).await);
    }
    let workers = two_workers(&place);
    let sql = "EXPLAIN ANALYZE SELECT sum(id) FROM t";
    let plan = text(&session_on(&workers, &place).await, sql).await;
    assert_eq!(workers.each_ref().map(|worker| rows_from(worker, &plan)), ["60.00 K"; 2]);
    let plan = text(&session_on(&workers[..1], &place).await, sql).await;
    assert_eq!(rows_from(&workers[0], &plan), "120.0 K");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_shape_of_statement_gives_the_rows_of_one_process() {
    let place = Place::local();
    for file in 0..4 {
        let rows = format!(
            "SELECT value AS id, CASE WHEN value % 11 > 0 THEN 'g' || (value % 5) END AS g, \
             to_timestamp(value * 1000) AS at FROM range({}, {})",
            file * 9000,
            (file + 1) * 9000
        );
        place.write(
            &format!("data/k={}/{file}.parquet", file % 3),
            parquet(&batch(&rows).await, ""),
        );
    }
    place.write("names.csv", "g,name\ng1,one\ng2,two\n");
    let workers = two_workers(&place);
    let (spread, alone) = (session_on(&workers, &place).await, Session::new().unwrap());
    alone.add_table("t", [format!("{}/data", place.root())]).unwrap();
    let names = place.path("names.csv").display().to_string();
    for sql in [
        "SELECT id FROM t WHERE id % 1000 = 3",
        "SELECT id FROM t WHERE id % 1000 = 3 LIMIT 20 OFFSET 3",
        "SELECT id, k FROM t LIMIT 5 OFFSET 17998",
        "SELECT g, k, sum(id), count(*) FROM t GROUP BY ALL ORDER BY ALL",
        "SELECT count(DISTINCT id % 100), median(id), min(g) FROM t",
        "SELECT id FROM t ORDER BY id % 977 DESC, id LIMIT 5",
        "SELECT count(*), sum(b.id) FROM t a JOIN t b ON a.id = b.id + 7 WHERE a.g = 'g1'",
        "SELECT count(*), count(b.id) FROM t a FULL JOIN (FROM t WHERE k = 1) b ON a.id = b.id * 2",
        "SELECT count(*) FROM t WHERE id NOT IN (SELECT id * 2 FROM t WHERE id < 50)",
        "SELECT count(*) FROM t WHERE id > (SELECT avg(id) FROM t)",
        "SELECT sum(id) FROM (SELECT id FROM t UNION ALL (SELECT id FROM t LIMIT 3) UNION ALL SELECT 1)",
        "SELECT max(n) FROM (SELECT row_number() OVER (PARTITION BY g ORDER BY id) AS n FROM t)",
        "SELECT sum(s) FROM (SELECT sum(id) FILTER (WHERE id % 7 = 1) OVER (PARTITION BY g) AS s FROM t)",
        "SELECT count(s) FROM (SELECT lag(g) IGNORE NULLS OVER (PARTITION BY k ORDER BY id) AS s FROM t)",
        "SELECT id, row_number() OVER (PARTITION BY g ORDER BY id) FROM t WHERE g = 'g1' ORDER BY id LIMIT 2",
        "SELECT rank() OVER (PARTITION BY a ORDER BY c), rank() OVER (PARTITION BY b ORDER BY c), c \
         FROM (SELECT id AS a, k AS b, count(*) AS c FROM t WHERE id = k GROUP BY 1, 2) ORDER BY c",
        "SELECT g, first_value(id ORDER BY id DESC), last_value(at ORDER BY id) FROM t GROUP BY g ORDER BY g",
        &format!("SELECT sum(abs(id{})) FROM t", " + k - k".repeat(30)),
        "WITH RECURSIVE r AS (SELECT 0 AS n UNION ALL SELECT n + 1 FROM r JOIN t ON n = id WHERE n < 3) SELECT sum(n) FROM r",
        &format!(
            "SELECT name, count(*) FROM t JOIN '{names}' USING (g) GROUP BY name ORDER BY name"
        ),
        "SET datafusion.execution.time_zone = 'Asia/Tokyo'",
        "SELECT max(to_timestamp(id)), min(at), sum(extract(hour FROM to_timestamp(id))) FROM t",
    ] {
        assert_eq!(text(&spread, sql).await, text(&alone, sql).await, "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_only_lists_and_the_workers_read_with_their_own_keys() {
    let (home, for_client, for_workers) = (Place::local(), Bucket::start(), Bucket::start());
    for file in 0..8 {
        let bytes = ids(file * 500..(file + 1) * 500).await;
        for_client.put(&format!("data/{file}.parquet"), bytes.clone());
        for_workers.put(&format!("data/{file}.parquet"), bytes);
    }
    let workers = [(); 2].map(|()| Worker::of(for_workers.command(&home.path("")), &[]));
    let client = with_token(for_client.command(&home.path("")));
    let mut command = total(client, "s3://bucket/data/", "sum(id)");
    assert_eq!(succeeds(command.args(["--workers", &addresses(&workers)])), printed(SUM));
    assert_eq!(for_client.traffic().keys, [""; 0]);
    assert_eq!(for_workers.traffic().keys.len(), 16, "a footer and a scan for each file");

    assert_eq!(succeeds(&mut command), printed(SUM));
    assert_eq!(for_workers.traffic().keys.len(), 8, "the client remembers the footers");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_binary_takes_a_list_of_workers() {
    let place = data().await;
    let workers = two_workers(&place);
    assert_eq!(succeeds(&mut sum_on(&addresses(&workers), &place)), printed(SUM));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_application_spreads_scans_over_a_cluster_of_its_own() {
    struct Own(Vec<Url>);

    impl WorkerResolver for Own {
        fn get_urls(&self) -> datafusion::error::Result<Vec<Url>> {
            Ok(self.0.clone())
        }
    }

    let start = |_| {
        let calls = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", calls.local_addr().unwrap()).parse().unwrap();
        let sessions = |query: WorkerQueryContext| async { Ok(with_scans(query.builder).build()) };
        let worker = datafusion_distributed::Worker::from_session_builder(sessions);
        tokio::spawn(Server::builder().serve_with_incoming(worker.into_worker_server(), calls));
        url
    };
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(SessionConfig::new().with_target_partitions(2))
        .with_distributed_worker_resolver(Own((0..2).map(start).collect()))
        .with_distributed_planner();
    let (context, place) =
        (SessionContext::new_with_state(with_scans(state).build()), data().await);
    let table = MergedTable::builder(place.path("data")).build().await.unwrap();
    context.register_table("t", Arc::new(table)).unwrap();
    let sum = context.sql("SELECT sum(id) FROM t").await.unwrap();
    assert_eq!(sum.clone().create_physical_plan().await.unwrap().name(), "DistributedExec");
    assert_eq!(cells(&sum.collect().await.unwrap()), [[SUM.to_string()]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_setting_silences_notices() {
    let place = data().await;
    let workers = two_workers(&place);
    let session = session_on(&workers, &place).await;
    text(&session, "SET distributed.collect_metrics = false").await;
    let options = "types => 'id TINYINT', on_bad_value => 'null'";
    let sql = format!("SELECT sum(id) FROM read_parquet('{}/data', {options})", place.root());
    assert_eq!(text(&session, &sql).await, "8128");
    assert!(session.notices().take()[0].to_string().starts_with("3,872 values"));
}
