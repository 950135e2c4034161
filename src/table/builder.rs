//! Opens a table from Rust.

use std::ffi::OsStr;
use std::sync::Arc;

use datafusion::prelude::SessionContext;

use super::{MergedTable, Source};
use crate::error::{Error, Result};
use crate::footer::FooterCache;
use crate::options::Options;

/// Says where a [`MergedTable`] is and how to read it. Start with [`MergedTable::builder`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TableBuilder {
    pub(crate) source: Source,
    /// The first option that could not be set.
    mistake: Option<Error>,
}

impl TableBuilder {
    /// Adds a file, folder, glob or URL. A file that two of them reach is read once.
    pub fn location(mut self, location: impl AsRef<OsStr>) -> Self {
        self.source.locations.push(location.as_ref().to_string_lossy().into_owned());
        self
    }

    /// Sets one option as SQL spells it. [`Self::build`] reports a wrong name or value.
    pub fn option(mut self, name: &str, value: &str) -> Self {
        self.mistake = self.mistake.or(self.source.options.set(name, value).err());
        self
    }

    /// Replaces all options.
    pub fn options(mut self, options: Options) -> Self {
        self.source.options = options;
        self
    }

    /// Remembers footers in `cache`, so that the table opens faster the next time.
    pub fn cache(mut self, cache: FooterCache) -> Self {
        self.source.environment.cache = Some(cache);
        self
    }

    /// Reaches URLs through the object stores that are registered with `context`, where there is one.
    pub fn stores_of(mut self, context: &SessionContext) -> Self {
        self.source.environment.stores.registry =
            Some(Arc::clone(&context.runtime_env().object_store_registry));
        self
    }

    /// Lists the files and skims their footers.
    pub async fn build(self) -> Result<MergedTable> {
        match self.mistake {
            Some(mistake) => Err(mistake),
            None => MergedTable::whole(self.source.open(None).await?),
        }
    }
}
