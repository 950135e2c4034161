//! What marquetry adds to DataFusion's analyzer and optimizers.
//!
//! Each stage is one rule that runs a list of passes. `patches/` holds the passes that only make up for a
//! fault in DataFusion. The others are marquetry's own semantics and speed-ups.

mod arithmetic;
mod batch_size;
mod file_order;
mod grouping;
mod patches;
mod rewrite;
mod scan_hints;
mod statistics;
mod turned_to_text;
mod zones;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::{AnalyzerRule, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::prelude::SessionContext;

pub(crate) use self::batch_size::bound_batches;
#[cfg(feature = "proto")]
pub(crate) use self::grouping::GroupByCodes;
pub(crate) use self::patches::has_prepared_statements;
pub(crate) use self::rewrite::snapshots_read_by;
use self::rewrite::{our_scans, rewrite_expressions};
use crate::exec::ExecRef;
use crate::scan::ScanSource;
use crate::table::unpack;

type Logical = Result<Transformed<LogicalPlan>>;

/// Casts are still only those that the user wrote, and a pass may change a column's type.
fn before_type_coercion(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    turned_to_text::check(plan)?
        .transform_data(patches::scan_identity)?
        .transform_data(patches::origin_without_order)?
        .transform_data(|plan| zones::show_in_session_zone(plan, config))?
        .transform_data(|plan| {
            rewrite_expressions(
                plan,
                &[zones::zoned_now, patches::list_functions, patches::round_digits],
            )
        })?
        .transform_data(|plan| patches::outer_reference_types(plan, config))?
        .transform_data(patches::multiset_operations)?
        .transform_data(patches::subqueries)
        .map(|done| done.data)
}

/// Every pass keeps types as they are.
fn after_type_coercion(plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
    rewrite_expressions(plan, &[zones::wall_clock_casts, patches::exact_time_literals])?
        .transform_data(|plan| {
            rewrite_expressions(
                plan,
                &[arithmetic::checked_operators, patches::expressions, patches::computed_nans],
            )
        })?
        .transform_data(patches::interval_order)
        .map(|done| done.data)
}

/// These come last, as DataFusion's rules know its own functions by name, and make `IN` lists.
fn after_optimizer_pass(plan: LogicalPlan) -> Logical {
    statistics::request(plan)?
        .transform_data(|plan| {
            rewrite_expressions(
                plan,
                &[
                    arithmetic::checked_sums,
                    patches::both_zeros_in_list,
                    patches::distinct_order_keys,
                ],
            )
        })?
        .transform_data(patches::float_aggregates)
}

fn before_physical_rules(plan: ExecRef, config: &ConfigOptions) -> Result<ExecRef> {
    patches::push_origin_down(patches::forget_unsound_constants(plan)?, config)
}

fn after_physical_rules(plan: ExecRef, config: &ConfigOptions) -> Result<ExecRef> {
    if let Some(analyze) = plan.downcast_ref::<AnalyzeExec>() {
        let input = after_physical_rules(Arc::clone(analyze.input()), config)?;
        return replace_children_if_necessary(plan, vec![input]);
    }
    let plan = match file_order::keep(&plan) {
        Some(ordered) => ordered,
        None => bound_batches(patches::yielding_joins(scan_hints::give(plan)?)?, config)?,
    };
    Ok(unpack(&plan).unwrap_or(plan))
}

/// marquetry's analyzer and optimizer rules. They change only plans that read one of its tables.
///
/// [`with_marquetry`](crate::SessionStateBuilderExt::with_marquetry) puts each in its place. Use them
/// one by one if you keep lists of rules yourself.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// Set by a `Session`, whose statements are all ours to get right.
    applies_to_all: Arc<AtomicBool>,
}

impl Rules {
    /// The analyzer rule that belongs before DataFusion's `TypeCoercion`.
    pub fn before_type_coercion(&self) -> Arc<dyn AnalyzerRule + Send + Sync> {
        self.rule("marquetry_before_type_coercion", before_type_coercion as AnalyzerStage)
    }

    /// The analyzer rule that belongs after it.
    pub fn after_type_coercion(&self) -> Arc<dyn AnalyzerRule + Send + Sync> {
        self.rule("marquetry_after_type_coercion", after_type_coercion as AnalyzerStage)
    }

    /// The logical optimizer rule, which belongs last.
    pub fn last_logical(&self) -> Arc<dyn OptimizerRule + Send + Sync> {
        self.rule("marquetry", after_optimizer_pass as OptimizerStage)
    }

    /// The physical optimizer rule that belongs first.
    pub fn first_physical(&self) -> Arc<dyn PhysicalOptimizerRule + Send + Sync> {
        self.rule("marquetry_first", before_physical_rules as PhysicalStage)
    }

    /// The physical optimizer rule that belongs last.
    pub fn last_physical(&self) -> Arc<dyn PhysicalOptimizerRule + Send + Sync> {
        self.rule("marquetry_last", after_physical_rules as PhysicalStage)
    }

    /// One of DataFusion's two `FilterPushdown` rules, kept from mixing up columns of one name. Both must
    /// be replaced so, or neither. Without them, scans ignore the filters that joins push down.
    pub fn filter_pushdown(
        &self,
        original: Arc<dyn PhysicalOptimizerRule + Send + Sync>,
    ) -> Arc<dyn PhysicalOptimizerRule + Send + Sync> {
        Arc::new(patches::SafeFilterPushdown { rules: self.clone(), original })
    }

    fn rule<S>(&self, name: &'static str, stage: S) -> Arc<Rule<S>> {
        Arc::new(Rule { rules: self.clone(), name, stage })
    }

    /// Adds all the rules to `state`, unless it has them.
    pub(crate) fn add_to(mut state: SessionStateBuilder) -> SessionStateBuilder {
        let (rules, config) = (Self::default(), state.config().get_or_insert_default());
        if config.get_extension::<Self>().is_some() {
            return state;
        }
        config.set_extension(Arc::new(rules.clone()));
        let analyzer = &mut state.analyzer().get_or_insert_default().rules;
        analyzer.insert(0, rules.before_type_coercion());
        analyzer.push(rules.after_type_coercion());
        let physical = &mut state.physical_optimizers().get_or_insert_default().rules;
        for rule in physical.iter_mut().filter(|rule| rule.name().starts_with("FilterPushdown")) {
            *rule = rules.filter_pushdown(Arc::clone(rule));
        }
        physical.insert(0, rules.first_physical());
        physical.push(rules.last_physical());
        state.with_optimizer_rule(rules.last_logical())
    }

    /// Appends the logical rules, which is all that a finished context allows.
    pub(crate) fn append_to(context: &SessionContext) {
        let rules = Self::default();
        let coerce: AnalyzerStage = |plan, config| TypeCoercion::new().analyze(plan, config);
        context.add_analyzer_rule(rules.before_type_coercion());
        context.add_analyzer_rule(rules.rule("marquetry_type_coercion", coerce));
        context.add_analyzer_rule(rules.after_type_coercion());
        context.add_optimizer_rule(rules.last_logical());
        context.state_ref().write().config_mut().set_extension(Arc::new(rules));
    }

    /// The rules that `context` has.
    pub(crate) fn of(context: &SessionContext) -> Option<Arc<Self>> {
        context.state_ref().read().config().get_extension()
    }

    pub(crate) fn apply_to_all_plans(&self) {
        self.applies_to_all.store(true, Relaxed);
    }

    fn cover(&self, plan: &LogicalPlan) -> Result<bool> {
        Ok(self.applies_to_all.load(Relaxed) || !our_scans(plan)?.is_empty())
    }

    fn cover_physical(&self, plan: &ExecRef) -> Result<bool> {
        Ok(self.applies_to_all.load(Relaxed)
            || plan.exists(|node| Ok(ScanSource::of(node).is_some()))?)
    }
}

type AnalyzerStage = fn(LogicalPlan, &ConfigOptions) -> Result<LogicalPlan>;
type OptimizerStage = fn(LogicalPlan) -> Logical;
type PhysicalStage = fn(ExecRef, &ConfigOptions) -> Result<ExecRef>;

#[derive(Debug)]
struct Rule<S> {
    rules: Rules,
    name: &'static str,
    stage: S,
}

impl AnalyzerRule for Rule<AnalyzerStage> {
    fn name(&self) -> &str {
        self.name
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        if self.rules.cover(&plan)? { (self.stage)(plan, config) } else { Ok(plan) }
    }
}

impl OptimizerRule for Rule<OptimizerStage> {
    fn name(&self) -> &str {
        self.name
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Logical {
        if self.rules.cover(&plan)? { (self.stage)(plan) } else { Ok(Transformed::no(plan)) }
    }
}

impl PhysicalOptimizerRule for Rule<PhysicalStage> {
    fn name(&self) -> &str {
        self.name
    }

    /// Unpacking a wide selection changes the schema.
    fn schema_check(&self) -> bool {
        false
    }

    fn optimize(&self, plan: ExecRef, config: &ConfigOptions) -> Result<ExecRef> {
        if self.rules.cover_physical(&plan)? { (self.stage)(plan, config) } else { Ok(plan) }
    }
}
