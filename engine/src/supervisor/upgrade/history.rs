//! The input that a checkpoint has behind it, as inputs that can be read again.
//!
//! A table that no earlier query has read is read to its end, since a join with it would otherwise
//! be rebuilt against no rows. The run then goes on from there.

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_plans::{SourceKind, quote_name};
use serde_json::Value;

use crate::checkpoint::progress::Progress;
use crate::input::{Bookmark, DecodedChunk, Feed, NextChunk, Precedence, RawChunk};
use crate::rejects::Location;
use crate::{Inputs, Job, RunError};

/// Why the history of `part`, which has some of the queries of `job`, cannot be read.
pub(super) fn check(
    part: &Job,
    job: &Job,
    inputs: &Inputs,
    progress: &Progress,
) -> Result<(), String> {
    for source in part.sources.iter().map(|read| &read.source) {
        let name = quote_name(&source.name);
        if !job.declared.contains(source) {
            return Err(format!("the past of {name} is not kept"));
        }
        let is_its =
            |feed: &&Feed| feed.sources.iter().any(|&at| job.sources[at].source == *source);
        for feed in inputs.feeds.iter().filter(is_whole(inputs)).filter(is_its) {
            let was_piped =
                progress.inputs.get(&feed.id).is_some_and(|it| it.bookmark.place.is_null());
            if was_piped || feed.origin.is_none() {
                return Err(format!("{name} comes from a pipe, which cannot be read again"));
            }
        }
        let is_missing = |id: &&String| {
            let file_of = id.strip_prefix("file ").and_then(|rest| rest.split_once(" of "));
            file_of.is_none_or(|(_, of)| of == source.name)
                && inputs.feeds.iter().all(|feed| feed.id != **id)
        };
        if let Some(id) = progress.inputs.keys().find(is_missing) {
            return Err(format!("the checkpoint has read {id}, which is no input of this run"));
        }
    }
    Ok(())
}

/// What `job` would have been given of `inputs` by the time of `progress`.
pub(super) fn inputs(
    job: &Job,
    inputs: &Inputs,
    progress: &Progress,
    old_topics: &BTreeSet<&str>,
) -> Result<Inputs, RunError> {
    let new_tables = new_tables(job, old_topics);
    let mut feeds = Vec::new();
    for feed in inputs.feeds.iter().filter(is_whole(inputs)) {
        let again = match &feed.origin {
            Some(open) => open(job)?,
            None => None,
        };
        let Some(mut again) = again else { continue };
        again.id.clone_from(&feed.id);
        let is_new = |&at: &usize| new_tables.contains(&job.sources[at].source.topic);
        match progress.inputs.get(&feed.id) {
            Some(place) => feeds.push(until(again, place.bookmark.clone(), new_tables.clone())),
            None if again.precedence == Precedence::Table && again.sources.iter().all(is_new) => {
                feeds.push(again);
            }
            None => {}
        }
    }
    Ok(Inputs::of(feeds, false))
}

/// Has `progress` go on from where the replay of `job` has come in the tables that are new.
pub(super) fn adopt(
    progress: &mut Progress,
    replayed: Progress,
    job: &Job,
    old_topics: &BTreeSet<&str>,
) {
    // Accumulators may hold the positions of records, and later records must have greater ones.
    progress.epoch = progress.epoch.max(replayed.epoch);
    let new_tables = new_tables(job, old_topics);
    for (id, reached) in replayed.inputs {
        let place = &mut progress.inputs.entry(id).or_insert(reached.clone()).bookmark.place;
        if let (Value::Object(topics), None) = (&mut *place, chunk_start(&reached.bookmark)) {
            for topic in &new_tables {
                let offsets = reached.bookmark.place.get(topic);
                offsets.map(|offsets| topics.entry(topic).or_insert(offsets.clone()));
            }
        }
    }
}

/// In a cluster an input has a feed for each process. The first one's origin stands for all.
fn is_whole(inputs: &Inputs) -> impl Fn(&&Feed) -> bool {
    |feed| inputs.feeds.iter().find(|it| it.id == feed.id).is_some_and(|it| std::ptr::eq(it, *feed))
}

fn new_tables(job: &Job, old_topics: &BTreeSet<&str>) -> Vec<String> {
    let tables = job.sources.iter().filter(|read| read.source.kind == SourceKind::Table);
    let topics = tables.map(|read| read.source.topic.clone());
    topics.filter(|topic| !old_topics.contains(topic.as_str())).collect()
}

/// The byte at which the chunk of a bookmark in a file starts.
fn chunk_start(bookmark: &Bookmark) -> Option<u64> {
    bookmark.place.get("file").unwrap_or(&bookmark.place).pointer("/start/bytes")?.as_u64()
}

/// The records of `feed` that come before `end`.
fn until(feed: Feed, end: Bookmark, new_tables: Vec<String>) -> Feed {
    let Feed { name, id, sources, precedence, .. } = &feed;
    let (name, id, sources, precedence) = (name.clone(), id.clone(), sources.clone(), *precedence);
    let last_start = chunk_start(&end);
    let (end, mut has_ended) = (Arc::new(End { bookmark: end, new_tables }), false);
    let reader = move || -> NextChunk {
        let chunk = if has_ended { None } else { feed.read().1? };
        let Some(chunk) = chunk else { return Ok(None) };
        // A file is cut into the same chunks every time, and a bookmark counts within one.
        match last_start.map(|last| chunk_start(&chunk.bookmark(1)).cmp(&Some(last))) {
            Some(std::cmp::Ordering::Less) => return Ok(Some(chunk)),
            Some(std::cmp::Ordering::Equal) => has_ended = true,
            Some(std::cmp::Ordering::Greater) => {
                let message = format!("{} has changed since the checkpoint", feed.name);
                return Err(RunError::Binding(message));
            }
            None => {}
        }
        Ok(Some(Box::new(Clipped { chunk, end: end.clone() })))
    };
    let mut clipped = Feed::new(name, sources, precedence, reader);
    clipped.id = id;
    clipped
}

struct End {
    bookmark: Bookmark,
    #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
    new_tables: Vec<String>,
}

/// A chunk without the rows of the records from `end` on.
struct Clipped {
    chunk: Box<dyn RawChunk>,
    end: Arc<End>,
}

impl Clipped {
    fn is_before_end(&self, record: usize) -> bool {
        match self.chunk.location("", record) {
            Location::Line { .. } => record < self.end.bookmark.skip,
            #[cfg(feature = "kafka")]
            Location::Offset { topic, partition, offset } => {
                match self.end.bookmark.place.get(topic) {
                    Some(ends) => {
                        ends[partition.to_string()].as_i64().is_some_and(|end| offset < end)
                    }
                    None => self.end.new_tables.iter().any(|table| table == topic),
                }
            }
        }
    }
}

impl RawChunk for Clipped {
    fn decode(&self) -> DecodedChunk {
        let mut decoded = self.chunk.decode();
        decoded.rejections.retain(|it| self.is_before_end(it.position as usize));
        for (_, batch) in &mut decoded.batches {
            *batch = batch.clone().retain(|row| self.is_before_end(batch.positions[row] as usize));
        }
        decoded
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
}
