//! A file of envelopes as one feed for all sources. Each envelope becomes the bytes that a topic
//! would hold, and those are decoded, so a run on envelopes exercises the real formats.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use millrace_connectors::{Chunk, Envelope, FilePosition, FileReader, Input};
use millrace_plans::quote_name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Bookmark, ChunkReader, DecodedChunk, Feed, NextChunk, Precedence, RawChunk, cannot_seek,
    parse_place,
};
use crate::rejects::{Cause, Location, Rejecter, Rejection};
use crate::signal::lock;
use crate::source::ReadSource;
use crate::{Job, RunError};

/// How many unknown topics are worth a warning each.
const UNKNOWN_TOPICS_NAMED: usize = 10;

pub(super) fn feed(job: &Job, name: String, input: Input) -> Result<Feed, RunError> {
    let is_live = input.size().is_none();
    let reader = FileReader::envelopes(input)?;
    let sources: Arc<[Arc<ReadSource>]> = job.sources.clone().into();
    let unknown_topics = Arc::new(Mutex::new(BTreeSet::new()));
    let all_sources = job.declared.iter().chain(sources.iter().map(|read| &read.source));
    let numbering = Numbering {
        next_offsets: all_sources.map(|source| (source.topic.clone(), 0)).collect(),
        unknown_topics: unknown_topics.clone(),
    };
    let reader = EnvelopeReader { name: name.clone(), reader, is_live, numbering, sources };
    let indexes = (0..job.sources.len()).collect();
    let feed = Feed::new(name.clone(), indexes, Precedence::Stream, reader).live_if(is_live);
    let warn = move |topic: &String| {
        format!("{name} has records for topic {}, which no source uses", quote_name(topic))
    };
    let warnings = Box::new(move || lock(&unknown_topics).iter().map(&warn).collect());
    Ok(Feed { id: "envelopes".to_owned(), warnings, ..feed })
}

struct EnvelopeReader {
    name: String,
    reader: FileReader,
    is_live: bool,
    numbering: Numbering,
    sources: Arc<[Arc<ReadSource>]>,
}

/// The start of a chunk, as a checkpoint has it.
#[derive(Serialize, Deserialize)]
struct Place {
    file: FilePosition,
    next_offsets: HashMap<String, i64>,
}

impl ChunkReader for EnvelopeReader {
    fn next_chunk(&mut self) -> NextChunk {
        let Some(chunk) = self.reader.next_chunk()? else { return Ok(None) };
        let first_offsets = (!self.is_live).then(|| self.numbering.next_offsets.clone());
        let parse = |record| Envelope::parse(chunk.raw(record)).map(|it| self.numbering.add(it));
        let envelopes = (0..chunk.record_count()).map(parse).collect();
        let sources = self.sources.clone();
        Ok(Some(Box::new(Envelopes { chunk, first_offsets, envelopes, sources })))
    }

    fn resume(&mut self, place: &Value) -> Result<(), RunError> {
        if self.is_live {
            return Err(cannot_seek(&self.name));
        }
        let Place { file, next_offsets } = parse_place(&self.name, place)?;
        self.numbering.next_offsets.extend(next_offsets);
        Ok(self.reader.resume(&file)?)
    }
}

/// Counts the records of each topic, which only the sequential part of reading can do.
struct Numbering {
    next_offsets: HashMap<String, i64>,
    unknown_topics: Arc<Mutex<BTreeSet<String>>>,
}

impl Numbering {
    fn add(&mut self, envelope: Envelope) -> (Envelope, i64) {
        let Some(next) = self.next_offsets.get_mut(&envelope.topic) else {
            let mut unknown = lock(&self.unknown_topics);
            if unknown.len() < UNKNOWN_TOPICS_NAMED {
                unknown.insert(envelope.topic.clone());
            }
            return (envelope, 0);
        };
        *next += 1;
        (envelope, *next - 1)
    }
}

struct Envelopes {
    chunk: Chunk,
    /// The next offset of each topic at its start, unless the input is live.
    first_offsets: Option<HashMap<String, i64>>,
    /// Each line's envelope and offset.
    envelopes: Vec<Result<(Envelope, i64), String>>,
    sources: Arc<[Arc<ReadSource>]>,
}

impl RawChunk for Envelopes {
    fn decode(&self) -> DecodedChunk {
        let mut chunk = DecodedChunk { len: self.envelopes.len(), ..DecodedChunk::default() };
        let mut by_topic = HashMap::<&str, Vec<_>>::new();
        for (position, line) in (0..).zip(&self.envelopes) {
            match line {
                Ok((envelope, offset)) => {
                    by_topic
                        .entry(&envelope.topic)
                        .or_default()
                        .push((position, envelope, *offset));
                }
                Err(message) => {
                    let (by, message) = (Rejecter::Input, message.clone());
                    chunk.rejections.push(Rejection::new(position, by, Cause::Decode, message));
                }
            }
        }
        for read in self.sources.iter() {
            let Some(envelopes) = by_topic.get(read.source.topic.as_str()) else { continue };
            let (mut records, mut positions) = (Vec::new(), Vec::new());
            for &(position, envelope, offset) in envelopes {
                match read.codec.record_of(envelope, offset) {
                    Ok(record) => {
                        records.push(record);
                        positions.push(position);
                    }
                    Err(message) => {
                        let by = Rejecter::Source(read.index);
                        chunk.rejections.push(Rejection::new(position, by, Cause::Decode, message));
                    }
                }
            }
            let mut decoded = read.codec.decode(&records, &read.wanted);
            decoded.batch.positions = positions.into();
            let batch = read.admit(decoded, &mut chunk.rejections);
            chunk.batches.push((read.index, batch));
        }
        chunk
    }

    fn location<'a>(&'a self, input: &'a str, record: usize) -> Location<'a> {
        Location::Line { input, line: self.chunk.line(record) }
    }

    fn bytes(&self, record: usize) -> &[u8] {
        self.chunk.raw(record)
    }

    fn bookmark(&self, taken: usize) -> Bookmark {
        let Some(next_offsets) = self.first_offsets.clone() else { return Bookmark::default() };
        Bookmark { place: json!(Place { file: self.chunk.position(), next_offsets }), skip: taken }
    }
}
