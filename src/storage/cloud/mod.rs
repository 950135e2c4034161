//! Clients for each cloud, set up from where that cloud's own tools keep their settings.

mod aws;
mod azure;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};

use super::throttle::Throttle;
use super::{Fault, Remote};

pub(super) async fn connect(url: &str, anonymous: bool) -> Result<Remote, Fault> {
    let throttle = Arc::new(Throttle::default());
    let connector = Connector(Arc::clone(&throttle));
    let (scheme, bucket) = url.split_once("://").unwrap_or_default();
    let store: Arc<dyn ObjectStore> = match scheme {
        "s3" | "s3a" => Arc::new(
            aws::builder(bucket, anonymous)
                .await?
                .with_retry(retry())
                .with_http_connector(connector)
                .build()?,
        ),
        "gs" | "gcs" => Arc::new(
            google(bucket, anonymous).with_retry(retry()).with_http_connector(connector).build()?,
        ),
        "az" | "azure" | "abfs" | "abfss" => Arc::new(
            azure::builder(url, anonymous)
                .with_retry(retry())
                .with_http_connector(connector)
                .build()?,
        ),
        "http" | "https" => {
            // A server without ranges sends the whole file at once, however long that takes.
            let options =
                ClientOptions::new().with_allow_http(true).with_timeout(Duration::from_secs(600));
            let builder = HttpBuilder::new().with_url(url).with_client_options(options);
            Arc::new(builder.with_retry(retry()).with_http_connector(connector).build()?)
        }
        _ => {
            return Err(Fault::Failed(format!(
                "{scheme}:// is not one of s3://, gs://, az://, abfss:// and http(s)://"
            )));
        }
    };
    Ok(Remote { store, throttle })
}

impl From<object_store::Error> for Fault {
    fn from(error: object_store::Error) -> Self {
        Remote::explain(&error)
    }
}

/// Rides out a few seconds of trouble. The client's default would leave a user waiting for minutes
/// on a wrong endpoint.
fn retry() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(2),
        base: 2.5,
    };
    RetryConfig { backoff, max_retries: 8, retry_timeout: Duration::from_secs(90) }
}

/// An environment variable, unless it is unset or empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn google(bucket: &str, anonymous: bool) -> GoogleCloudStorageBuilder {
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
    let emulator = variable("STORAGE_EMULATOR_HOST");
    if let Some(host) = &emulator {
        let url = if host.contains("://") { host.clone() } else { format!("http://{host}") };
        builder = builder.with_base_url(url.trim_end_matches('/'));
        builder = builder.with_config(GoogleConfigKey::Client(ClientConfigKey::AllowHttp), "true");
    }
    // Google's own clients send no credentials to an emulator.
    if anonymous || emulator.is_some() { builder.with_skip_signature(true) } else { builder }
}

/// Makes clients that tell the throttle about every reply, including those that they retry.
#[derive(Debug)]
struct Connector(Arc<Throttle>);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Observed(client, Arc::clone(&self.0))))
    }
}

#[derive(Debug)]
struct Observed(HttpClient, Arc<Throttle>);

#[async_trait]
impl HttpService for Observed {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        self.1.observe(matches!(response.status().as_u16(), 429 | 503));
        Ok(response)
    }
}
