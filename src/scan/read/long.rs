//! The long form: a row for each stored cell, without the wide table ever being built.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{concat, filter, is_not_null, take};
use itertools::Itertools;

use crate::batches::batch_of;
use crate::error::Result;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::request::LongForm;
use crate::scan::read::columns::SlotReader;
use crate::scan::read::sender::BatchSender;
use crate::scan::row_group::RowGroupRead;

#[derive(Default)]
struct Cells {
    rows: Vec<u32>,
    names: Vec<u32>,
    values: Vec<ArrayRef>,
}

pub(crate) async fn read(
    plan: &ScanPlan,
    long: &LongForm,
    row_groups: Arc<[RowGroupRead]>,
    batch_rows: usize,
    sender: &BatchSender,
) -> Result<()> {
    let mut keys = SlotReader::open(plan, &row_groups, 0..long.keys, None, batch_rows).await?;
    let mut others =
        SlotReader::open(plan, &row_groups, long.keys..plan.slots.len(), None, batch_rows).await?;
    for _ in (0..row_groups.iter().map(RowGroupRead::rows).sum()).step_by(batch_rows) {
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
                sender.send(batch_of(&long.schema, columns, rows.len())?).await?;
            }
        }
    }
    Ok(())
}
