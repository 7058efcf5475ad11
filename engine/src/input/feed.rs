//! One input as a sequence of chunks: what each kind of input implements, and the merge reads.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use millrace_columns::Batch;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::live;
use crate::rejects::{Location, Rejection};
use crate::signal::{Signal, lock};
use crate::{Job, RunError};

/// One input: a sequence of records for one or more sources.
pub(crate) struct Feed {
    /// What messages call it.
    pub(crate) name: String,
    /// What checkpoints call it.
    pub(crate) id: String,
    /// The indexes in [`Job::sources`] of the sources that it has records for.
    pub(crate) sources: Vec<usize>,
    pub(crate) precedence: Precedence,
    /// Tells what was amiss with the records so far.
    pub(crate) warnings: Box<dyn Fn() -> Vec<String> + Send + Sync>,
    /// Present if it is the part of an input that one process of a cluster reads.
    pub(crate) share: Option<Share>,
    /// Present if it can be read from its start again.
    pub(crate) origin: Option<Origin>,
    /// The reader, and the number of chunks that it has given.
    pub(super) reader: Mutex<(Reader, u64)>,
    /// Present if the feed is live.
    pub(super) arrivals: Option<Arc<AtomicU64>>,
}

/// What sets apart the feeds that make up one input. They have one id, and their places are JSON
/// objects that can be laid over one another.
pub(crate) struct Share {
    /// The process that reads it.
    pub(crate) process: usize,
    /// The index of the feed that has the [`Feed::sources`] of its records.
    pub(crate) first: usize,
    /// Where the run has started it.
    pub(crate) start: OnceLock<Value>,
}

/// Whose records come first among those of one event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    /// They come before all others, whatever their time.
    Inserted,
    Table,
    Stream,
}

/// What a reader gives: the next chunk, or `None` from the end on.
pub(crate) type NextChunk = Result<Option<Box<dyn RawChunk>>, RunError>;

pub(super) type Reader = Box<dyn ChunkReader>;

/// Opens a feed anew for a job, unless that job reads nothing of it.
type Origin = Box<dyn Fn(&Job) -> Result<Option<Feed>, RunError> + Send + Sync>;

/// The sequential part of reading a feed.
pub(crate) trait ChunkReader: Send {
    fn next_chunk(&mut self) -> NextChunk;

    /// Goes to the [`Bookmark::place`] of an earlier run before the first chunk is read, or at any
    /// time on to the [`Self::place`] of another process's reader.
    fn resume(&mut self, place: &Value) -> Result<(), RunError>;

    /// Where the next chunk starts, if another process can read it from there.
    fn place(&self) -> Option<Value> {
        None
    }

    /// Hears the [`Feed::warnings`] of another process that has decoded chunks.
    fn compare_warnings(&self, _theirs: Vec<String>) {}
}

/// A function has no place to go back to.
impl<F: FnMut() -> NextChunk + Send> ChunkReader for F {
    fn next_chunk(&mut self) -> NextChunk {
        self()
    }

    fn resume(&mut self, _: &Value) -> Result<(), RunError> {
        Ok(())
    }
}

/// Where a later run goes on in an input. The default is for one that cannot be read again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Where to read from, in the input's own terms.
    pub place: Value,
    /// The number of records from there that are already taken.
    pub skip: usize,
}

/// What the reader of the input `name` wrote as its `place`.
pub(super) fn parse_place<T: DeserializeOwned>(name: &str, place: &Value) -> Result<T, RunError> {
    T::deserialize(place).map_err(|error| {
        RunError::Binding(format!("the checkpoint's position in {name} is unreadable: {error}"))
    })
}

/// A checkpoint that has a position in a file, where this run has a pipe.
pub(super) fn cannot_seek(name: &str) -> RunError {
    RunError::Binding(format!(
        "the checkpoint has a position in a file, and cannot go on from it in {name}"
    ))
}

/// Consecutive records of a feed, as they were read.
pub(crate) trait RawChunk: Send + Sync {
    /// Does the costly part of reading. Any worker may call it, while others decode other chunks.
    fn decode(&self) -> DecodedChunk;
    /// Where a record is in the feed that is called `input`.
    fn location<'a>(&'a self, input: &'a str, record: usize) -> Location<'a>;
    /// A record's bytes.
    fn bytes(&self, record: usize) -> &[u8];
    /// Where the feed goes on after the first `taken` records of this chunk.
    fn bookmark(&self, taken: usize) -> Bookmark;

    /// The time by which each record is merged, if not simply its event time.
    fn merge_times(&self) -> Option<Vec<i64>> {
        None
    }

    /// True if the feed had no more records. Other feeds then do not wait for its next chunk.
    fn is_caught_up(&self) -> bool {
        false
    }

    /// A record's event time, if the rows are in another process.
    fn time_of(&self, _record: usize) -> Option<i64> {
        None
    }
}

/// What a chunk holds. Until the merge gives them their places, the positions in it are the
/// records' indexes in the chunk.
#[derive(Default)]
pub(crate) struct DecodedChunk {
    /// The number of records, good or bad.
    pub(crate) len: usize,
    /// The good ones, with the index in [`Feed::sources`] of the source that they are for.
    pub(crate) batches: Vec<(usize, Batch)>,
    pub(crate) rejections: Vec<Rejection>,
}

impl Feed {
    pub(crate) fn new(
        name: String,
        sources: Vec<usize>,
        precedence: Precedence,
        reader: impl ChunkReader + 'static,
    ) -> Self {
        let reader = Mutex::new((Box::new(reader) as Reader, 0));
        Self {
            id: name.clone(),
            name,
            sources,
            precedence,
            warnings: Box::new(Vec::new),
            origin: None,
            share: None,
            reader,
            arrivals: None,
        }
    }

    /// Says how to read it again, unless it is a pipe.
    pub(crate) fn again(
        self,
        open: impl Fn(&Job) -> Result<Option<Self>, RunError> + Send + Sync + 'static,
    ) -> Self {
        Self { origin: self.arrivals.is_none().then(|| Box::new(open) as _), ..self }
    }

    /// Marks the feed as live if `is_live`.
    pub(crate) fn live_if(self, is_live: bool) -> Self {
        Self { arrivals: is_live.then(Arc::default), ..self }
    }

    /// True if its records come with their ROWOFFSET.
    pub(crate) fn has_offsets(&self) -> bool {
        self.precedence != Precedence::Inserted
    }

    /// Goes to the [`Bookmark::place`] of an earlier run. Call it before [`Self::start`].
    pub(crate) fn resume(&self, place: &Value) -> Result<(), RunError> {
        if place.is_null() { Ok(()) } else { lock(&self.reader).0.resume(place) }
    }

    /// The process that reads it, unless it is a file that any may read a range of.
    pub(crate) fn process(&self) -> usize {
        self.share.as_ref().map_or(0, |share| share.process)
    }

    /// See [`ChunkReader::place`].
    pub(crate) fn place(&self) -> Option<Value> {
        lock(&self.reader).0.place()
    }

    /// See [`ChunkReader::compare_warnings`].
    pub(crate) fn compare_warnings(&self, theirs: Vec<String>) {
        lock(&self.reader).0.compare_warnings(theirs);
    }

    /// Leaves the next chunk to `read`, which gets its number and place, and gives the place after
    /// it or `None` at the end. Gives that number, and whether there was a chunk.
    pub(crate) fn lend(
        &self,
        read: impl FnOnce(u64, Value) -> Result<Option<Value>, RunError>,
    ) -> (u64, Result<bool, RunError>) {
        let (reader, count) = &mut *lock(&self.reader);
        *count += 1;
        let next = read(*count - 1, reader.place().unwrap_or_default());
        (
            *count - 1,
            next.and_then(|next| next.map_or(Ok(false), |it| reader.resume(&it).map(|()| true))),
        )
    }

    /// Gives a live feed the thread that waits for its records, so that no worker has to.
    pub(crate) fn start(&self, signal: &Arc<Signal>) {
        if let Some(arrivals) = &self.arrivals {
            let reader = &mut lock(&self.reader).0;
            let blocking = std::mem::replace(reader, Box::new(|| -> NextChunk { Ok(None) }));
            *reader = live::read_in_background(blocking, arrivals.clone(), signal.clone());
        }
    }

    /// True if [`Self::read`] would not have to wait after `reads` earlier calls.
    pub(crate) fn is_ready_after(&self, reads: u64) -> bool {
        self.arrivals.as_ref().is_none_or(|arrivals| arrivals.load(Ordering::Acquire) > reads)
    }

    /// The next chunk, and its number in the feed.
    pub(crate) fn read(&self) -> (u64, NextChunk) {
        let (reader, count) = &mut *lock(&self.reader);
        *count += 1;
        (*count - 1, reader.next_chunk())
    }
}
