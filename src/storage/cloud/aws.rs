//! S3 settings and credentials, found as the AWS command line finds them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::tls;
use aws_types::service_config::ServiceConfigKey;
use itertools::Itertools;
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential, resolve_bucket_region,
};
use object_store::{ClientConfigKey, ClientOptions, CredentialProvider};
use tokio::sync::Mutex;

use super::variable;
use crate::storage::Fault;

pub(super) async fn builder(bucket: &str, anonymous: bool) -> Result<AmazonS3Builder, Fault> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let mut endpoint =
        ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"].into_iter().find_map(variable);
    let mut region = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(variable);
    let has_keys = variable("AWS_ACCESS_KEY_ID").is_some();
    let anonymous = anonymous
        || builder.get_config_value(&Key::SkipSignature).is_some_and(|skip| skip == "true");

    if endpoint.is_none() || region.is_none() || !(has_keys || anonymous) {
        let config = load_profile(region.clone()).await;
        let key = ServiceConfigKey::builder()
            .service_id("S3")
            .env("AWS_ENDPOINT_URL")
            .profile("endpoint_url")
            .build();
        let for_s3 = key.ok().and_then(|key| config.service_config()?.load_config(key));
        endpoint = endpoint.or(for_s3).or(config.endpoint_url().map(str::to_owned));
        region = config.region().map(Region::to_string);
        if let Some(chain) = config.credentials_provider().filter(|_| !has_keys && !anonymous) {
            let credentials = Credentials { chain, current: Mutex::default() };
            credentials.current().await?;
            builder = builder.with_credentials(Arc::new(credentials));
        }
    }
    if let Some(endpoint) = endpoint {
        // Naming an http:// endpoint is consent enough.
        let plain = endpoint.starts_with("http://").to_string();
        builder = builder
            .with_endpoint(endpoint)
            .with_config(Key::Client(ClientConfigKey::AllowHttp), plain);
    } else {
        // This asks Amazon, so custom endpoints skip it and keep the configured region.
        region = resolve_bucket_region(bucket, &ClientOptions::new()).await.ok().or(region);
    }
    Ok(builder.with_region(region.unwrap_or("us-east-1".to_owned())).with_skip_signature(anonymous))
}

/// Reads the shared configuration files. It sends no request.
async fn load_profile(region: Option<String>) -> SdkConfig {
    let ring = tls::Provider::Rustls(tls::rustls_provider::CryptoMode::Ring);
    let client = aws_smithy_http_client::Builder::new().tls_provider(ring).build_https();
    // The default chain of regions would ask the instance metadata service.
    let region = RegionProviderChain::first_try(region.map(Region::new))
        .or_else(ProfileFileRegionProvider::new());
    aws_config::from_env().http_client(client).region(region.or_else("us-east-1")).load().await
}

/// Credentials from the SDK's chain: profiles, SSO, processes, web identity, containers, instances.
#[derive(Debug)]
struct Credentials {
    chain: SharedCredentialsProvider,
    current: Mutex<Option<(Arc<AwsCredential>, Option<SystemTime>)>>,
}

impl Credentials {
    async fn current(&self) -> Result<Arc<AwsCredential>, Fault> {
        let mut current = self.current.lock().await;
        let soon = SystemTime::now() + Duration::from_secs(60);
        if let Some((credential, _)) =
            current.as_ref().filter(|(_, expiry)| expiry.is_none_or(|expiry| expiry > soon))
        {
            return Ok(Arc::clone(credential));
        }
        let found = self.chain.provide_credentials().await.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                (*error).source()
            });
            let cause = causes.take(3).map(ToString::to_string).dedup().join(": ");
            Fault::Failed(format!(
                "no usable AWS credentials ({})\n  hint: set AWS_PROFILE or AWS_ACCESS_KEY_ID, run \
                 `aws sso login`, or for public data use anonymous => true",
                cause.lines().next().unwrap_or_default()
            ))
        })?;
        let credential = Arc::new(AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        });
        *current = Some((Arc::clone(&credential), found.expiry()));
        Ok(credential)
    }
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.current()
            .await
            .map_err(|fault| object_store::Error::Generic { store: "S3", source: Box::new(fault) })
    }
}
