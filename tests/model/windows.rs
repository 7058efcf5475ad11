//! Windowed aggregates: which windows a record reaches, when it is late, and when one closes.

use std::collections::BTreeMap;

use super::operators::{AGGREGATES, group_row};
use super::record::{Cell, Input, Record, one_source};
use super::{Streams, check};

const GRACE: i64 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Emit {
    Changes,
    Final,
}

#[test]
fn tumbling() {
    for emit in [Emit::Changes, Emit::Final] {
        let sql = windowed("TUMBLING (SIZE 10 MILLISECONDS", emit);
        check(Streams, &sql, one_source(), |input| time_windows(input, 10, 10, emit));
    }
}

#[test]
fn hopping() {
    for emit in [Emit::Changes, Emit::Final] {
        let sql = windowed("HOPPING (SIZE 10 MILLISECONDS, ADVANCE BY 4 MILLISECONDS", emit);
        check(Streams, &sql, one_source(), |input| time_windows(input, 10, 4, emit));
    }
}

#[test]
fn session() {
    for emit in [Emit::Changes, Emit::Final] {
        let sql = windowed("SESSION (4 MILLISECONDS", emit);
        check(Streams, &sql, one_source(), |input| sessions(input, 4, emit));
    }
}

fn windowed(window: &str, emit: Emit) -> String {
    let emit = if emit == Emit::Final { "FINAL" } else { "CHANGES" };
    format!(
        "CREATE TABLE out AS SELECT g, {AGGREGATES} FROM l
         WINDOW {window}, GRACE PERIOD {GRACE} MILLISECONDS) GROUP BY g EMIT {emit};"
    )
}

/// The open windows by start, group and end, which is the order in which they close, each with
/// the indexes of its records.
struct Windows<'a> {
    input: &'a Input,
    open: BTreeMap<(i64, Cell, i64), Vec<usize>>,
}

impl Windows<'_> {
    fn row(&self, window @ (start, group, end): (i64, Cell, i64)) -> Record {
        let records: Vec<_> = self.open[&window].iter().map(|&at| &self.input[at].1).collect();
        Record { window: Some((start, end)), ..group_row(group, &records) }
    }

    /// Forgets the windows whose end is at or before `time`, and gives their last rows.
    fn close(&mut self, time: i64) -> Vec<Record> {
        let closing = self.open.keys().filter(|(_, _, end)| *end <= time);
        let rows = closing.map(|&window| self.row(window)).collect();
        self.open.retain(|(_, _, end), _| *end > time);
        rows
    }
}

/// The records that reach the aggregate, each with its index and the stream time that it makes.
fn with_stream_time(input: &Input) -> impl Iterator<Item = (usize, &Record, i64)> {
    let grouped = input.iter().enumerate().filter(|(_, (_, record))| record.g().is_some());
    grouped.scan(0, |now, (index, (_, record))| {
        *now = record.timestamp.max(*now);
        Some((index, record, *now))
    })
}

fn time_windows(input: &Input, size: i64, advance: i64, emit: Emit) -> Vec<Record> {
    let mut windows = Windows { input, open: BTreeMap::new() };
    let (mut changes, mut closed) = (Vec::new(), Vec::new());
    for (index, record, now) in with_stream_time(input) {
        for start in (0..=record.timestamp).filter(|start| start % advance == 0) {
            let end = start + size;
            if record.timestamp < end && now < end + GRACE {
                windows.open.entry((start, record.g(), end)).or_default().push(index);
                changes.push(windows.row((start, record.g(), end)));
            }
        }
        closed.extend(windows.close(now - GRACE));
    }
    if emit == Emit::Final { closed } else { changes }
}

fn sessions(input: &Input, gap: i64, emit: Emit) -> Vec<Record> {
    let mut windows = Windows { input, open: BTreeMap::new() };
    let (mut changes, mut closed) = (Vec::new(), Vec::new());
    for (index, record, now) in with_stream_time(input) {
        let (time, horizon) = (record.timestamp, now - GRACE - gap);
        // A session that is due as a final result takes no more records, or it would come twice.
        let oldest_end = if emit == Emit::Final { horizon + 1 } else { horizon };
        let is_near = |&(start, group, end): &(i64, Cell, i64)| {
            group == record.g() && end >= oldest_end && (start - gap..=end + gap).contains(&time)
        };
        let near: Vec<_> = windows.open.keys().copied().filter(is_near).collect();
        let start = near.iter().map(|session| session.0).fold(time, i64::min);
        let end = near.iter().map(|session| session.2).fold(time, i64::max);
        if end >= oldest_end {
            let mut members = vec![index];
            for session in near {
                // Kafka Streams updates in place a session that is just the record's own instant.
                let tombstone = Record { value: None, ..windows.row(session) };
                changes.extend((start < end).then_some(tombstone));
                members.extend(windows.open.remove(&session).unwrap());
            }
            members.sort();
            windows.open.insert((start, record.g(), end), members);
            changes.push(windows.row((start, record.g(), end)));
        }
        closed.extend(windows.close(oldest_end - 1));
    }
    if emit == Emit::Final { closed } else { changes }
}
