//! Plans the `FROM` items that are marquetry's. Unlike a table function, this sees named arguments.

use std::sync::{Arc, Weak};

use datafusion::catalog::{CatalogProviderList, TableProvider};
use datafusion::common::TableReference;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, TableFactor};

use super::call::Call;
use super::functions::{self, Relation};
use super::is_text_file;
use crate::storage::block_on;
use crate::table::{LiveTable, MergedTable, Source};

/// Table hints that no parser could give. DataFusion ignores hints.
const PASS_ON: &str = "marquetry: pass on";
const PREPARED: &str = "marquetry: prepared ";

/// Marks a `FROM` item as the pre-pass's relation number `number`.
pub(super) fn tag(factor: &mut TableFactor, number: usize) {
    hint(factor, format!("{PREPARED}{number}"));
}

pub(super) fn tag_of(factor: &TableFactor) -> Option<usize> {
    hints(factor).find_map(|hint| hint.strip_prefix(PREPARED)?.parse().ok())
}

fn hint(factor: &mut TableFactor, text: String) {
    if let TableFactor::Table { with_hints, .. } = factor {
        with_hints.insert(0, Expr::Identifier(Ident::new(text)));
    }
}

fn hints(factor: &TableFactor) -> impl Iterator<Item = &str> {
    let all =
        if let TableFactor::Table { with_hints, .. } = factor { &with_hints[..] } else { &[] };
    all.iter().filter_map(|hint| match hint {
        Expr::Identifier(ident) if ident.quote_style.is_none() => Some(&*ident.value),
        _ => None,
    })
}

fn scan(name: TableReference, provider: Arc<dyn TableProvider>) -> DataFusionResult<LogicalPlan> {
    LogicalPlanBuilder::scan(name, provider_as_source(provider), None)?.build()
}

/// Leaves `factor` to the next planner, unless there is a `plan` for it.
fn answer(factor: TableFactor, plan: Option<LogicalPlan>) -> RelationPlanning {
    match (factor, plan) {
        (TableFactor::Table { alias, .. }, Some(plan)) => {
            RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias)))
        }
        (factor, _) => RelationPlanning::Original(Box::new(factor)),
    }
}

/// Gives one statement the relations that its pre-pass opened.
#[derive(Debug)]
pub(super) struct Prepared(pub Vec<Option<(TableReference, Arc<dyn TableProvider>)>>);

impl RelationPlanner for Prepared {
    fn plan_relation(
        &self,
        factor: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> DataFusionResult<RelationPlanning> {
        let prepared = tag_of(&factor).and_then(|number| self.0.get(number)?.clone());
        let plan = prepared.map(|(name, provider)| scan(name, provider)).transpose()?;
        Ok(answer(factor, plan))
    }
}

/// Opens relations while an application's own statement is being planned.
#[derive(Debug)]
pub(super) struct OnDemand(pub Source, pub Weak<dyn CatalogProviderList>);

impl RelationPlanner for OnDemand {
    fn plan_relation(
        &self,
        factor: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> DataFusionResult<RelationPlanning> {
        let (TableFactor::Table { name, args, .. }, false) =
            (&factor, hints(&factor).any(|hint| hint == PASS_ON))
        else {
            return Ok(answer(factor, None));
        };
        let table = |name: &ObjectName| {
            let reference = context.object_name_to_table_reference(name.clone()).ok()?;
            source_as_provider(&context.context_provider().get_table_source(reference).ok()?).ok()
        };
        let plan = match (
            Call::of(&factor, |name| table(name).is_some())?,
            table(name).filter(|_| args.is_none()),
        ) {
            // An application may have its own way to read these.
            (Some(call), _) if call.subjects.iter().any(|subject| is_text_file(subject)) => None,
            (Some(call), _) => {
                // The planner knows only the tables that the statement has in FROM.
                let defaults = &context.context_provider().options().catalog;
                let schema = self.1.upgrade().and_then(|all| {
                    all.catalog(&defaults.default_catalog)?.schema(&defaults.default_schema)
                });
                let name = call.subject_table().map(|_| call.subjects.concat().to_lowercase());
                let named = schema
                    .zip(name)
                    .map(|(schema, name)| block_on(schema.table(&name)))
                    .transpose()?
                    .flatten();
                let provider = match block_on(functions::open(&call, named, &self.0))? {
                    Relation::Merged(snapshot) => Arc::new(MergedTable::whole(snapshot)?),
                    Relation::Other(provider) => provider,
                };
                Some(scan(TableReference::bare(call.table_name()), provider)?)
            }
            (None, Some(registered)) => {
                registered.downcast_ref().map(|live| afresh(live, name, context)).transpose()?
            }
            (None, None) => None,
        };
        Ok(answer(factor, plan))
    }
}

/// A scan of `live` as it is now. Only DataFusion knows whether a `WITH` clause hides it, so it is asked.
fn afresh(
    live: &LiveTable,
    name: &ObjectName,
    context: &mut dyn RelationPlannerContext,
) -> DataFusionResult<LogicalPlan> {
    let mut plain = super::sugar::table(name.clone());
    hint(&mut plain, PASS_ON.to_owned());
    match context.plan(plain)? {
        LogicalPlan::TableScan(stale) => {
            scan(stale.table_name, Arc::new(MergedTable::whole(block_on(live.look())?)?))
        }
        common_table => Ok(common_table),
    }
}
