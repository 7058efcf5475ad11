//! Writes out complete epochs, and keeps the accounts of the run.
//!
//! Everything here happens in the order of the input, so the bytes, the reports and even the point
//! at which a bad record stops the run are the same on any number of workers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::checkpoint::progress::Progress;
use crate::input::Feed;
use crate::merge::{Cut, origin_of};
use crate::output::interleave::{Piece, interleave};
use crate::output::{Commit, Syncer};
use crate::rejects::{Rejecter, Rejection, dead_letter};
use crate::{
    Cause, InputSummary, Inputs, Job, Observer, OnError, Outputs, Rejected, RunError, SinkSummary,
    Summary,
};

/// How long rows may stay buffered while more input is sure to follow. With many sinks, a system
/// call for each of them in each epoch would cost more than their queries do.
const FLUSH_INTERVAL: Duration = Duration::from_millis(200);

pub(crate) struct Writer<'a> {
    job: &'a Job,
    feeds: &'a [Feed],
    outputs: Outputs<'a>,
    observer: &'a mut dyn Observer,
    on_error: OnError,
    /// For each query, the destination of its sink.
    destinations: Vec<Option<usize>>,
    /// The destinations that have had rows since they were last flushed, and when that was.
    unflushed: BTreeSet<usize>,
    flushed: Option<Instant>,
    is_live: bool,
    inputs: Vec<InputSummary>,
    /// For each sink, the rows so far.
    rows: Vec<u64>,
    /// For each sink with a limit, the rows of earlier runs.
    earlier_rows: Vec<u64>,
    rejections: BTreeMap<(Rejecter, Cause), u64>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        job: &'a Job,
        inputs: &'a Inputs,
        outputs: Outputs<'a>,
        observer: &'a mut dyn Observer,
        on_error: OnError,
        progress: &Progress,
    ) -> Self {
        let feeds = &inputs.feeds;
        let mut earlier_rows = vec![0; job.sinks.len()];
        for query in &job.queries {
            earlier_rows[query.sink] = progress.limited_rows.get(&query.id).copied().unwrap_or(0);
        }
        let route = |sink| outputs.routes.iter().find(|route| route.sink == sink);
        let destinations = job.queries.iter().map(|query| Some(route(query.sink)?.destination));
        let input = |feed: &Feed| InputSummary { name: feed.name.clone(), records: 0, rejected: 0 };
        Self {
            destinations: destinations.collect(),
            unflushed: BTreeSet::new(),
            flushed: None,
            is_live: inputs.is_live(),
            inputs: feeds.iter().map(input).collect(),
            rows: vec![0; job.sinks.len()],
            earlier_rows,
            rejections: BTreeMap::new(),
            job,
            feeds,
            outputs,
            observer,
            on_error,
        }
    }

    /// Writes all that came of `cuts`. If a rejection stops the run, it writes what came before.
    pub(crate) fn write(
        &mut self,
        cuts: &[Arc<Cut>],
        pieces: Vec<Piece>,
        mut rejections: Vec<Rejection>,
    ) -> Result<(), RunError> {
        for (feed, records) in cuts.iter().flat_map(|cut| cut.record_counts()) {
            self.inputs[feed].records += records as u64;
        }
        rejections.sort();
        let stops = |rejection: &Rejection| rejection.is_fatal || self.on_error == OnError::Fail;
        let last = rejections.iter().position(stops);
        self.write_rows(pieces, last.map_or(u64::MAX, |last| rejections[last].position))?;

        let mut counted = None;
        for (index, rejection) in rejections.iter().enumerate() {
            let origin = origin_of(cuts, rejection.position);
            *self.rejections.entry((rejection.by, rejection.cause)).or_default() += 1;
            // A record counts once, however many queries reject it, and not if it only got a NULL.
            if let Some(origin) = origin
                && rejection.cause != Cause::Expression
                && counted.replace(rejection.position) != Some(rejection.position)
            {
                self.inputs[origin.feed].rejected += 1;
            }
            let rejected = Rejected { job: self.job, feeds: self.feeds, rejection, origin };
            self.observer.rejected(&rejected, last == Some(index))?;
            if let Some(letters) = self.outputs.dead_letters() {
                letters.write(dead_letter(&rejected).as_bytes())?;
            }
            if last == Some(index) {
                return Err(RunError::Rejected(rejected.to_string()));
            }
        }
        self.outputs.dead_letters().map_or(Ok(()), |letters| letters.flush())?;
        self.observer.advanced(self.inputs.iter().map(|input| input.records).sum())
    }

    /// True if every sink is a SELECT that has all the rows it asked for.
    pub(crate) fn has_met_limits(&self) -> bool {
        let has_met = |sink: usize| self.job.sinks[sink].limit == Some(self.total_rows(sink));
        !self.rows.is_empty() && (0..self.rows.len()).all(has_met)
    }

    /// The number of rows and rejections in this run.
    pub(crate) fn output_count(&self) -> u64 {
        self.rows.iter().chain(self.rejections.values()).sum()
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.outputs.destinations.iter().any(|destination| destination.is_transactional())
    }

    /// Notes in `progress` how far the output has come. Gives what makes that much durable.
    pub(crate) fn prepare(&mut self, progress: &mut Progress) -> Result<Vec<Syncer>, RunError> {
        for query in &self.job.queries {
            if self.job.sinks[query.sink].limit.is_some() {
                progress.limited_rows.insert(query.id.clone(), self.total_rows(query.sink));
            }
        }
        self.outputs.prepare(progress)
    }

    pub(crate) fn commit(&mut self, commit: &Commit) -> Result<(), RunError> {
        self.outputs.destinations.iter_mut().try_for_each(|destination| destination.commit(commit))
    }

    /// Finishes every destination, and sums up.
    pub(crate) fn finish(mut self, is_interrupted: bool) -> Result<Summary, RunError> {
        let finished: Vec<_> = self.outputs.destinations.iter_mut().map(|to| to.finish()).collect();
        finished.into_iter().collect::<Result<(), _>>()?;

        let mut rejections = BTreeMap::new();
        for ((by, cause), count) in self.rejections {
            for query in by.accounts(self.job) {
                *rejections.entry((query.map(str::to_owned), cause)).or_default() += count;
            }
        }
        let mut warnings = Vec::new();
        for (feed, input) in self.feeds.iter().zip(&self.inputs) {
            if input.records > 0 && input.rejected == input.records {
                warnings.push(format!("every record of {} was rejected", input.name));
            } else if input.records > 0 {
                warnings.extend((feed.warnings)());
            }
        }
        let sinks = self.job.sinks.iter().zip(self.rows);
        let sinks = sinks.map(|(sink, rows)| SinkSummary { name: sink.source.name.clone(), rows });
        Ok(Summary {
            inputs: self.inputs,
            sinks: sinks.collect(),
            rejections,
            warnings,
            is_interrupted,
        })
    }

    fn total_rows(&self, sink: usize) -> u64 {
        self.earlier_rows[sink] + self.rows[sink]
    }

    fn write_rows(&mut self, mut pieces: Vec<Piece>, end: u64) -> Result<(), RunError> {
        let Self { job, destinations, rows: written, earlier_rows, outputs, unflushed, .. } = self;
        // Counts `rows` more for the sink of `piece`, and tells how many of them its limit admits.
        let mut admit = |piece: &Piece, rows: usize| {
            let sink = job.queries[piece.query].sink;
            let room =
                job.sinks[sink].limit.unwrap_or(u64::MAX) - earlier_rows[sink] - written[sink];
            written[sink] += room.min(rows as u64);
            room.min(rows as u64) as usize
        };
        pieces.sort_by_key(|piece| destinations[piece.query]);
        for pieces in pieces.chunk_by(|a, b| destinations[a.query] == destinations[b.query]) {
            let Some(destination) = destinations[pieces[0].query] else {
                for piece in pieces {
                    admit(piece, piece.rows_before(end));
                }
                continue;
            };
            unflushed.insert(destination);
            let destination = &mut outputs.destinations[destination];
            interleave(pieces, end, |piece, rows| {
                destination.write(piece.bytes(rows.start..rows.start + admit(piece, rows.len())))
            })?;
        }
        self.flush_if_due()
    }

    fn flush_if_due(&mut self) -> Result<(), RunError> {
        let is_recent = self.flushed.is_some_and(|at| at.elapsed() < FLUSH_INTERVAL);
        if is_recent && !self.is_live {
            return Ok(());
        }
        self.flushed = Some(Instant::now());
        let mut unflushed = std::mem::take(&mut self.unflushed).into_iter();
        unflushed.try_for_each(|destination| self.outputs.destinations[destination].flush())
    }
}
