//! Adds marquetry to an application's own context.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::SessionContext;

use super::external::ExternalTables;
use super::planner::OnDemand;
use super::statistics::AskForStatistics;
use super::time_literals::ExactTimeLiterals;
use crate::error::Result;
use crate::notice::Notices;
use crate::settings::Settings;
use crate::table::{Source, Tuning};

/// Adds `FROM 'folder/'`, `read_parquet(...)` and the other table functions to `context`, and makes
/// `CREATE EXTERNAL TABLE ... STORED AS PARQUET` give a merged table.
///
/// The context's settings, tables, functions and object stores stay as they are, but statements that
/// were prepared before are dropped. SQL can then read any file that the process can.
/// Planning is synchronous in DataFusion, so it waits while files are listed.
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

/// [`register`], with default options, a footer cache or workers. Workers set the context's number of
/// partitions, and wrap its query planner.
pub fn register_with(context: &SessionContext, settings: Settings) -> Result<Notices> {
    Ok(install(context, settings)?.environment.notices)
}

/// Gives the source that every table's is a copy of, but for its locations.
pub(super) fn install(context: &SessionContext, settings: Settings) -> Result<Source> {
    let mut template = Source::default().with(settings.clone());
    let has_rule =
        |rule: &Arc<dyn PhysicalOptimizerRule + Send + Sync>| rule.name() == Tuning.name();
    if !context.state_ref().read().physical_optimizers().iter().any(has_rule) {
        rebuild(context, |state| Ok(state.with_physical_optimizer_rule(Arc::new(Tuning))))?;
    }
    #[cfg(feature = "cluster")]
    if let Some(workers) = settings.workers {
        rebuild(context, |state| Ok(workers.serve(state)?))?;
    }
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

/// Changes what a context has no setter for.
fn rebuild(
    context: &SessionContext,
    change: impl FnOnce(SessionStateBuilder) -> Result<SessionStateBuilder>,
) -> Result<()> {
    let state = context.state_ref();
    let mut state = state.write();
    let builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(context.session_id())
        .with_scalar_functions(overridden_first(state.scalar_functions(), |f| {
            (f.name(), f.aliases())
        }))
        .with_aggregate_functions(overridden_first(state.aggregate_functions(), |f| {
            (f.name(), f.aliases())
        }));
    *state = change(builder)?.build();
    Ok(())
}

/// Functions in an order that registers each name as it is now. A function takes all its aliases
/// back when it is registered, even one that the application has given to another.
fn overridden_first<F>(
    functions: &HashMap<String, Arc<F>>,
    names: impl Fn(&F) -> (&str, &[String]),
) -> Vec<Arc<F>> {
    let has_all_its_names = |function: &Arc<F>| {
        let (name, aliases) = names(function);
        let mut all = aliases.iter().map(String::as_str).chain([name]);
        all.all(|name| functions.get(name).is_some_and(|holder| Arc::ptr_eq(holder, function)))
    };
    let mut ordered: Vec<_> = functions.values().cloned().collect();
    ordered.sort_by_cached_key(has_all_its_names);
    ordered
}
