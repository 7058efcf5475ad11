//! What the windowed aggregates share: stream time, and the rows that it has left behind.

use millrace_columns::Batch;
use millrace_functions::Failure;

use super::Groups;
use crate::dataflow::{Reporter, StreamTime, Timeline};
use crate::render::Site;
use crate::steps::drop_late::lateness;
use crate::{Epoch, RejectCause};

pub(super) struct Closing {
    pub grace_ms: i64,
    pub time: [StreamTime; 1],
    end_closes_windows: bool,
    late: Vec<Failure>,
    reporter: Reporter,
}

impl Closing {
    pub(super) fn new(site: &Site, grace_ms: i64) -> Self {
        let (end_closes_windows, reporter) = (site.end_closes_windows, site.reporter.clone());
        Self { grace_ms, time: Default::default(), end_closes_windows, late: Vec::new(), reporter }
    }

    /// Takes in an epoch's clock.
    pub(super) fn begin(&mut self, epoch: Epoch, clock: &Batch) -> Timeline {
        let timeline = self.time[0].advance(clock);
        if epoch == Epoch::END && self.end_closes_windows {
            self.time[0].now = i64::MAX;
        }
        timeline
    }

    pub(super) fn note_late(&mut self, batch: &Batch, row: usize, now: i64) {
        self.late.push(Failure { row, message: lateness(batch.timestamps[row], now) });
    }

    /// Reports the epoch's late rows, and gives its results.
    pub(super) fn finish(
        &mut self,
        epoch: Epoch,
        groups: &mut Groups,
        batch: &Batch,
        timeline: &Timeline,
    ) -> Result<Batch, String> {
        self.reporter.reject(batch, RejectCause::Late, std::mem::take(&mut self.late));
        let rises = if epoch == Epoch::END { timeline.with_end() } else { timeline.causes(epoch) };
        groups.finish(batch, &rises)
    }
}
