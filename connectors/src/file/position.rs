//! Where a later run finds a chunk again, and how it knows that the file is still the same.
//!
//! Checkpoints store these fields, so they are a format.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// The start of a chunk, for [`super::FileReader::resume`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FilePosition {
    pub(super) start: Place,
    /// Checking all that lies between these two would cost what seeking saves.
    pub(super) head: Sample,
    pub(super) chunk: Sample,
}

/// How much of a file comes before some point.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Place {
    pub bytes: u64,
    pub lines: u64,
    /// Counted only if ROWOFFSET is wanted.
    pub records: Option<u64>,
}

/// Enough to recognise some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Sample {
    pub len: usize,
    checksum: u64,
}

impl Sample {
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self { len: bytes.len(), checksum: xxh3_64(bytes) }
    }

    pub(super) fn starts(self, bytes: &[u8]) -> bool {
        bytes.get(..self.len).is_some_and(|start| Self::of(start) == self)
    }
}
