//! Finds the store for a URL: the application's own if it registered one, or else a new client.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::object_store::ObjectStoreRegistry;
use tokio::sync::Mutex;
use url::Url;

use super::{Fault, Remote};
use crate::text::redact;

/// Clones share their clients, and so their connections and credentials.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stores {
    pub registry: Option<Arc<dyn ObjectStoreRegistry>>,
    clients: Arc<Mutex<Clients>>,
}

/// Keyed by URL, and by whether the client is anonymous.
type Clients = HashMap<(String, bool), Arc<Remote>>;

impl Stores {
    /// The store that the application registered for `origin`, such as `s3://bucket`.
    pub fn registered(&self, origin: &str) -> Option<Arc<Remote>> {
        let store = self.registry.as_ref()?.get_store(&Url::parse(origin).ok()?).ok()?;
        Some(Arc::new(Remote { store, throttle: Arc::default() }))
    }

    /// The store of a bucket's URL, and the key in that URL as it is typed.
    pub async fn bucket<'a>(
        &self,
        url: &'a str,
        anonymous: bool,
    ) -> Result<(Arc<Remote>, &'a str), Fault> {
        let (origin, key) = split_url(url);
        if is_web(url) {
            return Err(Fault::Failed(
                "a web server can only be read from, a file at a time".to_owned(),
            ));
        } else if redact(url) != url {
            return Err(Fault::Failed(
                "a bucket's URL may not hold credentials: set them in the environment".to_owned(),
            ));
        }
        match self.registered(&origin) {
            Some(remote) => Ok((remote, key)),
            None => Ok((self.client(&origin, anonymous).await?, key)),
        }
    }

    /// Our own client for a bucket's URL, or for the whole URL of a file on the web.
    pub async fn client(&self, url: &str, anonymous: bool) -> Result<Arc<Remote>, Fault> {
        let mut clients = self.clients.lock().await;
        let key = (url.to_owned(), anonymous);
        if let Some(known) = clients.get(&key) {
            return Ok(Arc::clone(known));
        }
        let remote = Arc::new(connect(url, anonymous).await?);
        Ok(Arc::clone(clients.entry(key).or_insert(remote)))
    }
}

/// Whether `url` names a file on a web server.
pub(crate) fn is_web(url: &str) -> bool {
    let scheme = url.split_once("://").unwrap_or_default().0;
    ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web))
}

/// A URL's scheme and host, and what follows their slash.
pub(crate) fn split_url(url: &str) -> (String, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
    (format!("{}://{host}", scheme.to_ascii_lowercase()), key)
}

#[cfg(feature = "cloud")]
use super::cloud::connect;

#[cfg(not(feature = "cloud"))]
async fn connect(_: &str, _: bool) -> Result<Remote, Fault> {
    Err(Fault::Failed("no store is registered for it, and the \"cloud\" feature is off".to_owned()))
}
