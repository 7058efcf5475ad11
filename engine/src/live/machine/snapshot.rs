//! The machine as a checkpoint, and back. Retention is applied here too, because a file may go
//! only when the checkpoint that a restart would use has let go of it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use millrace_compiler::{Change, Session};
use millrace_plans::{Source, SourceKind};
use millrace_runtime::{Epoch, Extent, SavedState};
use serde::{Deserialize, Serialize};

use super::{Machine, Routes, Standing};
use crate::checkpoint::{Checkpoint, Store};
use crate::live::journal::{from_json, to_json};
use crate::live::log::{SavedLog, Segments};
use crate::live::mirrors::Places;
use crate::live::shared::Shared;
use crate::live::{CommandStatus, Error, QueryState};

const FORMAT: u32 = 1;

/// A checkpoint's metadata: all but the operators' state.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::live) struct Saved {
    /// The entries in this range are applied already.
    pub journal: Range<u64>,
    pub log: SavedLog,
    millrace_live_format: u32,
    epoch: u64,
    catalog: Vec<Change>,
    system: Vec<(String, String)>,
    queries: BTreeMap<String, Standing>,
    commands: Vec<CommandStatus>,
    #[serde(default)]
    mirrors: Places,
}

impl Saved {
    pub(in crate::live) fn read(checkpoint: &Checkpoint) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            millrace_live_format: u32,
        }
        let json = checkpoint.metadata();
        let saved = match from_json::<Version>(json).map(|found| found.millrace_live_format) {
            Ok(FORMAT) => from_json(json).and_then(Self::checked),
            Ok(other) => Err(format!("it has format {other}, which needs a later millrace")),
            Err(_) => Err("it was not written by `millrace serve`".to_owned()),
        };
        saved.map_err(|cause| Error::failed(checkpoint.unreadable(cause)))
    }

    fn checked(self) -> Result<Self, String> {
        let is_sound = Epoch(self.epoch).is_plausible() && self.log.is_sound();
        is_sound.then_some(self).ok_or_else(|| "a number in it is out of range".to_owned())
    }
}

/// A checkpoint that is taken and not yet written.
pub(in crate::live) struct Snapshot {
    extent: Extent,
    metadata: Vec<u8>,
    pieces: Vec<SavedState>,
    unsynced: Vec<File>,
    garbage: Vec<PathBuf>,
}

impl Snapshot {
    pub(in crate::live) fn write(self, store: &mut Store) -> Result<(), Error> {
        let synced = self.unsynced.iter().try_for_each(File::sync_data);
        synced.map_err(|cause| Error::failed(format!("cannot sync a topic: {cause}")))?;
        store.stage(self.extent, &self.metadata, self.pieces).map_err(Error::failed)?;
        store.commit().map_err(Error::failed)?;
        for path in self.garbage {
            // What cannot be removed now is removed by the next start.
            drop(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) });
        }
        Ok(())
    }
}

impl Machine {
    /// The machine as it was when `checkpoint` was taken, or a new one.
    pub(in crate::live) fn restore(
        shared: Arc<Shared>,
        saved: Saved,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Self, Error> {
        let Saved { epoch, catalog, system, queries: mut standings, commands, .. } = saved;
        shared.mirrors.state().places = saved.mirrors;
        shared.advance(|progress| (progress.epoch, progress.commands) = (epoch, commands.into()));
        let mut session = Session::default();
        catalog.into_iter().for_each(|change| session.apply(change));
        let mut machine = Self {
            shared,
            session: session.clone(),
            system,
            queries: BTreeMap::new(),
            runtimes: BTreeMap::new(),
            routes: Routes::default(),
            behind: BTreeSet::new(),
            timed: BTreeSet::new(),
            epoch,
            needs_full_save: true,
            garbage: Vec::new(),
        };
        machine.create_topics();
        machine.publish();
        for plan in session.plans() {
            if let Some(query) = &plan.query
                && let Some(standing) = standings.remove(&query.id)
            {
                machine.install(plan, query, standing);
                machine.launch(&query.id, true)?;
            }
        }
        let checkpoint = Arc::new(checkpoint);
        for runtime in machine.runtimes.keys().cloned().collect::<Vec<_>>() {
            let checkpoint = checkpoint.clone();
            let results = machine.call(&runtime, move |share| {
                let Some(checkpoint) = &*checkpoint else { return Ok(()) };
                checkpoint.load(|piece| share.restore(&piece)).map_err(Error::failed)
            });
            results.into_iter().collect::<Result<(), _>>()?;
        }
        for id in Vec::from_iter(machine.queries.keys().cloned()) {
            machine.settle(&id);
        }
        machine.reroute();
        Ok(machine)
    }

    /// Takes a checkpoint. All of `journal` must be applied and synced.
    pub(in crate::live) fn snapshot(&mut self, journal: &Segments, extent: Extent) -> Snapshot {
        let extent = if std::mem::take(&mut self.needs_full_save) { Extent::All } else { extent };
        let mut pieces = Vec::new();
        for runtime in self.runtimes.keys().cloned().collect::<Vec<_>>() {
            pieces.extend(self.call(&runtime, move |share| share.save(extent, None)));
        }
        self.garbage.extend(journal.trim(journal.range().end, None));
        let (log, unsynced) = self.shared.log.save();
        let queries = self.queries.iter().map(|(id, query)| (id.clone(), query.standing.clone()));
        let saved = Saved {
            millrace_live_format: FORMAT,
            journal: journal.range(),
            log,
            epoch: self.epoch,
            catalog: self.session.changes_since(&Session::default()),
            system: self.system.clone(),
            queries: queries.collect(),
            mirrors: self.shared.mirrors.state().places.clone(),
            commands: self.shared.progress().commands.iter().cloned().collect(),
        };
        let pieces = pieces.into_iter().flatten().collect();
        let garbage = std::mem::take(&mut self.garbage);
        Snapshot { extent, metadata: to_json(&saved), pieces, unsynced, garbage }
    }

    /// Lets go of what is past its retention and that no query has yet to read. True if the next
    /// checkpoint will free some space.
    pub(in crate::live) fn expire(&mut self) -> bool {
        let default = self.shared.config.retention;
        let mut retentions = HashMap::<&str, Duration>::new();
        for source in self.session.catalog().sources() {
            let longest = retentions.entry(&source.topic).or_default();
            *longest = retention(source, default).unwrap_or(Duration::MAX).max(*longest);
        }
        let mut needed = HashMap::<&str, u64>::new();
        for Standing { state, places, .. } in self.queries.values().map(|query| &query.standing) {
            let is_behind = matches!(state, QueryState::CatchingUp | QueryState::Paused);
            for (name, &place) in places.iter().filter(|_| is_behind) {
                let Some(source) = self.session.catalog().source(name) else { continue };
                let first = needed.entry(&source.topic).or_insert(place);
                *first = place.min(*first);
            }
        }
        for topic in self.shared.log.topics() {
            let name = topic.spec.name.as_str();
            let age = retentions.get(name).copied().or(default).filter(|&age| age < Duration::MAX);
            if self.shared.mirrors.has(name) {
                // Kafka has it all, and only the tables of pull queries are read from here.
                self.garbage.extend(topic.segments.trim(self.shared.views.needed(name), None));
            } else if age.is_some() {
                let limit = needed.get(name).copied().unwrap_or(u64::MAX);
                self.garbage.extend(topic.segments.trim(limit, age));
            }
        }
        !self.garbage.is_empty()
    }
}

/// `None` is for ever. A table's rows do not age, unless they have windows.
fn retention(source: &Source, default: Option<Duration>) -> Option<Duration> {
    match source.retention_ms {
        _ if source.kind == SourceKind::Table && source.window.is_none() => None,
        Some(milliseconds) => milliseconds.try_into().ok().map(Duration::from_millis),
        None => default,
    }
}
