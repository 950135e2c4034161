//! Stores that fail, refuse or change, and what a query asks of one that does not.

use std::fs;
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use datafusion::prelude::SessionContext;
use marquetry::{Error, MergedTable, Session};
use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;
use object_store::memory::InMemory;
use object_store::path::Path;
use parquet::file::metadata::ParquetMetaDataReader;
use tempfile::tempdir;
use url::Url;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::support::command::{fails, succeeds};
use crate::support::place::Place;
use crate::support::server::{Behaviour, Server};
use crate::support::totals::{TALL_TOTALS, ask, ids, printed, tall, total};
use crate::support::{cells, files, run};

#[tokio::test]
async fn a_store_that_fails_one_request_in_five_gives_the_right_rows_or_an_error() {
    const ROWS: u64 = 80_000;
    let (server, home) = (Server::start(), tempdir().unwrap());
    // Eight files that are fetched whole, and one that is fetched in ranges.
    for part in 0..8 {
        server.put(&format!("t/{part}.parquet"), ids(part * 5_000..(part + 1) * 5_000).await);
    }
    server.put("t/8.parquet", ids(40_000..ROWS).await);
    server.behave(Behaviour::Flaky);

    let succeeded = |seed: &u64| {
        let first = xxh3_64_with_seed(b"first", *seed) % ROWS;
        let end = ROWS.min(first + 1 + xxh3_64_with_seed(b"length", *seed) % ROWS);
        let sql = format!("SELECT sum(id) AS total FROM t WHERE id >= {first} AND id < {end}");
        let mut command = ask(server.command(home.path()), "s3://bucket/t", &sql);
        let output = command.args((seed % 2 == 1).then_some("--no-cache")).output().unwrap();
        let rows = String::from_utf8_lossy(&output.stdout);
        let message = String::from_utf8_lossy(&output.stderr);
        if output.status.success() {
            assert_eq!(rows, printed((first..end).sum::<u64>()), "{sql}");
        } else {
            assert_eq!(output.status.code(), Some(1), "{sql}: {message}");
            assert!(message.contains("cannot read s3://bucket/t"), "{sql}: {message}");
        }
        output.status.success()
    };
    let successes: usize = thread::scope(|scope| {
        let succeeded = &succeeded;
        let start = |first: u64| scope.spawn(move || (first..first + 10).filter(succeeded).count());
        let workers: Vec<_> = (0..200).step_by(10).map(start).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    });
    assert!(successes >= 195, "only {successes} of 200 queries succeeded");
    assert!(server.traffic().failures > 200);
}

#[tokio::test]
async fn a_column_too_long_to_fetch_at_once_survives_failures() {
    let (server, home) = (Server::start(), tempdir().unwrap());
    let sql = "SELECT repeat('x', 1000) || value AS text FROM range(40000)";
    server.put("long.parquet", files::parquet(&files::batch(sql).await, "plain"));
    server.behave(Behaviour::Flaky);
    let numbers = "sum(CAST(substr(text, 1001) AS BIGINT))";
    while server.traffic().failures == 0 {
        let mut query = total(server.command(home.path()), "s3://bucket/long.parquet", numbers);
        assert_eq!(succeeds(&mut query), printed((0..40_000).sum::<u64>()));
    }
}

#[tokio::test]
async fn an_object_replaced_or_deleted_after_listing_has_changed() {
    let server = Server::start();
    let store = AmazonS3Builder::new()
        .with_endpoint(server.endpoint())
        .with_allow_http(true)
        .with_bucket_name("bucket")
        .with_access_key_id("dummy-key")
        .with_secret_access_key("dummy-secret");
    let store = Arc::new(store.build().unwrap());
    for location in ["s3://bucket/t".to_owned(), server.url("t/a.parquet")] {
        for replacement in [Some(ids(1..50_001).await), Some(ids(0..1).await), None] {
            let context = SessionContext::new();
            context.register_object_store(&Url::parse("s3://bucket").unwrap(), store.clone());
            server.put("t/a.parquet", ids(0..50_000).await);
            let table = MergedTable::builder(&location).stores_of(&context).build().await.unwrap();
            match replacement {
                Some(bytes) => server.put("t/a.parquet", bytes),
                None => server.remove("t/a.parquet"),
            }
            let rows = context.read_table(Arc::new(table)).unwrap().collect().await;
            match Error::from(rows.unwrap_err()) {
                Error::Changed { file } => assert!(file.ends_with("/t/a.parquet"), "{file}"),
                other => panic!("{location}: {other}"),
            }
        }
    }
}

#[tokio::test]
async fn a_small_file_takes_one_request_and_a_remembered_one_takes_none_to_count() {
    let (server, home) = (Server::start(), tempdir().unwrap());
    let keys: Vec<_> = (0..10).map(|part| format!("t/{part}.parquet")).collect();
    for key in &keys {
        server.put(key, ids(0..10).await);
    }
    let query = |what| succeeds(&mut total(server.command(home.path()), "s3://bucket/t/", what));
    assert_eq!(query("sum(id)"), printed(450));
    let mut fetched = server.traffic().keys;
    fetched.sort();
    assert_eq!(fetched, keys);

    // The new version differs from the old in its entity tag, and not in size or time.
    server.put(&keys[3], ids(10..20).await);
    assert_eq!(query("count(*)"), printed(100));
    assert_eq!(server.traffic().keys, ["t/3.parquet"]);
    assert_eq!(query("max(id)"), printed(19));
}

#[tokio::test]
async fn one_column_of_a_large_file_costs_little_more_than_its_bytes() {
    let (server, home, file) = (Server::start(), tempdir().unwrap(), Bytes::from(tall().await));
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    server.put("t/tall.parquet", file);
    for (column, (expression, answer)) in TALL_TOTALS.into_iter().enumerate() {
        let mut query = total(server.command(home.path()), "s3://bucket/t/", expression);
        assert_eq!(succeeds(query.arg("--no-cache")), printed(answer));
        let chunks = footer.row_groups().iter().map(|group| group.column(column));
        let needed: usize = chunks.map(|chunk| chunk.compressed_size() as usize).sum();
        let fetched = server.traffic().bytes;
        assert!(fetched * 10 < needed * 12, "{expression} fetched {fetched} bytes for {needed}");
    }
}

#[test]
fn a_refusal_says_why_and_shows_no_credentials() {
    let (server, home) = (Server::start(), tempdir().unwrap());
    for (status, code, reason) in [
        (400, "ExpiredToken", "the credentials have expired"),
        (403, "AccessDenied", "access is denied"),
        (403, "InvalidAccessKeyId", "does not accept the credentials"),
        (404, "NoSuchBucket", "the bucket does not exist"),
        (400, "SomethingNew", "SomethingNew"),
    ] {
        server.behave(Behaviour::Refusing(status, code));
        let message = fails(&mut total(server.command(home.path()), "s3://bucket/t", "sum(id)"), 1);
        assert!(message.contains("s3://bucket/t") && message.contains(reason), "{message}");
        assert!(!message.contains("dummy-"), "{message}");
    }
}

#[tokio::test]
async fn a_web_server_is_read_with_or_without_ranges() {
    let (server, home) = (Server::start(), tempdir().unwrap());
    server.put("a b.parquet", tall().await);
    let (expression, answer) = TALL_TOTALS[0];
    for behaviour in [Behaviour::Sound, Behaviour::NoRanges] {
        server.behave(behaviour);
        let mut query =
            total(server.command(home.path()), &server.url("a%20b.parquet"), expression);
        assert_eq!(succeeds(&mut query), printed(answer));
    }
}

#[tokio::test]
async fn a_signed_url_stays_out_of_results_messages_and_the_cache() {
    let (server, home) = (Server::start(), tempdir().unwrap());
    server.put("a.parquet?sig=dummy-signature", ids(0..1).await);
    let url = server.url("a.parquet?sig=dummy-signature");
    let query = |sql| ask(server.command(home.path()), &url, sql);
    for sql in ["SELECT input_file_name() FROM t", "EXPLAIN SELECT id FROM t"] {
        let rows = succeeds(&mut query(sql));
        assert!(rows.contains("a.parquet") && !rows.contains("dummy-signature"), "{rows}");
    }
    for entry in fs::read_dir(home.path().join("cache")).into_iter().flatten() {
        let bytes = fs::read(entry.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("dummy-signature"));
    }
    for status in [403, 404, 400] {
        server.behave(Behaviour::Echoing(status));
        let message = fails(&mut query("SELECT id FROM t"), 1);
        assert!(message.contains("a.parquet") && !message.contains("dummy-signature"), "{message}");
    }
}

#[tokio::test]
async fn urls_that_differ_only_in_their_query_are_refused() {
    let (server, session) = (Server::start(), Session::new().unwrap());
    server.put("get?file=1", ids(1..2).await);
    server.put("get?file=2", ids(2..3).await);
    session.add_table("t", [server.url("get?file=1"), server.url("get?file=2")]).unwrap();
    let error = run(&session, "SELECT sum(id) FROM t").await.unwrap_err().to_string();
    assert!(error.contains("differ only in their queries"), "{error}");
}

#[tokio::test]
async fn a_registered_store_is_used_as_it_is() {
    let (store, session) = (Arc::new(InMemory::new()), Session::new().unwrap());
    store.put(&Path::from("t/a.parquet"), ids(0..10).await.into()).await.unwrap();
    store.put(&Path::from("t/b.parquet"), ids(10..50_000).await.into()).await.unwrap();
    session.context().register_object_store(&Url::parse("memory://mine").unwrap(), store);
    let rows = run(&session, "SELECT sum(id) FROM 'memory://mine/t/'").await.unwrap();
    assert_eq!(cells(&rows), [["1249975000"]]);
}

#[tokio::test]
async fn files_of_other_partitions_give_only_their_footers() {
    let (server, home, file) = (Server::start(), Place::local(), ids(0..20_000).await);
    (0..10).for_each(|day| server.put(&format!("t/day=0{day}/a.parquet"), file.clone()));
    let count = |filter: &str| {
        let sql = format!("SELECT count(id % 2) AS total FROM t WHERE {filter}");
        succeeds(ask(server.command(&home.path("")), "s3://bucket/t/", &sql).arg("--no-cache"))
    };
    assert_eq!(count("day = 3"), printed(20_000));
    let traffic = server.traffic();
    assert!(traffic.keys.len() == 10 && traffic.bytes < 2 * file.len(), "{}", traffic.bytes);
    assert_eq!(count("NOT day = 3"), printed(180_000));
}
