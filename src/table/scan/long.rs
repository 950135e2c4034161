//! The long form: a row for each stored cell, without the wide table ever being built.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray, UInt32Array};
use arrow::compute::{concat, filter, is_not_null, take};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::columns::Columns;
use super::piece::Piece;
use super::plan::{Plan, batch};
use super::schedule::Outlet;
use crate::error::Result;
use crate::schema::MergedColumn;

/// A scan whose first `keys` slots are repeated for each cell of the others.
#[derive(Debug, Clone)]
pub(crate) struct Long {
    pub keys: usize,
    /// The names of the other slots.
    pub names: Arc<StringViewArray>,
    /// The keys, `name` and `value`.
    pub schema: SchemaRef,
}

impl Long {
    pub fn new(keys: usize, columns: &[Arc<MergedColumn>], schema: SchemaRef) -> Self {
        let names = columns.iter().skip(keys).map(|cell| cell.field.name());
        Self { keys, names: Arc::new(StringViewArray::from_iter_values(names)), schema }
    }
}

#[derive(Default)]
struct Cells {
    rows: Vec<u32>,
    names: Vec<u32>,
    values: Vec<ArrayRef>,
}

pub(super) async fn read(
    plan: &Plan,
    long: &Long,
    pieces: Arc<[Piece]>,
    batch_rows: usize,
    outlet: &Outlet,
) -> Result<()> {
    let mut keys = Columns::open(plan, &pieces, 0..long.keys, None, batch_rows).await?;
    let mut others =
        Columns::open(plan, &pieces, long.keys..plan.slots.len(), None, batch_rows).await?;
    for _ in (0..pieces.iter().map(Piece::rows).sum()).step_by(batch_rows) {
        let (keys, mut cells) = (keys.next()?, Cells::default());
        let length = others.advance();
        for slot in long.keys..plan.slots.len() {
            for (rows, values) in others.stored_only(slot, length)? {
                let before = cells.rows.len();
                match values.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
                    Some(nulls) => {
                        cells.rows.extend(nulls.valid_indices().map(|at| rows[at]));
                        cells.values.push(filter(&values, &is_not_null(&values)?)?);
                    }
                    None => {
                        cells.rows.extend(rows);
                        cells.values.push(values);
                    }
                }
                cells.names.extend(std::iter::repeat_n(
                    (slot - long.keys) as u32,
                    cells.rows.len() - before,
                ));
            }
            if cells.rows.len() >= plan.batch_rows
                || (slot + 1 == plan.slots.len() && !cells.rows.is_empty())
            {
                others.verify()?;
                let Cells { rows, names, values } = std::mem::take(&mut cells);
                let rows = UInt32Array::from(rows);
                let mut columns: Vec<_> =
                    keys.iter().map(|key| take(key, &rows, None)).try_collect()?;
                columns.push(take(long.names.as_ref(), &UInt32Array::from(names), None)?);
                columns.push(concat(
                    &values.iter().map(|values| values.as_ref() as &dyn Array).collect_vec(),
                )?);
                outlet.send(batch(&long.schema, columns, rows.len())?).await;
            }
        }
    }
    Ok(())
}
