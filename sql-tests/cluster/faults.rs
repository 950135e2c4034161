//! Workers that are missing, wrong or lost, and statements that are stopped.

use std::time::Duration;

use futures::TryStreamExt;
use marquetry::Error;
use rexpect::session::{Options, spawn_with_options};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::{data, session_on, sum_on, two_workers};
use crate::support::command::{fails, marquetry};
use crate::support::totals::ids;
use crate::support::worker::{Worker, addresses, with_token};
use crate::support::{cells, run};

/// They would take hours. The first gives rows all along, and the others only at their ends.
const ENDLESS: [&str; 3] = [
    "SELECT a.id + b.id + c.id FROM t a, t b, t c",
    "SELECT sum(a.id ^ b.id ^ c.id) FROM (FROM t WHERE id < 20) a, t b, t c, t d WHERE b.id + c.id > d.id",
    "SELECT a.id, sum(b.id ^ c.id) FROM t a, t b, t c GROUP BY a.id",
];

#[tokio::test]
async fn an_absent_worker_is_named_before_the_first_statement() {
    let place = data().await;
    let mut workers = two_workers(&place);
    workers[1].kill();
    let message = fails(&mut sum_on(&addresses(&workers), &place), 1);
    assert!(
        message.starts_with(&format!("error: worker {}: it cannot be reached", workers[1].address)),
        "{message}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_of_another_version_is_named_with_both_versions() {
    let place = data().await;
    let calls = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = calls.local_addr().unwrap().to_string();
    let old = datafusion_distributed::Worker::default().with_version("marquetry 0.0.1, threads: 1");
    tokio::spawn(Server::builder().serve_with_incoming(old.into_worker_server(), calls));
    let message = fails(&mut sum_on(&address, &place), 1);
    for part in [&*address, "marquetry 0.0.1", env!("CARGO_PKG_VERSION")] {
        assert!(message.contains(part), "{message}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_that_cannot_be_made_gives_its_own_error() {
    let place = data().await;
    let workers = two_workers(&place);
    let session = session_on(&workers, &place).await;
    let sql = "FROM read_parquet('sample/events', types => 'day INT')";
    let message = run(&session, sql).await.unwrap_err().to_string();
    assert!(message.starts_with("column \"day\" of sample/events/"), "{message}");
}

/// The error of an endless statement, after `fault` has struck the second worker.
async fn strike(sql: &str, fault: fn(&mut Worker)) {
    let place = data().await;
    let mut workers = two_workers(&place);
    let session = session_on(&workers, &place).await;
    let rows = session.sql(sql).await.unwrap();
    let outcome = tokio::spawn(rows.try_for_each(async |_| Ok(())));
    tokio::task::block_in_place(|| workers[1].wait_until(true));
    fault(&mut workers[1]);
    let message = Error::from(outcome.await.unwrap().unwrap_err()).to_string();
    assert!(message.starts_with(&format!("worker {}: ", workers[1].address)), "{sql}: {message}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_killed_in_a_statement_is_an_error_and_never_a_short_result() {
    for sql in ENDLESS {
        strike(sql, Worker::kill).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_worker_is_given_up() {
    strike(ENDLESS[1], |worker| worker.freeze()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_analysis_does_not_wait_for_a_task_that_a_limit_made_needless() {
    let place = data().await;
    let workers = two_workers(&place);
    let session = session_on(&workers, &place).await;
    // Either worker may get the first task.
    for _ in 0..8 {
        let rows = session.sql("EXPLAIN ANALYZE SELECT id FROM t LIMIT 5").await.unwrap();
        workers[1].freeze();
        let plan = tokio::spawn(rows.try_collect::<Vec<_>>());
        tokio::time::sleep(Duration::from_millis(200)).await;
        workers[1].thaw();
        let plan = tokio::time::timeout(Duration::from_secs(60), plan).await.expect("it hangs");
        assert!(cells(&plan.unwrap().unwrap()).concat().concat().contains("files_read="));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_lost_between_statements_is_named_by_footers_and_by_scans() {
    let place = data().await;
    let mut workers = two_workers(&place);
    let session = session_on(&workers, &place).await;
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(cells(&run(&session, "SELECT count(*) FROM t").await.unwrap()), [["4000"]]);
    workers[0].kill();
    for sql in
        ["SELECT sum(id) FROM t", "SELECT id FROM t", &format!("FROM '{}/data'", place.root())]
    {
        let error = run(&session, sql).await.unwrap_err();
        assert!(
            matches!(&error, Error::Worker { worker, .. } if *worker == workers[0].address),
            "{error}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_changes_under_a_worker_is_named() {
    let place = data().await;
    let workers = two_workers(&place);
    let session = session_on(&workers, &place).await;
    let planned = session.context().sql("SELECT sum(id) FROM t").await.unwrap();
    place.write("data/3.parquet", ids(0..500).await);
    let message = Error::from(planned.collect().await.unwrap_err()).to_string();
    assert!(message.contains("3.parquet changed while it was being read"), "{message}");
}

#[tokio::test]
async fn ctrl_c_in_the_shell_stops_the_workers() {
    let place = data().await;
    let workers = two_workers(&place);
    let mut command = with_token(marquetry(&place.path("")));
    command.args([
        "--workers",
        &addresses(&workers),
        "--table",
        &format!("t={}/data", place.root()),
    ]);
    command.env("TERM", "xterm").env("NO_COLOR", "1");
    let options = Options { timeout_ms: Some(60_000), strip_ansi_escape_codes: false };
    let mut shell = spawn_with_options(command, options).unwrap();
    for sql in ENDLESS {
        shell.exp_string("marquetry> ").unwrap();
        shell.send_line(&format!("{sql};")).unwrap();
        workers.iter().for_each(|worker| worker.wait_until(true));
        shell.send_control('c').unwrap();
        shell.exp_string("the statement was stopped").unwrap();
        workers.iter().for_each(|worker| worker.wait_until(false));
    }
}
