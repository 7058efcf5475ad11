//! What a worker takes its input from and gives its results to.
//!
//! That is the merger and the collector, or in another process of a cluster what stands for them.

use std::sync::Arc;

use millrace_runtime::{Epoch, SavedState};

use crate::RunError;
use crate::collector::{Collector, Progress, Results};
use crate::merge::{Cut, Merger, Turn};
use crate::rejects::Rejection;
use crate::supervisor::Restore;

/// Takes a piece of saved state, or says why it cannot.
pub(crate) type Loader<'a> = &'a mut dyn FnMut(&SavedState) -> Result<(), String>;

pub(crate) trait Hub: Sync {
    /// Gives `take` the state to start from. Each worker calls it once.
    fn restore(&self, take: Loader) -> Result<(), RunError>;

    /// See [`Merger::turn`].
    fn turn(&self, worker: usize) -> Turn;

    /// See [`Merger::decode_next`].
    fn decode_next(&self, worker: usize) -> bool;

    /// See [`Merger::is_full`]. Only a process that runs alone is asked.
    fn is_full(&self) -> bool {
        false
    }

    /// See [`Collector::report`].
    fn report(&self, worker: usize, progress: Progress, results: Results);

    /// What [`Collector::take_for_log`] gives, and the epochs that it is about.
    fn take_for_log(&self) -> (Epoch, Vec<Rejection>, Vec<Arc<Cut>>);
}

/// The hub of a process that runs alone, or leads.
pub(crate) struct Center<'s, 'a> {
    pub(crate) restore: Option<&'s Restore>,
    pub(crate) merger: &'s Merger<'a>,
    pub(crate) collector: &'s Collector<'a>,
}

impl Hub for Center<'_, '_> {
    fn restore(&self, take: Loader) -> Result<(), RunError> {
        let Some(restore) = self.restore else { return Ok(()) };
        Ok(restore.checkpoint.load(|piece| take(&piece))?)
    }

    fn turn(&self, worker: usize) -> Turn {
        self.merger.turn(worker)
    }

    fn decode_next(&self, worker: usize) -> bool {
        self.merger.decode_next(worker)
    }

    fn is_full(&self) -> bool {
        self.merger.is_full()
    }

    fn report(&self, worker: usize, progress: Progress, results: Results) {
        self.collector.report(worker, progress, results);
    }

    fn take_for_log(&self) -> (Epoch, Vec<Rejection>, Vec<Arc<Cut>>) {
        let (frontier, rejections) = self.collector.take_for_log();
        (frontier, rejections, self.merger.cuts_before(frontier))
    }
}
