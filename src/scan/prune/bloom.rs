//! Asks bloom filters whether a row group can hold the values that a filter requires.

use std::ops::Range;

use parquet::bloom_filter::Sbbf;

use crate::error::{Error, Result};
use crate::footer::bloom_filter_length;
use crate::guard::guard;
use crate::scan::plan::ScanPlan;
use crate::scan::plan::predicate::Pruner;
use crate::scan::prune::literals::as_stored;
use crate::scan::row_group::RowGroupRead;

const MOST_VALUES: usize = 1024;
/// A longer range may only be a bound on the filter's length, which its header then gives.
const SURELY_SHORT: u64 = 2 << 20;

/// False if some bloom filter rules the row group out.
pub(crate) async fn may_match(
    plan: &ScanPlan,
    pruner: &Pruner,
    row_group: &RowGroupRead,
) -> Result<bool> {
    let required: Vec<_> =
        pruner.required_values().filter(|(_, values)| values.len() <= MOST_VALUES).collect();
    for (slot, values) in required {
        let question = || {
            let location = plan.layout(row_group.meta.file).find(slot)?;
            let range = row_group.statistics(location)?.bloom_filter.clone()?;
            Some((range, as_stored(plan, location, values)?))
        };
        let Some((mut range, values)) = question() else { continue };
        let read = async |range: Range<u64>| {
            Ok::<_, Error>(
                row_group.fetch(plan, vec![range.clone()]).await?.get(range).unwrap_or_default(),
            )
        };
        if range.end - range.start > SURELY_SHORT {
            let header = read(range.start..range.start + 64).await?;
            range.end = range.end.min(range.start + bloom_filter_length(&header).unwrap_or(0));
        }
        let bytes = read(range).await?;
        let length = bytes.len().min(bloom_filter_length(&bytes).unwrap_or(0) as usize);
        let holds_any = guard(|| {
            Sbbf::from_bytes(&bytes[..length])
                .map(|filter| values.iter().any(|value| filter.check(&value[..])))
        });
        if holds_any == Ok(false) {
            return Ok(false);
        }
    }
    Ok(true)
}
