//! Has workers read the footers that are not known yet.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::TryStreamExt;
use futures::stream::BoxStream;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::discover::{Environment, Inspector, Listed, PrefetchHint, Role, Seen};
use crate::error::{Error, Result};
use crate::footer::{Content, Known, SchemaSet};
use crate::proto::manifest::{FileAccess, Manifest};
use crate::proto::wire::{decode, encode, garbled};
use crate::storage::Stamp;

/// A reply holds each file's list of columns, so this bounds its size.
const MOST_FILES: usize = 256;
/// The requests that each worker gets at a time, which bounds the memory that they take.
const ROUND: usize = 128;

/// A request and its reply have the same number.
type Request = (usize, Manifest<Role>);

#[derive(Serialize, Deserialize)]
enum Reply {
    Read(SchemaSet, Vec<(Stamp, Result<Content, Box<str>>)>),
    Changed(String),
}

/// Inspects `files`, and returns the results in path order. `ask` passes requests on to [`answer`]
/// on the workers.
pub(super) async fn inspect<F: Future<Output = Result<BoxStream<'static, Result<Vec<u8>>>>>>(
    inspector: &Arc<Inspector>,
    files: Vec<Listed>,
    workers: usize,
    anonymous: bool,
    ask: impl Fn(Vec<Vec<u8>>) -> F,
) -> Result<Vec<Seen>> {
    let (this, root) = (Arc::clone(inspector), &inspector.root);
    let sort_out = move || {
        Ok(files.into_par_iter().partition::<Vec<_>, Vec<_>, _>(|file| {
            file.address.can_be_sent(&this.root, &file.path) && this.remembered(file).is_none()
        }))
    };
    let (sent, kept) = inspector.discovery.on_all_cores(sort_out).await?;
    let each = sent.len().div_ceil(workers * 4).clamp(1, MOST_FILES);
    let (mut seen, mut sent) = (inspector.all(kept).await?, sent.into_iter());
    seen.reserve_exact(sent.len());
    while sent.len() > 0 {
        let mut round: Vec<Vec<_>> = (0..workers * ROUND)
            .map(|_| sent.by_ref().take(each).collect_vec())
            .filter(|files| !files.is_empty())
            .collect();
        let requests = round.iter().enumerate().map(|(number, files)| {
            let files = files.iter().map(|file| (&*file.path, &file.address, file.role));
            encode(&(number, Manifest::pack(root, anonymous, files)))
        });
        let mut replies = ask(requests.try_collect()?).await?;
        while let Some(reply) = replies.try_next().await? {
            let (files, set, found) = match decode::<(usize, Reply)>(&reply)? {
                (_, Reply::Changed(file)) => return Err(Error::Changed { file }),
                (number, Reply::Read(set, found)) => (round.get_mut(number), set, found),
            };
            let files = files.filter(|files| files.len() == found.len());
            let files = std::mem::take(files.ok_or_else(|| garbled("it is about other files"))?);
            let ids = inspector.interner.adopt(&set);
            for (Listed { path, role, address }, (stamp, content)) in files.into_iter().zip(found) {
                let is_data = !matches!(content, Ok(Content::Other { .. }));
                inspector.footers_read.fetch_add(is_data.into(), Relaxed);
                inspector.discovery.saw_one();
                let content = content.map(|content| content.renumbered(|id| ids[id as usize]));
                seen.push(Seen { path: path.into(), role, stamp, address, content });
            }
        }
        if round.iter().any(|files| !files.is_empty()) {
            return Err(garbled("some footers are missing"));
        }
    }
    seen.par_sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(seen)
}

/// A worker's reply to one request.
pub(super) async fn answer(request: &[u8], file_access: &FileAccess) -> Result<Vec<u8>> {
    let (number, manifest): Request = decode(request)?;
    let (root, files) = manifest.unpack(file_access).await?;
    let files = files.into_iter().map(|(path, address, role)| Listed { path, role, address });
    // The scan that follows may go to another worker, so no rows are fetched for it.
    let environment =
        Environment { prefetch: Arc::new(PrefetchHint::footers_only()), ..Default::default() };
    let discovery = environment.progress.begin();
    let inspector =
        Arc::new(Inspector::new(root, Known::default(), discovery.clone(), environment.prefetch));
    let reply = match inspector.all(files.collect()).await {
        Ok(seen) => {
            let found = seen.into_iter().map(|seen| (seen.stamp, seen.content));
            Reply::Read(inspector.finish().1, found.collect())
        }
        Err(Error::Changed { file }) => Reply::Changed(file),
        Err(error) => return Err(error),
    };
    encode(&(number, reply))
}
