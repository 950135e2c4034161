//! How workers and their clients authenticate: a shared token, and TLS.

use std::path::Path;

use http::{HeaderMap, HeaderValue};
use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::transport::{Certificate, ClientTlsConfig};
use url::{Host, Url};

use super::VERSION;
use crate::error::{Error, Result};

const TOKEN_VARIABLE: &str = "MARQUETRY_CLUSTER_TOKEN";
const CA_VARIABLE: &str = "MARQUETRY_CLUSTER_CA";
const VERSION_HEADER: &str = "marquetry-version";

/// The secret that workers and their clients share, and whose certificates they trust.
#[derive(Debug, Clone)]
pub struct Access {
    /// Marked as sensitive, which keeps it out of `Debug`.
    authorization: HeaderValue,
    authority: Option<Certificate>,
}

impl Access {
    /// Access by `token`, trusting the system's certificate authorities.
    pub fn new(token: &str) -> Result<Self> {
        let token = Some(token.trim()).filter(|token| !token.is_empty() && token.is_ascii());
        let header = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        let mut authorization = header.ok_or_else(|| {
            Error::cluster("the cluster's token must be one line of ASCII text, and not empty")
        })?;
        authorization.set_sensitive(true);
        Ok(Self { authorization, authority: None })
    }

    /// The token in `MARQUETRY_CLUSTER_TOKEN`, trusting the file that `MARQUETRY_CLUSTER_CA` names
    /// if that is set.
    pub fn from_env() -> Result<Self> {
        let set = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
        let token = set(TOKEN_VARIABLE).ok_or_else(|| {
            Error::cluster(format!(
                "{TOKEN_VARIABLE} is not set\n  hint: give workers and their clients the same \
                 secret in it, such as one from `openssl rand -hex 32`"
            ))
        })?;
        let access = Self::new(&token.to_string_lossy())?;
        match set(CA_VARIABLE) {
            Some(file) => access.trusting(file),
            None => Ok(access),
        }
    }

    /// Trusts the certificates in a PEM file, and no others.
    pub fn trusting(self, file: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { authority: Some(Certificate::from_pem(read(file.as_ref())?)), ..self })
    }

    pub(super) fn tls(&self) -> ClientTlsConfig {
        match &self.authority {
            Some(authority) => ClientTlsConfig::new().ca_certificate(authority.clone()),
            None => ClientTlsConfig::new().with_native_roots(),
        }
    }

    pub(super) fn sign(&self, headers: &mut HeaderMap) {
        headers.insert(http::header::AUTHORIZATION, self.authorization.clone());
        headers.insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
    }

    /// Lets a call in, or says why not.
    pub(super) fn admit(&self, headers: &HeaderMap) -> Result<(), Status> {
        let token = headers.get(http::header::AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        if !bool::from(token.ct_eq(self.authorization.as_bytes())) {
            return Err(Status::unauthenticated(format!(
                "it refuses the token\n  hint: set {TOKEN_VARIABLE} to the one that it was started with"
            )));
        }
        match headers.get(VERSION_HEADER).and_then(|version| version.to_str().ok()) {
            Some(VERSION) => Ok(()),
            other => {
                Err(Status::failed_precondition(mismatch(VERSION, other.unwrap_or("unknown"))))
            }
        }
    }
}

pub(super) fn mismatch(worker: &str, client: &str) -> String {
    format!("it runs {worker}, and its client {client}\n  hint: run one version everywhere")
}

pub(super) fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|error| Error::location(file.display(), error))
}

/// A worker's address as a URL. Off loopback it takes TLS, unless it starts with `http://`.
pub(super) fn url_of(address: &str) -> Result<Url> {
    let wrong = || {
        let address = crate::text::redact(address);
        Error::cluster(format!("\"{address}\" is not a worker's address, such as node1:7007"))
    };
    let (scheme, place) = address.trim().split_once("://").unwrap_or(("", address.trim()));
    // Parse with a scheme that has no default port, so that `Url` never drops the port.
    let bare =
        Url::parse(&format!("worker://{}", place.trim_end_matches('/'))).map_err(|_| wrong())?;
    let (host, port) = bare.host_str().zip(bare.port()).ok_or_else(wrong)?;
    let is_loopback = match Host::parse(host).map_err(|_| wrong())? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(ip) => ip.is_loopback(),
        Host::Ipv6(ip) => ip.is_loopback(),
    };
    let scheme = match &*scheme.to_ascii_lowercase() {
        _ if bare.as_str() != format!("worker://{host}:{port}") => return Err(wrong()),
        "" if is_loopback => "http",
        "http" => "http",
        "" | "https" => "https",
        _ => return Err(wrong()),
    };
    Url::parse(&format!("{scheme}://{host}:{port}")).map_err(|_| wrong())
}

/// What messages call the worker at `url`.
pub(super) fn name_of(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_leaves_the_machine_in_the_clear_only_when_asked_by_name() {
        let url = |address: &str| url_of(address).map(String::from).ok();
        assert_eq!(url("127.0.0.1:7007").unwrap(), "http://127.0.0.1:7007/");
        assert_eq!(url(" LocalHost:7007").unwrap(), "http://localhost:7007/");
        assert_eq!(url("[::1]:7007").unwrap(), "http://[::1]:7007/");
        assert_eq!(url("node1:7007").unwrap(), "https://node1:7007/");
        assert_eq!(url("localhost.example:443").unwrap(), "https://localhost.example/");
        assert_eq!(url("http://node1:7007/").unwrap(), "http://node1:7007/");
        for wrong in ["", "node1", "me:secret@node1:7007", "node1:7007/path", "ftp://node1:7007"] {
            assert_eq!(url(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn the_token_is_never_shown() {
        assert!(!format!("{:?}", Access::new("hunter2").unwrap()).contains("hunter2"));
    }
}
