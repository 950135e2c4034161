//! Whom a worker serves, and what it reads for them.

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{CsvReadOptions, SessionConfig, SessionContext};
use datafusion_distributed::{DistributedExt, SessionStateBuilderExt, WorkerResolver};
use http::HeaderMap;
use url::Url;

use super::{SUM, data, sum_on};
use crate::support::command::{fails, marquetry, succeeds};
use crate::support::place::Place;
use crate::support::server::Server as Bucket;
use crate::support::totals::{ids, printed, total};
use crate::support::worker::{TOKEN, Worker, with_token};

#[test]
fn a_worker_does_not_start_without_a_token_or_in_the_clear_off_loopback() {
    let home = Place::local();
    let worker = |address: &str| {
        let mut command = marquetry(&home.path(""));
        command.args(["worker", "--listen", address]);
        command
    };
    assert!(fails(&mut worker("127.0.0.1:0"), 1).contains("MARQUETRY_CLUSTER_TOKEN is not set"));
    assert!(
        fails(worker("127.0.0.1:0").env("MARQUETRY_CLUSTER_TOKEN", " "), 1).contains("not empty")
    );
    assert!(fails(&mut with_token(worker("0.0.0.0:0")), 1).contains("--tls-cert"));
}

#[tokio::test]
async fn another_token_is_refused_before_the_first_statement() {
    let place = data().await;
    let worker = Worker::start(&place.path(""));
    let mut client = marquetry(&place.path(""));
    client.args(["--workers", &worker.address, "-c", "SELECT 1"]);
    assert!(fails(&mut client, 1).contains("MARQUETRY_CLUSTER_TOKEN is not set"));
    let message = fails(client.env("MARQUETRY_CLUSTER_TOKEN", "dummy-other"), 1);
    assert!(
        message.contains(&format!("worker {}: it refuses the token", worker.address)),
        "{message}"
    );
    assert!(!message.contains("dummy"), "{message}");
}

/// What a client that is not ours gets for a scan of a CSV file, with these headers.
async fn foreign_scan(worker: &Worker, place: &Place, headers: &[(&'static str, &str)]) -> String {
    struct Twice(Url);

    impl WorkerResolver for Twice {
        fn get_urls(&self) -> datafusion::error::Result<Vec<Url>> {
            Ok(vec![self.0.clone(); 2])
        }
    }

    let headers: HeaderMap = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(SessionConfig::new().with_target_partitions(2))
        .with_distributed_worker_resolver(Twice(
            format!("http://{}", worker.address).parse().unwrap(),
        ))
        .with_distributed_planner()
        .with_distributed_file_scan_config_bytes_per_partition(1)
        .and_then(|state| state.with_distributed_passthrough_headers(headers));
    let context = SessionContext::new_with_state(state.unwrap().build());
    place.write("csv/a.csv", "n\n1\n");
    place.write("csv/b.csv", "n\n2\n");
    let rows = context.read_csv(format!("{}/csv/", place.root()), CsvReadOptions::new()).await;
    Arc::new(rows.unwrap().collect().await.unwrap_err()).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_needs_the_token_and_the_version_and_reads_only_merged_tables() {
    let place = Place::local();
    let worker = Worker::start(&place.path(""));
    let bearer = format!("Bearer {TOKEN}");
    let (token, version) = (("authorization", &*bearer), "marquetry-version");
    let ours = concat!("marquetry ", env!("CARGO_PKG_VERSION"));
    for (headers, refusal) in [
        (&[(version, ours)][..], "it refuses the token"),
        (&[token, (version, "marquetry 0.0.1")], "and its client marquetry 0.0.1"),
        (&[token, (version, ours)], "reads merged tables only"),
    ] {
        let message = foreign_scan(&worker, &place, headers).await;
        assert!(message.contains(refusal), "{message}");
    }
}

#[tokio::test]
async fn allow_confines_footers_and_scans_and_links_do_not_lead_out() {
    let (place, outside) = (data().await, data().await);
    place.write("data2/0.parquet", ids(0..5).await);
    let allowed = format!("{}/data", place.root());
    let worker = Worker::of(marquetry(&place.path("")), &["--allow", &allowed]);
    assert_eq!(succeeds(&mut sum_on(&worker.address, &place)), printed(SUM));

    let refused = |location: &str, file: &str| {
        let client = || total(with_token(marquetry(&place.path(""))), location, "sum(id)");
        for _ in ["footers", "a scan of files whose footers are cached"] {
            let message = fails(client().args(["--workers", &worker.address]), 1);
            assert!(message.contains(file) && message.contains("--allow"), "{message}");
            std::thread::sleep(std::time::Duration::from_millis(50));
            succeeds(&mut client());
        }
    };
    refused(&format!("{}/data", outside.root()), &outside.root());
    refused(&format!("{allowed}2"), "data2/0.parquet");
    refused(&format!("{allowed}/../data2"), "data2/0.parquet");
    std::os::unix::fs::symlink(outside.path("data/0.parquet"), place.path("data/link.parquet"))
        .unwrap();
    refused(&allowed, "link.parquet");

    // The real path of this one is too long to be worked out.
    let (mut short, long) = (place.path("data"), "x".repeat(240));
    for _ in 0..18 {
        std::fs::create_dir(short.join(&long)).unwrap();
        std::os::unix::fs::symlink(&long, short.join("l")).unwrap();
        short.push("l");
    }
    std::os::unix::fs::symlink(outside.path("data"), short.join("out")).unwrap();
    refused(&format!("{}/out/0.parquet", short.display()), "out/0.parquet");
}

#[tokio::test]
async fn allow_confines_buckets_to_prefixes() {
    let (home, bucket) = (Place::local(), Bucket::start());
    bucket.put("open/0.parquet", ids(0..5).await);
    bucket.put("opened/0.parquet", ids(0..5).await);
    let worker = Worker::of(bucket.command(&home.path("")), &["--allow", "s3://bucket/open"]);
    let client = |location: &str| {
        let mut command = total(with_token(bucket.command(&home.path(""))), location, "sum(id)");
        command.args(["--workers", &worker.address]);
        command
    };
    assert!(fails(&mut client("s3://bucket/opened/"), 1).contains("--allow"));
    assert_eq!(bucket.traffic().keys, [""; 0]);
    assert_eq!(succeeds(&mut client("s3://bucket/open/")), printed(10));
}

#[tokio::test]
async fn tls_covers_clients_and_workers_alike() {
    let place = data().await;
    for name in ["ours", "theirs"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        place.write(&format!("{name}.pem"), made.cert.pem());
        place.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    let [certificate, key] =
        ["ours.pem", "ours.key"].map(|name| format!("{}/{name}", place.root()));
    let workers = [(); 2].map(|()| {
        let mut command = marquetry(&place.path(""));
        command.env("MARQUETRY_CLUSTER_CA", &certificate);
        Worker::of(command, &["--tls-cert", &certificate, "--tls-key", &key])
    });
    let secure = format!("https://{},https://{}", workers[0].address, workers[1].address);
    let shuffled = |trusted: &str| {
        let location = format!("{}/data", place.root());
        let mut command =
            total(with_token(marquetry(&place.path(""))), &location, "count(DISTINCT id)");
        command.args(["--workers", &secure]).env("MARQUETRY_CLUSTER_CA", place.path(trusted));
        command
    };
    assert_eq!(succeeds(&mut shuffled("ours.pem")), printed(4000));
    assert!(fails(&mut shuffled("theirs.pem"), 1).contains("certificate"));
    assert!(fails(&mut sum_on(&workers[0].address, &place), 1).contains("https://"));
}
