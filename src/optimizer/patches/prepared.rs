//! Physical rules can be added to a context only by building its state anew, which drops its prepared
//! statements. DataFusion tells whether there are any only in the state's `Debug` output.

use std::sync::Arc;

use datafusion::catalog::MemoryCatalogProviderList;
use datafusion::execution::SessionState;

/// In doubt, it says yes.
pub(crate) fn has_prepared_statements(state: &SessionState) -> bool {
    // Tables in memory would print all their rows.
    let mut without_tables = state.clone();
    without_tables.register_catalog_list(Arc::new(MemoryCatalogProviderList::new()));
    !format!("{without_tables:?}").ends_with("prepared_plans: {} }")
}
