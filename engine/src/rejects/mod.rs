//! Records that were not taken in full. None is lost in silence: each is counted, shown to the
//! run's [`crate::Observer`] and, if a query reads the processing log, becomes a row of it.

mod dead_letter;
pub(crate) mod log;

use std::fmt;

pub(crate) use dead_letter::dead_letter;
use millrace_plans::explain::printable;
use millrace_runtime::{Reject, RejectCause};
use serde::{Deserialize, Serialize};

use crate::Job;
use crate::input::Feed;
use crate::merge::Origin;

/// Why a record is rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    /// Its bytes are not a row of the source.
    Decode,
    /// Its timestamp column holds no valid time.
    Timestamp,
    /// Its table, group or join key is NULL.
    NullKey,
    /// Its window had closed.
    Late,
    /// An expression failed on it, and gave NULL instead.
    Expression,
    /// A row that came of it does not fit the sink's format. This stops the run.
    Encode,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Decode => "undecodable",
            Self::Timestamp => "invalid-timestamp",
            Self::NullKey => "null-key",
            Self::Late => "late",
            Self::Expression => "failed-expression",
            Self::Encode => "unencodable",
        })
    }
}

/// Where a record is rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Rejecter {
    /// Before it is known to be any source's.
    Input,
    /// On its way into this one of [`Job::sources`], and so for every query that reads it.
    Source(usize),
    /// In this one of [`Job::queries`].
    Query(usize),
}

impl Rejecter {
    /// The ids of the queries that miss the record.
    fn queries(self, job: &Job) -> impl Iterator<Item = &str> {
        let affected = job.queries.iter().enumerate().filter(move |(index, query)| match self {
            Self::Input => false,
            Self::Source(source) => query.reads.contains(&source),
            Self::Query(rejecter) => rejecter == *index,
        });
        affected.map(|(_, query)| query.id.as_str())
    }

    /// Whose accounts the rejection goes to: each query that misses the record, or else nobody's.
    pub(crate) fn accounts(self, job: &Job) -> impl Iterator<Item = Option<&str>> {
        self.queries(job).map(Some).chain((self == Self::Input).then_some(None))
    }
}

/// A rejection as a worker notes it. The order of the fields is the order of reporting, which
/// therefore does not depend on who found what.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Rejection {
    pub(crate) position: u64,
    pub(crate) by: Rejecter,
    pub(crate) cause: Cause,
    pub(crate) message: String,
    /// The bytes that could not be decoded, which may be only a part of the input record.
    pub(crate) bytes: Option<Vec<u8>>,
    /// It stops the run, whatever the policy.
    pub(crate) is_fatal: bool,
}

impl Rejection {
    pub(crate) fn new(position: u64, by: Rejecter, cause: Cause, message: String) -> Self {
        Self { position, by, cause, message, bytes: None, is_fatal: false }
    }

    /// As in ksqlDB, a query does not go on once it has failed to write a result.
    pub(crate) fn unencodable(position: u64, by: Rejecter, message: String) -> Self {
        Self { is_fatal: true, ..Self::new(position, by, Cause::Encode, message) }
    }

    pub(crate) fn by_query(query: usize, reject: Reject) -> Self {
        let cause = match reject.cause {
            RejectCause::Late => Cause::Late,
            RejectCause::NullKey => Cause::NullKey,
            RejectCause::Expression => Cause::Expression,
            RejectCause::Timestamp => Cause::Timestamp,
        };
        Self::new(reject.position, Rejecter::Query(query), cause, reject.message)
    }
}

/// Where a record is, in the terms of its input.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub(crate) enum Location<'a> {
    /// The line on which it starts, counted from 1.
    Line { input: &'a str, line: u64 },
    #[cfg(feature = "kafka")]
    Offset { topic: &'a str, partition: i32, offset: i64 },
}

impl Location<'_> {
    /// The two fields that the processing log has for it. Kafka's tools name a partition this way.
    pub(crate) fn input_and_line(self) -> (String, u64) {
        match self {
            Self::Line { input, line } => (input.to_owned(), line),
            #[cfg(feature = "kafka")]
            Self::Offset { topic, partition, offset } => {
                (format!("{topic}-{partition}"), offset.cast_unsigned())
            }
        }
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { input, line } => write!(f, "{input}, line {line}"),
            #[cfg(feature = "kafka")]
            Self::Offset { topic, partition, offset } => {
                write!(f, "topic {topic}, partition {partition}, offset {offset}")
            }
        }
    }
}

/// A rejected record. Finding its line takes work, which is done only on request.
#[derive(Clone, Copy)]
pub struct Rejected<'a> {
    pub(crate) job: &'a Job,
    pub(crate) feeds: &'a [Feed],
    pub(crate) rejection: &'a Rejection,
    pub(crate) origin: Option<Origin<'a>>,
}

impl<'a> Rejected<'a> {
    /// The kind of trouble.
    pub fn cause(&self) -> Cause {
        self.rejection.cause
    }

    /// The details.
    fn message(&self) -> &'a str {
        &self.rejection.message
    }

    /// Where the record behind it is. The end of the input and constant rows are nowhere.
    fn location(&self) -> Option<Location<'a>> {
        self.origin.map(|origin| origin.location(&self.feeds[origin.feed].name))
    }

    /// That record as it is in the input.
    fn bytes(&self) -> &'a [u8] {
        self.origin.map_or(&[], Origin::bytes)
    }
}

/// One line: the place, the query if it is one query's trouble, the cause and the details.
impl fmt::Display for Rejected<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location() {
            write!(f, "{location}: ")?;
        }
        if let Rejecter::Query(query) = self.rejection.by {
            write!(f, "query {}: ", self.job.queries[query].id)?;
        }
        write!(f, "{}: {}", self.cause(), printable(self.message()))
    }
}
