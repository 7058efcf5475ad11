//! One input's queue in the merge. Chunks are decoded in any order, and leave in the input's.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::RunError;
use crate::checkpoint::progress::Place;
use crate::input::{DecodedChunk, Feed, RawChunk};

/// A decoded chunk. The bytes stay with it, so that a rejected record can be shown.
pub(super) struct Chunk {
    pub(super) raw: Box<dyn RawChunk>,
    pub(super) decoded: DecodedChunk,
    /// Its number in its feed.
    pub(super) number: u64,
    /// The worker that decoded it.
    pub(super) worker: usize,
    /// The running maximum of event time within the chunk. Empty if time plays no part.
    pub(super) maxima: Vec<i64>,
    /// See [`RawChunk::is_caught_up`].
    pub(super) is_caught_up: bool,
}

impl Chunk {
    pub(super) fn decode(
        raw: Box<dyn RawChunk>,
        number: u64,
        worker: usize,
        is_timed: bool,
    ) -> Arc<Self> {
        let mut decoded = raw.decode();
        decoded.rejections.sort_by_key(|rejection| rejection.position);
        let times = || raw.merge_times().unwrap_or_else(|| event_times(&decoded));
        let maxima = if is_timed { running_maxima(times()) } else { Vec::new() };
        Arc::new(Self { is_caught_up: raw.is_caught_up(), raw, decoded, number, worker, maxima })
    }

    fn latest_time(&self) -> i64 {
        self.maxima.last().copied().unwrap_or(i64::MIN)
    }
}

fn event_times(chunk: &DecodedChunk) -> Vec<i64> {
    let mut times = vec![i64::MIN; chunk.len];
    for (_, batch) in &chunk.batches {
        for (&record, &time) in batch.positions.iter().zip(&batch.timestamps) {
            times[record as usize] = time;
        }
    }
    times
}

fn running_maxima(mut times: Vec<i64>) -> Vec<i64> {
    let mut latest = i64::MIN;
    for time in &mut times {
        latest = latest.max(*time);
        *time = latest;
    }
    times
}

/// The outcome of one read: a chunk, the end of the input, or an error.
pub(super) type Read = Result<Option<Arc<Chunk>>, RunError>;

pub(super) struct Lane {
    /// The index of its feed.
    pub(super) feed: usize,
    /// The reads that are done and not used up, by number.
    reads: BTreeMap<u64, Read>,
    /// The number of reads that workers have taken on.
    claimed: u64,
    /// The number of the chunk that the merge has reached, and of its next record there.
    front: u64,
    next_record: usize,
    /// The greatest event time in the chunks before the front one, and in all that are decoded.
    time_merged: i64,
    time_decoded: i64,
    is_open: bool,
    /// Its feed is a share, whose chunks each have a running maximum of their own.
    is_share: bool,
    /// The last chunk that is used up had all that there was.
    is_caught_up: bool,
    /// The number of records at the start that an earlier run has taken, and this one not passed.
    to_skip: usize,
    /// The last chunk that this run has taken records of, and the number of its next record.
    reached: Option<(Arc<Chunk>, usize)>,
}

impl Lane {
    pub(super) fn new((index, feed): (usize, &Feed)) -> Self {
        Self {
            feed: index,
            reads: BTreeMap::new(),
            claimed: 0,
            front: 0,
            next_record: 0,
            time_merged: i64::MIN,
            time_decoded: i64::MIN,
            is_open: true,
            is_share: feed.share.is_some(),
            is_caught_up: false,
            to_skip: 0,
            reached: None,
        }
    }

    /// Goes on from `place`, to which the feed's reader has gone.
    pub(super) fn go_on_from(&mut self, place: &Place) {
        self.to_skip = place.bookmark.skip;
        (self.time_merged, self.time_decoded) = (place.time, place.time);
    }

    /// Where a later run goes on, if this one has taken any record.
    pub(super) fn place(&self) -> Option<Place> {
        let (chunk, taken) = self.reached.as_ref()?;
        let time = chunk.maxima.get(taken - 1).copied().unwrap_or(i64::MIN);
        Some(Place { bookmark: chunk.raw.bookmark(*taken), time: time.max(self.time_merged) })
    }

    /// True until a read meets the end or an error.
    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) fn claimed(&self) -> u64 {
        self.claimed
    }

    /// The chunks that are decoded or being decoded, and not used up.
    pub(super) fn chunks_ahead(&self) -> u64 {
        self.claimed - self.front
    }

    pub(super) fn time_decoded(&self) -> i64 {
        self.time_decoded
    }

    /// Notes that a worker will read a chunk, and gives the feed to read it from.
    pub(super) fn claim(&mut self) -> usize {
        self.claimed += 1;
        self.feed
    }

    pub(super) fn add(&mut self, number: u64, read: Read) {
        match &read {
            Ok(Some(chunk)) => self.time_decoded = self.time_decoded.max(chunk.latest_time()),
            Ok(None) | Err(_) => self.is_open = false,
        }
        self.reads.insert(number, read);
    }

    /// Moves past the chunks that are used up, and tells whether the input is.
    pub(super) fn has_ended(&mut self) -> bool {
        let facts =
            |chunk: &Arc<Chunk>| (chunk.decoded.len, chunk.latest_time(), chunk.is_caught_up);
        while let Some((len, latest, is_caught_up)) = self.chunk().map(facts) {
            let skipped = self.to_skip.min(len - self.next_record);
            self.to_skip -= skipped;
            self.next_record += skipped;
            if self.next_record < len {
                break;
            }
            if !self.is_share {
                self.time_merged = self.time_merged.max(latest);
            }
            self.is_caught_up = is_caught_up;
            self.reads.remove(&self.front);
            (self.front, self.next_record) = (self.front + 1, 0);
        }
        matches!(self.reads.get(&self.front), Some(Ok(None)))
    }

    /// The error that the merge has reached, if any. The lane gives nothing after it.
    pub(super) fn take_error(&mut self) -> Option<RunError> {
        self.reads.get(&self.front).filter(|read| read.is_err())?;
        self.reads.remove(&self.front)?.err()
    }

    /// True if the lane's next record is decoded.
    pub(super) fn has_records(&self) -> bool {
        self.chunk().is_some_and(|chunk| self.next_record < chunk.decoded.len)
    }

    /// True if no epoch may be cut before more of the lane is decoded.
    pub(super) fn is_awaited(&self) -> bool {
        !self.has_records() && (!self.is_caught_up || self.reads.contains_key(&self.front))
    }

    /// The rest of the front chunk, which the lane must have.
    pub(super) fn cursor(&self) -> Cursor {
        let chunk = self.chunk().expect("epochs are cut from lanes with records").clone();
        Cursor { records: self.next_record..chunk.decoded.len, chunk, floor: self.time_merged }
    }

    /// Notes that the merge has taken the records before `cursor`.
    pub(super) fn advance_to(&mut self, cursor: &Cursor) {
        if cursor.records.start > self.next_record {
            self.next_record = cursor.records.start;
            self.reached = Some((cursor.chunk.clone(), self.next_record));
        }
    }

    fn chunk(&self) -> Option<&Arc<Chunk>> {
        self.reads.get(&self.front)?.as_ref().ok()?.as_ref()
    }
}

/// The records of a chunk that have no position yet.
pub(super) struct Cursor {
    pub(super) chunk: Arc<Chunk>,
    pub(super) records: Range<usize>,
    /// The input's running maximum before the chunk.
    floor: i64,
}

impl Cursor {
    /// The input's running maximum at the next record.
    pub(super) fn time(&self) -> i64 {
        self.chunk.maxima.get(self.records.start).map_or(self.floor, |&time| time.max(self.floor))
    }

    /// How many records from here `goes_first` holds for. It must hold for the next one.
    pub(super) fn count_while(&self, goes_first: impl Fn(i64) -> bool) -> usize {
        let Some(times) = self.chunk.maxima.get(self.records.clone()) else {
            return self.records.len();
        };
        // Galloping keeps a short run as cheap as a long one is, for each record.
        let mut end = 1;
        while end < times.len() && goes_first(times[end]) {
            end *= 2;
        }
        let start = end / 2;
        start + times[start..end.min(times.len())].partition_point(|&time| goes_first(time))
    }
}
