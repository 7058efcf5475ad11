//! What can go wrong, sorted by what the caller can do about it.

use crate::Partition;

/// A failure of a broker, of the registry, or of the way to them. No secret is in its text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KafkaError {
    /// The settings are wrong in themselves.
    #[error("{0}")]
    Settings(String),
    /// The settings ask for something that is not built.
    #[error("{0}")]
    Unsupported(String),
    /// A service does not answer, and may later.
    #[error("{0}")]
    Unavailable(String),
    /// A service does not accept the credentials. It may again, once they are rotated.
    #[error("{0}")]
    Denied(String),
    /// A service answers no, and would again.
    #[error("{0}")]
    Refused(String),
    /// A topic does not take a record, and would not again.
    #[error("{message}")]
    Rejected {
        /// The topic.
        topic: String,
        /// Why.
        message: String,
    },
    /// Records were deleted before they were read.
    #[error(
        "{partition} has lost offsets {wanted} to {} to retention or deletion before they were read",
        first - 1
    )]
    LostOffsets {
        /// Where.
        partition: Partition,
        /// The offset to read next.
        wanted: i64,
        /// The first that the partition still has.
        first: i64,
    },
    /// A partition is shorter than what has been read from it.
    #[error(
        "{partition} ends at offset {end}, but was read up to offset {wanted}: it was truncated, \
         or the topic was deleted and created again"
    )]
    Truncated {
        /// Where.
        partition: Partition,
        /// The offset to read next.
        wanted: i64,
        /// The offset that its next record will get.
        end: i64,
    },
    /// Another writer has taken the transactional id.
    #[error("fenced off: another copy of application `{0}` has started, and takes over")]
    Fenced(String),
}
