//! Resolves the arguments into tables and a session.

use std::path::Path;

use indexmap::IndexMap;

use super::args::Args;
use super::failure::Failure;
use crate::discover::{is_data_name, is_remote, is_text_file, stem};
use crate::text::redact;
use crate::{FooterCache, Resources, Session, Settings};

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

pub(super) fn resources(args: &Args) -> Resources {
    // Counting the cores means reading several files, so it is done once.
    let threads = args.threads.or_else(|| std::thread::available_parallelism().ok());
    Resources { threads, memory_limit: args.memory_limit }
}

pub(super) fn session(args: &Args, resources: Resources) -> Result<Session, Failure> {
    let cache = FooterCache::of_user().filter(|_| !args.no_cache);
    let mut settings = Settings { cache, ..Settings::default() };
    for (name, value) in &args.options {
        settings.options.set(name, value).map_err(|error| Failure::Usage(error.to_string()))?;
    }
    #[cfg(feature = "cluster")]
    if !args.workers.is_empty() {
        use crate::cluster::{Access, Workers};
        let workers = Workers::connect(&args.workers, Access::from_env()?);
        settings.workers = Some(crate::storage::block_on(workers)?);
    }
    let context = resources.context()?;
    context.state_ref().write().config_mut().options_mut().sql_parser.collect_spans = true;
    Ok(Session::with(context, settings)?)
}
