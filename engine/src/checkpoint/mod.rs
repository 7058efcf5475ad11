//! Checkpoints: the state of all queries at one consistent time, on disk.
//!
//! The [`Store`] and its file format know nothing of jobs. `progress` is what a run keeps beside
//! the state: its plans, and how far its inputs and outputs had come. [`crate::supervisor`] decides
//! when to take one.

mod file;
pub(crate) mod progress;
mod scratch;
mod store;

use std::io;
use std::path::{Path, PathBuf};

pub use store::{Checkpoint, Store};

/// Why a data directory cannot be used. Each displays as one line.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Another process holds the lock.
    #[error("the data directory {} is in use by another process", .0.display())]
    InUse(PathBuf),
    /// The file system refused.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// A file is not as it was written.
    #[error("checkpoint {} is damaged: {cause}; nothing was restored", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A later version of millrace wrote the file.
    #[error("checkpoint {} has format {version}, which needs a later millrace", path.display())]
    TooNew {
        /// The file.
        path: PathBuf,
        /// The version of its format.
        version: u64,
    },
    /// Going on from this directory would repeat output that is committed.
    #[error(
        "the output has committed checkpoint {committed}, which {} does not have; \
         going on would write results twice",
        path.display()
    )]
    Behind {
        /// The directory.
        path: PathBuf,
        /// The id that the output knows.
        committed: u64,
    },
}

impl StoreError {
    fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    fn damaged(path: &Path, cause: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.into() }
    }
}

/// Makes the names in `directory` last through a loss of power.
pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    // Windows cannot open a directory as a file, and journals its names anyway.
    if cfg!(unix) { std::fs::File::open(directory)?.sync_all() } else { Ok(()) }
}

/// The directory that holds `path`, which `Path::parent` gives as empty for a bare name.
pub(crate) fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests;
