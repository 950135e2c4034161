//! Fits a file's values to the table's type. Merging decides how, once; batches only apply it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use super::merge::{list_parts, map_side};
use super::type_names::{brief_type, children};
use super::{Cast, Conflict, Loss};
use crate::schema::OnBadValue;
use crate::text::{count, option, option_name};

/// How one of a column's stored types becomes the table's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Fit {
    /// The file has the null type here.
    Nulls,
    Leaf(Cast),
    /// For each field that the file has: its position in the table and in the file, and its fit.
    Struct(Vec<(usize, usize, Fit)>),
    List(Box<Fit>),
    Map(Box<[Fit; 2]>),
    Conflict(#[serde(with = "super::serde_with::shared")] Arc<Conflict>),
}

/// Why values do not fit.
#[derive(Debug)]
pub(crate) enum Misfit {
    Conflict(Arc<Conflict>),
    Value(Box<BadValue>),
    Arrow(ArrowError),
}

#[derive(Debug)]
pub(crate) struct BadValue {
    /// The path from the column down to the field, such as `.geo.alt`.
    pub below: String,
    pub value: String,
    pub target: String,
    /// A type that would keep the value, if there is one.
    pub remedy: Option<String>,
}

impl BadValue {
    /// Advice on how to get past this value, for the field at `path`.
    pub fn hint(&self, path: &str) -> String {
        let go_on = format!("go on with {} or 'round'", option("on_bad_value", "null"));
        match &self.remedy {
            Some(kind) => format!(
                "keep it with {}, or {go_on}",
                option("types", &format!("{} {kind}", option_name(path)))
            ),
            None => go_on,
        }
    }
}

impl From<ArrowError> for Misfit {
    fn from(error: ArrowError) -> Self {
        Self::Arrow(error)
    }
}

impl Misfit {
    fn within(mut self, step: &str) -> Self {
        if let Self::Value(bad) = &mut self {
            bad.below.insert_str(0, step);
        }
        self
    }
}

impl Fit {
    /// Turns `array`, as the decoder gave it, into the table's type `to`.
    pub fn apply(
        &self,
        array: &ArrayRef,
        to: &DataType,
        loss: &mut Loss,
    ) -> Result<ArrayRef, Misfit> {
        let unexpected = || ArrowError::CastError(format!("{} is not {to}", array.data_type()));
        match self {
            Self::Leaf(cast) => cast.apply(array, to, loss),
            Self::Nulls => Ok(new_null_array(to, array.len())),
            Self::Conflict(conflict) if loss.policy == OnBadValue::Error && !array.is_empty() => {
                Err(Misfit::Conflict(Arc::clone(conflict)))
            }
            Self::Conflict(_) => {
                loss.nulled += array.len() - array.logical_null_count();
                Ok(new_null_array(to, array.len()))
            }
            Self::Struct(sources) => {
                let (stored, fields) =
                    (array.as_struct_opt().ok_or_else(unexpected)?, children(to));
                let mut columns = vec![None; fields.len()];
                for (place, position, fit) in sources {
                    let field = &fields[*place];
                    let fitted = fit.apply(
                        &super::null_under(stored, stored.column(*position))?,
                        field.data_type(),
                        loss,
                    );
                    columns[*place] = Some(
                        fitted.map_err(|misfit| misfit.within(&format!(".{}", field.name())))?,
                    );
                }
                let columns = columns.into_iter().zip(fields);
                let columns = columns.map(|(found, field)| {
                    found.unwrap_or_else(|| new_null_array(field.data_type(), array.len()))
                });
                Ok(Arc::new(StructArray::try_new(
                    fields.into(),
                    columns.collect(),
                    stored.nulls().cloned(),
                )?))
            }
            Self::List(fit) => {
                let (stored, (item, size)) =
                    array.as_list_opt::<i32>().zip(list_parts(to)).ok_or_else(unexpected)?;
                let items = fit
                    .apply(stored.values(), item.data_type(), loss)
                    .map_err(|misfit| misfit.within("[]"))?;
                let nulls = match size {
                    Some(size) => nulls_at_other_sizes(stored, size, to, loss)?,
                    None => stored.nulls().cloned(),
                };
                let list =
                    ListArray::try_new(Arc::clone(item), stored.offsets().clone(), items, nulls)?;
                Ok(arrow::compute::cast(&list, to)?)
            }
            Self::Map(fits) => {
                let (Some(stored), DataType::Map(entries, _)) = (array.as_map_opt(), to) else {
                    return Err(unexpected().into());
                };
                let mut pair = Vec::with_capacity(2);
                for (side, step) in [".key", ".value"].into_iter().enumerate() {
                    let to = map_side(to, side).ok_or_else(unexpected)?.data_type();
                    let fitted = fits[side].apply(stored.entries().column(side), to, loss);
                    pair.push(fitted.map_err(|misfit| misfit.within(step))?);
                }
                let pairs = StructArray::try_new(children(entries.data_type()).into(), pair, None)?;
                let (offsets, nulls) = (stored.offsets().clone(), stored.nulls().cloned());
                Ok(Arc::new(MapArray::try_new(Arc::clone(entries), offsets, pairs, nulls, false)?))
            }
        }
    }

    /// Follows `path`, the positions of struct fields in the table, into the file's type.
    ///
    /// Returns their positions in the file and the fit at the end, or `None` if the file lacks the
    /// field. Stops early at a conflict.
    pub fn descend(&self, path: &[usize]) -> Option<(Vec<usize>, &Self)> {
        let (mut fit, mut stored) = (self, Vec::new());
        for step in path {
            let Self::Struct(sources) = fit else { break };
            let (_, position, inner) =
                &sources[sources.binary_search_by_key(step, |source| source.0).ok()?];
            stored.push(*position);
            fit = inner;
        }
        Some((stored, fit))
    }
}

/// The null mask of `list` as a fixed-size list: lists of another `size` are bad values.
fn nulls_at_other_sizes(
    list: &ListArray,
    size: i32,
    to: &DataType,
    loss: &mut Loss,
) -> Result<Option<NullBuffer>, Misfit> {
    let fits = BooleanBuffer::collect_bool(list.len(), |row| {
        list.is_null(row) || list.value_length(row) == size
    });
    let misses = list.len() - fits.count_set_bits();
    if let (Some(row), OnBadValue::Error) = ((!&fits).set_indices().next(), loss.policy) {
        let value = format!("a list of {}", count(list.value_length(row), "item"));
        return Err(Misfit::Value(Box::new(BadValue {
            below: String::new(),
            value,
            target: brief_type(to),
            remedy: None,
        })));
    }
    loss.nulled += misses;
    Ok(NullBuffer::union(list.nulls(), (misses > 0).then(|| NullBuffer::new(fits)).as_ref()))
}
