//! Reports on a table's files: what changed between them, and whether they keep to a contract.

mod change;
mod check;
mod detect;
mod history;
mod renames;
mod report;
mod violation;

use std::sync::Arc;

pub use self::change::{Change, ChangeKind, Drift};
pub use self::violation::{Check, Violation, ViolationKind};
use crate::error::Result;
use crate::schema::Contract;
use crate::table::MergedTable;

impl MergedTable {
    /// What changed between the table's files, and where. It reads footers and no data.
    ///
    /// ```
    /// use marquetry::{ChangeKind, MergedTable};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> marquetry::Result<()> {
    /// let drift = MergedTable::builder("sample/events").build().await?.drift().await?;
    /// let rename = drift.changes().iter().find(|change| change.kind == ChangeKind::LikelyRename);
    /// assert_eq!(rename.and_then(|change| change.fix.as_deref()), Some("rename => 'user=user_id'"));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn drift(&self) -> Result<Drift> {
        Drift::of(Arc::clone(&self.snapshot)).await
    }

    /// A contract that the table's files satisfy, apart from bad files and conflicts.
    pub fn contract(&self) -> Contract {
        self.snapshot.contract()
    }

    /// Checks the files at the table's location against `contract`, as they are now.
    ///
    /// `partitions` holds pairs of a key and a value, and limits the check to the files that have
    /// one of the values of each key.
    pub async fn check(
        &self,
        contract: Contract,
        partitions: &[(String, String)],
    ) -> Result<Check> {
        Check::of(self.snapshot.spec.clone(), contract, partitions).await
    }
}
