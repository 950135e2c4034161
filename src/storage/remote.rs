//! Requests to an object store: when they are repeated, and what their errors mean.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectMeta, ObjectStore};

use super::Fault;
use super::throttle::{MOST_REQUESTS, Throttle};
use crate::text::redact;

const ATTEMPTS: u32 = 5;
/// A listing is a chain of pages of 1,000 keys. Past this many keys it is split by folder.
const LONG_LISTING: usize = 2_000;

/// A bucket, container or web server.
#[derive(Debug)]
pub(crate) struct Remote {
    pub store: Arc<dyn ObjectStore>,
    pub(super) throttle: Arc<Throttle>,
}

impl Remote {
    /// Sends a request that is safe to repeat. Clients retry throttling and server errors
    /// themselves, but not every dropped connection, nor one in the middle of a listing.
    pub async fn send<T, R>(&self, request: impl Fn() -> R) -> Result<T, StoreError>
    where
        R: Future<Output = Result<T, StoreError>>,
    {
        let mut attempt = 1;
        loop {
            match self.throttle.run(request()).await {
                Err(error) if attempt < ATTEMPTS && was_dropped(&error) => {
                    tokio::time::sleep(Duration::from_millis(25 << attempt)).await;
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }

    /// Every object below `prefix`, in any order.
    pub async fn list(&self, prefix: Path) -> Result<Vec<ObjectMeta>, StoreError> {
        let (mut objects, mut folders) = (Vec::new(), vec![prefix]);
        while !folders.is_empty() {
            let listings =
                stream::iter(std::mem::take(&mut folders)).map(|folder| self.list_or_split(folder));
            let mut listings = listings.buffer_unordered(MOST_REQUESTS);
            while let Some((found, below)) = listings.try_next().await? {
                objects.extend(found);
                folders.extend(below);
            }
        }
        Ok(objects)
    }

    /// Objects below `prefix`, and the folders whose objects are still to be listed.
    async fn list_or_split(
        &self,
        prefix: Path,
    ) -> Result<(Vec<ObjectMeta>, Vec<Path>), StoreError> {
        let listing = self.send(|| async {
            let mut keys = self.store.list(Some(&prefix));
            let mut found: Vec<_> = keys.by_ref().take(LONG_LISTING + 1).try_collect().await?;
            if found.len() > LONG_LISTING {
                if is_worth_splitting(&prefix, &found) {
                    return Ok(None);
                }
                found.extend(keys.try_collect::<Vec<_>>().await?);
            }
            Ok(Some(found))
        });
        if let Some(found) = listing.await? {
            return Ok((found, Vec::new()));
        }
        let level = self.send(|| self.store.list_with_delimiter(Some(&prefix))).await?;
        Ok((level.objects, level.common_prefixes))
    }

    /// The first few objects below `prefix`.
    pub async fn peek(&self, prefix: Path) -> Result<Vec<ObjectMeta>, StoreError> {
        self.send(|| self.store.list(Some(&prefix)).take(1_000).try_collect()).await
    }

    /// What a store's error means for the user, with no secret in it.
    pub fn explain(error: &StoreError) -> Fault {
        let detail = redact(&error.to_string());
        let says = |words: &[&str]| words.iter().any(|word| detail.contains(word));
        let problem = if says(&["NoSuchBucket", "ContainerNotFound", "Bucket '"]) {
            "the bucket does not exist"
        } else if says(&[
            "ExpiredToken",
            "TokenRefreshRequired",
            "token has expired",
            "token is expired",
            "Signature not valid in the specified time",
        ]) {
            "the credentials have expired\n  hint: sign in again, or renew the key"
        } else if says(&[
            "InvalidAccessKeyId",
            "SignatureDoesNotMatch",
            "InvalidToken",
            "AuthenticationFailed",
            "InvalidAuthenticationInfo",
        ]) {
            "access is denied, because the store does not accept the credentials\n  hint: check the key and its secret"
        } else if matches!(
            error,
            StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. }
        ) || says(&["403 Forbidden", "401 Unauthorized"])
        {
            "access is denied\n  hint: check that the credentials or signed URL still allow it, or for a public bucket use anonymous => true"
        } else if matches!(error, StoreError::NotFound { .. }) || says(&["404 Not Found"]) {
            "it does not exist"
        } else if says(&["Content-Length Header missing"]) {
            "the server does not say how long the file is\n  hint: download it first"
        } else if let Some((_, reply)) = detail.split_once("status code: ") {
            // The reply's body may echo the request, so at most a one-word code from it is shown.
            let (status, body) = reply.split_once(": ").unwrap_or((reply, ""));
            let code = Some(body.trim())
                .filter(|code| code.len() < 50 && code.chars().all(|c| c.is_ascii_alphabetic()));
            return Fault::Failed(
                format!("the store answers {status} {}", code.unwrap_or_default())
                    .trim_end()
                    .to_owned(),
            );
        } else {
            let cause = std::iter::successors(error.source(), |error| (*error).source()).last();
            let cause = cause
                .map(|cause| redact(&cause.to_string()))
                .filter(|cause| !detail.contains(cause));
            return Fault::Failed(
                cause.map_or(detail.clone(), |cause| format!("{detail}: {cause}")),
            );
        };
        Fault::Failed(problem.to_owned())
    }
}

/// Splitting costs a request per folder, which pays unless folders are nearly empty.
fn is_worth_splitting(prefix: &Path, sample: &[ObjectMeta]) -> bool {
    let folder = |object: &ObjectMeta| {
        let mut parts = object.location.prefix_match(prefix)?;
        let first = parts.next()?.as_ref().to_owned();
        parts.next().map(|_| first)
    };
    let groups = sample.chunk_by(|a, b| folder(a).is_some() && folder(a) == folder(b));
    groups.count() * 10 <= sample.len()
}

#[cfg(feature = "cloud")]
fn was_dropped(error: &StoreError) -> bool {
    use object_store::client::{HttpError, HttpErrorKind};
    let mut causes = std::iter::successors(error.source(), |error| (*error).source());
    causes.any(|cause| {
        cause.downcast_ref::<HttpError>().is_some_and(|http| {
            !matches!(http.kind(), HttpErrorKind::Connect | HttpErrorKind::Timeout)
        })
    })
}

#[cfg(not(feature = "cloud"))]
fn was_dropped(_: &StoreError) -> bool {
    false
}
