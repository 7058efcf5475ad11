//! When to look at a key again. A key whose deadline moves later keeps the timer that it has, and
//! sets another when that one fires, so most rows never touch the heap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Key;

#[derive(Default)]
pub(crate) struct Timers(BinaryHeap<Reverse<(i64, Key)>>);

/// The time of a key's one timer that counts. The key's state holds it.
#[derive(Default)]
pub(crate) struct Timer(Option<i64>);

impl Timers {
    /// Makes sure that `key` comes up no later than `time`.
    pub(crate) fn schedule(&mut self, timer: &mut Timer, key: &[u8], time: i64) {
        if timer.0.is_none_or(|set| time < set) {
            timer.0 = Some(time);
            self.0.push(Reverse((time, Key::from_slice(key))));
        }
    }

    /// The next timer that is due at `now`, and its key. See [`Timer::fire`].
    pub(crate) fn pop(&mut self, now: i64) -> Option<(i64, Key)> {
        self.0.peek().filter(|Reverse((time, _))| *time <= now)?;
        self.0.pop().map(|Reverse(due)| due)
    }
}

impl Timer {
    /// True, once, if `time` is that of this timer and not of one that it replaced.
    pub(crate) fn fire(&mut self, time: i64) -> bool {
        self.0.take_if(|set| *set == time).is_some()
    }
}
