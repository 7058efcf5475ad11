//! The rows of an outer stream join that have no match yet. Each is padded with NULL once its
//! window and the grace have passed, unless a match cancels it first.

use std::collections::BTreeSet;

use arrow_schema::DataType;
use millrace_columns::packed::{read_int, unpack, write_bytes, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_columns::{Batch, Flags};

use super::{LEFT, Layout, Matches, NO_ROW, RIGHT, Side};
use crate::dataflow::Timeline;
use crate::render::Edge;
use crate::state::{Key, Keyed, StateLog};
use crate::steps::Order;

pub(super) struct Unmatched {
    sides: [Waiting; 2],
}

struct Waiting {
    /// How long after its timestamp a row may still be matched.
    wait_ms: i64,
    /// The rows of each join key and timestamp, packed one after the other, in order of arrival.
    rows: Keyed<Vec<Vec<u8>>>,
    /// The keys of `rows`, by timestamp.
    timers: BTreeSet<(i64, Key)>,
    types: Vec<DataType>,
    /// By join key.
    order: Order,
}

/// A timestamp, then a join key.
fn timed_key(timestamp: i64, key: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(9 + key.len());
    write_int(timestamp, &mut bytes);
    bytes.extend_from_slice(key);
    bytes
}

impl Unmatched {
    pub(super) fn new(edges: [&Edge; 2], sides: &[Side; 2], waits: [i64; 2]) -> Self {
        let waiting = |side: usize| Waiting {
            wait_ms: waits[side],
            rows: Keyed::default(),
            timers: BTreeSet::new(),
            types: sides[side].types.clone(),
            order: Order::ascending(edges[side].columns(), &sides[side].key),
        };
        Self { sides: [RIGHT, LEFT].map(waiting) }
    }

    /// True if a row with this timestamp is not yet due at stream time `now`.
    pub(super) fn can_wait(&self, side: usize, timestamp: i64, now: i64) -> bool {
        self.sides[side].due(timestamp) > now
    }

    pub(super) fn hold(
        &mut self,
        side: usize,
        key: &[u8],
        timestamp: i64,
        row: impl FnOnce(&mut Vec<u8>),
    ) {
        let mut packed = Vec::new();
        row(&mut packed);
        self.sides[side].rows.update(&timed_key(timestamp, key), Vec::new).push(packed);
        self.sides[side].timers.insert((timestamp, Key::from_slice(key)));
    }

    /// Forgets the rows that were matched, unless they were already due earlier in this epoch.
    pub(super) fn cancel(&mut self, side: usize, key: &[u8], timestamp: i64, now: i64) {
        if self.can_wait(side, timestamp, now) {
            self.sides[side].remove(timestamp, key);
        }
    }

    /// The padded rows that are due at stream time `now`. Those that one rise releases come by
    /// timestamp, side and key, before the results of the row that is the rise.
    pub(super) fn release(
        &mut self,
        now: i64,
        timeline: &Timeline,
        rises: &Batch,
        layout: &Layout,
    ) -> Batch {
        let due = self.sides.each_mut().map(|side| side.take_due(now));
        let columns = [RIGHT, LEFT].map(|side| {
            unpack(&self.sides[side].types, due[side].iter().map(|(.., row)| &row[..]))
        });
        let mut matches = Matches::default();
        for (side, waiting) in self.sides.iter().enumerate() {
            let order = waiting.order.keys(&columns[side]);
            for (row, &(timestamp, arrival, _)) in due[side].iter().enumerate() {
                matches.pair(side, row as u32, NO_ROW);
                let rise = timeline.reached(waiting.due(timestamp));
                matches.effects.push_sorted(rise, timestamp, Flags::NONE, |path| {
                    write_int(-1, path);
                    write_int(timestamp, path);
                    write_int(side as i64, path);
                    order.write(row, path);
                    write_int(arrival, path);
                });
            }
        }
        matches.finish(layout, [&columns[RIGHT], &columns[LEFT]], rises)
    }

    pub(super) fn save(&mut self, log: &mut StateLog) {
        for (side, waiting) in (0..).zip(&mut self.sides) {
            waiting.rows.save(log, |log, mut key, rows| {
                let timestamp = read_int(&mut key).unwrap_or(0);
                log.keyed(key, |out| {
                    write_int(side, out);
                    write_int(timestamp, out);
                    rows.into_iter().flatten().for_each(|row| write_bytes(row, out));
                });
            });
        }
    }

    pub(super) fn load(&mut self, key: &[u8], mut body: &[u8]) -> Checked<()> {
        let [side, timestamp] = stored::ints(&mut body)?;
        stored::require(matches!(side, 0 | 1), "a join has no such side")?;
        let side = side as usize;
        self.sides[side].remove(timestamp, key);
        while !body.is_empty() {
            let row = stored::row(&self.sides[side].types, stored::string(&mut body)?)?;
            self.hold(side, key, timestamp, |out| out.extend_from_slice(row));
        }
        Ok(())
    }
}

impl Waiting {
    /// The stream time at which a row with this timestamp is padded.
    fn due(&self, timestamp: i64) -> i64 {
        timestamp.saturating_add(self.wait_ms).saturating_add(1)
    }

    fn remove(&mut self, timestamp: i64, key: &[u8]) -> Vec<Vec<u8>> {
        self.timers.remove(&(timestamp, Key::from_slice(key)));
        self.rows.remove(&timed_key(timestamp, key)).unwrap_or_default()
    }

    /// Each due row, with its timestamp and its number among the rows of that time and key.
    fn take_due(&mut self, now: i64) -> Vec<(i64, i64, Vec<u8>)> {
        let mut due = Vec::new();
        while let Some((timestamp, key)) = self.timers.first().cloned()
            && self.due(timestamp) <= now
        {
            let rows = (0..).zip(self.remove(timestamp, &key));
            due.extend(rows.map(|(arrival, row)| (timestamp, arrival, row)));
        }
        due
    }
}
