//! Decides from bounds which row groups and pages may hold rows that pass the filter.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, UInt64Array};
use arrow::compute::cast;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, NegativeExpr, TryCastExpr};
use datafusion::physical_expr::utils::{Guarantee, collect_columns};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use itertools::Itertools;

use crate::guard::guard;
use crate::scan::plan::slots::reference;
use crate::schema::keeps_order;

/// Longer `IN` lists are left to bloom filters: an item costs two comparisons per range of bounds.
const LONGEST_IN_LIST: usize = 64;

/// A slot's statistics in each row group or page, or NULL where unknown.
#[derive(Clone)]
pub(crate) struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
    /// Writers leave NaN out of bounds, and seldom count it.
    pub may_hold_nan: BooleanArray,
    /// Whether the known bounds are actual values, rather than just limits on them.
    pub exact: bool,
}

pub(crate) struct Pruner {
    predicate: PruningPredicate,
    /// The slots whose bounds the predicate can use.
    pub slots: Vec<usize>,
}

impl Pruner {
    /// `None` if no bounds could rule anything out.
    pub fn new(filter: &PhysicalExprRef, schema: &SchemaRef) -> Option<Self> {
        // DataFusion maps bounds through casts and signs that do not keep order. Each of those is
        // swapped for a made-up column about which nothing is known.
        let mut fields = schema.fields().to_vec();
        let filter = Arc::clone(filter).transform_up(|expr| {
            let known = Schema::new(fields.clone());
            let inner = expr
                .downcast_ref::<CastExpr>()
                .map(CastExpr::expr)
                .or(expr.downcast_ref::<TryCastExpr>().map(TryCastExpr::expr));
            let is_unsafe = match inner {
                Some(inner) => !keeps_order(&inner.data_type(&known)?, &expr.data_type(&known)?),
                None => expr.downcast_ref::<NegativeExpr>().is_some(),
            };
            if !is_unsafe {
                return Ok(Transformed::no(expr));
            }
            fields.push(Arc::new(Field::new(
                fields.len().to_string(),
                expr.data_type(&known)?,
                true,
            )));
            Ok(Transformed::yes(reference(fields.len() - 1)))
        });
        let filter = filter.data().ok()?;
        let slots = collect_columns(&filter).into_iter().map(|column| column.index());
        let slots = slots.filter(|slot| *slot < schema.fields().len()).sorted().collect();
        let builder =
            PruningPredicateBuilder::new().with_file_schema(Arc::new(Schema::new(fields)));
        let predicate = builder.with_max_in_list_size(LONGEST_IN_LIST).try_build(filter).ok()?;
        (!predicate.always_true()).then_some(Self { predicate, slots })
    }

    /// Slots that must have one of a few values for a row to pass.
    #[allow(clippy::mutable_key_type, reason = "DataFusion's own set")]
    pub fn required_values(&self) -> impl Iterator<Item = (usize, &HashSet<ScalarValue>)> {
        let guarantees = self
            .predicate
            .literal_guarantees()
            .iter()
            .filter(|known| known.guarantee == Guarantee::In);
        guarantees.filter_map(|known| {
            Some((
                known.column.name.parse().ok().filter(|slot| self.slots.contains(slot))?,
                &known.literals,
            ))
        })
    }

    /// Whether each row group or page, with the row counts in `rows`, may hold a passing row.
    pub fn may_match(
        &self,
        rows: impl Iterator<Item = u64>,
        bounds: impl Fn(usize) -> Option<Bounds>,
    ) -> Vec<bool> {
        let rows: ArrayRef = Arc::new(UInt64Array::from_iter_values(rows));
        let stated: Vec<_> =
            self.slots.iter().filter_map(|&slot| Some((slot, bounds(slot)?))).collect();
        let evaluate = |bounds: &[(usize, Bounds)]| {
            guard(|| self.predicate.prune(&Containers { bounds, rows: &rows }))
                .unwrap_or_else(|_| vec![true; rows.len()])
        };
        // NaN sorts above every number. So a row group or page that may hold NaN has NaN as its
        // maximum, or more tightly, is tested twice: on its stated range and on NaN alone.
        let with_nan = |bounds: &Bounds, side: &ArrayRef| {
            let nan = cast(&Float64Array::from(vec![f64::NAN]), side.data_type())
                .and_then(|nan| zip(&bounds.may_hold_nan, &arrow::array::Scalar::new(nan), side));
            nan.unwrap_or_else(|_| arrow::array::new_null_array(side.data_type(), side.len()))
        };
        let floats = stated
            .iter()
            .positions(|(_, bounds)| bounds.may_hold_nan.true_count() > 0)
            .collect_vec();
        if floats.is_empty() {
            return evaluate(&stated);
        }
        let mut widened = stated.clone();
        floats
            .iter()
            .for_each(|&at| widened[at].1.max = with_nan(&stated[at].1, &stated[at].1.max));
        let mut keep = vec![true; rows.len()];
        for at in floats {
            let mut case = widened.clone();
            case[at].1.min = with_nan(&stated[at].1, &stated[at].1.min);
            let as_nan = evaluate(&case);
            case[at] = stated[at].clone();
            for ((keep, as_nan), as_stated) in keep.iter_mut().zip(as_nan).zip(evaluate(&case)) {
                *keep &= as_nan || as_stated;
            }
        }
        keep
    }
}

struct Containers<'a> {
    bounds: &'a [(usize, Bounds)],
    rows: &'a ArrayRef,
}

impl Containers<'_> {
    fn of(&self, column: &Column) -> Option<&Bounds> {
        let slot: usize = column.name.parse().ok()?;
        self.bounds.iter().find(|(known, _)| *known == slot).map(|(_, bounds)| bounds)
    }
}

impl PruningStatistics for Containers<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.of(column)?.min))
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.of(column)?.max))
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.of(column)?.nulls.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::clone(self.rows))
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
