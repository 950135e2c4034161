//! Opens a table from Rust.

use std::ffi::OsStr;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::prelude::SessionContext;

use super::{FolderSchema, LiveTable, MergedTable, TableSpec};
use crate::error::{Error, Result};
use crate::footer::FooterCache;
use crate::schema::Options;

/// Says where a [`MergedTable`] is and how to read it. Start with [`MergedTable::builder`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TableBuilder {
    pub(crate) spec: TableSpec,
    /// The first option that could not be set.
    mistake: Option<Error>,
}

impl TableBuilder {
    /// Adds a file, folder, glob or URL. A file that is in two locations is read once.
    pub fn location(mut self, location: impl AsRef<OsStr>) -> Self {
        self.spec.locations.push(location.as_ref().to_string_lossy().into_owned());
        self
    }

    /// Sets one option as SQL spells it. [`Self::build`] reports a wrong name or value.
    pub fn option(mut self, name: &str, value: &str) -> Self {
        self.mistake = self.mistake.or(self.spec.options.set(name, value).err());
        self
    }

    /// Replaces all options.
    pub fn options(mut self, options: Options) -> Self {
        self.spec.options = options;
        self
    }

    /// Remembers footers in `cache`, so that the table opens faster the next time.
    pub fn cache(mut self, cache: FooterCache) -> Self {
        self.spec.environment.cache = Some(cache);
        self
    }

    /// Reads URLs through the object stores registered with `context`, where one matches.
    pub fn stores_of(mut self, context: &SessionContext) -> Self {
        self.spec = self.spec.with_stores_of(&context.runtime_env());
        self
    }

    /// Gives the table just these columns, in this order and these types, whatever the files hold.
    /// Casts to them are checked, and a column that no file has is NULL.
    ///
    /// Call this after [`Self::options`] or `settings`, which would discard the schema.
    pub fn schema(mut self, schema: &Schema) -> Self {
        self.mistake = self.mistake.or(self.spec.options.declare(schema.fields()).err());
        self
    }

    /// Says that the rows of each file are sorted by `column`, after the columns of earlier calls.
    ///
    /// A query in that order then merges the files and does not sort them. If a file turns out not
    /// to be sorted, the query fails and names it.
    pub fn sorted_by(mut self, column: &str, direction: SortOptions) -> Self {
        self.spec.order.push((column.to_owned(), direction));
        self
    }

    fn finish(self) -> Result<TableSpec> {
        self.mistake.map_or(Ok(self.spec), Err)
    }

    /// Lists the files and skims their footers.
    pub async fn build(self) -> Result<MergedTable> {
        MergedTable::whole(self.finish()?.open(None).await?)
    }

    /// Like [`Self::build`], but the table lists its files again for each query.
    pub async fn build_live(self) -> Result<LiveTable> {
        LiveTable::open(self.finish()?).await
    }

    /// A schema with a live table for each folder and Parquet file directly in the location.
    pub async fn build_folder_schema(self) -> Result<FolderSchema> {
        FolderSchema::open(self.finish()?).await
    }
}
