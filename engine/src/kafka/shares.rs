//! The input topics as the processes of a cluster read them: each a range of each topic's partitions.
//!
//! A reader takes the earliest of its partitions' next records, and a lower partition wins a tie.
//! The merger does the same with the shares, which are in order of topic and partition. So a backlog
//! has the order that one reader of everything would give it.

use std::sync::OnceLock;

use millrace_kafka::{Cluster, ReadOptions, Reader};
use serde_json::Value;

use super::input::{Chunk, FEED, TopicsReader, place_of};
use crate::input::{
    Bookmark, ChunkReader, DecodedChunk, Feed, NextChunk, Precedence, RawChunk, Share,
};
use crate::rejects::Location;
use crate::{Inputs, Job, RunError};

/// A feed for each of the topics in `options` and each of the `processes`.
pub(super) fn inputs(
    job: &Job,
    cluster: &Cluster,
    options: &ReadOptions,
    processes: usize,
) -> Result<Inputs, RunError> {
    let mut inputs = Inputs::live(job, [])?;
    for (number, topic) in options.topics.iter().enumerate() {
        let first = inputs.feeds.len();
        for part in 0..processes {
            let options = ReadOptions { topics: vec![topic.clone()], ..options.clone() };
            let (topic_reader, sources) = TopicsReader::new(job, cluster.clone(), options)?;
            let reader = ShareReader { topic_reader, part, parts: processes, is_caught_up: false };
            // The last part is the largest, and so falls to another process for each topic.
            let process = (part + number) % processes;
            let name = format!("topic {topic} that process {process} read");
            let sources = if part == 0 { sources } else { Vec::new() };
            let mut feed = Feed::new(name, sources, Precedence::Stream, reader).live_if(true);
            feed.id = FEED.to_owned();
            feed.share = Some(Share { process, first, start: OnceLock::new() });
            inputs.feeds.push(feed);
        }
    }
    Ok(inputs)
}

struct ShareReader {
    topic_reader: TopicsReader,
    part: usize,
    parts: usize,
    /// What its last chunk said.
    is_caught_up: bool,
}

impl ChunkReader for ShareReader {
    /// A chunk may have no records, and only say that the others need not wait, or that they must.
    fn next_chunk(&mut self) -> NextChunk {
        if self.topic_reader.reader.is_none() {
            // Process 0 has told all where to start, so they agree on the number of partitions.
            let count = self.start().count();
            let [start, end] =
                [self.part, self.part + 1].map(|it| (count * it / self.parts) as i32);
            let range = start..if self.part + 1 == self.parts { i32::MAX } else { end };
            if range.is_empty() {
                return Ok(None);
            }
            let TopicsReader { cluster, options, reader, .. } = &mut self.topic_reader;
            *reader = Some(Reader::open_range(cluster, options.clone(), range)?);
        }
        while let Some(chunk) = self.topic_reader.poll()? {
            let is_caught_up = self.topic_reader.reader.as_ref().is_some_and(Reader::is_caught_up);
            let was_caught_up = std::mem::replace(&mut self.is_caught_up, is_caught_up);
            if !chunk.is_empty() || was_caught_up != is_caught_up {
                return Ok(Some(Box::new(ShareChunk { chunk, is_caught_up })));
            }
        }
        Ok(None)
    }

    fn resume(&mut self, place: &Value) -> Result<(), RunError> {
        self.topic_reader.resume(place)
    }

    fn place(&self) -> Option<Value> {
        Some(place_of(&self.start().collect()))
    }
}

impl ShareReader {
    /// Where each partition of the topic starts, whoever reads it.
    fn start(&self) -> impl Iterator<Item = (millrace_kafka::Partition, i64)> {
        let ReadOptions { start, topics, .. } = &self.topic_reader.options;
        start.clone().into_iter().filter(|(partition, _)| topics.contains(&partition.topic))
    }
}

struct ShareChunk {
    chunk: Chunk,
    is_caught_up: bool,
}

impl RawChunk for ShareChunk {
    fn decode(&self) -> DecodedChunk {
        self.chunk.decode()
    }

    fn location<'a>(&'a self, input: &'a str, record: usize) -> Location<'a> {
        self.chunk.location(input, record)
    }

    fn bytes(&self, record: usize) -> &[u8] {
        self.chunk.bytes(record)
    }

    fn bookmark(&self, taken: usize) -> Bookmark {
        self.chunk.bookmark(taken)
    }

    /// The reader's, since a record that is rejected has a time there too.
    fn merge_times(&self) -> Option<Vec<i64>> {
        Some(self.chunk.topics[0].event_times(self.chunk.records.of_topic(0)))
    }

    fn is_caught_up(&self) -> bool {
        self.is_caught_up
    }
}
