//! The type of a column of text: the first that holds every value without losing any of it.
//!
//! It is the rule of partition values, with the further types that a CSV file commonly holds.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayBuilder, ArrayRef, AsArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use regex::Regex;

use crate::schema::reads_back;

const BATCH_VALUES: usize = 4096;
/// The digits that a float64 keeps of a whole number, and of any other.
const WHOLE_DIGITS: usize = 15;
const FLOAT_DIGITS: usize = 17;

#[derive(Default)]
pub(super) struct ColumnType {
    waiting: StringBuilder,
    /// The types that are still possible, best first. They are chosen at the first values.
    candidates: Option<Vec<DataType>>,
    /// Whether some value is no number at all.
    has_words: bool,
    /// A number that a float would not give back, such as `1.10`.
    unlike_a_float: Option<String>,
}

impl ColumnType {
    /// An empty field is NULL.
    pub fn add(&mut self, value: &str) {
        let is_text = self.has_words && self.candidates.as_ref().is_some_and(Vec::is_empty);
        if !value.is_empty() && !is_text {
            self.waiting.append_value(value);
            if self.waiting.len() == BATCH_VALUES {
                self.narrow();
            }
        }
    }

    fn narrow(&mut self) {
        use DataType::*;
        let array: ArrayRef = Arc::new(self.waiting.finish());
        let values = || array.as_string::<i32>().iter().flatten();
        let Some(first) = values().next() else { return };
        let times = [None, Some("UTC".into())].map(|zone| {
            [TimeUnit::Microsecond, TimeUnit::Nanosecond].map(|unit| Timestamp(unit, zone.clone()))
        });
        let decimal = decimal_scale(first).map(|scale| Decimal128(38, scale));
        let all = || {
            [Int64, Date32, Boolean, Float64]
                .into_iter()
                .chain(decimal)
                .chain(times.concat())
                .collect()
        };
        let candidates = self.candidates.get_or_insert_with(all);
        candidates.retain(|candidate| match candidate {
            Boolean => values().all(|value| {
                value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false")
            }),
            Float64 => values().all(is_float),
            Decimal128(_, scale) => values().all(|value| decimal_scale(value) == Some(*scale)),
            Timestamp(unit, zone) => {
                values().all(|value| is_timestamp(value, *unit, zone.is_some()))
                    && cast(&array, candidate).is_ok_and(|times| times.null_count() == 0)
            }
            _ => reads_back(&array.slice(0, 1), candidate) && reads_back(&array, candidate),
        });
        self.has_words = self.has_words || values().any(|value| value.parse::<f64>().is_err());
        if !self.has_words && self.unlike_a_float.is_none() && !candidates.contains(&Float64) {
            self.unlike_a_float =
                values().find(|value| !is_float(value) && !is_code(value)).map(str::to_owned);
        }
    }

    /// The type. For text that looks like numbers, also the value that kept it so.
    pub fn finish(mut self) -> (DataType, Option<String>) {
        self.narrow();
        match self.candidates.into_iter().flatten().next() {
            Some(best) => (best, None),
            None => (DataType::Utf8, self.unlike_a_float.filter(|_| !self.has_words)),
        }
    }
}

/// The digits before and after the point, if `text` is a number with no `+` and no leading zero.
fn digits(text: &str) -> Option<(&str, &str)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let are_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    let is_plain =
        !whole.is_empty() && (whole == "0" || !whole.starts_with('0')) && !unsigned.ends_with('.');
    (are_digits && is_plain).then_some((whole, fraction))
}

/// Whole numbers that keep their zeros or their length are surely meant as text, and need no notice.
fn is_code(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_float(text: &str) -> bool {
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        // Without a point or a sign, as in `12E3`, it is more likely a code.
        let is_meant = mantissa.contains('.') || exponent.starts_with(['+', '-']);
        return is_meant
            && digits(mantissa).is_some()
            && text.parse::<f64>().is_ok_and(f64::is_finite);
    }
    match digits(text) {
        Some((whole, "" | "0")) => whole.len() <= WHOLE_DIGITS,
        Some(("0", fraction)) => {
            !fraction.ends_with('0') && fraction.trim_start_matches('0').len() <= FLOAT_DIGITS
        }
        Some((whole, fraction)) => {
            !fraction.ends_with('0') && whole.len() + fraction.len() <= FLOAT_DIGITS
        }
        None => ["NaN", "nan", "inf", "-inf"].contains(&text),
    }
}

fn decimal_scale(text: &str) -> Option<i8> {
    let (whole, fraction) = digits(text)?;
    (!fraction.is_empty() && whole.len() + fraction.len() <= 38).then_some(fraction.len() as i8)
}

fn is_timestamp(text: &str, unit: TimeUnit, is_zoned: bool) -> bool {
    static SHAPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?-u)^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d(:?\d\d)?)?)?$")
            .ok()
    });
    let time = text.get("2024-01-01".len()..).unwrap_or_default();
    let fraction = time
        .split_once('.')
        .map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
    time.contains(['Z', '+', '-']) == is_zoned
        && (unit == TimeUnit::Nanosecond || fraction <= 6)
        && SHAPE.as_ref().is_some_and(|shape| shape.is_match(text))
}
