//! The `table` format: the ends of a result, fitted to the terminal.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use super::Look;
use super::grid::{Cell, Column, Grid};
use crate::cli::terminal::{BOLD, DIM, harmless};
use crate::error::Result;
use crate::print::{Cells, shown};
use crate::schema::brief_type;
use crate::text::{count, thousands};

/// A result of up to this many rows is turned on its side if it is too wide.
const SIDEWAYS_ROWS: usize = 1;

/// Keeps only the rows that it will show, so that a long result takes no memory.
pub(in crate::cli) struct Table {
    pub schema: SchemaRef,
    /// Whether the result has more rows than were added.
    pub goes_on: bool,
    look: Look,
    head: Vec<RecordBatch>,
    tail: VecDeque<RecordBatch>,
    tail_rows: usize,
    rows: usize,
}

impl Table {
    pub fn new(schema: SchemaRef, look: Look) -> Self {
        let (head, tail) = (Vec::new(), VecDeque::new());
        Self { schema, goes_on: false, look, head, tail, tail_rows: 0, rows: 0 }
    }

    pub fn add(&mut self, batch: &RecordBatch) {
        let (head_rows, tail_rows) = (self.look.max_rows.div_ceil(2), self.look.max_rows / 2);
        let first = head_rows.saturating_sub(self.rows).min(batch.num_rows());
        let last = tail_rows.min(batch.num_rows() - first);
        self.head.extend((first > 0).then(|| batch.slice(0, first)));
        self.tail.extend((last > 0).then(|| batch.slice(batch.num_rows() - last, last)));
        (self.rows, self.tail_rows) = (self.rows + batch.num_rows(), self.tail_rows + last);
        while let Some(oldest) = self.tail.pop_front_if(|_| self.tail_rows > tail_rows) {
            let dropped = oldest.num_rows().min(self.tail_rows - tail_rows);
            self.tail_rows -= dropped;
            if dropped < oldest.num_rows() {
                self.tail.push_front(oldest.slice(dropped, oldest.num_rows() - dropped));
            }
        }
    }

    pub fn render(&self) -> Result<String> {
        if let Some(plans) = self.plans()? {
            return Ok(plans);
        }
        let columns = self.schema.fields().len();
        let grid = Grid::fit(columns, self.gap(), self.look, |at| self.column(at))?;
        let (grid, columns_shown) = match grid.shown() {
            fitting if fitting < columns && (1..=SIDEWAYS_ROWS).contains(&self.rows) => {
                self.sideways()?
            }
            fitting => (grid, fitting),
        };
        Ok(grid.draw(&self.footer(columns_shown)))
    }

    /// How many of the shown rows come before those that are left out, if any are.
    pub(super) fn gap(&self) -> Option<usize> {
        (self.rows > self.look.max_rows).then(|| self.look.max_rows.div_ceil(2))
    }

    pub(super) fn footer(&self, columns_shown: usize) -> String {
        let part = |all: usize, shown: usize, noun: &str| match shown < all {
            true => format!("{} ({} shown)", count(all, noun), thousands(shown as u64)),
            false => count(all, noun),
        };
        format!(
            "{}{}, {}",
            if self.goes_on { "the first " } else { "" },
            part(self.rows, self.look.max_rows, "row"),
            part(self.schema.fields().len(), columns_shown, "column")
        )
    }

    pub(super) fn column(&self, at: usize) -> Result<Column> {
        let field = self.schema.field(at);
        let header = [
            Cell::new(&harmless(field.name(), &[]), BOLD),
            Cell::new(&harmless(&brief_type(field.data_type()), &[]), DIM),
        ];
        Ok(Column {
            header: header.into(),
            cells: self.cells(at)?,
            to_right: field.data_type().is_numeric(),
        })
    }

    fn cells(&self, at: usize) -> Result<Vec<Cell>> {
        let mut shown_cells = Vec::new();
        for batch in self.head.iter().chain(&self.tail) {
            let cells = Cells::new(batch.column(at))?;
            let writer = cells.writer()?;
            for row in 0..batch.num_rows() {
                shown_cells.push(
                    shown(&writer, row, self.look.width)?
                        .map_or(Cell::new("NULL", DIM), |text| Cell::new(&text, "")),
                );
            }
        }
        Ok(shown_cells)
    }

    /// A line for each column, and how many of them are shown.
    fn sideways(&self) -> Result<(Grid, usize)> {
        let (all, most) = (self.schema.fields().len(), self.look.max_rows);
        let gap = (all > most).then(|| most.div_ceil(2));
        let picked =
            gap.map_or(0..all, |first| 0..first).chain(gap.map_or(0..0, |_| all - most / 2..all));
        let columns: Vec<_> = picked.map(|at| self.column(at)).try_collect()?;
        let turned = |at: usize| {
            let cells = columns
                .iter()
                .filter_map(|column| column.header.iter().chain(&column.cells).nth(at).cloned());
            Ok(Column {
                header: vec![Cell::new(["column", "type", "value"][at.min(2)], BOLD)],
                cells: cells.collect(),
                to_right: false,
            })
        };
        Ok((Grid::fit(2 + self.rows, gap, self.look, turned)?, columns.len()))
    }

    /// The result of `EXPLAIN`, whose lines would be of no use cut short.
    pub(super) fn plans(&self) -> Result<Option<String>> {
        if !self.schema.fields().iter().map(|field| field.name()).eq(["plan_type", "plan"]) {
            return Ok(None);
        }
        let mut out = String::new();
        for batch in self.head.iter().chain(&self.tail) {
            let cells: Vec<_> = batch.columns().iter().map(Cells::new).try_collect()?;
            for (row, cells) in (0..batch.num_rows()).cartesian_product(&cells) {
                cells.writer()?.text(row, &mut out)?;
                out.push('\n');
            }
        }
        Ok(Some(harmless(&out, &['\n']).into_owned()))
    }
}
