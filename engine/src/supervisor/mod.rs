//! The thread that takes a run's checkpoints, and brings the run to an orderly stop.
//!
//! A checkpoint is a barrier between two epochs. The merge stops cutting, the epochs in flight are
//! written out, each worker saves its state to memory, and the merge goes on. The disk is written
//! after that, while the workers work.

mod memory;
mod recovery;
mod upgrade;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub(crate) use memory::watch_memory;
use millrace_plans::upgrade::Consent;
use millrace_runtime::{Extent, SavedState};
pub(crate) use recovery::{Recovered, Restore, recover};

use crate::RunError;
use crate::checkpoint::Store;
use crate::checkpoint::progress::Progress;
use crate::collector::{Collector, FINISHED};
use crate::merge::Merger;
use crate::output::{Commit, Guarantee};
use crate::signal::Signal;

/// A signal handler can set a flag but wake no thread, so the flag is looked at this often.
const POLL: Duration = Duration::from_millis(20);

/// What keeps a run safe over a long time.
#[derive(Default)]
pub struct Supervision {
    /// Without these, a run starts from the beginning.
    pub checkpoints: Option<Checkpointing>,
    /// The resident bytes beyond which the run fails.
    pub memory_limit: Option<u64>,
    /// Once this is set, the run finishes the records that it has begun, takes a last checkpoint
    /// and succeeds. No window closes for it.
    pub stop: Arc<AtomicBool>,
}

/// Where and how often a run saves its state.
pub struct Checkpointing {
    /// A store that is open, and not yet recovered.
    pub store: Store,
    /// The time from the end of one checkpoint to the start of the next.
    pub interval: Duration,
    /// What becomes of the output that followed the checkpoint which a run resumes from.
    pub guarantee: Guarantee,
    /// What the run may do if its plans are not those of that checkpoint.
    pub consent: Consent,
}

pub(crate) struct Supervisor<'s, 'a> {
    pub(crate) signal: &'s Signal,
    pub(crate) merger: &'s Merger<'a>,
    pub(crate) collector: &'s Collector<'a>,
    pub(crate) stop: &'s AtomicBool,
    pub(crate) checkpoints: Option<Checkpointing>,
    /// That of the last checkpoint, but for the plans, which are this run's.
    pub(crate) progress: Progress,
    /// The store has a checkpoint with these plans.
    pub(crate) has_stored_plans: bool,
}

/// What one barrier has saved.
type Saved = (Extent, Vec<SavedState>);

/// Why the supervisor's work ends early.
enum Halt {
    /// Another thread stopped the run.
    Stopped,
    Failed(RunError),
}

impl<E: Into<RunError>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Supervisor<'_, '_> {
    /// Returns when the run is stopped, and tells whether that was on request.
    pub(crate) fn supervise(mut self) -> bool {
        let _stop_on_panic = self.signal.stop_on_panic();
        self.signal.register_supervisor();
        let outcome = self.run();
        let is_interrupted = matches!(outcome, Ok(true));
        match outcome {
            Err(Halt::Failed(error)) => self.signal.fail(error),
            Ok(_) | Err(Halt::Stopped) => self.signal.stop(),
        }
        is_interrupted
    }

    fn run(&mut self) -> Result<bool, Halt> {
        loop {
            let interval = self.checkpoints.as_ref().map(|checkpoints| checkpoints.interval);
            let due = interval.and_then(|interval| Instant::now().checked_add(interval));
            let is_asked_to_stop = || self.stop.load(Ordering::Relaxed);
            self.wait(due, || is_asked_to_stop() || self.merger.is_at_held_end())?;
            let is_last = is_asked_to_stop();

            let epoch = self.merger.pause();
            self.wait(None, || self.merger.has_retired(epoch))?;
            let has_changed = epoch.0 != self.progress.epoch || !self.has_stored_plans;
            let saved = if has_changed && !self.progress.is_final { self.save()? } else { None };
            self.progress.epoch = epoch.0;

            if !is_last && self.merger.is_at_held_end() {
                return self.end(saved).map(|()| false);
            }
            match saved {
                Some(saved) => self.checkpoint(saved, !is_last)?,
                None if is_last => {}
                None => self.merger.resume(),
            }
            if is_last {
                return Ok(true);
            }
        }
    }

    /// Lets the input end. The state to store is from before that, so that a later run can go on
    /// with input that has grown, unless the end has caused output.
    fn end(&mut self, saved: Option<Saved>) -> Result<(), Halt> {
        if self.progress.is_final {
            return Ok(());
        }
        let before = self.collector.writer().output_count();
        self.merger.release_end();
        self.wait(None, || self.merger.has_retired(FINISHED))?;
        self.progress.is_final = self.collector.writer().output_count() > before;
        let unchanged = self.progress.is_final.then(|| (Extent::Changes, Vec::new()));
        saved.or(unchanged).map_or(Ok(()), |saved| self.checkpoint(saved, false))
    }

    /// Has every worker save its state, if there is a store. No epoch may be in flight.
    fn save(&self) -> Result<Option<Saved>, Halt> {
        let Some(checkpoints) = &self.checkpoints else { return Ok(None) };
        let extent = checkpoints.store.next_extent();
        self.signal.saves.request(extent);
        self.signal.wake_all();
        self.wait(None, || self.signal.saves.is_answered())?;
        Ok(Some((extent, self.signal.saves.take())))
    }

    /// Stores `saved`, and commits the output up to it.
    fn checkpoint(&mut self, (extent, pieces): Saved, resumes: bool) -> Result<(), Halt> {
        let store = &mut self.checkpoints.as_mut().expect("state is saved for a store").store;
        self.progress.inputs.extend(self.merger.places());
        // What a lost process was asked for is blank.
        if self.signal.has_failed() {
            return Err(Halt::Stopped);
        }
        let mut writer = self.collector.writer();
        let syncs = writer.prepare(&mut self.progress)?;
        let is_transactional = writer.is_transactional();
        drop(writer);
        if is_transactional {
            self.collector.hold();
        }
        if resumes {
            self.merger.resume();
        }

        // A checkpoint must never be on disk before the output that it takes to be written.
        syncs.into_iter().try_for_each(|sync| sync())?;
        let id = store.stage(extent, &self.progress.to_metadata(), pieces)?;
        self.collector.writer().commit(&Commit { id, bookmarks: &self.progress.bookmarks() })?;
        store.commit()?;
        self.has_stored_plans = true;
        self.collector.release();
        Ok(())
    }

    /// Waits until `is_ready`, or until `deadline`.
    fn wait(&self, deadline: Option<Instant>, is_ready: impl Fn() -> bool) -> Result<(), Halt> {
        loop {
            // A thread does its part before it stops the run, so the flag is read first.
            let is_stopped = self.signal.is_stopped();
            if is_ready() {
                return Ok(());
            } else if is_stopped {
                return Err(Halt::Stopped);
            }
            match deadline.map_or(POLL, |due| due.saturating_duration_since(Instant::now())) {
                Duration::ZERO => return Ok(()),
                left => std::thread::park_timeout(left.min(POLL)),
            }
        }
    }
}
