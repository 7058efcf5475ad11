//! One epoch of the merged input: which record of which chunk has which position.
//!
//! The same table serves to send the records, and later to find the line of a rejected one.

use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use millrace_columns::Batch;
use millrace_runtime::Epoch;
use serde::{Deserialize, Serialize};

use super::lane::{Chunk, Cursor, Lane};
use crate::rejects::{Location, Rejection};

pub(crate) struct Cut {
    pub(crate) epoch: Epoch,
    pub(super) parts: Vec<Part>,
}

/// Consecutive records of one chunk. Other inputs' records may come between their runs.
pub(super) struct Part {
    pub(super) feed: usize,
    pub(super) chunk: Arc<Chunk>,
    pub(super) runs: Vec<Run>,
}

/// Consecutive records with consecutive ranks.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) record: usize,
    pub(super) rank: usize,
    pub(super) len: usize,
}

/// The input record at some position.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub(crate) feed: usize,
    pub(super) chunk: &'a Chunk,
    pub(super) record: usize,
}

impl Cut {
    /// Merges the lanes' front chunks until one runs out, or there are `batch_size` records.
    pub(super) fn new(epoch: Epoch, lanes: &mut [Lane], batch_size: usize) -> Self {
        let mut lanes: Vec<&mut Lane> = lanes.iter_mut().filter(|it| it.has_records()).collect();
        let mut cursors: Vec<Cursor> = lanes.iter().map(|lane| lane.cursor()).collect();
        let mut runs: Vec<Vec<Run>> = lanes.iter().map(|_| Vec::new()).collect();
        let mut rank = 0;
        while rank < batch_size {
            let next_times = || cursors.iter().map(Cursor::time).zip(0usize..);
            let (_, first) = next_times().min().expect("there is a lane");
            let rival = next_times().filter(|&(_, lane)| lane != first).min();
            let cursor = &mut cursors[first];
            let len = match rival {
                Some(rival) => cursor.count_while(|time| (time, first) < rival),
                None => cursor.records.len(),
            };
            let len = len.min(batch_size - rank);
            runs[first].push(Run { record: cursor.records.start, rank, len });
            cursor.records.start += len;
            rank += len;
            if cursor.records.is_empty() {
                break;
            }
        }
        let mut parts = Vec::new();
        for ((lane, cursor), runs) in lanes.iter_mut().zip(cursors).zip(runs) {
            lane.advance_to(&cursor);
            if !runs.is_empty() {
                parts.push(Part { feed: lane.feed, chunk: cursor.chunk, runs });
            }
        }
        Self { epoch, parts }
    }

    pub(super) fn has_part_for(&self, worker: usize) -> bool {
        self.parts.iter().any(|part| part.chunk.worker == worker)
    }

    /// How many records each feed has in the epoch.
    pub(crate) fn record_counts(&self) -> impl Iterator<Item = (usize, usize)> {
        self.parts.iter().map(|part| (part.feed, part.len()))
    }

    /// Gives `send` the rows that `worker` decoded, at their positions, with the index of their
    /// feed and of their source in it. The records that it could not decode go to `rejections`.
    pub(crate) fn deliver(
        &self,
        worker: usize,
        rejections: &mut Vec<Rejection>,
        mut send: impl FnMut(usize, usize, Batch),
    ) {
        for part in self.parts.iter().filter(|part| part.chunk.worker == worker) {
            let positions = part.positions(self.epoch);
            let start = part.runs[0].record as u64;
            let end = start + positions.len() as u64;
            let position_of = |record: u64| positions[(record - start) as usize];
            for (source, batch) in &part.chunk.decoded.batches {
                let row_of = |record| batch.positions.partition_point(|&other| other < record);
                let mut rows = batch.slice(row_of(start), row_of(end) - row_of(start));
                rows.positions = if rows.len() == positions.len() {
                    positions.clone()
                } else {
                    rows.positions.iter().map(|&record| position_of(record)).collect()
                };
                if !rows.is_empty() {
                    send(part.feed, *source, rows);
                }
            }
            let all = &part.chunk.decoded.rejections;
            let index_of = |record| all.partition_point(|other| other.position < record);
            rejections.extend(all[index_of(start)..index_of(end)].iter().map(|rejection| {
                Rejection { position: position_of(rejection.position), ..rejection.clone() }
            }));
        }
    }
}

impl Part {
    fn len(&self) -> usize {
        self.runs.iter().map(|run| run.len).sum()
    }

    fn positions(&self, epoch: Epoch) -> ScalarBuffer<u64> {
        let mut positions = Vec::with_capacity(self.len());
        for run in &self.runs {
            positions.extend((run.rank..run.rank + run.len).map(|rank| epoch.position(rank)));
        }
        positions.into()
    }
}

/// The record at `position`, if one of `cuts` has it. Nothing is at the positions of constant
/// rows, or of the windows that close at the end of the input.
pub(crate) fn origin_of(cuts: &[Arc<Cut>], position: u64) -> Option<Origin<'_>> {
    let cut = cuts.iter().find(|cut| cut.epoch == Epoch::of(position))?;
    cut.parts.iter().find_map(|part| {
        let start = |run: &Run| cut.epoch.position(run.rank);
        let run = part.runs[..part.runs.partition_point(|run| start(run) <= position)].last()?;
        let offset = (position - start(run)) as usize;
        let origin = Origin { feed: part.feed, chunk: &part.chunk, record: run.record + offset };
        (offset < run.len).then_some(origin)
    })
}

impl<'a> Origin<'a> {
    pub(crate) fn location(self, input: &'a str) -> Location<'a> {
        self.chunk.raw.location(input, self.record)
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        self.chunk.raw.bytes(self.record)
    }

    /// The record's event time or, if it has none, that of a neighbour in its chunk.
    pub(crate) fn time(self) -> Option<i64> {
        let record = self.record as u64;
        let nearest = self.chunk.decoded.batches.iter().filter_map(|(_, batch)| {
            let row = batch.positions.partition_point(|&other| other <= record).saturating_sub(1);
            Some((batch.positions.get(row)?.abs_diff(record), batch.timestamps[row]))
        });
        nearest.min().map(|(_, time)| time).or_else(|| self.chunk.raw.time_of(self.record))
    }
}
