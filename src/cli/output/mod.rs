//! Prints results as they arrive.

mod grid;
mod preview;
mod table;

use std::io::{self, IsTerminal, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;

pub use self::preview::Preview;
use self::table::Table;
use super::failure::Failure;
use super::terminal;
use crate::batches::shrunk;
pub(super) use crate::print::Format;
use crate::print::{Text, harmless};

/// Display settings for the output's destination.
#[derive(Debug, Clone, Copy)]
pub(super) struct Look {
    pub is_terminal: bool,
    pub colour: bool,
    pub width: usize,
    pub max_rows: usize,
}

impl Look {
    /// Wide enough for most tables, and still a bound on one of a million columns.
    const FILE_WIDTH: usize = 1000;

    pub fn of_file(max_rows: usize) -> Self {
        let width = std::env::var("COLUMNS").ok().and_then(|width| width.parse().ok());
        Self {
            is_terminal: false,
            colour: false,
            width: width.unwrap_or(Self::FILE_WIDTH),
            max_rows,
        }
    }

    pub fn of_stdout(max_rows: usize) -> Self {
        let (out, plain) = (io::stdout(), Self::of_file(max_rows));
        let width = terminal::size().map_or(plain.width, |(width, _)| width);
        Self {
            is_terminal: out.is_terminal(),
            colour: terminal::wants_colour(&out),
            width,
            max_rows,
        }
    }
}

/// Writes nothing until the first rows or the end, so that an early failure leaves no output.
pub(super) enum Printer {
    Table(Table),
    /// The formatter, and whether the output goes to a terminal.
    Text(Text, bool),
    Arrow(Box<StreamWriter<Vec<u8>>>),
}

impl Printer {
    pub fn new(format: Format, schema: SchemaRef, look: Look) -> Result<Self, Failure> {
        Ok(match format {
            Format::Table => Self::Table(Table::new(schema, look)),
            Format::Arrow if look.is_terminal => {
                return Err(Failure::Usage(
                    "the arrow format is binary: send it to a file or a pipe".to_owned(),
                ));
            }
            Format::Arrow => Self::Arrow(Box::new(
                StreamWriter::try_new(Vec::new(), &schema).map_err(crate::Error::from)?,
            )),
            _ => Self::Text(Text::new(format, &schema), look.is_terminal),
        })
    }

    pub fn batch(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        match self {
            _ if batch.num_rows() == 0 => Ok(()),
            Self::Table(table) => {
                table.add(batch);
                Ok(())
            }
            Self::Text(text, is_terminal) => {
                Ok(out.write_all(&safe(text.rows(batch)?, *is_terminal))?)
            }
            Self::Arrow(writer) => {
                let columns = batch.columns().iter().cloned().map(shrunk).collect();
                RecordBatch::try_new(batch.schema(), columns)
                    .and_then(|batch| writer.write(&batch))
                    .map_err(crate::Error::from)?;
                out.write_all(writer.get_ref())?;
                writer.get_mut().clear();
                Ok(())
            }
        }
    }

    pub fn finish(self, out: &mut dyn Write) -> Result<(), Failure> {
        let bytes = match self {
            Self::Table(table) => table.render()?.into_bytes(),
            Self::Text(text, is_terminal) => safe(text.end(), is_terminal),
            Self::Arrow(writer) => writer.into_inner().map_err(crate::Error::from)?,
        };
        Ok(out.write_all(&bytes)?)
    }
}

fn safe(text: String, is_terminal: bool) -> Vec<u8> {
    if is_terminal { harmless(&text, &['\n', '\t']).into_owned() } else { text }.into_bytes()
}
