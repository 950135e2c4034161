//! Plans the `FROM` items that are marquetry's. Unlike a table function, this sees named arguments.

use std::sync::{Arc, Weak};

use datafusion::catalog::{CatalogProviderList, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{ObjectName, TableFactor};

use super::call::Call;
use super::table_functions::{self, Relation};
use crate::discover::is_text_file;
use crate::storage::block_on;
use crate::table::{LiveTable, MergedTable, TableSpec};

/// A scan of `provider` called `name`, whose columns are qualified by `alias` if there is one.
pub(super) fn scan(
    name: TableReference,
    alias: Option<TableReference>,
    provider: Arc<dyn TableProvider>,
) -> Result<LogicalPlan> {
    let scan = LogicalPlanBuilder::scan(name, provider_as_source(provider), None)?;
    alias.into_iter().try_fold(scan, LogicalPlanBuilder::alias)?.build()
}

/// Leaves `factor` to the next planner, unless there is a `plan` for it.
pub(super) fn answer(factor: TableFactor, plan: Option<LogicalPlan>) -> RelationPlanning {
    match (factor, plan) {
        (TableFactor::Table { alias, .. }, Some(plan)) => {
            RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias)))
        }
        (factor, _) => RelationPlanning::Original(Box::new(factor)),
    }
}

/// Opens locations and calls as DataFusion comes to them. A `Session` has opened its own before that.
#[derive(Debug)]
pub(super) struct LocationPlanner {
    pub template: TableSpec,
    pub catalogs: Weak<dyn CatalogProviderList>,
}

impl RelationPlanner for LocationPlanner {
    fn plan_relation(
        &self,
        factor: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let table = |name: &ObjectName| {
            let reference = context.object_name_to_table_reference(name.clone()).ok()?;
            source_as_provider(&context.context_provider().get_table_source(reference).ok()?).ok()
        };
        // An application may have its own way to read CSV and JSON.
        let call = Call::of(&factor, |name| table(name).is_some())?;
        if let Some(call) =
            call.filter(|call| !call.subjects.iter().any(|subject| is_text_file(subject)))
        {
            let provider = match block_on(table_functions::open(
                &call,
                self.subject(&call, context)?,
                &self.template,
            ))? {
                Relation::Merged(snapshot) => snapshot
                    .require_columns()
                    .map(|()| Arc::new(MergedTable::of_moment(snapshot)))?,
                Relation::Other(provider) => provider,
            };
            let plan =
                scan(TableReference::bare(call.scan_name()), Some(call.short_name()), provider)?;
            return Ok(answer(factor, Some(plan)));
        }
        if let TableFactor::Table { name, args: None, .. } = &factor {
            let reference = context.object_name_to_table_reference(name.clone())?;
            if (reference.schema(), reference.table()) == (Some("information_schema"), "columns") {
                block_on(self.refresh_live_tables());
            } else if let Some(live) =
                table(name).as_ref().and_then(|table| table.downcast_ref::<LiveTable>())
                && live.latest().is_none_or(|table| table.snapshot.require_columns().is_err())
            {
                // A table that cannot be opened has no columns, and DataFusion would blame those.
                block_on(live.current())?;
            }
        }
        Ok(answer(factor, None))
    }
}

impl LocationPlanner {
    /// The table that `call` names. DataFusion has looked up only those that stand in `FROM` themselves.
    fn subject(
        &self,
        call: &Call,
        context: &dyn RelationPlannerContext,
    ) -> Result<Option<Arc<dyn TableProvider>>> {
        let defaults = &context.context_provider().options().catalog;
        let catalog =
            self.catalogs.upgrade().and_then(|all| all.catalog(&defaults.default_catalog));
        let schema = catalog.and_then(|catalog| catalog.schema(&defaults.default_schema));
        let found = schema
            .zip(call.subject_table())
            .map(|(schema, name)| block_on(schema.table(name.table())));
        Ok(found.transpose()?.flatten())
    }

    /// `SHOW COLUMNS` asks each table for the columns that it last saw.
    async fn refresh_live_tables(&self) {
        let Some(all) = self.catalogs.upgrade() else { return };
        for catalog in all.catalog_names().iter().filter_map(|name| all.catalog(name)) {
            for schema in catalog.schema_names().iter().filter_map(|name| catalog.schema(name)) {
                for name in schema.table_names() {
                    let table = schema.table(&name).await.ok().flatten();
                    if let Some(live) =
                        table.as_ref().and_then(|table| table.downcast_ref::<LiveTable>())
                    {
                        _ = live.current().await;
                    }
                }
            }
        }
    }
}
