//! Values as text and as JSON, with nothing lost.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::error::Result;

/// The values of one array.
pub(crate) struct Cells {
    nulls: Option<NullBuffer>,
    shape: Shape,
}

enum Shape {
    Scalar(ArrayRef),
    List(Vec<Range<usize>>, Box<Cells>),
    Struct(Vec<(String, Cells)>),
    Map(Vec<Range<usize>>, Box<[Cells; 2]>),
}

/// [`Cells`], ready to write.
pub(crate) struct Writer<'a> {
    nulls: Option<&'a NullBuffer>,
    form: Form<'a>,
}

enum Form<'a> {
    /// With whether JSON takes it without quotes.
    Scalar(ArrayFormatter<'a>, bool),
    List(&'a [Range<usize>], Box<Writer<'a>>),
    Struct(Vec<(&'a str, Writer<'a>)>),
    Map(&'a [Range<usize>], Box<[Writer<'a>; 2]>),
}

const OPTIONS: FormatOptions<'static> = FormatOptions::new().with_display_error(false);

impl Cells {
    pub fn new(array: &ArrayRef) -> Result<Self> {
        use DataType::*;
        let spans = |offsets: Vec<usize>| offsets.windows(2).map(|pair| pair[0]..pair[1]).collect();
        let shape = match array.data_type() {
            Dictionary(_, values) => return Self::new(&cast(array, values)?),
            List(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
                return Self::new(&cast(array, &LargeList(item.clone()))?);
            }
            LargeList(_) => {
                let list = array.as_list::<i64>();
                Shape::List(
                    spans(list.offsets().iter().map(|at| *at as usize).collect()),
                    Box::new(Self::new(list.values())?),
                )
            }
            Struct(fields) => {
                let field = |(field, values): (&arrow::datatypes::FieldRef, _)| {
                    Ok((field.name().clone(), Self::new(values)?))
                };
                Shape::Struct(
                    fields
                        .iter()
                        .zip(array.as_struct().columns())
                        .map(field)
                        .collect::<Result<_>>()?,
                )
            }
            Map(..) => {
                let map = array.as_map();
                Shape::Map(
                    spans(map.offsets().iter().map(|at| *at as usize).collect()),
                    Box::new([Self::new(map.keys())?, Self::new(map.values())?]),
                )
            }
            _ => Shape::Scalar(array.clone()),
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    pub fn writer(&self) -> Result<Writer<'_>> {
        let form = match &self.shape {
            Shape::Scalar(array) => Form::Scalar(
                ArrayFormatter::try_new(array, &OPTIONS)?,
                array.data_type().is_numeric() || *array.data_type() == DataType::Boolean,
            ),
            Shape::List(spans, items) => Form::List(spans, Box::new(items.writer()?)),
            Shape::Struct(fields) => Form::Struct(
                fields
                    .iter()
                    .map(|(name, cells)| Ok((&**name, cells.writer()?)))
                    .collect::<Result<_>>()?,
            ),
            Shape::Map(spans, pair) => {
                Form::Map(spans, Box::new([pair[0].writer()?, pair[1].writer()?]))
            }
        };
        Ok(Writer { nulls: self.nulls.as_ref(), form })
    }
}

impl Writer<'_> {
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    /// A scalar as it is, and a nested value as JSON.
    pub fn text(&self, row: usize, out: &mut String) -> Result<()> {
        match &self.form {
            Form::Scalar(formatter, _) => Ok(formatter.value(row).write(out)?),
            _ => self.json(row, out),
        }
    }

    /// Numbers keep all their digits. NaN and the infinities, which JSON lacks, are strings.
    pub fn json(&self, row: usize, out: &mut String) -> Result<()> {
        match &self.form {
            _ if self.is_null(row) => out.push_str("null"),
            Form::Scalar(_, is_bare) => {
                let start = out.len();
                self.text(row, out)?;
                if !is_bare || out.ends_with(['N']) || out.ends_with("inf") {
                    quote_from(start, out);
                }
            }
            Form::List(spans, items) => {
                joined(out, ['[', ']'], spans[row].clone(), |item, out| items.json(item, out))?
            }
            Form::Struct(fields) => {
                object(out, fields.iter().map(|(name, values)| (*name, values)), row)?
            }
            Form::Map(spans, pair) => joined(out, ['{', '}'], spans[row].clone(), |entry, out| {
                let start = out.len();
                pair[0].text(entry, out)?;
                quote_from(start, out);
                out.push(':');
                pair[1].json(entry, out)
            })?,
        }
        Ok(())
    }
}

/// One row of `fields` as a JSON object.
pub(super) fn object<'a>(
    out: &mut String,
    fields: impl Iterator<Item = (&'a str, &'a Writer<'a>)>,
    row: usize,
) -> Result<()> {
    joined(out, ['{', '}'], fields, |(name, values), out| {
        let start = out.len();
        out.push_str(name);
        quote_from(start, out);
        out.push(':');
        values.json(row, out)
    })
}

fn joined<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    write: impl Fn(T, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for (at, item) in items.enumerate() {
        if at > 0 {
            out.push(',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

/// Turns the end of `out`, from `start` on, into a JSON string.
fn quote_from(start: usize, out: &mut String) {
    if out.as_bytes()[start..].iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
        let text = out.split_off(start);
        out.push_str(&serde_json::Value::String(text).to_string());
    } else {
        out.insert(start, '"');
        out.push('"');
    }
}
