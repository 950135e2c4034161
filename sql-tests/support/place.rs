//! A place to put a test's files: a temporary folder, or a prefix on a local S3 server.

use std::fs;
use std::path::PathBuf;

use futures::StreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tempfile::TempDir;

pub const BUCKET: &str = "marquetry-tests";

pub struct Place {
    folder: TempDir,
    bucket: Option<AmazonS3>,
}

/// The endpoint that `scripts/test-stores` set up. It makes sure that no real cloud is reached.
pub fn s3_endpoint() -> String {
    let endpoint = std::env::var("AWS_ENDPOINT_URL").expect("run this through scripts/test-stores");
    assert!(endpoint.starts_with("http://127.0.0.1:"), "run this through scripts/test-stores");
    assert_eq!(std::env::var("AWS_ACCESS_KEY_ID").unwrap(), "dummy-key");
    endpoint
}

impl Place {
    pub fn local() -> Self {
        Self { folder: tempfile::Builder::new().prefix("case").tempdir().unwrap(), bucket: None }
    }

    pub fn on_s3() -> Self {
        let builder =
            AmazonS3Builder::from_env().with_endpoint(s3_endpoint()).with_allow_http(true);
        Self { bucket: Some(builder.with_bucket_name(BUCKET).build().unwrap()), ..Self::local() }
    }

    /// Without a slash at its end.
    pub fn root(&self) -> String {
        match self.bucket {
            Some(_) => format!("s3://{BUCKET}/{}", self.key("")),
            None => self.folder.path().to_str().unwrap().to_owned(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn key(&self, name: &str) -> Path {
        Path::parse(format!("{}/{name}", self.folder.path().file_name().unwrap().display()))
            .unwrap()
    }

    pub async fn put(&self, name: &str, bytes: Vec<u8>) {
        match &self.bucket {
            Some(bucket) => _ = bucket.put(&self.key(name), bytes.into()).await.unwrap(),
            None => self.write(name, bytes),
        }
    }

    /// Writes a local file.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// The keys below a prefix of the bucket.
    pub async fn keys(&self, name: &str) -> Vec<String> {
        let objects = self.bucket.as_ref().unwrap().list(Some(&self.key(name)));
        objects.map(|object| object.unwrap().location.to_string()).collect().await
    }

    pub async fn remove(&self, name: &str) {
        match &self.bucket {
            Some(bucket) => bucket.delete(&self.key(name)).await.unwrap(),
            None => fs::remove_file(self.path(name)).unwrap(),
        }
    }
}
