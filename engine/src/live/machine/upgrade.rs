//! Gives a running query a new plan, and with it the state that the plans' comparison promises.
//!
//! All of it happens within one journal entry, so a crash leaves the old query or the new one.

use std::collections::BTreeMap;

use millrace_columns::Batch;
use millrace_connectors::Record;
use millrace_plans::upgrade::{Upgrade, Verdict, Version};
use millrace_plans::{Plan, Query, Source, SourceKind};
use millrace_runtime::{MAX_EPOCH_RECORDS, migrate};

use super::{Machine, Standing};
use crate::live::dataflow::source_names;
use crate::live::feed::{SLICE_RECORDS, read_slice};
use crate::live::log::{Cursor, Frame};
use crate::live::{Error, QueryState};

/// What a replacement leaves until all of a command's queries are in place.
pub(super) enum Sequel {
    /// The query writes these rows.
    Correct(String, Vec<Batch>),
    Rebuild(String),
}

/// The latest record of each key, but for the keys that are deleted.
type Table = BTreeMap<Option<Vec<u8>>, Record>;

impl Machine {
    /// Replaces a query that has a dataflow. The validator has seen to the user's consent.
    pub(super) fn replace(&mut self, plan: &Plan, query: &Query) -> Result<Sequel, Error> {
        let (id, running) = (query.id.clone(), &self.queries[&query.id]);
        let read = running.prepared.iter().flat_map(|prepared| &prepared.sources);
        let used = Vec::from_iter(read.map(|it| &it.reader.source).chain(&running.sink));
        let old =
            Version::new(&running.query, |name| used.iter().copied().find(|it| it.name == name));
        let new = Version::new(query, |name| self.session.catalog().source(name));
        let standing =
            Standing { lineage: self.upgraded_lineage(query), ..running.standing.clone() };
        let state = self.save_and_stop(&id);
        self.install(plan, query, standing);
        let migrated = match Upgrade::new(&old, &new) {
            Ok(upgrade) if upgrade.verdict == Verdict::Rebuilt => return Ok(Sequel::Rebuild(id)),
            Ok(upgrade) => migrate(&upgrade, &old, &new, state),
            Err(error) => Err(error.to_string()),
        };
        match migrated {
            Ok(migrated) => {
                self.relaunch(&id, migrated.state)?;
                Ok(Sequel::Correct(id, migrated.corrections))
            }
            Err(cause) => {
                self.fail(&id, cause);
                Ok(Sequel::Correct(id, Vec::new()))
            }
        }
    }

    pub(super) fn conclude(&mut self, sequel: Sequel) -> Result<(), Error> {
        let (id, rows) = match sequel {
            Sequel::Rebuild(id) => return self.rebuild(&id),
            Sequel::Correct(id, rows) => (id, rows),
        };
        let Some(sink) = self.queries[&id].sink.clone().filter(|_| !rows.is_empty()) else {
            return Ok(());
        };
        let codec = self.shared.reader(&sink)?.codec.clone();
        match rows.iter().flat_map(|rows| codec.encode(rows)).collect() {
            Ok(records) => self.write_all(&id, &sink, records),
            Err(cause) => {
                self.fail(&id, cause);
                Ok(())
            }
        }
    }

    /// Computes a query's state anew from the start of its sources, up to where it had come. A
    /// stream has had the results of those records. A table is given the rows that differ.
    pub(super) fn rebuild(&mut self, id: &str) -> Result<(), Error> {
        let Some(sink) = self.queries.get(id).and_then(|query| query.sink.clone()) else {
            return Ok(());
        };
        let (names, catalog) = (source_names(&self.queries[id].query), self.session.catalog());
        let standing = &self.queries[id].standing;
        let is_behind = matches!(standing.state, QueryState::CatchingUp | QueryState::Paused);
        let (mut cursors, mut last) = (Vec::new(), self.epoch);
        for source in names.iter().filter_map(|name| catalog.source(name)) {
            let topic = self.shared.log.topic(&source.topic)?;
            if let Some(&place) = standing.places.get(&source.name).filter(|_| is_behind) {
                last = topic.cursor(place).next_epoch()?.map_or(last, |next| last.min(next - 1));
            }
            cursors.push(topic.cursor(topic.segments.range().start));
        }
        let places = names.iter().cloned().zip(cursors.iter().map(Cursor::place)).collect();
        let start = Standing { state: QueryState::CatchingUp, places, ..standing.clone() };
        self.persistent(id).standing.lineage = self.new_lineage(&self.queries[id].query, &start);
        self.stop(id);
        if !is_behind {
            self.set_state(id, QueryState::Running);
        }
        self.launch(id, false)?;

        let mut table = Table::new();
        // The first slice is empty, for what a query writes before any input.
        let mut slice = Some(Vec::new());
        while let Some(frames) = slice.filter(|_| self.queries[id].prepared.is_some()) {
            let written = self.run_unwritten(id, frames);
            if sink.kind == SourceKind::Table {
                written.into_iter().for_each(|frame| apply(&mut table, frame));
            }
            slice = next_slice(&mut cursors, last)?;
        }
        let places = names.into_iter().zip(cursors.iter().map(Cursor::place));
        self.persistent(id).standing.places = places.collect();
        self.fold(id);
        self.reroute();
        if sink.kind == SourceKind::Stream || self.queries[id].prepared.is_none() {
            return Ok(());
        }
        let corrections = self.corrections(&sink, table)?;
        self.write_all(id, &sink, corrections)
    }

    /// The records that make the topic of `sink` hold `table`: deletions, and then rows.
    fn corrections(&self, sink: &Source, mut table: Table) -> Result<Vec<Record>, Error> {
        let topic = self.shared.log.topic(&sink.topic)?;
        let mut cursor = topic.cursor(topic.segments.range().start);
        let mut written = Table::new();
        while let Some(frame) = cursor.next_until(self.epoch)? {
            apply(&mut written, frame);
        }
        table.retain(|key, row| written.remove(key).is_none_or(|old| old.value != row.value));
        let deletions = written.into_values().map(|old| Record { value: None, ..old });
        Ok(deletions.chain(table.into_values()).collect())
    }

    fn write_all(&mut self, id: &str, sink: &Source, records: Vec<Record>) -> Result<(), Error> {
        records.chunks(MAX_EPOCH_RECORDS).try_for_each(|part| {
            let frame = self.post(Some(id), (sink.topic.clone(), Frame::ranked(0, part.to_vec())));
            self.append(Vec::from_iter(frame))
        })
    }
}

fn next_slice(cursors: &mut [Cursor], last: u64) -> Result<Option<Vec<Frame>>, Error> {
    let frames = read_slice(cursors, last, SLICE_RECORDS)?;
    Ok(frames.iter().any(|frame| frame.len() > 0).then_some(frames))
}

fn apply(table: &mut Table, frame: Frame) {
    for record in frame.records {
        match record.value {
            Some(_) => table.insert(record.key.clone(), record),
            None => table.remove(&record.key),
        };
    }
}
