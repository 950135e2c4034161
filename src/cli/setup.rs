//! Resolves the arguments into tables and a session.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::memory_pool::{FairSpillPool, TrackConsumersPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionContext;
use etcetera::BaseStrategy;
use indexmap::IndexMap;

use super::args::Args;
use super::failure::Failure;
use crate::discover::{is_data_name, is_remote, stem};
use crate::sql::is_text_file;
use crate::storage::redact;
use crate::{Error, FooterCache, Session, Settings};

/// Each table's name and locations.
pub(super) fn tables(args: &Args) -> Result<IndexMap<String, Vec<String>>, Failure> {
    let is_file = |location: &&String| {
        !is_text_file(location)
            && if is_remote(location) {
                is_data_name(location)
            } else {
                Path::new(location).is_file()
            }
    };
    let (mut files, mut alone): (Vec<&String>, Vec<&String>) =
        args.locations.iter().partition(is_file);
    if files.len() == 1 {
        alone.append(&mut files);
    }
    let mut named: Vec<_> =
        alone.into_iter().map(|location| (stem(location), vec![location.clone()])).collect();
    if let Some(first) = files.first() {
        let mut folder = Path::new(first);
        while let Some(above) = folder.parent().filter(|_| {
            !files
                .iter()
                .all(|file| Path::new(file).parent().is_some_and(|own| own.starts_with(folder)))
        }) {
            folder = above;
        }
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        named.push((stem(&format!("{}/", folder.display())), files.into_iter().cloned().collect()));
    }

    let mut tables: IndexMap<String, Vec<String>> = IndexMap::new();
    for (name, locations) in named {
        if let Some(earlier) = tables
            .insert(name.to_lowercase(), locations.clone())
            .filter(|earlier| *earlier != locations)
        {
            let (a, b) = (redact(&earlier[0]), redact(&locations[0]));
            return Err(Failure::Usage(format!(
                "{a} and {b} would both be the table \"{name}\"\n  hint: name them with --table NAME=LOCATION, giving both one name to merge them"
            )));
        }
    }
    for (name, location) in &args.tables {
        tables.entry(name.to_lowercase()).or_default().push(location.clone());
    }
    Ok(tables)
}

pub(super) fn cache() -> Option<FooterCache> {
    let chosen = std::env::var_os("MARQUETRY_CACHE_DIR")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from);
    chosen
        .or_else(|| Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("marquetry")))
        .map(FooterCache::new)
}

pub(super) fn session(args: &Args, threads: usize) -> Result<Session, Failure> {
    let mut settings =
        Settings { cache: cache().filter(|_| !args.no_cache), ..Settings::default() };
    for (name, value) in &args.options {
        settings.options.set(name, value).map_err(|error| Failure::Usage(error.to_string()))?;
    }
    let limit = args.memory_limit.unwrap_or_else(default_memory_limit) as usize;
    let pool = TrackConsumersPool::new(FairSpillPool::new(limit), NonZeroUsize::MIN);
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(pool))
        .with_max_temp_directory_size(u64::MAX)
        .build_arc()
        .map_err(Error::from)?;
    let mut config = Session::config().with_target_partitions(threads);
    config.options_mut().sql_parser.collect_spans = true;
    Ok(Session::with(SessionContext::new_with_config_rt(config, runtime), settings)?)
}

/// The rest is for what the pool does not count: batches in flight, footers and the system.
fn default_memory_limit() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let of_container = (system.total_memory() > 0)
        .then(|| system.cgroup_limits())
        .flatten()
        .map(|limits| limits.total_memory);
    of_container
        .into_iter()
        .chain([system.total_memory()])
        .filter(|bytes| *bytes > 0)
        .min()
        .map_or(u64::MAX >> 1, |bytes| bytes / 10 * 7)
}
