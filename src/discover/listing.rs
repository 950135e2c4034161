//! Lists every entry of a location, and makes one sorted list of it all.

use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use rayon::prelude::*;

use super::location::{Root, Target, is_remote};
use super::names::Role;
use super::progress::Discovery;
use super::table_log::{HALF_PUBLISHED, TableLog};
use super::{Environment, objects, walk};
use crate::error::{Error, Result};
use crate::schema::Options;
use crate::storage::{ConfinedPath, Object, spawn};
use crate::text::redact;

#[derive(Debug, Clone)]
pub(crate) enum Address {
    /// A local file, found by joining the root and its path.
    Local,
    /// A local file whose real path is not UTF-8, and so differs from the path that is shown.
    OddlyNamed(Box<Path>),
    /// A local file that a worker may open only from inside an allowed folder.
    #[cfg_attr(not(feature = "cluster"), allow(dead_code, reason = "only workers have such files"))]
    Beneath(Arc<ConfinedPath>),
    BrokenLink,
    Object(Arc<Object>),
}

#[derive(Debug)]
pub(crate) struct Listed {
    /// Absolute during listing, and relative to the root afterwards.
    pub path: String,
    pub role: Role,
    pub address: Address,
}

#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<Listed>,
    pub logs: Vec<TableLog>,
    /// Whether a bucket had anything at all under the prefix.
    pub found_any: bool,
}

impl Listing {
    pub fn absorb(&mut self, other: Self) {
        self.files.extend(other.files);
        self.logs.extend(other.logs);
    }
}

pub(super) async fn list(
    locations: &[String],
    options: &Options,
    environment: &Environment,
    discovery: &Discovery,
) -> Result<(Root, Vec<Listed>)> {
    if locations.is_empty() {
        return Err(Error::location("the location", "the list is empty"));
    }
    let (remote, local): (Vec<_>, Vec<_>) =
        locations.iter().cloned().partition(|location| is_remote(location));
    if let Some(twice) = remote.iter().unique().map(|url| redact(url)).duplicates().next() {
        return Err(Error::location(
            twice,
            "two URLs differ only in their queries, so their files cannot be told apart\n  hint: read them as two tables",
        ));
    }
    let walker = discovery.clone();
    let walked = discovery.on_all_cores(move || {
        let targets =
            local.iter().map(|location| Target::local(location)).collect::<Result<Vec<_>>>()?;
        walk::list(&targets, &walker).map(|listing| (targets, listing))
    });
    let (mut targets, mut listing) = walked.await?;

    let list_remote = |location: String| {
        let name = redact(&location);
        let task = spawn(objects::list(location, environment.stores.clone(), options.anonymous));
        async { task.await.map_err(|fault| fault.of(name)) }
    };
    let mut listings = stream::iter(remote).map(list_remote).buffered(64);
    while let Some((target, found)) = listings.try_next().await? {
        discovery.found(found.files.len());
        targets.push(target);
        listing.absorb(found);
    }

    let root = Root::new(locations, targets);
    let Listing { mut files, logs, .. } = listing;
    if logs.iter().any(|log| log.format == HALF_PUBLISHED) {
        return Err(Error::HalfPublished { location: root.name });
    }
    let covers = |log: &&TableLog| {
        files.iter().any(|file| file.role != Role::Named && log.covers(&file.path))
    };
    if let Some(log) = logs.iter().filter(|_| !options.ignore_table_log).find(covers) {
        return Err(Error::TableLog {
            location: root.name,
            format: log.format,
            log: log.folder.clone(),
        });
    }
    let prefix = root.absolute.len();
    let sorted = discovery.on_all_cores(move || {
        files.iter_mut().for_each(|file| _ = file.path.drain(..prefix));
        files.par_sort_unstable_by(|a, b| (&a.path, a.role).cmp(&(&b.path, b.role)));
        files.dedup_by(|later, first| {
            later.path == first.path && !matches!(later.address, Address::OddlyNamed(_))
        });
        Ok(files)
    });
    Ok((root, sorted.await?))
}
