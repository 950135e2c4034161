//! Reads one unit: rules out what it can, cheapest test first, and cuts the rest into runs.

use std::sync::atomic::Ordering::Relaxed;

use super::piece::{self, Piece, bounds_in, for_each_file};
use super::plan::Plan;
use super::prune::Pruner;
use super::schedule::Outlet;
use super::units::Unit;
use super::{bloom, long, needles, pages, run};
use crate::error::Result;

/// About the most memory that a batch takes, unless one row takes more.
pub(super) const BATCH_BYTES: u64 = 16 << 20;
const LIST_ITEM_BYTES: u64 = 8;

pub(super) async fn unit(plan: &Plan, unit: &Unit, outlet: &Outlet) -> Result<()> {
    let mut pieces: Vec<_> = unit.groups.iter().copied().map(Piece::new).collect();
    plan.keep_by_path(&mut pieces, |piece| piece.group.file)?;
    let filter = plan.filter.current()?;
    let pruner = filter.pruner();
    // Paths and absent columns may rule a file out before it is opened.
    let is_absent = |slot: &usize| {
        pieces.iter().any(|piece| plan.layout(piece.group.file).find(*slot).is_none())
    };
    if let Some(pruner) = pruner.filter(|pruner| pruner.slots.iter().any(is_absent)) {
        keep_by_bounds(plan, pruner, &mut pieces);
    }
    for_each_file(plan, &mut pieces, |pieces| piece::narrow(plan, pieces, true)).await?;
    if let Some(pruner) = pruner {
        keep_by_bounds(plan, pruner, &mut pieces);
        for_each_file(plan, &mut pieces, |pieces| consult_indexes(plan, pruner, pieces)).await?;
        pieces.retain(|piece| piece.rows() > 0);
    }

    let mut pieces = pieces.into_iter().peekable();
    while let Some(first) = pieces.next() {
        let (mut rows, mut bytes) = (first.group.rows, decoded_bytes(plan, &first));
        let mut run = vec![first];
        while let Some(next) =
            pieces.peek().filter(|next| next.selection.is_none() && run[0].selection.is_none())
        {
            let more = (rows + next.group.rows, bytes.saturating_add(decoded_bytes(plan, next)));
            if more.0 > plan.batch_rows as u64 || more.1 > BATCH_BYTES {
                break;
            }
            (rows, bytes) = more;
            run.extend(pieces.next());
        }
        if run.len() > 1 {
            for_each_file(plan, &mut run, |pieces| piece::load(plan, pieces)).await?;
        }
        plan.metrics.count_read(run.iter().map(|piece| piece.group));
        let fitting = u128::from(rows) * u128::from(BATCH_BYTES) / u128::from(bytes.max(1));
        let batch_rows = fitting.clamp(1, plan.batch_rows as u128) as usize;
        match &plan.long {
            Some(shape) => long::read(plan, shape, run.into(), batch_rows, outlet).await?,
            None => run::read(plan, run.into(), batch_rows, outlet).await?,
        }
    }
    plan.snapshot.source.environment.progress.rows_done.fetch_add(unit.rows, Relaxed);
    Ok(())
}

fn keep_by_bounds(plan: &Plan, pruner: &Pruner, pieces: &mut Vec<Piece>) {
    if pieces.is_empty() {
        return;
    }
    let keep = pruner.may_match(pieces.iter().map(|piece| piece.group.rows), |slot| {
        bounds_in(plan, pieces, slot)
    });
    plan.metrics.pruned_by_statistics.add(keep.iter().filter(|keep| !**keep).count());
    let mut keep = keep.into_iter();
    pieces.retain(|_| keep.next() != Some(false));
}

async fn consult_indexes(plan: &Plan, pruner: &Pruner, pieces: &mut [Piece]) -> Result<()> {
    for piece in pieces {
        if bloom::may_match(plan, pruner, piece).await? {
            pages::select(plan, pruner, piece).await?;
            needles::select(plan, pruner, piece).await?;
        } else {
            plan.metrics.pruned_by_bloom_filter.add(1);
            piece.selection = Some(Default::default());
        }
    }
    Ok(())
}

/// About what a piece takes in memory once it is decoded.
fn decoded_bytes(plan: &Plan, piece: &Piece) -> u64 {
    let rows = piece.group.rows;
    let varying = piece.chunks.iter().map(|chunk| {
        chunk.decoded_size.saturating_add((chunk.values - rows).saturating_mul(LIST_ITEM_BYTES))
    });
    varying.fold(rows.saturating_mul(plan.row_bytes), u64::saturating_add)
}
