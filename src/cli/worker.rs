//! `marquetry worker`.

use std::path::PathBuf;

use super::failure::Failure;
use super::terminal;
use crate::Resources;
use crate::cluster::{Access, Worker};

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// Such as 127.0.0.1:7007 or 0.0.0.0:7007. Port 0 takes any free one
    #[arg(long, value_name = "ADDRESS")]
    listen: String,
    /// Read only below this folder or URL. May be repeated [default: all that the process can read]
    #[arg(long, value_name = "LOCATION")]
    allow: Vec<String>,
    /// The certificate chain to serve TLS with, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen off loopback without TLS: the token and the rows travel in the clear
    #[arg(long, conflicts_with = "tls_cert")]
    no_tls: bool,
}

/// Serves until a signal ends the process.
pub(super) fn run(arguments: &Arguments, resources: Resources) -> Result<(), Failure> {
    let mut worker = Worker::new(Access::from_env()?).context(resources.context()?);
    for location in &arguments.allow {
        worker = worker.allow(location)?;
    }
    if let (Some(certificate), Some(key)) = (&arguments.tls_cert, &arguments.tls_key) {
        worker = worker.tls(certificate, key)?;
    } else if arguments.no_tls {
        worker = worker.without_tls();
    }
    resources.start_pool()?;
    let worker = worker.listen(&arguments.listen)?;
    terminal::say("listening", terminal::BOLD, &worker.address().to_string());
    Ok(crate::storage::block_on(worker.serve())?)
}
