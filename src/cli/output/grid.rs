//! Fits columns of text into a width, and draws them in a box.

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::Look;
use crate::cli::terminal::{DIM, paint};
use crate::error::Result;

/// A column is cut down to this width before others are left out.
const NARROWEST: usize = 20;
/// A bar and two spaces for each column.
const FRAME: usize = 3;

#[derive(Clone)]
pub(super) struct Cell {
    pub text: String,
    pub style: &'static str,
}

impl Cell {
    pub fn new(text: &str, style: &'static str) -> Self {
        Self { text: text.to_owned(), style }
    }

    fn draw(&self, width: usize, to_right: bool, colour: bool) -> String {
        let mut text = self.text.clone();
        if text.width() > width {
            // Measuring whole prefixes gets combining and wide characters right.
            let ends = text.char_indices().map(|(end, _)| end).collect_vec();
            let fitting = ends.partition_point(|end| text[..*end].width() < width);
            text = format!("{}…", &text[..ends[fitting.saturating_sub(1)]]);
        }
        let (padding, text) =
            (" ".repeat(width.saturating_sub(text.width())), paint(&text, self.style, colour));
        if to_right { padding + &text } else { text + &padding }
    }
}

pub(super) struct Column {
    pub header: Vec<Cell>,
    pub cells: Vec<Cell>,
    /// Set for numbers, which are right-aligned and never cut.
    pub to_right: bool,
}

impl Column {
    /// The least and the greatest width that the column can use.
    fn widths(&self) -> (usize, usize) {
        let widest =
            |cells: &[Cell]| cells.iter().map(|cell| cell.text.width()).max().unwrap_or(0).max(1);
        let most = widest(&self.header).max(widest(&self.cells));
        (most.min(if self.to_right { widest(&self.cells).max(NARROWEST) } else { NARROWEST }), most)
    }
}

pub(super) struct Grid {
    columns: Vec<(Column, usize)>,
    /// The column index at which columns are left out; `row_gap` is the same for rows.
    column_gap: Option<usize>,
    row_gap: Option<usize>,
    colour: bool,
}

impl Grid {
    /// Takes columns from both ends in turn, for as long as they fit. The rest are never formatted.
    pub fn fit(
        count: usize,
        row_gap: Option<usize>,
        look: Look,
        column: impl Fn(usize) -> Result<Column>,
    ) -> Result<Self> {
        let mut room = look.width.max(NARROWEST).saturating_sub(1);
        let (mut left, mut right) = (Vec::new(), Vec::new());
        for turn in 0..count {
            let next = column(if turn % 2 == 0 { left.len() } else { count - 1 - right.len() })?;
            let for_gap = if turn + 1 < count { 1 + FRAME } else { 0 };
            let available = room.saturating_sub(FRAME + for_gap);
            let least = next.widths().0;
            if least > available && turn > 0 {
                break;
            }
            room -= least.min(available) + FRAME;
            (if turn % 2 == 0 { &mut left } else { &mut right }).push((next, least.min(available)));
        }
        let column_gap = (left.len() + right.len() < count).then_some(left.len());
        room = room.saturating_sub(column_gap.map_or(0, |_| 1 + FRAME));
        let mut columns = left.into_iter().chain(right.into_iter().rev()).collect_vec();
        // The spare width is shared evenly by the columns that were cut, smallest need first.
        let mut cut = columns
            .iter_mut()
            .map(|(column, width)| (column.widths().1 - *width, width))
            .collect_vec();
        cut.sort_by_key(|(wanted, _)| *wanted);
        for (sharing, (wanted, width)) in (1..=cut.len()).rev().zip(cut) {
            let granted = wanted.min(room / sharing);
            (*width, room) = (*width + granted, room - granted);
        }
        Ok(Self { columns, column_gap, row_gap, colour: look.colour })
    }

    pub fn shown(&self) -> usize {
        self.columns.len()
    }

    pub fn draw(&self, footer: &str) -> String {
        let dim = |text: &str| paint(text, DIM, self.colour);
        let with_gap = |mut parts: Vec<String>, gap: String| {
            self.column_gap.into_iter().for_each(|at| parts.insert(at, gap.clone()));
            parts
        };
        let rule = |[left, middle, right]: [&str; 3]| {
            let parts = self.columns.iter().map(|(_, width)| "─".repeat(width + 2)).collect();
            dim(&format!("{left}{}{right}", with_gap(parts, "───".to_owned()).join(middle)))
        };
        let line = |pick: &dyn Fn(&Column) -> Cell| {
            let parts = self
                .columns
                .iter()
                .map(|(column, width)| pick(column).draw(*width, column.to_right, self.colour));
            let bar = dim("│");
            format!("{bar} {} {bar}", with_gap(parts.collect(), dim("…")).join(&format!(" {bar} ")))
        };
        let (headers, rows) = self
            .columns
            .first()
            .map_or((0, 0), |(column, _)| (column.header.len(), column.cells.len()));
        let mut lines = vec![rule(["┌", "┬", "┐"])];
        lines.extend((0..headers).map(|at| line(&|column| column.header[at].clone())));
        let mut body = (0..rows).map(|at| line(&|column| column.cells[at].clone())).collect_vec();
        self.row_gap.into_iter().for_each(|at| body.insert(at, line(&|_| Cell::new("…", DIM))));
        lines.extend((!body.is_empty()).then(|| rule(["├", "┼", "┤"])));
        lines.extend(body.into_iter().chain([rule(["└", "┴", "┘"]), dim(footer), String::new()]));
        lines.join("\n")
    }
}
