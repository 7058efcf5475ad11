//! What each operator should write, in the plainest code that says it.
//!
//! Each function takes whole topics and gives a whole topic. It keeps every row that it has seen
//! and recomputes each result from them, so it shares no idea with the runtime but the meaning.

use std::collections::BTreeMap;

use super::record::{Cell, Record, Row};

/// The aggregates that [`summarise`] computes, as SQL.
pub(super) const AGGREGATES: &str = "COUNT(*) AS n, SUM(v) AS total, COUNT(v) AS known, \
     MIN(v) AS low, MAX(v) AS high, LATEST_BY_OFFSET(v) AS latest";

/// [`AGGREGATES`] of `records`, which are in order of arrival.
pub(super) fn summarise(records: &[&Record]) -> Row {
    let values: Vec<i64> = records.iter().filter_map(|record| record.v()).collect();
    let (low, high, latest) = (values.iter().min(), values.iter().max(), values.last());
    let counts = [records.len() as i64, values.iter().sum(), values.len() as i64];
    counts.map(Some).into_iter().chain([low, high, latest].map(Option::<&i64>::copied)).collect()
}

/// The row of a group whose records so far are `records`.
pub(super) fn group_row(group: Cell, records: &[&Record]) -> Record {
    let timestamp = records.iter().map(|record| record.timestamp).max().unwrap();
    Record::new(group, Some(summarise(records)), timestamp)
}

/// `WHERE` on a stream.
pub(super) fn filter_stream(stream: &[Record], passes: impl Fn(&Row) -> bool) -> Vec<Record> {
    stream.iter().filter(|record| record.value.as_ref().is_some_and(&passes)).cloned().collect()
}

/// `WHERE` on a table, and `HAVING`.
pub(super) fn filter_table(table: &[Record], passes: impl Fn(&Row) -> bool) -> Vec<Record> {
    let mut passing = BTreeMap::new();
    let mut output = Vec::new();
    for record in table {
        let value = record.value.clone().filter(&passes);
        let passed = passing.insert((record.key, record.window), value.is_some()) == Some(true);
        if passed || value.is_some() {
            output.push(Record { value, ..record.clone() });
        }
    }
    output
}

/// A `SELECT` of the key and of `columns`, which are indexes into the value.
pub(super) fn select(records: &[Record], columns: &[usize]) -> Vec<Record> {
    let narrow = |row: &Row| columns.iter().map(|&column| row[column]).collect();
    let narrowed = |record: &Record| Record { value: record.value.as_ref().map(narrow), ..*record };
    records.iter().map(narrowed).collect()
}

/// `SELECT g, AGGREGATES FROM stream GROUP BY g`.
pub(super) fn aggregate_stream(stream: &[Record]) -> Vec<Record> {
    let grouped = stream.iter().enumerate().filter(|(_, record)| record.g().is_some());
    let row = |(index, record): (usize, &Record)| {
        let group: Vec<_> = stream[..=index].iter().filter(|seen| seen.g() == record.g()).collect();
        group_row(record.g(), &group)
    };
    grouped.map(row).collect()
}

/// `SELECT g, COUNT(*), SUM(v) FROM table GROUP BY g`.
pub(super) fn aggregate_table(table: &[Record]) -> Vec<Record> {
    let mut rows = Table::default();
    let mut newest = BTreeMap::new();
    let mut output = Vec::new();
    for record in table.iter().filter(|record| record.key.is_some()) {
        let old = rows.apply(record);
        let mut groups = vec![old.and_then(|old| old.g()), record.g()];
        groups.dedup();
        for group in groups.into_iter().filter(Option::is_some) {
            let members: Vec<_> = rows.0.values().filter(|row| row.g() == group).collect();
            let timestamp = newest.entry(group).or_insert(0);
            *timestamp = record.timestamp.max(*timestamp);
            output.push(Record::new(group, Some(summarise(&members)[..2].to_vec()), *timestamp));
        }
    }
    output
}

/// The latest record of each key that has a row.
#[derive(Clone, Debug, Default)]
pub(super) struct Table(pub(super) BTreeMap<Cell, Record>);

impl Table {
    /// Applies an upsert, and gives the record that it replaces.
    pub(super) fn apply(&mut self, record: &Record) -> Option<Record> {
        match record.value {
            Some(_) => self.0.insert(record.key, record.clone()),
            None => self.0.remove(&record.key),
        }
    }

    /// A NULL key matches nothing.
    pub(super) fn get(&self, key: Cell) -> Option<&Record> {
        key.and_then(|_| self.0.get(&key))
    }
}
