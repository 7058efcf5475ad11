//! Gathers what the workers produce, and finds the epochs that all of them have finished.
//!
//! Whichever worker completes an epoch writes it, outside the lock, while the others go on. Only
//! then does the epoch leave the merger, so a slow reader of the output slows the input down.

use std::sync::{Mutex, MutexGuard};

use millrace_runtime::Epoch;

use crate::merge::Merger;
use crate::output::interleave::Piece;
use crate::rejects::Rejection;
use crate::signal::{Signal, lock};
use crate::writer::Writer;

/// The frontier of what has ended.
pub(crate) const FINISHED: Epoch = Epoch(u64::MAX);

/// The first epochs that are not complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Progress {
    /// In the inputs and all queries.
    pub(crate) all: Epoch,
    /// Likewise, but for the queries that follow the processing log: they wait for this one.
    pub(crate) before_log: Epoch,
}

impl Progress {
    pub(crate) const START: Self = Self { all: Epoch::START, before_log: Epoch::START };

    pub(crate) fn min(self, other: Self) -> Self {
        Self { all: self.all.min(other.all), before_log: self.before_log.min(other.before_log) }
    }
}

/// What queries have produced.
#[derive(Default)]
pub(crate) struct Results {
    pub(crate) pieces: Vec<Piece>,
    pub(crate) rejections: Vec<Rejection>,
    /// Copies of the rejections that are to go to the processing log.
    pub(crate) for_log: Vec<Rejection>,
}

pub(crate) struct Collector<'a> {
    merger: &'a Merger<'a>,
    signal: &'a Signal,
    state: Mutex<State>,
    writer: Mutex<Writer<'a>>,
}

struct State {
    workers: Vec<Progress>,
    /// The least of `workers`.
    progress: Progress,
    results: Results,
    written: Epoch,
    is_writing: bool,
    /// A transaction is being committed, and later epochs must not enter it.
    is_held: bool,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(
        merger: &'a Merger<'a>,
        signal: &'a Signal,
        workers: usize,
        writer: Writer<'a>,
    ) -> Self {
        let state = Mutex::new(State {
            workers: vec![Progress::START; workers],
            progress: Progress::START,
            results: Results::default(),
            written: Epoch::START,
            is_writing: false,
            is_held: false,
        });
        Self { merger, signal, state, writer: Mutex::new(writer) }
    }

    /// Takes all that `worker` has produced up to `progress`, and writes what that completes.
    pub(crate) fn report(&self, worker: usize, progress: Progress, results: Results) {
        let mut state = lock(&self.state);
        state.results.pieces.extend(results.pieces);
        state.results.rejections.extend(results.rejections);
        state.results.for_log.extend(results.for_log);
        state.workers[worker] = progress;
        state.progress = state.workers.iter().copied().fold(progress, Progress::min);
        if state.progress.before_log > state.progress.all {
            self.signal.wake_all();
        }
        self.write_complete(state);
    }

    /// Keeps later epochs from the writer until [`Self::release`].
    pub(crate) fn hold(&self) {
        lock(&self.state).is_held = true;
    }

    pub(crate) fn release(&self) {
        let mut state = lock(&self.state);
        state.is_held = false;
        self.write_complete(state);
    }

    pub(crate) fn writer(&self) -> MutexGuard<'_, Writer<'a>> {
        lock(&self.writer)
    }

    fn write_complete<'s>(&'s self, mut state: MutexGuard<'s, State>) {
        while !state.is_writing
            && !state.is_held
            && state.written < state.progress.all
            && !self.signal.is_stopped()
        {
            let frontier = state.progress.all;
            let is_complete = |piece: &mut Piece| Epoch::of(piece.places.positions[0]) < frontier;
            let pieces = state.results.pieces.extract_if(.., is_complete).collect();
            let rejections = take_before(&mut state.results.rejections, frontier);
            state.is_writing = true;
            drop(state);
            self.write(frontier, pieces, rejections);
            state = lock(&self.state);
            (state.is_writing, state.written) = (false, frontier);
        }
    }

    /// The rejections for the processing log, in order, of all epochs before the one given.
    pub(crate) fn take_for_log(&self) -> (Epoch, Vec<Rejection>) {
        let mut state = lock(&self.state);
        let frontier = state.progress.before_log;
        let mut rejections = take_before(&mut state.results.for_log, frontier);
        drop(state);
        rejections.sort();
        (frontier, rejections)
    }

    pub(crate) fn into_writer(self) -> Writer<'a> {
        self.writer.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn write(&self, frontier: Epoch, pieces: Vec<Piece>, rejections: Vec<Rejection>) {
        let mut writer = lock(&self.writer);
        match writer.write(&self.merger.cuts_before(frontier), pieces, rejections) {
            Err(error) => self.signal.fail(error),
            Ok(()) if frontier == FINISHED => {
                self.merger.retire(frontier);
                self.signal.stop();
            }
            Ok(()) if writer.has_met_limits() => self.signal.stop(),
            Ok(()) => self.merger.retire(frontier),
        }
    }
}

fn take_before(rejections: &mut Vec<Rejection>, frontier: Epoch) -> Vec<Rejection> {
    rejections.extract_if(.., |rejection| Epoch::of(rejection.position) < frontier).collect()
}
