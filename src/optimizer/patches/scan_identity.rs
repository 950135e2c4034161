//! DataFusion compares scans by name and not by provider, and plans one `FROM` item at a time.
//!
//! So two tables of one name would be taken for one, and one table named twice would be listed twice.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableScan};
use foldhash::HashMap;

use crate::optimizer::Logical;
use crate::table::MergedTable;

/// Gives all scans of a location the newest listing of it, and scans of different tables different names.
pub(crate) fn scan_identity(plan: LogicalPlan) -> Logical {
    let mut by_name: HashMap<TableReference, Vec<Arc<dyn TableProvider>>> = HashMap::default();
    let mut has_namesakes = false;
    plan.apply_with_subqueries(|node| {
        if let Some((scan, provider)) = scan_of(node) {
            let tables = by_name.entry(scan.table_name.clone()).or_default();
            has_namesakes |= tables.iter().any(|known| !Arc::ptr_eq(known, &provider));
            match tables.iter_mut().find(|known| is_same_table(known, &provider)) {
                Some(known) if taken_at(&provider) > taken_at(known) => *known = provider,
                Some(_) => {}
                None => tables.push(provider),
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_namesakes {
        return Ok(Transformed::no(plan));
    }
    plan.transform_up_with_subqueries(|node| {
        let Some((scan, provider)) = scan_of(&node) else { return Ok(Transformed::no(node)) };
        let tables = &by_name[&scan.table_name];
        let number = tables.iter().position(|known| is_same_table(known, &provider)).unwrap_or(0);
        let (name, source) =
            (scan.table_name.clone(), provider_as_source(Arc::clone(&tables[number])));
        if number == 0 {
            return Ok(Transformed::yes(LogicalPlan::TableScan(TableScan {
                source,
                ..scan.clone()
            })));
        }
        let apart = TableReference::bare(format!("{name} ({})", number + 1));
        LogicalPlanBuilder::scan(apart, source, scan.projection.clone())?
            .alias(name)?
            .build()
            .map(Transformed::yes)
    })
}

/// A scan that has taken in a filter or a limit has been through here before.
fn scan_of(node: &LogicalPlan) -> Option<(&TableScan, Arc<dyn TableProvider>)> {
    match node {
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
            Some((scan, source_as_provider(&scan.source).ok()?))
        }
        _ => None,
    }
}

/// When a table was listed, if it stands for its location at the time of the statement.
fn taken_at(provider: &Arc<dyn TableProvider>) -> Option<std::time::Instant> {
    provider
        .downcast_ref::<MergedTable>()
        .filter(|table| table.is_of_moment)
        .map(|table| table.snapshot.taken_at)
}

fn is_same_table(a: &Arc<dyn TableProvider>, b: &Arc<dyn TableProvider>) -> bool {
    Arc::ptr_eq(a, b)
        || (taken_at(a).is_some() && taken_at(b).is_some() && a.schema() == b.schema())
}
