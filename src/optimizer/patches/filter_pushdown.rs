//! DataFusion's physical filter pushdown finds a filter's columns by name. Above a join of tables that
//! share a name, it applies the filter to the wrong table's column.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use itertools::Itertools;

use crate::exec::{ExecRef, UnaryExec, UnaryOperator};
use crate::optimizer::Rules;
use crate::scan::SAFE_PUSHDOWN;

/// Runs the original rule with a barrier above each operator whose columns' names repeat.
#[derive(Debug)]
pub(crate) struct SafeFilterPushdown {
    pub rules: Rules,
    pub original: Arc<dyn PhysicalOptimizerRule + Send + Sync>,
}

impl PhysicalOptimizerRule for SafeFilterPushdown {
    fn name(&self) -> &str {
        SAFE_PUSHDOWN
    }

    fn schema_check(&self) -> bool {
        self.original.schema_check()
    }

    fn optimize(&self, plan: ExecRef, config: &ConfigOptions) -> Result<ExecRef> {
        if !self.rules.cover_physical(&plan)? {
            return self.original.optimize(plan, config);
        }
        let guard = |node: ExecRef| match node
            .schema()
            .fields()
            .iter()
            .map(|field| field.name())
            .all_unique()
        {
            true => Ok(Transformed::no(node)),
            false => Ok(Transformed::yes(FilterBarrier.over(node))),
        };
        let pushed = self.original.optimize(plan.transform_up(guard).data()?, config)?;
        UnaryExec::<FilterBarrier>::remove_from(pushed)
    }
}

#[derive(Debug, Clone)]
struct FilterBarrier;

impl UnaryOperator for FilterBarrier {
    const NAME: &str = "FilterBarrier";
}
