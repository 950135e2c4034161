//! Finds the store for a URL: the application's own if it registered one, or else a new client.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::execution::object_store::ObjectStoreRegistry;
use regex::Regex;
use tokio::sync::Mutex;
use url::Url;

use super::{Fault, Remote};

/// Clones share their clients, and so their connections and credentials.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stores {
    pub registry: Option<Arc<dyn ObjectStoreRegistry>>,
    clients: Arc<Mutex<Clients>>,
}

/// By URL, and by whether they are anonymous.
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

/// Whether `url` is that of one file on a web server.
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

/// `text` without the parts of URLs and of stores' replies that may be secret.
pub(crate) fn redact(text: &str) -> String {
    static SECRETS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let patterns = [
            (r"(?i)(https?://)[^/\s'\x22]*@", "$1"),
            (r"(?i)([a-z0-9]+://)[^/\s'\x22]*:[^\s'\x22]*@", "$1"),
            (r"(?i)(https?://[^\s?'\x22]*)\?[^\s'\x22]*", "$1"),
            (
                r"(?i)([a-z0-9]+://[^\s?'\x22]*)\?[^\s'\x22]*(sig|signature|token|key|secret)=[^\s'\x22]*",
                "$1",
            ),
            // A reply's other elements may echo the request, with its key and token.
            (r"(?s)(<\?xml.*?)?<Error>.*?<Code>(.*?)</Code>.*", "$2"),
        ];
        patterns
            .into_iter()
            .filter_map(|(pattern, rest)| Some((Regex::new(pattern).ok()?, rest)))
            .collect()
    });
    let may_hold_secrets =
        text.contains("<Error>") || (text.contains("://") && text.contains(['@', '?']));
    if !may_hold_secrets {
        return text.to_owned();
    }
    SECRETS
        .iter()
        .fold(text.to_owned(), |text, (secret, rest)| secret.replace_all(&text, *rest).into_owned())
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn secrets_go_and_the_rest_stays() {
        assert_eq!(
            redact("GET https://me:pw@host/a.parquet?sig=abc in 2ms"),
            "GET https://host/a.parquet in 2ms"
        );
        assert_eq!(redact("FROM 's3://key:se/cret@bucket/a'"), "FROM 's3://bucket/a'");
        assert_eq!(redact("az://box/a?sv=1&sig=abc"), "az://box/a");
        assert_eq!(
            redact("403: <Error><Code>Denied</Code><Token>abc</Token></Error>"),
            "403: Denied"
        );
        for plain in ["s3://bucket/part-?.parquet", "abfss://box@account.dfs.core.windows.net/a"] {
            assert_eq!(redact(plain), plain);
        }
    }
}
