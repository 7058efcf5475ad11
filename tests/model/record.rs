//! The records that the models speak, and random ones.
//!
//! Every source has the columns `k` (its key), `g` and `v`. Each takes few values, so that a short
//! input has many collisions, repeats and ties.

use proptest::option::weighted;
use proptest::prelude::*;
use serde_json::{Value, json};

pub(super) type Cell = Option<i64>;
pub(super) type Row = Vec<Cell>;

#[derive(Clone, PartialEq)]
pub(super) struct Record {
    pub(super) key: Cell,
    /// None for a tombstone.
    pub(super) value: Option<Row>,
    pub(super) timestamp: i64,
    pub(super) window: Option<(i64, i64)>,
}

/// Which of a test's two sources, `l` and `r`, gets a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
}

/// Records for both sources, in order of arrival.
pub(super) type Input = Vec<(Side, Record)>;

impl Record {
    pub(super) fn new(key: Cell, value: Option<Row>, timestamp: i64) -> Self {
        Self { key, value, timestamp, window: None }
    }

    pub(super) fn g(&self) -> Cell {
        self.value.as_ref()?[0]
    }

    pub(super) fn v(&self) -> Cell {
        self.value.as_ref()?[1]
    }

    pub(super) fn to_envelope(&self, side: Side) -> Value {
        let topic = if side == Side::Left { "L" } else { "R" };
        let value = self.value.as_ref().map(|_| json!({"g": self.g(), "v": self.v()}));
        json!({"topic": topic, "key": self.key, "value": value, "timestamp": self.timestamp})
    }

    pub(super) fn from_envelope(envelope: &Value) -> Self {
        let cell = |value: &Value| (!value.is_null()).then(|| value.as_i64().expect("an integer"));
        let window = &envelope["window"];
        Self {
            key: cell(&envelope["key"]),
            value: envelope["value"].as_object().map(|row| row.values().map(cell).collect()),
            timestamp: envelope["timestamp"].as_i64().expect("a timestamp"),
            window: cell(&window["start"]).zip(cell(&window["end"])),
        }
    }
}

/// One line a record keeps a shrunk failure readable.
impl std::fmt::Debug for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let window = self.window.map(|window| format!(" in {window:?}")).unwrap_or_default();
        write!(f, "{}{window} {} @{}", json!(self.key), json!(self.value), self.timestamp)
    }
}

/// Random records for the source `l` alone.
pub(super) fn one_source() -> impl Strategy<Value = Input> {
    input(Just(Side::Left))
}

/// Random records, each for `l` or for `r`.
pub(super) fn two_sources() -> impl Strategy<Value = Input> {
    input(prop_oneof![Just(Side::Left), Just(Side::Right)])
}

/// Time drifts forward, with stragglers, and now and then a jump that closes several windows.
fn input(side: impl Strategy<Value = Side>) -> impl Strategy<Value = Input> {
    let value = weighted(0.85, (weighted(0.9, 0..4_i64), weighted(0.9, -9..10_i64)));
    let advance = prop_oneof![15 => 0..3_i64, 1 => 10..30_i64];
    let delay = prop_oneof![3 => Just(0), 1 => 0..25_i64];
    let parts = (side, weighted(0.95, 0..5_i64), value, advance, delay);
    prop::collection::vec(parts, 0..120).prop_map(|parts| {
        let mut now = 0;
        let records = parts.into_iter().map(|(side, key, value, advance, delay)| {
            now += advance;
            (side, Record::new(key, value.map(|(g, v)| vec![g, v]), (now - delay).max(0)))
        });
        records.collect()
    })
}

/// The records of `input` that go to `side`.
pub(super) fn topic(input: &Input, side: Side) -> Vec<Record> {
    input.iter().filter(|(to, _)| *to == side).map(|(_, record)| record.clone()).collect()
}
