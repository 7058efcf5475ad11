//! Tumbling and hopping windows. Each has its own table of keys, and is dropped whole.

use std::collections::BTreeMap;

use millrace_columns::Batch;
use millrace_columns::stored::Checked;

use super::Closing;
use super::groups::{Bounds, Groups};
use crate::Epoch;
use crate::dataflow::{Operator, StreamTime};
use crate::state::{Keyed, Record, Records, StateLog};
use crate::steps::Change;

pub(super) struct Windows {
    groups: Groups,
    closing: Closing,
    size_ms: i64,
    advance_ms: i64,
    /// The slot of each key, by the window's start.
    open: BTreeMap<i64, Keyed<u32>>,
}

impl Windows {
    pub(super) fn new(groups: Groups, closing: Closing, size_ms: i64, advance_ms: i64) -> Self {
        Self { groups, closing, size_ms, advance_ms, open: BTreeMap::new() }
    }

    fn bounds(&self, start: i64) -> Bounds {
        [start, start.saturating_add(self.size_ms)]
    }

    fn closes_at(&self, start: i64) -> i64 {
        self.bounds(start)[1].saturating_add(self.closing.grace_ms)
    }

    /// The start of the first window that holds `timestamp`.
    fn first_start(&self, timestamp: i64) -> i64 {
        (timestamp.max(0) - (self.size_ms - self.advance_ms)).max(0) / self.advance_ms
            * self.advance_ms
    }

    /// Closes the windows that stream time has passed. `rise` says when it reached a given time.
    fn close(&mut self, rise: impl Fn(i64) -> usize) {
        while let Some(due) = self.open.first_key_value().map(|(&start, _)| self.closes_at(start))
            && due <= self.closing.time[0].now
            && let Some((_, window)) = self.open.pop_first()
        {
            let rise = rise(due);
            window.iter().for_each(|(key, &slot)| self.groups.close(slot, key, rise));
        }
    }
}

impl Operator for Windows {
    fn process(&mut self, epoch: Epoch, inputs: Vec<Batch>) -> Result<Batch, String> {
        let (batch, timeline) = (&inputs[0], self.closing.begin(epoch, &inputs[1]));
        let keys = self.groups.keys(batch);
        let overlaps = self.advance_ms < self.size_ms;
        // In most epochs no window of any row closes, and stream time at each row is of no account.
        let is_open =
            |&time: &i64| self.closes_at(self.first_start(time)) > self.closing.time[0].now;
        let is_timely =
            batch.timestamps.iter().min().is_none_or(|time| *time >= 0 && is_open(time));
        let mut times = (!is_timely).then(|| timeline.times(batch));
        for (row, &timestamp) in batch.timestamps.iter().enumerate() {
            let now = times.as_mut().and_then(Iterator::next).unwrap_or(i64::MIN);
            let (mut next, mut taken) = (Some(self.first_start(timestamp)), 0);
            while let Some(start) = next.filter(|&start| start <= timestamp) {
                next = start.checked_add(self.advance_ms);
                if self.closes_at(start) > now {
                    let bounds = self.bounds(start);
                    let window = self.open.entry(start).or_default();
                    let slot = *window.update(keys.get(row), || self.groups.create(bounds));
                    let change = Change { old: None, new: Some(row) };
                    self.groups.update(slot, batch, row, change, overlaps.then_some(taken));
                    taken += 1;
                }
            }
            if taken == 0 {
                self.closing.note_late(batch, row, now);
            }
            self.groups.check_size()?;
        }
        self.groups.settle(batch);
        // A closed window takes no more rows, so closing can wait until the epoch's are in.
        self.close(|time| timeline.reached(time));
        self.closing.finish(epoch, &mut self.groups, batch, &timeline)
    }

    fn save(&mut self, log: &mut StateLog) {
        StreamTime::save(&self.closing.time, log);
        for window in self.open.values_mut() {
            window.save(log, |log, key, slot| {
                slot.inspect(|&&slot| log.keyed(key, |out| self.groups.save(slot, out)));
            });
        }
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        for record in records {
            match record {
                // The windows that have closed since an earlier save leave no other record.
                Record::Shared(bytes) => {
                    StreamTime::load(&mut self.closing.time, bytes)?;
                    self.close(|_| 0);
                    self.groups.finish_loading();
                }
                Record::Keyed { key, mut body } => {
                    let bounds = Groups::saved_bounds(body)?;
                    let window = self.open.entry(bounds[0]).or_default();
                    let slot = *window.update(key, || self.groups.create(bounds));
                    self.groups.load(slot, key, &mut body)?;
                }
            }
        }
        Ok(())
    }
}
