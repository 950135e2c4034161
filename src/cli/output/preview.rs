//! A result as Python shows it: in the `table` format, or as HTML for a notebook.

use std::fmt::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::Look;
use super::grid::Cell;
use super::table::Table;
use crate::cli::terminal::{self, DIM};
use crate::error::Result;

const ROWS: usize = 20;
const WIDTH: usize = 120;
const HTML_COLUMNS: usize = 40;

/// The first and last rows of a result, or just the first rows of an incomplete one.
pub struct Preview(Table);

impl Preview {
    /// Previews `batches`, which are the whole result if `is_complete`.
    pub fn new(schema: SchemaRef, batches: &[RecordBatch], is_complete: bool) -> Self {
        let width = terminal::size().map_or(WIDTH, |(width, _)| width);
        let mut table = Table::new(schema, Look { width, ..Look::of_file(ROWS) });
        table.goes_on = !is_complete;
        let mut left = if is_complete { usize::MAX } else { ROWS };
        for batch in batches {
            let rows = left.min(batch.num_rows());
            table.add(&batch.slice(0, rows));
            left -= rows;
        }
        Self(table)
    }

    /// The preview as the shell prints it.
    pub fn text(&self) -> Result<String> {
        Ok(self.0.render()?.trim_end().to_owned())
    }

    /// The preview as an HTML table.
    pub fn html(&self) -> Result<String> {
        if let Some(plans) = self.0.plans()? {
            return Ok(format!("<pre>{}</pre>", escaped(&plans)));
        }
        let shown = self.0.schema.fields().len().min(HTML_COLUMNS);
        let columns: Vec<_> = (0..shown).map(|at| self.0.column(at)).try_collect()?;
        let row = |tag: &str, cell: &dyn Fn(usize) -> Cell| {
            let cells = columns.iter().enumerate().map(|(at, column)| {
                let (cell, side) = (cell(at), if column.to_right { "right" } else { "left" });
                let dim = if cell.style == DIM { ";opacity:.6;font-weight:normal" } else { "" };
                format!("<{tag} style=\"text-align:{side}{dim}\">{}</{tag}>", escaped(&cell.text))
            });
            format!("<tr>{}</tr>", { cells }.join(""))
        };
        let header = |line: usize| row("th", &|at| columns[at].header[line].clone());
        let mut html = format!("<table><thead>{}{}</thead><tbody>", header(0), header(1));
        for line in 0..columns.first().map_or(0, |column| column.cells.len()) {
            if self.0.gap() == Some(line) {
                html += &row("td", &|_| Cell::new("…", DIM));
            }
            html += &row("td", &|at| columns[at].cells[line].clone());
        }
        _ = write!(html, "</tbody></table><small>{}</small>", self.0.footer(shown));
        Ok(html)
    }
}

fn escaped(text: &str) -> String {
    // A notebook takes text between dollar signs for mathematics, unless they are set apart.
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('$', "<span>$</span>")
}
