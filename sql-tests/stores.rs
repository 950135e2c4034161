//! The binary against MinIO and Azurite, which `scripts/test-stores` starts.

use std::env;
use std::process::Command;

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::support::command::{fails, marquetry, succeeds};
use crate::support::files::wrap;
use crate::support::place::{BUCKET, Place, s3_endpoint};
use crate::support::totals::{TALL_TOTALS, ask, ids, printed, tall, total};

const S3: &str = "s3://marquetry-tests";
const PUBLIC_S3: &str = "s3://marquetrypublic";
const GOOGLE: &str = "gs://marquetrypublic";
const AZURE: &str = "az://marquetry-tests";
const DATA_LAKE: &str = "abfss://marquetry-tests@dummy.dfs.core.windows.net";

/// A prefix of a test's own in one of the buckets.
struct Prefix {
    origin: &'static str,
    store: Box<dyn ObjectStore>,
    home: Place,
}

impl Prefix {
    fn new(origin: &'static str) -> Self {
        // No client may be left to look for a real cloud.
        assert_eq!(env::var("STORAGE_EMULATOR_HOST").unwrap_or_default(), s3_endpoint());
        assert!(env::var("AZURE_STORAGE_ENDPOINT").unwrap().starts_with("http://127.0.0.1:"));
        let store: Box<dyn ObjectStore> = if [AZURE, DATA_LAKE].contains(&origin) {
            let builder = MicrosoftAzureBuilder::from_env().with_container_name(BUCKET);
            Box::new(builder.with_allow_http(true).build().unwrap())
        } else {
            let bucket = origin.split_once("://").unwrap().1;
            let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
            Box::new(builder.with_allow_http(true).build().unwrap())
        };
        Self { origin, store, home: Place::local() }
    }

    fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.home.root().rsplit_once('/').unwrap().1)
    }

    fn url(&self, name: &str) -> String {
        format!("{}/{}", self.origin, self.key(name))
    }

    async fn put(&self, name: &str, bytes: impl Into<Bytes>) {
        let bytes: Bytes = bytes.into();
        self.store.put(&Path::parse(self.key(name)).unwrap(), bytes.into()).await.unwrap();
    }

    /// The binary, with the settings of every server.
    fn command(&self) -> Command {
        let mut command = marquetry(&self.home.path(""));
        let is_setting = |name: &str| {
            name.starts_with("AWS_") || name.starts_with("AZURE_") || name.starts_with("STORAGE_")
        };
        command.envs(env::vars().filter(|(name, _)| is_setting(name)));
        command
    }

    fn sum(&self, name: &str) -> Command {
        total(self.command(), &self.url(name), "sum(id)")
    }
}

fn assert_fails_with(command: &mut Command, reason: &str) {
    let message = fails(command, 1);
    assert!(message.contains(reason), "{message}");
}

#[tokio::test]
#[ignore = "needs the servers of scripts/test-stores"]
async fn every_cloud_reads_folders_files_and_globs() {
    for prefix in [S3, GOOGLE, AZURE, DATA_LAKE].map(Prefix::new) {
        prefix.put("t/day=1/a.parquet", ids(1..2).await).await;
        prefix.put("t/day=2/b.parquet", ids(2..3).await).await;
        prefix.put("t/day=2/c.parquet.gz", wrap(ids(4..5).await, "gzip").await).await;
        prefix.put("t/_temporary/d.parquet", ids(8..9).await).await;
        prefix.put("t2/e.parquet", ids(16..17).await).await;
        for (name, sum) in
            [("t", 7), ("t/", 7), ("t/day=2/b.parquet", 2), ("t/*/[ab].*", 3), ("t*/e.*", 16)]
        {
            assert_eq!(succeeds(&mut prefix.sum(name)), printed(sum), "{}", prefix.url(name));
        }
        assert_fails_with(&mut prefix.sum("nothing/"), &prefix.url("nothing"));
        let gone = format!("t={}", prefix.url("t/gone.parquet"));
        assert_fails_with(prefix.sum("t2/e.parquet").args(["--table", &gone]), "gone.parquet");
    }
}

#[tokio::test]
#[ignore = "needs the servers of scripts/test-stores"]
async fn odd_keys_are_taken_as_they_are_typed() {
    let names = ["a b", "a%20b", "100%", "c#d", "été", "a+b", "q?x", "[x]", "a&b<c", "k=a%2Fb/f"];
    for prefix in [S3, GOOGLE, AZURE].map(Prefix::new) {
        for (id, name) in (0..).zip(names) {
            let name = format!("t/{name}.parquet");
            prefix.put(&name, ids(id..id + 1).await).await;
            assert_eq!(succeeds(&mut prefix.sum(&name)), printed(id), "{}", prefix.url(&name));
        }
        assert_eq!(succeeds(&mut prefix.sum("t")), printed(45), "{}", prefix.origin);
    }
}

#[tokio::test]
#[ignore = "needs the servers of scripts/test-stores"]
async fn a_long_listing_is_complete() {
    let (prefix, file) = (Prefix::new(PUBLIC_S3), Bytes::from(ids(1..2).await));
    // The table is listed folder by folder, and its first folder page by page.
    let names: Vec<_> = (0..2100).map(|n| format!("t/day={}/{n}.parquet", n / 2050)).collect();
    stream::iter(&names).for_each_concurrent(16, |name| prefix.put(name, file.clone())).await;
    for origin in [PUBLIC_S3, GOOGLE] {
        let location = format!("{origin}/{}", prefix.key("t"));
        assert_eq!(succeeds(&mut total(prefix.command(), &location, "sum(id)")), printed(2100));
    }
}

#[tokio::test]
#[ignore = "needs the servers of scripts/test-stores"]
async fn a_large_file_reads_as_from_disk_whole_and_by_column() {
    let (file, disk) = (tall().await, Place::local());
    disk.write("tall.parquet", &file);
    let home = Place::local();
    let rows = succeeds(&mut ask(marquetry(&home.path("")), &disk.root(), "FROM t"));
    assert_eq!(rows.lines().count(), 100_001);
    for prefix in [S3, GOOGLE, AZURE].map(Prefix::new) {
        prefix.put("tall.parquet", file.clone()).await;
        let url = prefix.url("tall.parquet");
        assert!(succeeds(&mut ask(prefix.command(), &url, "FROM t")) == rows, "{url} differs");
        for (expression, answer) in TALL_TOTALS {
            assert_eq!(succeeds(&mut total(prefix.command(), &url, expression)), printed(answer));
        }
    }
}

#[tokio::test]
#[ignore = "needs the servers of scripts/test-stores"]
async fn a_delta_log_is_seen_in_and_above_the_root() {
    for prefix in [S3, GOOGLE, AZURE].map(Prefix::new) {
        prefix.put("t/_delta_log/00000000000000000000.json", "{}").await;
        prefix.put("t/day=1/a.parquet", ids(1..2).await).await;
        assert_fails_with(&mut prefix.sum("t"), "Delta format");
        assert_fails_with(&mut prefix.sum("t/day=1/"), "Delta format");
        assert_eq!(succeeds(&mut prefix.sum("t/day=1/a.parquet")), printed(1));
    }
}

#[tokio::test]
#[ignore = "needs the servers of scripts/test-stores"]
async fn aws_profiles_give_endpoints_and_credentials() {
    let (prefix, endpoint) = (Prefix::new(S3), s3_endpoint());
    prefix.put("t/a.parquet", ids(1..2).await).await;
    let keys = r#"{"Version": 1, "AccessKeyId": "dummy-key", "SecretAccessKey": "dummy-secret"}"#;
    let config = format!(
        "[default]\nendpoint_url = {endpoint}\n\
         [profile stored]\nendpoint_url = {endpoint}\n\
         [profile process]\nendpoint_url = {endpoint}\ncredential_process = echo '{keys}'\n"
    );
    prefix.home.write(".aws/config", config);
    prefix.home.write(
        ".aws/credentials",
        "[stored]\naws_access_key_id = dummy-key\naws_secret_access_key = dummy-secret\n",
    );
    let with_profile = |profile: &str| {
        let mut command = prefix.sum("t");
        for name in ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
            command.env_remove(name);
        }
        command.env("AWS_PROFILE", profile);
        command
    };
    assert_eq!(succeeds(&mut with_profile("stored")), printed(1));
    assert_eq!(succeeds(&mut with_profile("process")), printed(1));
    assert_fails_with(&mut with_profile("default"), "no usable AWS credentials");
}

#[tokio::test]
#[ignore = "needs the servers of scripts/test-stores"]
async fn an_azure_connection_string_overrides_other_settings() {
    let prefix = Prefix::new(AZURE);
    prefix.put("t/a.parquet", ids(1..2).await).await;
    let mut command = prefix.sum("t");
    command.env("AZURE_STORAGE_ACCOUNT_KEY", "d3Jvbmc=");
    assert_fails_with(&mut command, "access is denied");
    let connection = format!(
        "DefaultEndpointsProtocol=http;AccountName=dummy;AccountKey={};BlobEndpoint={};",
        env::var("AZURE_STORAGE_ACCOUNT_KEY").unwrap(),
        env::var("AZURE_STORAGE_ENDPOINT").unwrap()
    );
    assert_eq!(succeeds(command.env("AZURE_STORAGE_CONNECTION_STRING", connection)), printed(1));
}

#[tokio::test]
#[ignore = "needs the servers of scripts/test-stores"]
async fn anonymous_reads_public_data_only() {
    let anonymous = ["--option", "anonymous=true"];
    let public = Prefix::new(PUBLIC_S3);
    public.put("t/a.parquet", ids(1..2).await).await;
    let mut command = public.sum("t");
    command.env("AWS_SECRET_ACCESS_KEY", "dummy-wrong").args(anonymous);
    assert_eq!(succeeds(&mut command), printed(1));
    for private in [S3, AZURE].map(Prefix::new) {
        assert_fails_with(private.sum("t").args(anonymous), "access is denied");
    }
}

#[test]
#[ignore = "needs the servers of scripts/test-stores"]
fn a_missing_bucket_and_a_wrong_key_are_told_apart() {
    let prefix = Prefix::new(S3);
    for location in ["s3://missing/t", "s3://missing/a.parquet", "az://missing/t"] {
        let mut command = total(prefix.command(), location, "sum(id)");
        assert_fails_with(&mut command, "the bucket does not exist");
    }
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"] {
        let message = fails(prefix.sum("t").env(name, "dummy-wrong"), 1);
        assert!(message.contains("does not accept the credentials"), "{message}");
        assert!(!message.contains("dummy-"), "{message}");
    }
}
