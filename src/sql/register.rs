//! Adds marquetry to an application's own context.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::{CatalogProviderList, MemoryCatalogProviderList, TableProviderFactory};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::planner::RelationPlanner;
use datafusion::prelude::SessionContext;

use super::commands::ExternalTables;
use super::relation_planner::LocationPlanner;
use crate::error::{Error, Result};
use crate::notice::Notices;
use crate::optimizer::{Rules, has_prepared_statements};
use crate::settings::Settings;
use crate::table::TableSpec;

/// The name after `STORED AS`.
const FORMAT: &str = "PARQUET";

/// What the tables of one context share, and the hooks through which DataFusion opens them.
///
/// [`SessionStateBuilderExt::with_marquetry`] installs these and the [`Rules`]. Each can be had alone too.
#[derive(Debug, Clone, Default)]
pub struct Extension {
    /// What every table's spec is a copy of, but for its locations.
    template: TableSpec,
    #[cfg(feature = "cluster")]
    workers: Option<crate::cluster::Workers>,
}

impl Extension {
    /// With default options, a footer cache or workers.
    pub fn new(settings: Settings) -> Self {
        Self {
            #[cfg(feature = "cluster")]
            workers: settings.workers.clone(),
            template: TableSpec::default().with(settings),
        }
    }

    /// The inbox for the notices of all its tables.
    pub fn notices(&self) -> &Notices {
        &self.template.environment.notices
    }

    /// Plans `FROM 'folder/'` and the table functions, for a state that has `runtime` and `catalogs`.
    pub fn relation_planner(
        &self,
        runtime: &RuntimeEnv,
        catalogs: &Arc<dyn CatalogProviderList>,
    ) -> Arc<dyn RelationPlanner> {
        Arc::new(LocationPlanner {
            template: self.template.with_stores_of(runtime),
            catalogs: Arc::downgrade(catalogs),
        })
    }

    /// Makes the tables of `CREATE EXTERNAL TABLE`.
    pub fn table_factory(&self) -> Arc<dyn TableProviderFactory> {
        Arc::new(ExternalTables(self.template.clone()))
    }

    fn has_workers(&self) -> bool {
        self.template.environment.workers.is_some()
    }

    /// Adds what only a builder can take: the physical rules, and the workers' query planner.
    fn add_planning(&self, state: SessionStateBuilder) -> Result<SessionStateBuilder> {
        let state = Rules::add_to(state);
        #[cfg(feature = "cluster")]
        if let Some(workers) = &self.workers {
            return Ok(workers.serve(state)?);
        }
        Ok(state)
    }

    /// Adds everything to `context`, and gives the spec that its tables start from.
    pub(super) fn install(&self, context: &SessionContext) -> Result<TableSpec> {
        let (state, runtime) = (context.state_ref(), context.runtime_env());
        if Rules::of(context).is_none() || self.has_workers() {
            let mut state = state.write();
            if !has_prepared_statements(&state) {
                *state = rebuilt(&state, |builder| self.add_planning(builder))?;
            } else if self.has_workers() {
                return Err(Error::statement(
                    "workers cannot be added to a context that has prepared statements\n  hint: register them before PREPARE",
                ));
            }
        }
        if Rules::of(context).is_none() {
            Rules::append_to(context);
        }
        let mut state = state.write();
        let planner = self.relation_planner(&runtime, state.catalog_list());
        state.register_relation_planner(planner)?;
        state.table_factories_mut().insert(FORMAT.to_owned(), self.table_factory());
        Ok(self.template.with_stores_of(&runtime))
    }
}

/// Builds a `SessionState` that has all that [`register`] adds.
///
/// ```
/// use datafusion::execution::SessionStateBuilder;
/// use datafusion::prelude::SessionContext;
/// use marquetry::{Extension, SessionStateBuilderExt};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let state = SessionStateBuilder::new().with_default_features().with_marquetry(&Extension::default())?;
/// let context = SessionContext::new_with_state(state.build());
/// assert_eq!(context.sql("SELECT * FROM 'sample/events'").await?.count().await?, 600);
/// # Ok(())
/// # }
/// ```
pub trait SessionStateBuilderExt: Sized {
    /// Call it last: the configuration, runtime, catalogs and lists of rules must be final.
    fn with_marquetry(self, extension: &Extension) -> Result<Self>;
}

impl SessionStateBuilderExt for SessionStateBuilder {
    fn with_marquetry(mut self, extension: &Extension) -> Result<Self> {
        let runtime = Arc::clone(self.runtime_env().get_or_insert_default());
        let catalogs =
            self.catalog_list().get_or_insert_with(|| Arc::new(MemoryCatalogProviderList::new()));
        let planner = extension.relation_planner(&runtime, catalogs);
        self.relation_planners().get_or_insert_default().insert(0, planner);
        extension
            .add_planning(self.with_table_factory(FORMAT.to_owned(), extension.table_factory()))
    }
}

/// Adds `FROM 'folder/'`, `read_parquet(...)` and the other table functions to `context`, and makes
/// `CREATE EXTERNAL TABLE ... STORED AS PARQUET` give a merged table.
///
/// The context's settings, tables, functions, object stores and prepared statements stay as they are, and
/// so do the plans of queries that read none of marquetry's tables. SQL can then read any file that the
/// process can. Planning is synchronous in DataFusion, so it waits while files are listed.
///
/// A context that has prepared statements cannot take physical rules. So register before the first
/// `PREPARE`, or its queries lose the files' order and some speed-ups and patches.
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
    Ok(Extension::new(settings).install(context)?.environment.notices)
}

/// A copy of `state`, with a `change` that it has no setter for.
fn rebuilt(
    state: &SessionState,
    change: impl FnOnce(SessionStateBuilder) -> Result<SessionStateBuilder>,
) -> Result<SessionState> {
    let builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_owned())
        .with_scalar_functions(overridden_first(state.scalar_functions(), |f| {
            (f.name(), f.aliases())
        }))
        .with_aggregate_functions(overridden_first(state.aggregate_functions(), |f| {
            (f.name(), f.aliases())
        }));
    let mut rebuilt = change(builder)?.build();
    // The builder turns this setting off, so that it does not replace the default catalog.
    rebuilt.config_mut().options_mut().catalog = state.config_options().catalog.clone();
    Ok(rebuilt)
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
        all.all(|name| {
            functions.get(name).is_some_and(|registered| Arc::ptr_eq(registered, function))
        })
    };
    let mut ordered: Vec<_> = functions.values().cloned().collect();
    ordered.sort_by_cached_key(has_all_its_names);
    ordered
}
