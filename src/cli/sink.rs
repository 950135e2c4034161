//! Where results go: standard output, a file, or a pager once they outgrow the screen.

use std::fs::File;
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use super::output::Look;
use super::terminal;

#[derive(Default)]
pub(super) struct Sink {
    /// Set by `.output`.
    pub file: Option<Arc<File>>,
    /// The shell's pager command.
    pub pager: Option<String>,
}

/// The writer for one result.
pub(super) enum Out {
    Standard,
    File(Arc<File>),
    /// Buffers output, and starts the pager once the output fills `lines` lines.
    Buffered {
        text: Vec<u8>,
        lines: usize,
        pager: String,
    },
    Pager(Child),
}

impl Sink {
    pub fn look(&self, max_rows: usize) -> Look {
        if self.file.is_some() { Look::of_file(max_rows) } else { Look::of_stdout(max_rows) }
    }

    pub fn open(&self) -> Out {
        match (&self.file, self.pager.clone().zip(terminal::size())) {
            (Some(file), _) => Out::File(Arc::clone(file)),
            (None, Some((pager, (_, lines)))) => Out::Buffered { text: Vec::new(), lines, pager },
            (None, None) => Out::Standard,
        }
    }
}

impl Out {
    pub fn close(mut self) -> io::Result<()> {
        if let Self::Buffered { text, .. } = &self {
            io::stdout().write_all(text)?;
        }
        self.flush()
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Standard => io::stdout().write(bytes),
            Self::File(file) => file.write(bytes),
            Self::Pager(pager) => pager.stdin.as_mut().map_or(Ok(0), |input| input.write(bytes)),
            Self::Buffered { text, lines, pager } => {
                text.extend_from_slice(bytes);
                if text.iter().filter(|byte| **byte == b'\n').count() >= *lines {
                    let mut command = Command::new("sh");
                    // less would otherwise show colours as their codes.
                    command.env("LESS", std::env::var_os("LESS").unwrap_or("FRSX".into()));
                    let (pager, text) = (
                        command.args(["-c", pager]).stdin(Stdio::piped()).spawn()?,
                        std::mem::take(text),
                    );
                    *self = Self::Pager(pager);
                    self.write_all(&text)?;
                }
                Ok(bytes.len())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

impl Drop for Out {
    fn drop(&mut self) {
        if let Self::Pager(pager) = self {
            // Waiting closes the pager's input first. Its exit status does not matter.
            _ = pager.wait();
        }
    }
}
