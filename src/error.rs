//! The ways in which a command ends early, and the exit status of each.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use millrace_engine::live;

use crate::messages::Messages;

/// Why a command stopped.
#[derive(Debug)]
pub(crate) enum Error {
    /// The user's input is at fault, and this line says how.
    Failed(String),
    /// The user's input is at fault, and they have been told.
    Reported,
    /// The user asks for something that is not built.
    Unsupported(String),
    /// The arguments make no sense together.
    Usage(String),
    /// A command whose status 1 is an answer could not give one.
    Undecided(Box<Error>),
    /// Nobody reads our output any more, as after `| head`. That is no failure.
    ClosedPipe,
}

impl From<live::Error> for Error {
    fn from(error: live::Error) -> Self {
        match error.kind {
            live::ErrorKind::Unsupported => Self::Unsupported(error.message),
            _ => Self::Failed(error.message),
        }
    }
}

impl Error {
    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    /// A failure to write to standard output.
    pub(crate) fn stdout(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Failed(format!("cannot write to standard output: {error}")),
        }
    }

    /// Tells the user, and gives the status to exit with.
    pub(crate) fn report(self, messages: Messages) -> ExitCode {
        match self {
            Self::Failed(message) => {
                messages.error("failed", &message);
                ExitCode::FAILURE
            }
            Self::Unsupported(message) => {
                messages.error("unsupported", &message);
                ExitCode::FAILURE
            }
            Self::Usage(message) => {
                messages.error("usage", &message);
                ExitCode::from(2)
            }
            Self::Undecided(cause) => {
                cause.report(messages);
                ExitCode::from(2)
            }
            Self::Reported => ExitCode::FAILURE,
            Self::ClosedPipe => ExitCode::SUCCESS,
        }
    }
}
