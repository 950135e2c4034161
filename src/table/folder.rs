//! A folder of tables as a DataFusion schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::error::Result as DataFusionResult;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{LiveTable, TableSpec};
use crate::discover::entries_of;
use crate::error::{Error, Result};
use crate::notice::Notices;
use crate::schema::NameIndex;
use crate::storage::block_on;

/// A `SchemaProvider` with a [`LiveTable`] for each folder and Parquet file directly in a location.
///
/// A folder's table has the folder's name, and a file's has its name without extensions. Tables
/// come and go with their folders.
///
/// ```
/// use std::sync::Arc;
///
/// use datafusion::prelude::SessionContext;
/// use marquetry::MergedTable;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let context = SessionContext::new();
/// let lake = MergedTable::builder("sample").build_folder_schema().await?;
/// context.catalog("datafusion").unwrap().register_schema("lake", Arc::new(lake))?;
/// assert_eq!(context.sql("SELECT * FROM lake.events").await?.count().await?, 600);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct FolderSchema {
    /// Its one location is the folder.
    spec: TableSpec,
    /// Open tables by location, kept so that each remembers its footers.
    opened: Mutex<HashMap<String, Arc<LiveTable>>>,
}

impl FolderSchema {
    pub(super) async fn open(spec: TableSpec) -> Result<Self> {
        let schema = Self { spec, opened: Mutex::default() };
        schema.locations().await.map(|_| schema)
    }

    /// What opening and scanning its tables have skipped or changed.
    pub fn notices(&self) -> &Notices {
        &self.spec.environment.notices
    }

    /// Each table's location, by its name.
    async fn locations(&self) -> Result<BTreeMap<String, String>> {
        let [folder] = &self.spec.locations[..] else {
            return Err(Error::location("a folder of tables", "it takes exactly one location"));
        };
        entries_of(folder, &self.spec.environment.stores, self.spec.options.anonymous).await
    }

    async fn location_of(&self, name: &str) -> Result<Option<String>> {
        let all = self.locations().await?;
        let found = NameIndex::new(all.keys().map(String::as_str)).find(name);
        Ok(found.and_then(|at| all.into_values().nth(at)))
    }
}

#[async_trait]
impl SchemaProvider for FolderSchema {
    fn table_names(&self) -> Vec<String> {
        block_on(self.locations()).unwrap_or_default().into_keys().collect()
    }

    fn table_exist(&self, name: &str) -> bool {
        block_on(self.location_of(name)).is_ok_and(|found| found.is_some())
    }

    async fn table(&self, name: &str) -> DataFusionResult<Option<Arc<dyn TableProvider>>> {
        let Some(location) = self.location_of(name).await? else { return Ok(None) };
        let spec = TableSpec { locations: vec![location.clone()], ..self.spec.clone() };
        let mut opened = self.opened.lock();
        Ok(Some(
            Arc::clone(opened.entry(location).or_insert_with(|| Arc::new(LiveTable::new(spec))))
                as _,
        ))
    }
}
