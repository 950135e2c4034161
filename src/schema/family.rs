//! Which types merge, and into what.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Field, TimeUnit};
use itertools::Itertools;

use super::type_names::{decimal, time};
use crate::footer::INT96_MARK;

/// A type, as far as merging cares. All types of one family merge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Family {
    Null,
    Number,
    Text,
    Binary,
    Date,
    Int96,
    Naive,
    Zoned,
    Time,
    Duration,
    Struct,
    List,
    Map,
    Interval,
}

impl Family {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Null => Self::Null,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Binary,
            Date32 | Date64 => Self::Date,
            Timestamp(_, None) => Self::Naive,
            Timestamp(_, Some(_)) => Self::Zoned,
            Time32(_) | Time64(_) => Self::Time,
            Duration(_) => Self::Duration,
            Interval(_) => Self::Interval,
            Struct(_) => Self::Struct,
            List(_) | LargeList(_) | FixedSizeList(..) | ListView(_) | LargeListView(_) => {
                Self::List
            }
            Map(..) => Self::Map,
            _ => Self::Number,
        }
    }

    /// The family of a file's field, where `naive_timezone` may give it a zone.
    pub fn of_stored(field: &Field, naive_zone: Option<&Arc<str>>) -> Self {
        match Self::of(field.data_type()) {
            Self::Naive if naive_zone.is_some() => Self::Zoned,
            Self::Naive if field.metadata().contains_key(INT96_MARK) => Self::Int96,
            family => family,
        }
    }

    /// Whether a column of this family accepts files that store the `other` family.
    pub fn admits(self, other: Self) -> bool {
        use Family::*;
        match (self, other) {
            (_, Null)
            | (Text, Number | Binary | Time)
            | (Int96, Date)
            | (Naive | Zoned, Date | Int96) => true,
            (Text, other) if other.is_moment() => true,
            _ => self == other,
        }
    }

    /// Whether a user may set a column to this family when files hold the `other`.
    pub fn can_be_set_over(self, other: Self) -> bool {
        use Family::*;
        match (self, other) {
            // Which zone was meant is for `naive_timezone` to say.
            (Zoned, Naive) => false,
            (Number | Binary | Time, Text) | (Text, Duration | Interval) => true,
            _ => self.admits(other) || (self.is_moment() && (other.is_moment() || other == Text)),
        }
    }

    pub fn is_moment(self) -> bool {
        matches!(self, Self::Date | Self::Int96 | Self::Naive | Self::Zoned)
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::Struct | Self::List | Self::Map)
    }

    /// The merged type of `types`. This family must admit each; none may be nested or `Null`.
    pub fn unite(self, types: &[&DataType], naive_zone: Option<&Arc<str>>) -> DataType {
        use DataType::*;
        let units = types.iter().filter_map(|data_type| match data_type {
            Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => Some(*unit),
            Date64 => Some(TimeUnit::Millisecond),
            _ => None,
        });
        let finest = units.max().unwrap_or(TimeUnit::Second);
        match (self, types.iter().all_equal_value()) {
            (Self::Number, _) => unite_numbers(types),
            (Self::Zoned, _) => {
                let zones = types.iter().filter_map(|data_type| match data_type {
                    Timestamp(_, zone) => {
                        Some(zone.as_ref().or(naive_zone).map_or("UTC", |zone| &**zone))
                    }
                    _ => None,
                });
                Timestamp(finest, Some({ zones }.all_equal_value().unwrap_or("UTC").into()))
            }
            (_, Ok(only)) => (*only).clone(),
            (Self::Text, _) => Utf8,
            (Self::Binary, _) => Binary,
            (Self::Date, _) => Date32,
            (Self::Naive | Self::Int96, _) => Timestamp(finest, None),
            (Self::Time, _) => time(finest),
            (Self::Duration, _) => Duration(finest),
            _ => Null,
        }
    }
}

/// What a number type can hold.
#[derive(Clone, Copy)]
enum Capacity {
    Integer { bits: u8, signed: bool },
    Decimal { precision: u8, scale: i8 },
    Float { bits: u8 },
}

impl Capacity {
    fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let bits = data_type.primitive_width().map_or(1, |bytes| bytes.min(8) as u8 * 8);
        match *data_type {
            Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale)
            | Decimal256(precision, scale) => Some(Self::Decimal { precision, scale }),
            Float16 | Float32 | Float64 => Some(Self::Float { bits }),
            Boolean => Some(Self::Integer { bits, signed: false }),
            _ if data_type.is_integer() => {
                Some(Self::Integer { bits, signed: data_type.is_signed_integer() })
            }
            _ => None,
        }
    }

    /// The narrowest float that holds every value, or 128 if none does.
    fn float_bits(self) -> u8 {
        match self {
            Self::Float { bits } => bits,
            Self::Integer { bits, .. } => (bits * 2).max(16),
            Self::Decimal { precision: ..=6, .. } => 32,
            Self::Decimal { precision: ..=15, .. } => 64,
            Self::Decimal { .. } => 128,
        }
    }

    /// Digits before and after the point.
    fn digits(self) -> (i16, i16) {
        match self {
            Self::Decimal { precision, scale } => {
                (i16::from(precision) - i16::from(scale), scale.into())
            }
            Self::Integer { bits, signed } => {
                ((1u128 << (bits - u8::from(signed))).ilog10() as i16 + 1, 0)
            }
            Self::Float { .. } => (0, 0),
        }
    }
}

fn unite_numbers(types: &[&DataType]) -> DataType {
    use DataType::*;
    let numbers = || types.iter().filter_map(|data_type| Capacity::of(data_type));
    if types.iter().any(|data_type| data_type.is_floating()) {
        return match numbers().map(Capacity::float_bits).max() {
            Some(16) => Float16,
            Some(32) => Float32,
            _ => Float64,
        };
    }
    let signed = types.iter().any(|data_type| data_type.is_signed_integer());
    let bits_needed = numbers().map(|number| match number {
        Capacity::Integer { bits, signed: false } if signed => bits * 2,
        Capacity::Integer { bits, .. } => bits,
        _ => u8::MAX,
    });
    match (bits_needed.max().unwrap_or(1), signed) {
        (1, _) => Boolean,
        (8, true) => Int8,
        (16, true) => Int16,
        (32, true) => Int32,
        (64, true) => Int64,
        (8, false) => UInt8,
        (16, false) => UInt16,
        (32, false) => UInt32,
        (64, false) => UInt64,
        _ => {
            let (whole, scale) =
                numbers().map(Capacity::digits).fold((0, 0), |a, b| (a.0.max(b.0), a.1.max(b.1)));
            let precision = (whole + scale).clamp(1, DECIMAL256_MAX_PRECISION.into());
            decimal(precision as u8, scale.min(precision) as i8)
        }
    }
}

/// Whether two types would merge without either turning to text.
pub(crate) fn are_akin(a: &DataType, b: &DataType) -> bool {
    let (a, b) = (Family::of(a), Family::of(b));
    a == b
        || [(a, b), (b, a)]
            .iter()
            .any(|(table, other)| *table != Family::Text && table.admits(*other))
}

/// One type for values of all `types`, unless that would take turning some to text.
pub(crate) fn common_type(types: &[&DataType]) -> Option<DataType> {
    let typed: Vec<_> = types.iter().copied().filter(|data_type| !data_type.is_null()).collect();
    let takes_all = |data_type: &&&DataType| {
        typed.iter().all(|other| {
            are_akin(data_type, other) && Family::of(data_type).admits(Family::of(other))
        })
    };
    match typed.iter().all_equal_value() {
        Ok(only) => Some((*only).clone()),
        Err(_) if typed.is_empty() => Some(DataType::Null),
        Err(_) => Some(Family::of(typed.iter().find(takes_all)?))
            .filter(|family| !family.is_nested())
            .map(|family| family.unite(&typed, None)),
    }
}

/// Whether the number type `to` holds every value of `from`.
pub(crate) fn holds(to: &DataType, from: &DataType) -> bool {
    match (Capacity::of(to), Capacity::of(from)) {
        (Some(Capacity::Float { bits }), Some(from)) => from.float_bits() <= bits,
        (Some(_), Some(_)) => unite_numbers(&[to, from]) == *to,
        _ => false,
    }
}

/// Whether a cast never turns the order of two values around, so that it maps bounds to bounds.
pub(crate) fn keeps_order(from: &DataType, to: &DataType) -> bool {
    use Family::*;
    let steady = |data_type: &DataType| match data_type {
        DataType::Timestamp(_, Some(zone)) => &**zone == "UTC" || zone.starts_with(['+', '-']),
        _ => true,
    };
    match (Family::of(from), Family::of(to)) {
        (Number, Number) => {
            Capacity::of(from).is_some()
                && Capacity::of(to).is_some()
                && (from == to || *to != DataType::Boolean)
        }
        (Text | Binary, Text | Binary) | (Zoned, Zoned) | (Time, Time) | (Duration, Duration) => {
            true
        }
        // Wall clocks run backwards when summer time ends.
        (a, b) => a.is_moment() && b.is_moment() && steady(from) && steady(to),
    }
}
