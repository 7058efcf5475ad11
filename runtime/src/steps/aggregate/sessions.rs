//! Session windows. A row joins all the sessions of its key that lie within the gap.

use millrace_columns::Batch;
use millrace_columns::stored::Checked;
use smallvec::SmallVec;

use super::{Closing, Groups};
use crate::Epoch;
use crate::dataflow::{Operator, StreamTime, Timeline};
use crate::state::{Keyed, Record, Records, StateLog, Timer, Timers};
use crate::steps::Change;

pub(super) struct Sessions {
    groups: Groups,
    closing: Closing,
    gap_ms: i64,
    /// How long after its end a session closes.
    lifetime_ms: i64,
    keys: Keyed<KeySessions>,
    timers: Timers,
}

#[derive(Default)]
struct KeySessions {
    /// In order of end.
    slots: SmallVec<[u32; 4]>,
    timer: Timer,
}

impl Sessions {
    pub(super) fn new(groups: Groups, closing: Closing, gap_ms: i64) -> Self {
        // A final result is written when stream time reaches this. Otherwise a session stays open
        // to late rows until stream time has passed it.
        let lifetime_ms = gap_ms.saturating_add(closing.grace_ms);
        let lifetime_ms = lifetime_ms.saturating_add(i64::from(!groups.reports_on_close()));
        let (keys, timers) = Default::default();
        Self { groups, closing, gap_ms, lifetime_ms, keys, timers }
    }

    fn add(&mut self, batch: &Batch, row: usize, key: &[u8], now: i64) {
        let Self { groups, gap_ms, lifetime_ms, .. } = self;
        let timestamp = batch.timestamps[row];
        let is_open = |end: i64| end.saturating_add(*lifetime_ms) > now;
        let sessions = self.keys.update(key, KeySessions::default);
        let slots = &mut sessions.slots;

        // The open sessions are more than a gap apart, so those that the row joins are neighbours.
        let first = slots.partition_point(|&slot| {
            let [_, end] = groups.bounds(slot);
            !is_open(end) || end.saturating_add(*gap_ms) < timestamp
        });
        let is_near = |&&slot: &&u32| groups.bounds(slot)[0] <= timestamp.saturating_add(*gap_ms);
        let joined = first..first + slots[first..].iter().take_while(is_near).count();
        let bounds = slots[joined.clone()].iter().fold([timestamp; 2], |[start, end], &slot| {
            [start.min(groups.bounds(slot)[0]), end.max(groups.bounds(slot)[1])]
        });
        if !is_open(bounds[1]) {
            if slots.is_empty() {
                self.keys.remove(key);
            }
            return self.closing.note_late(batch, row, now);
        }

        if joined.is_empty() {
            slots.insert(first, groups.create(bounds));
        } else if bounds != [timestamp; 2] {
            for (branch, &slot) in slots[joined.clone()].iter().enumerate() {
                groups.withdraw(slot, row, Some(branch as i64));
            }
            let kept = slots[first];
            for slot in slots.drain(first + 1..joined.end) {
                groups.merge(kept, slot);
                groups.release(slot);
            }
            groups.set_bounds(kept, bounds);
        }
        let change = Change { old: None, new: Some(row) };
        groups.update(slots[first], batch, row, change, Some(joined.len() as i64));
        self.timers.schedule(&mut sessions.timer, key, bounds[1].saturating_add(*lifetime_ms));
    }

    /// Closes the sessions that stream time has passed.
    fn close(&mut self, timeline: &Timeline) {
        let now = self.closing.time[0].now;
        while let Some((time, key)) = self.timers.pop(now) {
            if !self.keys.get_mut(&key).is_some_and(|sessions| sessions.timer.fire(time)) {
                continue;
            }
            let sessions = self.keys.update(&key, KeySessions::default);
            let due =
                |groups: &Groups, slot| groups.bounds(slot)[1].saturating_add(self.lifetime_ms);
            let closed = sessions.slots.partition_point(|&slot| due(&self.groups, slot) <= now);
            for slot in sessions.slots.drain(..closed) {
                self.groups.close(slot, &key, timeline.reached(due(&self.groups, slot)));
            }
            match sessions.slots.first() {
                Some(&slot) => {
                    self.timers.schedule(&mut sessions.timer, &key, due(&self.groups, slot))
                }
                None => _ = self.keys.remove(&key),
            }
        }
    }
}

impl Operator for Sessions {
    fn process(&mut self, epoch: Epoch, inputs: Vec<Batch>) -> Result<Batch, String> {
        let (batch, timeline) = (&inputs[0], self.closing.begin(epoch, &inputs[1]));
        let keys = self.groups.keys(batch);
        for (row, now) in timeline.times(batch).enumerate() {
            self.add(batch, row, keys.get(row), now);
        }
        self.groups.settle(batch);
        self.close(&timeline);
        self.closing.finish(epoch, &mut self.groups, batch, &timeline)
    }

    fn save(&mut self, log: &mut StateLog) {
        StreamTime::save(&self.closing.time, log);
        self.keys.save(log, |log, key, sessions| {
            let slots = sessions.into_iter().flat_map(|sessions| &sessions.slots);
            log.keyed(key, |out| slots.for_each(|&slot| self.groups.save(slot, out)));
        });
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        for record in records {
            let (key, mut body) = match record {
                Record::Keyed { key, body } => (key, body),
                Record::Shared(bytes) => {
                    StreamTime::load(&mut self.closing.time, bytes)?;
                    continue;
                }
            };
            let replaced = self.keys.remove(key).unwrap_or_default();
            replaced.slots.into_iter().for_each(|slot| self.groups.release(slot));
            while !body.is_empty() {
                let slot = self.groups.create([0; 2]);
                self.groups.load(slot, key, &mut body)?;
                let sessions = self.keys.update(key, KeySessions::default);
                sessions.slots.push(slot);
                let due = self.groups.bounds(slot)[1].saturating_add(self.lifetime_ms);
                self.timers.schedule(&mut sessions.timer, key, due);
            }
        }
        self.groups.finish_loading();
        Ok(())
    }
}
