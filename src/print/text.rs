//! The formats that print every row as text.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use foldhash::HashSet;
use itertools::Itertools;
use rayon::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::cells::{Cells, Writer, object};
use super::{Format, harmless, shown};
use crate::error::Result;

/// What one thread formats at a time.
const CELLS_AT_A_TIME: usize = 16 << 10;

pub(crate) struct Text {
    format: Format,
    names: Vec<String>,
    /// What comes before the first row.
    head: String,
    has_rows: bool,
}

impl Text {
    pub fn new(format: Format, schema: &Schema) -> Self {
        let mut names = schema.fields().iter().map(|field| field.name().clone()).collect_vec();
        let mut head = String::new();
        match format {
            Format::Csv | Format::Tsv => {
                for name in &names {
                    let start = head.len();
                    head.push_str(name);
                    end_field(&mut head, start, delimiter(format));
                }
                end_record(&mut head);
            }
            Format::Markdown => {
                let rule = schema
                    .fields()
                    .iter()
                    .map(|field| if field.data_type().is_numeric() { "---:" } else { "---" });
                head = format!(
                    "| {} |\n|{}|\n",
                    names.iter().map(|name| markdown(name)).format(" | "),
                    rule.format("|")
                );
            }
            Format::Line => {
                let widest =
                    names.iter().map(|name| harmless(name, &[]).width()).max().unwrap_or(0);
                let padded = |name: std::borrow::Cow<'_, str>| {
                    format!("{}{name} = ", " ".repeat(widest - name.width()))
                };
                names = names.iter().map(|name| padded(harmless(name, &[]))).collect();
            }
            // A reader of JSON would keep only one of two equal keys.
            _ => {
                let mut taken = HashSet::default();
                for name in &mut names {
                    let mut choices = [name.clone()]
                        .into_iter()
                        .chain((1..).map(|number| format!("{name}_{number}")));
                    *name = choices.find(|choice| taken.insert(choice.clone())).unwrap_or_default();
                }
                head.extend((format == Format::Json).then_some('['));
            }
        }
        Self { format, names, head, has_rows: false }
    }

    pub fn rows(&mut self, batch: &RecordBatch) -> Result<String> {
        let each = (CELLS_AT_A_TIME / batch.num_columns().max(1)).max(64);
        let part = |start: usize| {
            let part = batch.slice(start, each.min(batch.num_rows() - start));
            let cells: Vec<_> = part.columns().iter().map(Cells::new).try_collect()?;
            let columns: Vec<_> = cells.iter().map(Cells::writer).try_collect()?;
            let mut out = String::new();
            for row in 0..part.num_rows() {
                self.row(&columns, row, self.has_rows || start + row > 0, &mut out)?;
            }
            Ok(out)
        };
        let starts = (0..batch.num_rows()).into_par_iter().step_by(each);
        let parts: Vec<_> = starts.map(part).collect::<Result<_>>()?;
        self.has_rows |= batch.num_rows() > 0;
        Ok(std::mem::take(&mut self.head) + &parts.concat())
    }

    pub fn end(self) -> String {
        let tail = if self.format == Format::Json { "]\n" } else { "" };
        self.head + tail
    }

    fn row(
        &self,
        columns: &[Writer<'_>],
        row: usize,
        follows: bool,
        out: &mut String,
    ) -> Result<()> {
        let fields = || self.names.iter().map(String::as_str).zip(columns);
        match self.format {
            Format::Csv | Format::Tsv => {
                for column in columns {
                    let start = out.len();
                    if column.is_null(row) {
                        out.push(delimiter(self.format).into());
                    } else {
                        column.text(row, out)?;
                        end_field(out, start, delimiter(self.format));
                    }
                }
                end_record(out);
            }
            Format::Line => {
                out.extend(follows.then_some('\n'));
                for (label, column) in fields() {
                    out.extend([
                        label,
                        shown(column, row, usize::MAX)?.as_deref().unwrap_or("NULL"),
                        "\n",
                    ]);
                }
            }
            Format::Markdown => {
                for column in columns {
                    out.extend([
                        "| ",
                        &shown(column, row, usize::MAX)?
                            .map_or("NULL".to_owned(), |text| markdown(&text)),
                        " ",
                    ]);
                }
                out.push_str("|\n");
            }
            Format::Json => {
                out.push_str(if follows { ",\n" } else { "" });
                object(out, fields(), row)?;
            }
            _ => {
                object(out, fields(), row)?;
                out.push('\n');
            }
        }
        Ok(())
    }
}

fn delimiter(format: Format) -> u8 {
    if format == Format::Tsv { b'\t' } else { b',' }
}

/// Quotes the field from `start` on, if it needs it. An empty one does, to tell it from NULL.
fn end_field(out: &mut String, start: usize, delimiter: u8) {
    let field = &out.as_bytes()[start..];
    if field.is_empty()
        || field.iter().any(|byte| *byte == delimiter || matches!(byte, b'"' | b'\n' | b'\r'))
    {
        let text = out.split_off(start);
        out.extend(["\"", &text.replace('"', "\"\""), "\""]);
    }
    out.push(delimiter.into());
}

fn end_record(out: &mut String) {
    out.pop();
    out.push('\n');
}

/// `text` in a form that Markdown shows as it is.
fn markdown(text: &str) -> String {
    let text = harmless(text, &[]);
    let may_act =
        |c: char| matches!(c, '\\' | '|' | '*' | '`' | '[' | ']' | '<' | '>' | '&' | '~' | '_');
    if !text.contains(may_act) {
        return text.into_owned();
    }
    let text: Vec<char> = text.chars().collect();
    let inside_word = |at: usize| {
        at > 0
            && text[at - 1].is_alphanumeric()
            && text.get(at + 1).is_some_and(|c| c.is_alphanumeric())
    };
    let acts = |at: usize| may_act(text[at]) && !(text[at] == '_' && inside_word(at));
    (0..text.len()).flat_map(|at| acts(at).then_some('\\').into_iter().chain([text[at]])).collect()
}
