//! Gives each row an integer code from its keys, if the keys have few combinations.

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, PrimitiveArray, downcast_integer_array};
use arrow::compute::{max, min};
use arrow::datatypes::{ArrowNativeType, ArrowNumericType, DataType, Date32Type};

pub(super) type Code = u32;
/// The lookup table has an entry per code, and must cost less to clear than hashing the rows.
const CODES_PER_ROW: usize = 32;
const MOST_CODES: usize = 1 << 20;

/// Whether values of this type can serve as codes directly.
pub(super) fn is_code(data_type: &DataType) -> bool {
    data_type.is_integer() || *data_type == DataType::Date32
}

/// The range of one key's values that have codes. NULL takes the code after the range.
#[derive(Clone)]
struct Axis {
    dictionary: Option<ArrayData>,
    low: i128,
    high: i128,
}

impl Axis {
    fn of(key: &ArrayRef) -> Option<Self> {
        if let Some(dictionary) = key.as_any_dictionary_opt() {
            // Plain text comes from the scan with one entry per row, which is useless as a code.
            let values = Some(dictionary.values()).filter(|values| values.len() != key.len())?;
            return Some(Self {
                dictionary: Some(values.to_data()),
                low: 0,
                high: values.len() as i128 - 1,
            });
        }
        let (low, high) = downcast_integer_array!(
            key => min_max(key),
            _ => min_max(key.as_primitive_opt::<Date32Type>()?)
        );
        Some(Self { dictionary: None, low, high })
    }

    fn size(&self) -> i128 {
        self.high - self.low + 2
    }

    /// The axis that covers both axes, if they share a dictionary or neither has one.
    fn joined(&self, other: &Self) -> Option<Self> {
        let is_alike = match (&self.dictionary, &other.dictionary) {
            (Some(own), Some(other)) => own.ptr_eq(other),
            (own, other) => own.is_none() && other.is_none(),
        };
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        is_alike.then(|| Self { dictionary: self.dictionary.clone(), low, high })
    }

    /// Adds this key's digit to each of `codes`.
    fn number<T: ArrowNumericType>(&self, key: &PrimitiveArray<T>, codes: &mut [Code]) {
        let (low, size) = (self.low as Code, self.size() as Code);
        let digit = |value: &T::Native| (value.as_usize() as Code).wrapping_sub(low);
        let add = |code: &mut Code, digit| *code = code.wrapping_mul(size).wrapping_add(digit);
        let rows = codes.iter_mut().zip(key.values());
        match key.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => rows.for_each(|(code, value)| add(code, digit(value))),
            Some(nulls) => rows.zip(nulls).for_each(|((code, value), is_valid)| {
                add(code, if is_valid { digit(value) } else { size.wrapping_sub(1) })
            }),
        }
    }
}

fn min_max<T: ArrowNumericType<Native: Into<i128>>>(key: &PrimitiveArray<T>) -> (i128, i128) {
    min(key).zip(max(key)).map_or((0, 0), |(low, high)| (low.into(), high.into()))
}

fn combinations(axes: &[Axis]) -> Option<usize> {
    let product = axes.iter().try_fold(1i128, |product, axis| product.checked_mul(axis.size()));
    usize::try_from(product?).ok().filter(|count| *count <= MOST_CODES)
}

/// Whether a batch's codes mean the same keys as those of the batch before.
pub(super) enum Meaning {
    Same,
    /// The codes were reassigned, and there are this many.
    New(usize),
}

#[derive(Default)]
pub(super) struct Coder {
    axes: Vec<Axis>,
    /// The code of each row of the last batch.
    pub codes: Vec<Code>,
}

impl Coder {
    /// Sets the codes for `keys`, unless they have too many combinations.
    pub fn code(&mut self, keys: &[ArrayRef]) -> Option<Meaning> {
        let needed: Vec<_> = keys.iter().map(Axis::of).collect::<Option<_>>()?;
        let (rows, known) = (keys.first()?.len(), combinations(&self.axes));
        let least = combinations(&needed)?;
        // Keys that vary within a range soon fit the joined axes. Ever-growing keys never would.
        let joined = needed.iter().enumerate().map(|(at, axis)| self.axes.get(at)?.joined(axis));
        let joined = joined.collect::<Option<Vec<_>>>().filter(|axes| {
            combinations(axes).is_some_and(|count| Some(count) == known || count < least * 2)
        });
        let is_same = joined.as_ref().is_some_and(|axes| combinations(axes) == known);
        if !is_same && least > rows * CODES_PER_ROW {
            return None;
        }
        self.axes = joined.unwrap_or(needed);

        self.codes.clear();
        self.codes.resize(rows, 0);
        for (axis, key) in self.axes.iter().zip(keys) {
            let key =
                key.as_any_dictionary_opt().map_or(key.as_ref(), |dictionary| dictionary.keys());
            downcast_integer_array!(
                key => axis.number(key, &mut self.codes),
                _ => axis.number(key.as_primitive_opt::<Date32Type>()?, &mut self.codes)
            );
        }
        Some(if is_same { Meaning::Same } else { Meaning::New(combinations(&self.axes)?) })
    }
}
