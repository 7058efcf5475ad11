//! Reads topics from Kafka in order of the event time that the catalog gives them.

use std::sync::Arc;
use std::time::Duration;

use millrace_compiler::Session;
use millrace_connectors::Record;
use millrace_kafka::{Block, KafkaError, Partition, ReadOptions, Reader};
use millrace_plans::SourceKind;

use super::Kafka;
use crate::RunError;
use crate::kafka::MergedTopic;
use crate::live::log::Frame;
use crate::live::mirrors::{Positions, has_reached};
use crate::live::remote::{Fetcher, Remote, Span};
use crate::live::shared::Shared;
use crate::live::{Error, ErrorKind};

/// How long a client's reader waits before it looks whether the client is still there.
const POLL: Duration = Duration::from_millis(100);

pub(super) struct Reading {
    pub topics: Vec<MergedTopic>,
    pub reader: Reader,
}

/// The topics that are named, with the sources on them. Those of tables come first, so that a row
/// is there for a record of the same time to join.
pub(super) fn merged_topics<'a>(
    shared: &Shared,
    session: &Session,
    names: impl Iterator<Item = &'a String>,
) -> Vec<MergedTopic> {
    let describe = |name: &String| {
        let sources = || session.catalog().sources().filter(|source| source.topic == *name);
        // A source that cannot be decoded has failed its queries, and gives no time.
        let readers = sources().filter_map(|source| shared.reader(source).ok()).collect();
        let topic = MergedTopic::new(name, readers, &shared.topics).ok()?;
        Some((sources().all(|source| source.kind == SourceKind::Stream), topic))
    };
    let mut topics: Vec<_> = names.filter_map(describe).collect();
    topics.sort_by_key(|(is_stream, _)| *is_stream);
    topics.into_iter().map(|(_, topic)| topic).collect()
}

impl Reading {
    pub(super) fn open(
        kafka: &Kafka,
        topics: Vec<MergedTopic>,
        start: &Positions,
        limit: Option<&Positions>,
    ) -> Result<Self, KafkaError> {
        let options = ReadOptions {
            topics: topics.iter().map(|topic| topic.name.clone()).collect(),
            start: Partition::flatten(start),
            limit: limit.map(Partition::flatten),
            stops_at_end: false,
            skips_lost_offsets: false,
        };
        Ok(Self { topics, reader: Reader::open(&kafka.cluster, options)? })
    }

    /// The next records, with their topics' indexes. Their schemas are in the cache.
    pub(super) fn read(
        &mut self,
        kafka: &Kafka,
        timeout: Duration,
    ) -> Result<Vec<(usize, Record)>, KafkaError> {
        let (topics, mut failure) = (&self.topics, None);
        let schemas = &*kafka.schemas;
        let outage = |error: RunError| KafkaError::Unavailable(error.to_string());
        let mut event_times = |topic: usize, records: &Block| {
            failure = failure
                .take()
                .or_else(|| topics[topic].fetch_schemas(records.iter(), schemas).err());
            if failure.is_some() {
                vec![0; records.iter().len()]
            } else {
                topics[topic].event_times(records.iter())
            }
        };
        let merged = self.reader.read(timeout, &mut event_times)?.unwrap_or_default();
        failure.map_or(Ok(()), Err).map_err(outage)?;
        for (index, topic) in topics.iter().enumerate() {
            topic.fetch_schemas(merged.of_topic(index), schemas).map_err(outage)?;
        }
        // Kafka lets a record have no timestamp, and a row needs one.
        let timed = |record: Record| Record { timestamp: record.timestamp.max(0), ..record };
        Ok(merged.iter().map(|(topic, record)| (topic, timed(record.to_record()))).collect())
    }

    pub(super) fn positions(&self) -> Positions {
        Partition::nest(&self.reader.offsets())
    }
}

impl Kafka {
    /// Where the committed records of `topics` end now.
    pub(super) fn ends(&self, topics: &[String]) -> Result<Positions, KafkaError> {
        let bounds = self.cluster.bounds(&self.cluster.partitions(topics)?)?;
        Ok(Partition::nest(&bounds.into_iter().map(|(at, bounds)| (at, bounds.end)).collect()))
    }
}

/// The reader of one SELECT or PRINT. Nothing that it reads is journalled.
pub(super) struct ClientReader {
    kafka: Arc<Kafka>,
    reading: Reading,
    limit: Option<Positions>,
    /// For each span, the index of its topic.
    wanted: Vec<usize>,
}

impl ClientReader {
    pub(super) fn open(
        kafka: Arc<Kafka>,
        shared: &Shared,
        spans: &[(&str, Span)],
    ) -> Result<Self, Error> {
        kafka.check_reachable()?;
        let (mut start, mut limit) = (Positions::new(), Positions::new());
        for &(topic, ref span) in spans {
            if kafka.find(topic).is_none() {
                kafka.refresh()?;
                let missing = format!("topic '{topic}' does not exist");
                kafka.find(topic).ok_or(Error::new(ErrorKind::NotFound, missing))?;
            }
            let name = topic.to_owned();
            match span {
                Span::FromEnd if start.contains_key(topic) => {}
                Span::FromEnd => start.extend(kafka.ends(&[name])?),
                Span::FromStart => drop(start.insert(name, Default::default())),
                Span::UntilNow => limit.extend(kafka.ends(&[name])?),
                Span::Until(offsets) => drop(limit.insert(name, offsets.clone())),
            }
        }
        let names = start.keys().chain(limit.keys());
        let topics = merged_topics(shared, &shared.catalog().session, names);
        let index = |(name, _): &(&str, Span)| topics.iter().position(|topic| topic.name == *name);
        let wanted = spans.iter().map(index).collect::<Option<_>>();
        let wanted = wanted.ok_or_else(|| Error::failed("a source's event time is unreadable"))?;
        let limit = Some(limit).filter(|limit| !limit.is_empty());
        let reading = Reading::open(&kafka, topics, &start, limit.as_ref())?;
        Ok(Self { kafka, reading, limit, wanted })
    }

    /// True if there is an end, and records are due before it.
    fn expects_more(&self) -> bool {
        let at = self.reading.positions();
        let mut goals = self.limit.iter().flatten();
        goals.any(|(topic, goal)| at.get(topic).is_some_and(|at| !has_reached(at, goal)))
    }
}

impl Fetcher for ClientReader {
    fn fetch(&mut self) -> Result<Vec<Frame>, Error> {
        let mut records = Vec::new();
        if self.limit.is_none() {
            records = self.reading.read(&self.kafka, POLL)?;
        }
        while records.is_empty() && self.expects_more() {
            self.kafka.check_reachable()?;
            if let Some(gone) =
                self.reading.topics.iter().find(|it| self.kafka.find(&it.name).is_none())
            {
                return Err(Error::failed(format!("topic '{}' was deleted", gone.name)));
            }
            records = self.reading.read(&self.kafka, POLL / 10)?;
        }
        let mut frames = Frame::dealt(self.reading.topics.len(), records);
        let frame =
            |(number, &topic): (usize, &usize)| match self.wanted[number + 1..].contains(&topic) {
                true => frames[topic].clone(),
                false => std::mem::take(&mut frames[topic]),
            };
        Ok(self.wanted.iter().enumerate().map(frame).collect())
    }
}
