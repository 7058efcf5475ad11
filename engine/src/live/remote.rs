//! The brokers, as the rest of the engine sees them, and reading topics wherever they are.

#![cfg_attr(not(feature = "kafka"), allow(dead_code))]

use std::sync::Arc;
use std::time::Duration;

use millrace_connectors::SchemaStore;
use millrace_plans::{Tcq, processing_log};

use super::feed::{SLICE_RECORDS, read_slice};
use super::journal::Entry;
use super::log::{Cursor, Frame};
use super::mirrors::TopicOffsets;
use super::rows::Queue;
use super::shared::Shared;
use super::{Error, TopicDescription};

/// The file that ties a data directory to a service on Kafka.
pub(super) const SERVICE_FILE: &str = "service-id";

/// A cluster that holds the topics.
pub(super) trait Remote: Send + Sync {
    /// The ids of the service and of the cluster.
    fn ids(&self) -> (&str, &str);

    fn schemas(&self) -> Arc<dyn SchemaStore>;

    /// Fences off any other copy. Gives the place in the journal up to which Kafka has results.
    fn take_over(&self, journal_end: u64) -> Result<u64, Error>;

    /// Starts to read and write, once the journal is replayed.
    fn start(self: Arc<Self>, shared: &Arc<Shared>) -> Result<(), Error>;

    /// The topics as they were last listed. It does not block.
    fn topics(&self) -> Vec<TopicDescription>;

    /// Lists the topics again.
    fn refresh(&self) -> Result<(), Error>;

    /// Why records are not flowing, if they are not.
    fn trouble(&self) -> Option<String>;

    /// Does what a request's `entries` say, and waits until queries reflect that.
    fn execute(&self, shared: &Shared, entries: Vec<Entry>) -> Result<(), Error>;

    /// Gives the heads a moment to reach the ends of `topics`, for a query that starts there.
    fn skip_to_end(&self, shared: &Shared, topics: &[String]) -> Result<(), Error>;

    /// Starts to read the topics of `spans`, merged by event time.
    fn read(
        self: Arc<Self>,
        shared: &Shared,
        spans: &[(&str, Span)],
    ) -> Result<Box<dyn Fetcher>, Error>;
}

/// Which part of a topic to read. Those of one reader all have an end, or none has.
#[derive(Clone)]
pub(super) enum Span {
    FromStart,
    FromEnd,
    UntilNow,
    Until(TopicOffsets),
}

impl Span {
    pub(super) fn following(from_start: bool) -> Self {
        if from_start { Self::FromStart } else { Self::FromEnd }
    }
}

pub(super) trait Fetcher: Send {
    /// A frame for each span. All are empty at the end, or after a short wait if there is no end.
    fn fetch(&mut self) -> Result<Vec<Frame>, Error>;
}

/// A client's reader of some topics.
pub(super) enum Feed {
    Log(Vec<Cursor>),
    Remote(Box<dyn Fetcher>),
}

impl Feed {
    pub(super) fn open(shared: &Shared, spans: &[(&str, Span)]) -> Result<Self, Error> {
        if let Some(remote) = &shared.remote
            && are_remote(spans.iter().map(|(topic, _)| *topic))?
        {
            return remote.clone().read(shared, spans).map(Self::Remote);
        }
        let cursor = |(name, span): &(&str, Span)| {
            let topic = shared.log.topic(name)?;
            let range = topic.segments.range();
            Ok(topic.cursor(if matches!(span, Span::FromEnd) { range.end } else { range.start }))
        };
        spans.iter().map(cursor).collect::<Result<_, _>>().map(Self::Log)
    }

    /// The next records, as a frame for each topic. The log is read up to the epoch `last`.
    pub(super) fn next(&mut self, last: u64) -> Result<Vec<Frame>, Error> {
        match self {
            Self::Log(cursors) => read_slice(cursors, last, SLICE_RECORDS),
            Self::Remote(fetcher) => fetcher.fetch(),
        }
    }

    /// The place of the next frame of each topic, if they are in the log.
    pub(super) fn places(&self) -> Vec<u64> {
        match self {
            Self::Log(cursors) => cursors.iter().map(Cursor::place).collect(),
            Self::Remote(_) => Vec::new(),
        }
    }

    /// After a slice that was empty, waits as [`Queue::wait_for_input`] does.
    pub(super) fn wait(&self, queue: &Queue, timeout: Duration) -> bool {
        match self {
            Self::Log(_) => queue.wait_for_input(timeout),
            // The fetcher does the waiting.
            Self::Remote(_) => !timeout.is_zero(),
        }
    }
}

/// True for the topic of a stream that the server itself makes, which never goes to Kafka.
pub(super) fn is_built_in(topic: &str) -> bool {
    topic == processing_log().topic || Tcq::on_topic(topic).is_some()
}

/// Whether a query on Kafka that reads `topics` reads them from there.
pub(super) fn are_remote<'a>(topics: impl Iterator<Item = &'a str>) -> Result<bool, Error> {
    let (own, remote): (Vec<_>, Vec<_>) = topics.partition(|topic| is_built_in(topic));
    match (own.first(), remote.first()) {
        (Some(own), Some(remote)) => Err(Error::unsupported(format!(
            "reading both the server's own '{own}' and Kafka's '{remote}' in one query is not \
             supported (copy the first to a topic with CREATE STREAM … AS SELECT)"
        ))),
        (_, remote) => Ok(remote.is_some()),
    }
}
