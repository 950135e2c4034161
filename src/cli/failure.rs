//! How a command ends when it does not succeed.

use std::io;

use itertools::Itertools;

use super::excerpt::excerpt;
use super::terminal;
use crate::Error;

#[derive(Debug)]
pub(super) enum Failure {
    Usage(String),
    Failed(String),
    Interrupted,
    /// The output's reader closed the pipe, which is not an error.
    PipeClosed,
    /// `.quit`, which is not an error either.
    Quit,
    /// The output has said what is wrong, and only the status is left to give.
    Violations,
}

impl Failure {
    /// A task panicked, and the panic's message has been printed.
    pub fn bug() -> Self {
        Self::Failed("the work ended unexpectedly, which is a bug in marquetry".to_owned())
    }

    /// `error`, with the place in `sql` that it is about.
    pub fn in_statement(error: &Error, sql: &str) -> Self {
        let message = error.to_string();
        let (first, rest) = message.split_once('\n').unwrap_or((&message, ""));
        let parts = [first, &excerpt(error, sql).unwrap_or_default(), rest];
        Self::Failed(parts.iter().filter(|part| !part.is_empty()).join("\n"))
    }

    pub fn status(&self) -> u8 {
        match self {
            Self::PipeClosed | Self::Quit => 0,
            Self::Failed(_) | Self::Violations => 1,
            Self::Usage(_) => 2,
            Self::Interrupted => 130,
        }
    }

    pub fn report(&self) {
        match self {
            Self::Usage(message) | Self::Failed(message) => {
                terminal::say("error", terminal::RED, message)
            }
            Self::Interrupted => {
                terminal::say("interrupted", terminal::YELLOW, "the statement was stopped")
            }
            Self::PipeClosed | Self::Quit | Self::Violations => {}
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// An error in writing the output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Self::Failed(format!("cannot write the output: {error}")),
        }
    }
}
