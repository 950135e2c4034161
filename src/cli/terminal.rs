//! The terminal: its colours and size, and messages on it.

use std::io::{self, IsTerminal, Write};

pub(super) use crate::print::harmless;

pub(super) const RED: &str = "1;31";
pub(super) const YELLOW: &str = "33";
pub(super) const BOLD: &str = "1";
pub(super) const DIM: &str = "2";

pub(super) fn wants_colour(stream: &impl IsTerminal) -> bool {
    let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    stream.is_terminal() && !no_colour && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub(super) fn paint(text: &str, style: &str, colour: bool) -> String {
    if colour && !style.is_empty() {
        format!("\x1b[{style}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

/// The columns and lines of the terminal that standard output goes to.
pub(super) fn size() -> Option<(usize, usize)> {
    terminal_size::terminal_size_of(io::stdout())
        .map(|(width, height)| (width.0.into(), height.0.into()))
}

/// Writes a labelled message to standard error. If that is closed, there is nobody to tell.
pub(super) fn say(label: &str, style: &str, message: &str) {
    let label = paint(&format!("{label}:"), style, wants_colour(&io::stderr()));
    _ = writeln!(io::stderr(), "{label} {}", harmless(message, &['\n']));
}
