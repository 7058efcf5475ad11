//! The merge where a chunk is in one process and the merger in another.
//!
//! The merger gets a chunk's [`Outline`], which is all that positions depend on. The holder gets
//! back a [`Portion`] of each epoch, and from it makes a cut of its own chunks alone.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use millrace_runtime::{Epoch, MAX_EPOCH_RECORDS};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::Value;

use super::cut::{Cut, Origin, Part, Run};
use super::lane::Chunk;
use crate::checkpoint::progress::Place;
use crate::input::{Bookmark, DecodedChunk, Feed, RawChunk};
use crate::rejects::Location;

/// No chunk has nearly so many records, since each takes a byte or more.
const MAX_CHUNK_RECORDS: usize = 1 << 28;

/// The index of a feed, and a chunk's number in it.
pub(crate) type ChunkId = (usize, u64);

#[derive(Serialize, Deserialize)]
pub(crate) struct Outline {
    pub(crate) len: usize,
    maxima: Vec<i64>,
    is_caught_up: bool,
}

/// One worker's parts of an epoch.
#[derive(Serialize, Deserialize)]
pub(crate) struct Portion {
    epoch: u64,
    parts: Vec<(ChunkId, Vec<Run>)>,
}

/// What a rejection says of its record.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Detail {
    /// Its topic and partition, unless it is in a file.
    pub(crate) partition: Option<(String, i32)>,
    /// Its offset, or its line.
    pub(crate) number: u64,
    pub(crate) bytes: ByteBuf,
    pub(crate) time: Option<i64>,
}

/// A chunk that is decoded here, for a merger elsewhere.
#[derive(Clone)]
pub(crate) struct Held(Arc<Chunk>);

impl Held {
    pub(crate) fn decode(
        (feed, number): ChunkId,
        raw: Box<dyn RawChunk>,
        worker: usize,
        feeds: &[Feed],
    ) -> Self {
        Self(Chunk::decode(raw, number, worker, super::is_timed(feeds, feed)))
    }

    pub(crate) fn outline(&self) -> Outline {
        let Chunk { decoded, maxima, is_caught_up, .. } = &*self.0;
        Outline { len: decoded.len, maxima: maxima.clone(), is_caught_up: *is_caught_up }
    }

    /// `None` if the chunk has no such records.
    pub(crate) fn details(&self, records: Range<usize>) -> Option<Vec<Detail>> {
        let detail = |record| {
            let origin = Origin { feed: 0, chunk: &self.0, record };
            let (partition, number) = match origin.location("") {
                Location::Line { line, .. } => (None, line),
                #[cfg(feature = "kafka")]
                Location::Offset { topic, partition, offset } => {
                    (Some((topic.to_owned(), partition)), offset.cast_unsigned())
                }
            };
            Detail { partition, number, bytes: origin.bytes().to_vec().into(), time: origin.time() }
        };
        (records.end <= self.0.decoded.len).then(|| records.map(detail).collect())
    }

    pub(crate) fn bookmark(&self, taken: usize) -> Option<Bookmark> {
        (taken <= self.0.decoded.len).then(|| self.0.raw.bookmark(taken))
    }
}

impl Outline {
    pub(crate) fn is_sound(&self) -> bool {
        let has_all_times = self.maxima.len() == self.len && self.maxima.is_sorted();
        self.len <= MAX_CHUNK_RECORDS && (self.maxima.is_empty() || has_all_times)
    }

    /// The chunk as the merger sees it. `raw` answers for its records.
    pub(super) fn into_chunk(self, raw: Box<dyn RawChunk>, number: u64, worker: usize) -> Chunk {
        let Self { len, maxima, is_caught_up } = self;
        let decoded = DecodedChunk { len, ..DecodedChunk::default() };
        Chunk { raw, decoded, number, worker, maxima, is_caught_up }
    }
}

impl Cut {
    pub(crate) fn portion(&self, worker: usize) -> Portion {
        let parts = self.parts.iter().filter(|part| part.chunk.worker == worker);
        let parts = parts.map(|part| ((part.feed, part.chunk.number), part.runs.clone()));
        Portion { epoch: self.epoch.0, parts: parts.collect() }
    }
}

impl Portion {
    /// `None` unless it is made of records that `find` has.
    pub(crate) fn into_cut(self, find: impl Fn(ChunkId) -> Option<Held>) -> Option<Cut> {
        let part = |(id, runs): (ChunkId, Vec<Run>)| {
            let (Held(chunk), mut next) = (find(id)?, runs.first()?.record);
            for run in &runs {
                let fits = run.rank.checked_add(run.len)? <= MAX_EPOCH_RECORDS;
                next = next.checked_add(run.len).filter(|_| fits && run.record == next)?;
            }
            (next <= chunk.decoded.len).then_some(Part { feed: id.0, chunk, runs })
        };
        let parts = self.parts.into_iter().map(part).collect::<Option<_>>()?;
        (self.epoch < Epoch::END.0).then_some(Cut { epoch: Epoch(self.epoch), parts })
    }
}

/// The places of `feeds` by id. The shares of one input have one place together, which does not
/// show how it was shared out: that of their start, with what each has `reached` laid over it.
pub(super) fn join_places(feeds: &[Feed], reached: Vec<(usize, Place)>) -> Vec<(String, Place)> {
    let starts = feeds.iter().filter_map(|feed| {
        let place = feed.share.as_ref()?.start.get()?.clone();
        Some((feed, Place { bookmark: Bookmark { place, skip: 0 }, time: i64::MIN }))
    });
    let mut places = BTreeMap::<String, Place>::new();
    for (feed, place) in
        starts.chain(reached.into_iter().map(|(feed, place)| (&feeds[feed], place)))
    {
        match places.get_mut(&feed.id) {
            Some(joined) => overlay(&mut joined.bookmark.place, place.bookmark.place),
            None => _ = places.insert(feed.id.clone(), place),
        }
    }
    places.into_iter().collect()
}

fn overlay(under: &mut Value, over: Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            for (key, value) in over {
                overlay(under.entry(key).or_insert(Value::Null), value);
            }
        }
        (under, over) => *under = over,
    }
}
