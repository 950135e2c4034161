//! A session's tables, for the command line to list and report on.

use std::sync::Arc;

use futures::FutureExt;

use super::Session;
use super::bind::table_names;
use crate::discover::is_text_file;
use crate::error::Result;
use crate::table::{LiveTable, Snapshot};

impl Session {
    pub(crate) fn table_names(&self) -> Vec<String> {
        table_names(&self.context().state())
    }

    /// The merged table called `name` as it is now, if there is one.
    pub(crate) async fn snapshot_of(&self, name: &str) -> Result<Option<Arc<Snapshot>>> {
        let table = self
            .context()
            .table_provider(datafusion::common::TableReference::bare(name.to_lowercase()))
            .await
            .ok();
        match table.as_ref().and_then(|table| table.downcast_ref::<LiveTable>()) {
            Some(live) if !live.spec.locations.iter().any(|location| is_text_file(location)) => {
                live.snapshot(&Arc::default()).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The table that `subject` is the name of, or else the one at those locations.
    pub(crate) async fn snapshot_at(&self, subject: Vec<String>) -> Result<Arc<Snapshot>> {
        match self.snapshot_of(&subject.concat()).await? {
            Some(snapshot) => Ok(snapshot),
            None => self.spec(subject).open(None).await,
        }
    }

    /// The merged tables as they were last seen, which takes no I/O.
    pub(crate) fn latest_snapshots(&self) -> Vec<Arc<Snapshot>> {
        let latest = |name: String| {
            let table = self
                .context()
                .table_provider(datafusion::common::TableReference::bare(name))
                .now_or_never()?
                .ok()?;
            Some(table.downcast_ref::<LiveTable>()?.latest()?.snapshot)
        };
        self.table_names().into_iter().filter_map(latest).collect()
    }
}
