//! All the input topics as one feed, which the reader has merged by event time.
//!
//! Only the feed's own thread waits for the brokers or the registry. So in an outage the workers
//! finish what they have, and checkpoints go on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use millrace_columns::Batch;
use millrace_connectors::{RecordRef, SchemaStore, Topics};
use millrace_kafka::{Cluster, Merged, Offsets, Partition, ReadOptions, Reader};
use serde::Deserialize;
use serde_json::{Value, json};

use super::topics::registry_parts;
use crate::input::{ChunkReader, DecodedChunk, Feed, NextChunk, Precedence, RawChunk};
use crate::rejects::{Cause, Location, Rejecter, Rejection};
use crate::source::ReadSource;
use crate::{Bookmark, Job, RunError};

/// What messages and checkpoints call the feed.
pub(super) const FEED: &str = "Kafka";

/// How long the reader may wait for records before it looks after its connections.
const POLL: Duration = Duration::from_millis(100);

pub(super) fn feed(job: &Job, cluster: Cluster, options: ReadOptions) -> Result<Feed, RunError> {
    let (reader, sources) = TopicsReader::new(job, cluster, options)?;
    Ok(Feed::new(FEED.to_owned(), sources, Precedence::Stream, reader))
}

/// The offsets in a [`Bookmark::place`], which is stored as `{"topic": {"partition": offset}}`.
pub(super) fn offsets_at(place: &Value) -> Result<Offsets, RunError> {
    let topics = BTreeMap::<String, BTreeMap<i32, i64>>::deserialize(place).map_err(|error| {
        RunError::Binding(format!("the checkpoint's offsets are unreadable: {error}"))
    })?;
    Ok(Partition::flatten(&topics))
}

pub(super) fn place_of(offsets: &Offsets) -> Value {
    json!(Partition::nest(offsets))
}

/// A topic that is merged with others, and the sources that read it.
pub(crate) struct Topic {
    pub(crate) name: String,
    readers: Vec<Arc<ReadSource>>,
    /// The index in [`Feed::sources`] of the first of them.
    first_reader: usize,
    /// Decodes only the column that has the event time, if a column has.
    clock: Option<ReadSource>,
}

impl Topic {
    pub(crate) fn new(
        name: &str,
        readers: Vec<Arc<ReadSource>>,
        topics: &Topics,
    ) -> Result<Self, RunError> {
        let timed = readers.iter().find(|read| read.source.timestamp.is_some());
        let clock = timed.map(|read| ReadSource::new(read.index, &read.source, &[], topics));
        Ok(Self { name: name.to_owned(), clock: clock.transpose()?, readers, first_reader: 0 })
    }

    /// A record that has no time is going to be rejected, and need not wait for that.
    pub(crate) fn event_times<'a>(&self, records: impl Iterator<Item = RecordRef<'a>>) -> Vec<i64> {
        let Some(clock) = &self.clock else { return records.map(|it| it.timestamp).collect() };
        let decoded = clock.codec.decode(records, &clock.wanted);
        let mut times = vec![i64::MIN; decoded.batch.len()];
        let batch = clock.admit(decoded, &mut Vec::new());
        for (&record, &time) in batch.positions.iter().zip(&batch.timestamps) {
            times[record as usize] = time;
        }
        times
    }

    /// Brings the schemas that `records` name into the store's cache.
    pub(crate) fn fetch_schemas<'a>(
        &self,
        records: impl Iterator<Item = RecordRef<'a>> + Clone,
        schemas: &dyn SchemaStore,
    ) -> Result<(), RunError> {
        for is_key in self.readers.iter().flat_map(|read| registry_parts(&read.source)) {
            let id = |record: RecordRef| match if is_key { record.key? } else { record.value? } {
                [0, rest @ ..] => rest.first_chunk().copied().map(i32::from_be_bytes),
                _ => None,
            };
            let mut ids: Vec<i32> = records.clone().filter_map(id).collect();
            ids.sort_unstable();
            ids.dedup();
            ids.into_iter()
                .try_for_each(|id| schemas.by_id(id).map(drop))
                .map_err(RunError::Broker)?;
        }
        Ok(())
    }
}

pub(super) struct TopicsReader {
    pub(super) cluster: Cluster,
    pub(super) options: ReadOptions,
    topics: Arc<[Topic]>,
    schemas: Arc<dyn SchemaStore>,
    /// Opened by the first read, when it is known where to start.
    pub(super) reader: Option<Reader>,
}

impl TopicsReader {
    /// Also gives the [`Feed::sources`].
    pub(super) fn new(
        job: &Job,
        cluster: Cluster,
        options: ReadOptions,
    ) -> Result<(Self, Vec<usize>), RunError> {
        let (mut topics, mut sources) = (Vec::new(), Vec::new());
        for name in &options.topics {
            let readers: Vec<_> = job.sources_on(name).cloned().collect();
            let first_reader = sources.len();
            sources.extend(readers.iter().map(|read| read.index));
            topics.push(Topic { first_reader, ..Topic::new(name, readers, &job.topics)? });
        }
        let (topics, schemas) = (topics.into(), job.topics.schemas());
        Ok((Self { cluster, options, topics, schemas, reader: None }, sources))
    }

    /// The records that come within a moment, which may be none. `None` at the end.
    pub(super) fn poll(&mut self) -> Result<Option<Chunk>, RunError> {
        let Self { cluster, options, topics, schemas, reader } = self;
        let reader = match reader {
            Some(reader) => reader,
            None => reader.insert(Reader::open(cluster, options.clone())?),
        };
        let merged =
            reader.read(POLL, &mut |at, records| topics[at].event_times(records.iter()))?;
        let Some(records) = merged else { return Ok(None) };
        for (index, topic) in topics.iter().enumerate() {
            topic.fetch_schemas(records.of_topic(index), &**schemas)?;
        }
        Ok(Some(Chunk { topics: topics.clone(), records, after: reader.offsets() }))
    }
}

impl ChunkReader for TopicsReader {
    fn next_chunk(&mut self) -> NextChunk {
        loop {
            match self.poll()? {
                Some(chunk) if chunk.is_empty() => {}
                chunk => return Ok(chunk.map(|chunk| Box::new(chunk) as _)),
            }
        }
    }

    /// A partition that a topic has gained since the checkpoint starts at its first record.
    fn resume(&mut self, place: &Value) -> Result<(), RunError> {
        let offsets = offsets_at(place)?;
        let is_resumed = |topic: &str| offsets.keys().any(|partition| partition.topic == topic);
        self.options.start.retain(|partition, _| !is_resumed(&partition.topic));
        self.options.start.extend(offsets);
        Ok(())
    }
}

pub(super) struct Chunk {
    pub(super) topics: Arc<[Topic]>,
    pub(super) records: Merged,
    /// The offsets to go on from after all of the chunk.
    after: Offsets,
}

impl Chunk {
    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    fn record(&self, index: usize) -> (&str, RecordRef<'_>) {
        let (topic, record) = self.records.get(index);
        (&self.topics[topic].name, record)
    }
}

impl RawChunk for Chunk {
    fn decode(&self) -> DecodedChunk {
        let mut chunk = DecodedChunk { len: self.records.len(), ..DecodedChunk::default() };
        let mut positions = vec![Vec::new(); self.topics.len()];
        (0..).zip(self.records.iter()).for_each(|(position, (at, _))| positions[at].push(position));
        for (topic, positions) in self.topics.iter().zip(positions) {
            let readers =
                (topic.first_reader..).zip(&topic.readers).filter(|_| !positions.is_empty());
            for (index, read) in readers {
                let records = positions.iter().map(|&at| self.records.get(at as usize).1);
                let mut decoded = read.codec.decode(records, &read.wanted);
                decoded.batch.positions = positions.clone().into();
                let batch = read.admit(decoded, &mut chunk.rejections);
                chunk.batches.push((index, reject_timeless(batch, read, &mut chunk.rejections)));
            }
        }
        chunk
    }

    fn location<'a>(&'a self, _: &'a str, record: usize) -> Location<'a> {
        let (topic, RecordRef { partition, offset, .. }) = self.record(record);
        Location::Offset { topic, partition, offset }
    }

    fn bytes(&self, record: usize) -> &[u8] {
        self.record(record).1.value.unwrap_or_default()
    }

    fn bookmark(&self, taken: usize) -> Bookmark {
        let mut offsets = self.after.clone();
        for (topic, record) in (taken..self.records.len()).rev().map(|index| self.record(index)) {
            offsets.insert(
                Partition { topic: topic.to_owned(), index: record.partition },
                record.offset,
            );
        }
        Bookmark { place: place_of(&offsets), skip: 0 }
    }
}

/// Kafka lets a record have no timestamp, and a row needs one.
fn reject_timeless(batch: Batch, read: &ReadSource, rejections: &mut Vec<Rejection>) -> Batch {
    let (times, by) = (batch.timestamps.clone(), Rejecter::Source(read.index));
    let before = rejections.len();
    for (&position, _) in batch.positions.iter().zip(&times).filter(|(_, time)| **time < 0) {
        let message = "the record has no timestamp".to_owned();
        rejections.push(Rejection::new(position, by, Cause::Timestamp, message));
    }
    if rejections.len() == before { batch } else { batch.retain(|row| times[row] >= 0) }
}
