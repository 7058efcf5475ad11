//! Stream time: the greatest timestamp that has reached a step, on any worker.
//!
//! Taken after the exchange, it would make what is late depend on the number of workers. So the
//! rows at which it may rise are broadcast before the exchange, without their columns, and every
//! worker replays them beside its own rows.

use millrace_columns::Batch;
use millrace_columns::packed::write_int;
use millrace_columns::stored::{self, Checked};

use super::{Batches, Inlet, Route, map, prefix_paths};
use crate::Epoch;
use crate::state::{Record, Records, StateLog};

/// An inlet that brings every worker the rises of `batches`, for [`StreamTime::advance`].
pub(crate) fn clock<'s>(batches: &Batches<'s>) -> Inlet<'s> {
    let batches = map(batches.clone(), "stream time", |batch| rises(&batch, i64::MIN));
    Inlet { batches, route: Route::Broadcast, empty: Batch::default() }
}

/// The rows of `batch` whose timestamp is greater than `now` and all before them.
fn rises(batch: &Batch, mut now: i64) -> Batch {
    let bare = batch.with_columns(Vec::new());
    let in_order = batch.timestamps.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
    if in_order && batch.timestamps.first().is_some_and(|&first| first > now) {
        return bare;
    }
    bare.retain(|row| {
        let rises = batch.timestamps[row] > now;
        now = now.max(batch.timestamps[row]);
        rises
    })
}

/// A step's stream time between epochs.
#[derive(Clone, Copy)]
pub(crate) struct StreamTime {
    pub now: i64,
}

impl Default for StreamTime {
    fn default() -> Self {
        Self { now: i64::MIN }
    }
}

impl StreamTime {
    /// Takes in an epoch's batch from a [`clock`].
    pub(crate) fn advance(&mut self, clock: &Batch) -> Timeline {
        let timeline = Timeline { before: self.now, rises: rises(clock, self.now) };
        self.now = timeline.rises.timestamps.last().copied().unwrap_or(self.now);
        timeline
    }

    pub(crate) fn save(clocks: &[Self], log: &mut StateLog) {
        log.shared(|out| clocks.iter().for_each(|clock| write_int(clock.now, out)));
    }

    pub(crate) fn load(clocks: &mut [Self], mut bytes: &[u8]) -> Checked<()> {
        for clock in clocks {
            clock.now = stored::int(&mut bytes)?;
        }
        Ok(())
    }

    /// Loads a step whose only state is `clocks`.
    pub(crate) fn load_last(clocks: &mut [Self], records: &mut Records) -> Checked<()> {
        match records.last() {
            Some(Record::Shared(bytes)) => Self::load(clocks, bytes),
            _ => Ok(()),
        }
    }
}

/// How stream time rose during one epoch.
pub(crate) struct Timeline {
    before: i64,
    /// The rows at which it rose, each to its own timestamp.
    pub rises: Batch,
}

impl Timeline {
    /// Stream time just before each row of `batch`.
    pub(crate) fn times<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = i64> + 'a {
        let (mut now, mut next) = (self.before, 0);
        (0..batch.len()).map(move |row| {
            while next < self.rises.len() && self.rises.compare_order(next, batch, row).is_lt() {
                now = self.rises.timestamps[next];
                next += 1;
            }
            now
        })
    }

    /// The rise at which stream time reached `time`, or the one past the last if it did not.
    pub(crate) fn reached(&self, time: i64) -> usize {
        self.rises.timestamps.partition_point(|&rise| rise < time)
    }

    /// The causes that [`Self::reached`] refers to. Without a rise nothing falls due, unless it was
    /// overdue in the state that was loaded, and then the start of `epoch` stands in.
    pub(crate) fn causes(&self, epoch: Epoch) -> Batch {
        if self.rises.is_empty() { epoch.moment() } else { self.rises.clone() }
    }

    /// The causes that [`Self::reached`] refers to in the last epoch: the rises, then the end of
    /// the input. The end comes after every row if the rows' paths are prefixed with 0.
    pub(crate) fn with_end(&self) -> Batch {
        Batch::concat(vec![
            prefix_paths(self.rises.clone(), 0),
            prefix_paths(Epoch::END.moment(), 1),
        ])
    }
}
