//! Colour, width, and keeping control characters in data from acting on a terminal.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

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

/// `text` with control characters spelled out, but for those in `kept`. Marks that turn the
/// direction of text around count too.
pub(super) fn harmless<'a>(text: &'a str, kept: &[char]) -> Cow<'a, str> {
    let acts = |c: char| {
        (c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}'))
            && !kept.contains(&c)
    };
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    text.chars()
        .map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Writes a labelled message to standard error. If that is closed, there is nobody to tell.
pub(super) fn say(label: &str, style: &str, message: &str) {
    let label = paint(&format!("{label}:"), style, wants_colour(&io::stderr()));
    _ = writeln!(io::stderr(), "{label} {}", harmless(message, &['\n']));
}
