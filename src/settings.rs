//! What tables have in common.

use crate::footer::FooterCache;
use crate::schema::Options;
use crate::table::{TableBuilder, TableSpec};

/// What all tables of a context or [`Session`](crate::Session) have in common.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The options that each table starts from.
    pub options: Options,
    /// Where to remember footers between runs. By default they are not.
    pub cache: Option<FooterCache>,
    /// The workers that read footers and run statements. They set a context's number of partitions.
    #[cfg(feature = "cluster")]
    pub workers: Option<crate::cluster::Workers>,
}

impl TableSpec {
    pub(crate) fn with(mut self, settings: Settings) -> Self {
        (self.options, self.environment.cache) = (settings.options, settings.cache);
        #[cfg(feature = "cluster")]
        {
            self.environment.workers =
                settings.workers.map(|workers| std::sync::Arc::new(workers) as _);
        }
        self
    }
}

impl TableBuilder {
    /// Replaces the options, the cache and the workers.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.spec = self.spec.with(settings);
        self
    }
}
