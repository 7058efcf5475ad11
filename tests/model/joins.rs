//! The four joins. Each selects the key, and then the `v` of each side.

use super::operators::Table;
use super::record::{Input, Record, Row, Side, two_sources};
use super::{StreamAndTable, Streams, Tables, check};

/// A kind of join, and whether it pads unmatched left rows and unmatched right rows.
#[derive(Clone, Copy)]
pub(super) struct Kind(&'static str, [bool; 2]);

pub(super) const INNER: Kind = Kind("INNER", [false, false]);
const LEFT: Kind = Kind("LEFT", [true, false]);
const RIGHT: Kind = Kind("RIGHT", [false, true]);
const FULL: Kind = Kind("FULL OUTER", [true, true]);

const BEFORE: i64 = 3;
const AFTER: i64 = 5;
const GRACE: i64 = 4;

#[test]
fn stream_with_table() {
    for kind in [INNER, LEFT] {
        let sql = kind.sql("STREAM", "ON l.k = r.k");
        check(StreamAndTable, &sql, two_sources(), |input| lookup_join(input, kind));
    }
}

#[test]
fn stream_with_stream_under_grace() {
    let within = format!("WITHIN ({BEFORE} MILLISECONDS, {AFTER} MILLISECONDS)");
    for kind in [INNER, LEFT, RIGHT, FULL] {
        let sql =
            kind.sql("STREAM", &format!("{within} GRACE PERIOD {GRACE} MILLISECONDS ON l.k = r.k"));
        check(Streams, &sql, two_sources(), |input| window_join(input, kind, Some(GRACE)));
    }
}

#[test]
fn stream_with_stream_without_grace() {
    let clause = format!("WITHIN ({BEFORE} MILLISECONDS, {AFTER} MILLISECONDS) ON l.k = r.k");
    let sql = FULL.sql("STREAM", &clause);
    check(Streams, &sql, two_sources(), |input| window_join(input, FULL, None));
}

#[test]
fn table_with_table() {
    for kind in [INNER, LEFT, RIGHT, FULL] {
        let sql = kind.sql("TABLE", "ON l.k = r.k");
        check(Tables, &sql, two_sources(), |input| table_join(input, kind));
    }
}

#[test]
fn on_a_foreign_key() {
    for kind in [INNER, LEFT] {
        let sql = kind.sql("TABLE", "ON l.g = r.k");
        check(Tables, &sql, two_sources(), |input| foreign_key_join(input, kind));
    }
}

impl Kind {
    fn sql(self, sink: &str, clause: &str) -> String {
        let Self(name, pads) = self;
        let key = match pads {
            [true, true] => "ROWKEY",
            [false, true] => "r.k",
            [_, false] => "l.k",
        };
        format!("CREATE {sink} out AS SELECT {key}, l.v, r.v FROM l {name} JOIN r {clause};")
    }

    /// The joined row, if this kind of join has one for these sides.
    fn row(self, left: Option<&Record>, right: Option<&Record>) -> Option<Row> {
        let exists = match (left, right) {
            (Some(_), Some(_)) => true,
            (Some(_), None) => self.1[0],
            (None, Some(_)) => self.1[1],
            (None, None) => false,
        };
        exists.then(|| vec![left.and_then(Record::v), right.and_then(Record::v)])
    }

    /// The record for `own`, which came to `side`, and its match.
    fn pair(self, side: Side, own: &Record, other: Option<&Record>) -> Option<Record> {
        let row = match side {
            Side::Left => self.row(Some(own), other),
            Side::Right => self.row(other, Some(own)),
        };
        Some(Record::new(own.key, Some(row?), later(own, other)))
    }
}

fn later(record: &Record, other: Option<&Record>) -> i64 {
    other.map_or(0, |other| other.timestamp).max(record.timestamp)
}

fn lookup_join(input: &Input, kind: Kind) -> Vec<Record> {
    let mut table = Table::default();
    let mut output = Vec::new();
    for (side, record) in input {
        if *side == Side::Right {
            table.apply(record);
        } else if record.value.is_some() {
            let joined = kind.pair(Side::Left, record, table.get(record.key));
            output.extend(joined.map(|joined| Record { timestamp: record.timestamp, ..joined }));
        }
    }
    output
}

fn window_join(input: &Input, kind: Kind, grace: Option<i64>) -> Vec<Record> {
    let arrivals: Vec<_> = input.iter().filter(|(_, record)| record.value.is_some()).collect();
    let deadline = |side: Side, record: &Record| {
        let reach = if side == Side::Left { AFTER } else { BEFORE };
        grace.map(|grace| record.timestamp + reach + grace)
    };
    let mut unmatched: Vec<&(Side, Record)> = Vec::new();
    let (mut now, mut output) = (0, Vec::new());
    for (index, arrival @ (side, record)) in arrivals.iter().copied().enumerate() {
        if record.key.is_none() {
            // It can match nothing, so it neither waits nor moves stream time.
            output.extend(kind.pair(*side, record, None));
            continue;
        }
        now = record.timestamp.max(now);
        unmatched.sort_by_key(|(side, record)| (record.timestamp, *side == Side::Left, record.key));
        let expired =
            unmatched.extract_if(.., |(side, record)| deadline(*side, record) < Some(now));
        output.extend(expired.filter_map(|(side, record)| kind.pair(*side, record, None)));

        let others = arrivals[..index].iter().copied().filter(|(other, _)| other != side);
        let others = others.filter(|(_, other)| other.key.is_some());
        let newest = others.clone().map(|(_, other)| other.timestamp).max().unwrap_or(0);
        let oldest_kept = grace.map_or(0, |grace| newest - BEFORE - AFTER - grace);
        let is_match = |(_, other): &&(Side, Record)| {
            let (left, right) = if *side == Side::Left { (record, other) } else { (other, record) };
            let is_close = (-BEFORE..=AFTER).contains(&(right.timestamp - left.timestamp));
            left.key == right.key && is_close && other.timestamp >= oldest_kept
        };
        let mut matches: Vec<_> = others.filter(is_match).collect();
        matches.sort_by_key(|(_, other)| other.timestamp);
        unmatched.retain(|waiting| !matches.iter().any(|other| std::ptr::eq(*other, *waiting)));
        output
            .extend(matches.iter().filter_map(|(_, other)| kind.pair(*side, record, Some(other))));
        if matches.is_empty() && deadline(*side, record) < Some(now) {
            output.extend(kind.pair(*side, record, None));
        } else if matches.is_empty() {
            unmatched.push(arrival);
        }
    }
    output
}

pub(super) fn table_join(input: &Input, kind: Kind) -> Vec<Record> {
    let mut tables = [Table::default(), Table::default()];
    let mut output = Vec::new();
    for (side, record) in input.iter().filter(|(_, record)| record.key.is_some()) {
        let joined =
            |[left, right]: &[Table; 2]| kind.row(left.get(record.key), right.get(record.key));
        let old = joined(&tables);
        let changed = tables[*side as usize].apply(record).is_some() || record.value.is_some();
        let new = joined(&tables);
        if changed && (old.is_some() || new.is_some()) {
            let other = tables[1 - *side as usize].get(record.key);
            output.push(Record::new(record.key, new, later(record, other)));
        }
    }
    output
}

fn foreign_key_join(input: &Input, kind: Kind) -> Vec<Record> {
    let (mut left, mut right) = (Table::default(), Table::default());
    let mut output = Vec::new();
    let joined = |row: &Record, right: &Table| kind.row(Some(row), right.get(row.g()));
    for (side, record) in input.iter().filter(|(_, record)| record.key.is_some()) {
        if *side == Side::Left && record.value.is_none() {
            left.apply(record);
            output.push(record.clone());
        } else if *side == Side::Left {
            let old = left.apply(record).filter(|old| joined(old, &right).is_some());
            let new = joined(record, &right);
            // A row that loses its match is stamped with the match that it had.
            if let Some(row) = new.as_ref().map(|_| record).or(old.as_ref()) {
                output.push(Record::new(record.key, new, later(record, right.get(row.g()))));
            }
        } else if right.apply(record).is_some() || record.value.is_some() {
            for row in left.0.values().filter(|row| row.g() == record.key) {
                output.push(Record::new(row.key, joined(row, &right), later(record, Some(row))));
            }
        }
    }
    output
}
