//! Checked casts: every value survives, or its loss is reported.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use serde::{Deserialize, Serialize};

use super::family::{Family, holds, keeps_order};
use super::fit::{BadValue, Misfit};
use super::raw;
use super::type_names::brief_type;
use crate::footer::INT96_MARK;
use crate::schema::OnBadValue;

/// What to do with values that do not survive, and how many there were.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Loss {
    pub policy: OnBadValue,
    pub nulled: usize,
    pub rounded: usize,
}

impl Loss {
    pub fn under(policy: OnBadValue) -> Self {
        Self { policy, ..Self::default() }
    }
}

/// A cast from one stored type that is not nested.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Cast {
    #[serde(with = "super::serde_with::by_name")]
    pub stored: DataType,
    int96: bool,
    /// The time zone assumed for naive timestamps.
    #[serde(with = "super::serde_with::zone")]
    naive_zone: Option<Arc<str>>,
}

/// The nearest values (NULL where there is none), and a mask of the inexact ones.
struct Converted(ArrayRef, Option<BooleanBuffer>);

type Conversion = Result<Converted, ArrowError>;

impl Converted {
    fn then(self, next: impl FnOnce(&ArrayRef) -> Conversion) -> Conversion {
        let Converted(array, inexact) = next(&self.0)?;
        Ok(Self(array, self.1.into_iter().chain(inexact).reduce(|a, b| &a | &b)))
    }
}

impl Cast {
    pub fn new(stored: &Field, naive_zone: Option<&Arc<str>>) -> Self {
        let int96 = stored.metadata().contains_key(INT96_MARK);
        Self { stored: stored.data_type().clone(), int96, naive_zone: naive_zone.cloned() }
    }

    /// Whether the file's bounds, once cast to `to`, are bounds of the cast values.
    pub fn keeps_order(&self, to: &DataType) -> bool {
        let from = match (&self.stored, &self.naive_zone, to) {
            (
                DataType::Timestamp(_, None) | DataType::Date32 | DataType::Date64,
                Some(zone),
                DataType::Timestamp(unit, Some(_)),
            ) => {
                return !self.int96
                    && keeps_order(
                        &self.stored,
                        &DataType::Timestamp(*unit, Some(Arc::clone(zone))),
                    );
            }
            (from, ..) => from,
        };
        !self.int96 && keeps_order(from, to)
    }

    /// Whether every stored value is still there in `to`, whatever `on_bad_value` says.
    pub fn adds_no_nulls(&self, to: &DataType) -> bool {
        !self.int96 && brief_type(&self.stored) == brief_type(to)
    }

    /// Casts `array`, as the decoder gave it, to `to`.
    pub fn apply(
        &self,
        array: &ArrayRef,
        to: &DataType,
        loss: &mut Loss,
    ) -> Result<ArrayRef, Misfit> {
        if array.data_type() == to && Family::of(&self.stored) == Family::of(to) && !self.int96 {
            return Ok(raw::unsigned_nans(Arc::clone(array)));
        }
        let Converted(mut result, inexact) =
            self.declare(array, to)?.then(|array| self.convert(array, to))?;
        let inexact = inexact.map(|rows| BooleanArray::new(rows, result.nulls().cloned()));
        let inexact = inexact.filter(|rows| rows.true_count() > 0);
        match (inexact, loss.policy) {
            (Some(rows), OnBadValue::Round) => loss.rounded += rows.true_count(),
            (Some(rows), _) => result = nullif(&result, &rows)?,
            (None, _) => {}
        }
        let nulled = result.null_count().saturating_sub(array.null_count());
        if nulled > 0 && loss.policy == OnBadValue::Error {
            let row = (0..array.len()).find(|row| result.is_null(*row) && array.is_valid(*row));
            return Err(self.bad_value(&array.slice(row.unwrap_or(0), 1), to));
        }
        loss.nulled += nulled;
        Ok(raw::unsigned_nans(result))
    }

    /// Turns what the decoder gave into the stored type.
    fn declare(&self, array: &ArrayRef, to: &DataType) -> Conversion {
        use DataType::*;
        let declared = match (array.as_fixed_size_binary_opt(), &self.stored) {
            (Some(bytes), Timestamp(hinted, zone)) => {
                // INT96 has no unit of its own, so it goes straight to the table's.
                let unit = if let Timestamp(unit, _) = to { unit } else { hinted };
                let (ticks, inexact) = raw::int96(bytes, *unit);
                return Ok(Converted(
                    raw::relabel(&ticks, &Timestamp(*unit, zone.clone()))?,
                    Some(inexact),
                ));
            }
            (Some(bytes), Interval(_)) => raw::intervals(bytes),
            (_, Utf8) if !array.data_type().is_string() => cast(array, &Utf8)?,
            (_, stored) if stored.is_temporal() && stored != array.data_type() => {
                raw::relabel(array, stored)?
            }
            _ => Arc::clone(array),
        };
        Ok(Converted(declared, None))
    }

    fn convert(&self, array: &ArrayRef, to: &DataType) -> Conversion {
        use DataType::*;
        let from = array.data_type();
        let exact = |array: ArrayRef| Ok(Converted(array, None));
        let via =
            |middle: DataType| self.convert(array, &middle)?.then(|array| self.convert(array, to));
        match (from, to) {
            _ if from == to => exact(Arc::clone(array)),
            // Arrow's general cast is not vectorised, and these two are the most common by far.
            (Int32, Int64) => {
                exact(Arc::new(array.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from)))
            }
            (Float32, Float64) => exact(Arc::new(
                array.as_primitive::<Float32Type>().unary::<_, Float64Type>(f64::from),
            )),
            (FixedSizeBinary(_), Utf8 | Utf8View | FixedSizeBinary(_))
            | (Utf8 | Utf8View | BinaryView, FixedSizeBinary(_)) => via(Binary),
            (_, Utf8 | Utf8View | Binary | BinaryView | FixedSizeBinary(_)) => {
                exact(cast(array, to)?)
            }
            (Utf8 | Utf8View, _) => self.parse(array, to),
            (Date32, Timestamp(..)) => exact(cast(array, &Timestamp(TimeUnit::Second, None))?)?
                .then(|a| self.convert(a, to)),
            (Date64, Timestamp(..)) => {
                exact(raw::relabel(array, &Timestamp(TimeUnit::Millisecond, None))?)?
                    .then(|a| self.convert(a, to))
            }
            (Timestamp(..), Timestamp(unit, zone)) => {
                self.convert_timestamps(array, *unit, zone.as_ref())
            }
            (Boolean, Decimal128(..) | Decimal256(..)) => via(Int8),
            (Decimal128(..) | Decimal256(..), Boolean) => via(Int8),
            (Float16 | Float32, _) if !to.is_floating() => via(Float64),
            (Decimal128(..) | Decimal256(..), Float16) => via(Float32),
            (Decimal128(..) | Decimal256(..), Float32 | Float64) => decimals_as_floats(array, to),
            _ if holds(to, from) => exact(cast(array, to)?),
            (Float64, _) if !to.is_floating() => {
                // Adding zero makes -0.0 equal to the 0 that it becomes.
                let floats = array
                    .as_primitive::<Float64Type>()
                    .unary::<_, Float64Type>(|value| value + 0.0);
                let whole = to.is_integer().then(|| floats.unary::<_, Float64Type>(f64::round));
                compare_back(&floats, cast(whole.as_ref().unwrap_or(&floats), to)?)
            }
            (Decimal128(..) | Decimal256(..), _) if to.is_integer() => {
                round_trip(array, &Decimal256(76, 0))?.then(|whole| exact(cast(whole, to)?))
            }
            _ => round_trip(array, to),
        }
    }

    fn convert_timestamps(
        &self,
        array: &ArrayRef,
        unit: TimeUnit,
        zone: Option<&Arc<str>>,
    ) -> Conversion {
        let DataType::Timestamp(from_unit, from_zone) = array.data_type() else {
            return round_trip(array, &DataType::Timestamp(unit, zone.cloned()));
        };
        let ticks = raw::relabel(array, &DataType::Timestamp(*from_unit, None))?;
        let scaled = match *from_unit <= unit {
            true => Converted(cast(&ticks, &DataType::Timestamp(unit, None))?, None),
            false => round_trip(&ticks, &DataType::Timestamp(unit, None))?,
        };
        // INT96 defaults to UTC. Other naive times are on the column's wall clock.
        let wall_clock = self.naive_zone.as_ref().or(zone.filter(|_| !self.int96));
        let wall_clock =
            wall_clock.filter(|name| from_zone.is_none() && zone.is_some() && &***name != "UTC");
        scaled.then(|ticks| {
            let instants = cast(ticks, &DataType::Timestamp(unit, wall_clock.cloned()))?;
            Ok(Converted(raw::relabel(&instants, &DataType::Timestamp(unit, zone.cloned()))?, None))
        })
    }

    /// Arrow's parsers drop digits in silence, so text is read into a finer type first.
    fn parse(&self, text: &ArrayRef, to: &DataType) -> Conversion {
        use DataType::*;
        let via = |finer: DataType| {
            Converted(cast(text, &finer)?, None).then(|array| self.convert(array, to))
        };
        match to {
            Decimal128(_, scale) | Decimal256(_, scale) => via(Decimal256(76, (*scale).max(36))),
            Date32 | Date64 => via(Timestamp(TimeUnit::Microsecond, None)),
            Time32(_) | Time64(_) => via(Time64(TimeUnit::Nanosecond)),
            Timestamp(unit, zone) => {
                let zone =
                    zone.as_ref().map(|zone| Arc::clone(self.naive_zone.as_ref().unwrap_or(zone)));
                let nanos = cast(text, &Timestamp(TimeUnit::Nanosecond, zone.clone()))?;
                let result = cast(text, &Timestamp(*unit, zone))?;
                let inexact = distinct(&cast(&result, nanos.data_type())?, &nanos)?;
                Ok(Converted(raw::relabel(&result, to)?, Some(inexact.values().clone())))
            }
            _ => match cast(text, to)? {
                parsed if to.is_integer() && parsed.null_count() > text.null_count() => {
                    via(Decimal256(76, 36))
                }
                // Parsing a float is lossy only if it changes a whole number or overflows.
                parsed if to.is_floating() => {
                    let (floats, wholes) = (cast(&parsed, &Float64)?, cast(text, &Utf8)?);
                    let pairs =
                        floats.as_primitive::<Float64Type>().iter().zip(wholes.as_string::<i32>());
                    let is_lost = |(float, text): (Option<f64>, Option<&str>)| {
                        float.zip(text).is_some_and(|(float, text)| {
                            let overflows =
                                float.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
                            overflows
                                || text
                                    .trim()
                                    .parse::<i128>()
                                    .is_ok_and(|whole| whole != float as i128)
                        })
                    };
                    Ok(Converted(parsed, Some(pairs.map(is_lost).collect())))
                }
                parsed => Ok(Converted(parsed, None)),
            },
        }
    }

    /// Describes the one value in `array`.
    fn bad_value(&self, array: &ArrayRef, to: &DataType) -> Misfit {
        const LONGEST: usize = 60;
        let shown = || array_value_to_string(&self.declare(array, &self.stored)?.0, 0);
        let (value, remedy) =
            match (array.as_fixed_size_binary_opt(), Family::of(array.data_type())) {
                (Some(bytes), _) if self.int96 => {
                    let fits_nanos = raw::int96(bytes, TimeUnit::Nanosecond).0.is_valid(0);
                    let nanos = if Family::of(to) == Family::Zoned {
                        "TIMESTAMPTZ(9)"
                    } else {
                        "TIMESTAMP(9)"
                    };
                    (raw::show_int96(bytes.value(0)), fits_nanos.then(|| nanos.to_owned()))
                }
                (_, Family::Binary) => (
                    format!("the bytes {}", array_value_to_string(array, 0).unwrap_or_default()),
                    Some("BLOB".to_owned()),
                ),
                (_, Family::Text) => {
                    (format!("{:?}", shown().unwrap_or_default()), Some("VARCHAR".to_owned()))
                }
                _ => {
                    let ticks = || {
                        array_value_to_string(&cast(array, &DataType::Int64)?, 0)
                            .map(|ticks| format!("{ticks} as {}", brief_type(&self.stored)))
                    };
                    let value = shown()
                        .ok()
                        .filter(|text| text != "<invalid>")
                        .or_else(|| ticks().ok())
                        .unwrap_or_default();
                    // A time that only overflows a finer unit is safe in its own.
                    let is_time = Family::of(&self.stored) == Family::of(to)
                        && matches!(to, DataType::Timestamp(..) | DataType::Duration(_));
                    (
                        value,
                        Some(if is_time && self.naive_zone.is_none() {
                            brief_type(&self.stored)
                        } else {
                            "VARCHAR".to_owned()
                        }),
                    )
                }
            };
        let cut = value.char_indices().nth(LONGEST).map(|(end, _)| format!("{}...", &value[..end]));
        Misfit::Value(Box::new(BadValue {
            below: String::new(),
            value: cut.unwrap_or(value),
            target: brief_type(to),
            remedy,
        }))
    }
}

fn round_trip(array: &ArrayRef, to: &DataType) -> Conversion {
    compare_back(array.as_ref(), cast(array, to)?)
}

fn compare_back(source: &dyn Array, result: ArrayRef) -> Conversion {
    let inexact = distinct(&cast(&result, source.data_type())?, &source)?;
    Ok(Converted(result, Some(inexact.values().clone())))
}

/// A decimal survives as a float if it prints the same. Text gives the nearest float, which
/// dividing by a power of ten does not.
fn decimals_as_floats(decimals: &ArrayRef, to: &DataType) -> Conversion {
    if holds(to, decimals.data_type()) {
        return Ok(Converted(cast(decimals, to)?, None));
    }
    let text = cast(decimals, &DataType::Utf8)?;
    let floats = cast(&text, to)?;
    let digits = text.as_string::<i32>();
    let inexact = BooleanBuffer::collect_bool(text.len(), |row| {
        let printed = match floats.as_primitive_opt::<Float32Type>() {
            Some(singles) => singles.value(row).to_string(),
            None => floats.as_primitive::<Float64Type>().value(row).to_string(),
        };
        let digits = digits.value(row);
        printed
            != if digits.contains('.') {
                digits.trim_end_matches('0').trim_end_matches('.')
            } else {
                digits
            }
    });
    Ok(Converted(floats, Some(inexact)))
}
