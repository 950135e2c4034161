//! How a command ends when it does not succeed.

use std::io;

use super::terminal;
use crate::Error;

#[derive(Debug)]
pub(super) enum Failure {
    Usage(String),
    Failed(String),
    Interrupted,
    /// Whoever reads the output has had enough, which is no error.
    PipeClosed,
}

impl Failure {
    pub fn status(&self) -> u8 {
        match self {
            Self::PipeClosed => 0,
            Self::Failed(_) => 1,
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
            Self::PipeClosed => {}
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
