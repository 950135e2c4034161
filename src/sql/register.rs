//! Adds marquetry to an application's own context.

use std::sync::Arc;

use datafusion::prelude::SessionContext;

use super::external::ExternalTables;
use super::planner::OnDemand;
use super::statistics::AskForStatistics;
use super::time_literals::ExactTimeLiterals;
use crate::error::Result;
use crate::footer::FooterCache;
use crate::notice::Notices;
use crate::options::Options;
use crate::table::Source;

/// What all tables of a context or [`Session`](crate::Session) have in common.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The options that each table starts from.
    pub options: Options,
    /// Where to remember footers between runs. By default they are not.
    pub cache: Option<FooterCache>,
}

/// Adds `FROM 'folder/'`, `read_parquet(...)` and the other table functions to `context`, and makes
/// `CREATE EXTERNAL TABLE ... STORED AS PARQUET` give a merged table.
///
/// The context's settings, tables and object stores stay as they are. SQL can then read any file
/// that the process can. Planning is synchronous in DataFusion, so it waits while files are listed.
/// A view keeps the files that it was made with, and `COPY` stays DataFusion's own: a
/// [`Session`](crate::Session) has neither limit.
///
/// Returns the inbox for the notices of all those tables.
///
/// ```
/// use datafusion::prelude::SessionContext;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let context = SessionContext::new();
/// let notices = marquetry::register(&context)?;
/// let sql = "SELECT user_id FROM read_parquet('sample/events', rename => 'user=user_id')";
/// assert_eq!(context.sql(sql).await?.count().await?, 600);
/// assert!(notices.take().is_empty());
/// # Ok(())
/// # }
/// ```
pub fn register(context: &SessionContext) -> Result<Notices> {
    register_with(context, Settings::default())
}

/// [`register`], with default options or a footer cache.
pub fn register_with(context: &SessionContext, settings: Settings) -> Result<Notices> {
    Ok(install(context, settings)?.environment.notices)
}

/// Gives the source that every table's is a copy of, but for its locations.
pub(super) fn install(
    context: &SessionContext,
    Settings { options, cache }: Settings,
) -> Result<Source> {
    let mut template = Source { options, ..Source::default() };
    template.environment.cache = cache;
    template.environment.stores.registry =
        Some(Arc::clone(&context.runtime_env().object_store_registry));
    let catalogs = Arc::downgrade(context.state_ref().read().catalog_list());
    context.register_relation_planner(Arc::new(OnDemand(template.clone(), catalogs)))?;
    context.add_analyzer_rule(Arc::new(ExactTimeLiterals));
    context.add_optimizer_rule(Arc::new(AskForStatistics));
    let factory = Arc::new(ExternalTables(template.clone()));
    context.state_ref().write().table_factories_mut().insert("PARQUET".to_owned(), factory);
    Ok(template)
}
