//! Why a run stops before the end of its input.

use std::io;

use millrace_connectors::FileError;

use crate::StoreError;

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
    /// A broker or the schema registry refuses, or does not fit the application.
    #[error("{0}")]
    Broker(String),
    /// The processes of a cluster cannot join, or one has failed or is lost.
    #[error("{0}")]
    Cluster(String),
    /// The data directory cannot be read or written.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The process holds more memory than it may.
    #[error(
        "the run holds {} MiB of memory, which is over its limit of {} MiB",
        resident.div_ceil(1 << 20),
        limit >> 20
    )]
    Memory {
        /// The bytes that it holds.
        resident: u64,
        /// The bytes that it may hold.
        limit: u64,
    },
    /// The plans differ from the checkpoint's in a way that the user has not allowed, or that
    /// needs input which is gone. Nothing was touched.
    #[error("{0}")]
    Upgrade(String),
    /// The run needs something that is not built.
    #[error("{0}")]
    Unsupported(String),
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
