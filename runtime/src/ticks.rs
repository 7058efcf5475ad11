//! Moves stream time without a record, so that windows close while the input is quiet.

use millrace_columns::Batch;

use crate::{Epoch, Input};

/// The ranks that one query's tick takes up in its epoch, and the most queries with their own.
const RANKS: usize = 1 << 12;

/// One worker's way to move one query's stream time. Like an [`Input`], it must advance with the
/// epochs, and dropping it ends its share.
pub struct Ticks(pub(crate) Input);

impl Ticks {
    /// Takes stream time to at least `time` in every step, in an epoch that has no records. One
    /// worker's call is enough. `depth` must be greater than that of the queries that this one
    /// reads, so that it takes in what their ticks release before its own time moves.
    pub fn tick(&mut self, epoch: Epoch, depth: usize, time: i64) {
        let positions = vec![epoch.position(depth.min(RANKS - 1) * RANKS)].into();
        self.0.send(Batch { positions, ..Batch::new(Vec::new(), vec![time]) });
    }

    /// Promises to send no tick before `epoch`.
    pub fn advance(&mut self, epoch: Epoch) {
        self.0.advance(epoch);
    }
}

/// The tick as the step numbered `step` gets it: after what it releases in the steps before.
pub(crate) fn delay_tick(tick: Batch, step: usize) -> Batch {
    let delay = step.min(RANKS - 1) as u64;
    Batch { positions: tick.positions.iter().map(|position| position + delay).collect(), ..tick }
}
