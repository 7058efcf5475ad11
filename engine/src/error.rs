//! Why a run stops before the end of its input.

use std::io;

use millrace_connectors::FileError;

/// What ends a run early. Each displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The plans cannot run as they are.
    #[error("{0}")]
    Plan(String),
    /// An input does not fit the application.
    #[error("{0}")]
    Binding(String),
    /// An input cannot be read.
    #[error(transparent)]
    Read(#[from] FileError),
    /// An output cannot be written.
    #[error("cannot write {target}: {source}")]
    Write {
        /// The file, or standard output.
        target: String,
        /// The cause.
        source: io::Error,
    },
    /// A query met an error that skipping a record cannot cure.
    #[error("query {query} failed: {message}")]
    Query {
        /// Its id.
        query: String,
        /// The cause.
        message: String,
    },
    /// A record was rejected, and the plan or [`crate::OnError::Fail`] forbids going on.
    #[error("{0}")]
    Rejected(String),
    /// A thread of the run panicked, and has said where.
    #[error("a thread of the run panicked; this is a bug in millrace")]
    Panic,
}

impl RunError {
    /// True if the reader of an output went away, as `head` does. That is nobody's fault.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Write { source, .. } if source.kind() == io::ErrorKind::BrokenPipe)
    }
}
