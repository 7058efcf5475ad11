//! What the sequencer publishes and callers' threads read.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use millrace_compiler::Session;
use millrace_connectors::Topics;
use millrace_plans::Source;

use super::journal::Entry;
use super::log::Log;
use super::mirrors::{Mirrors, State};
use super::registry::Registry;
use super::remote::Remote;
use super::select::{Lookups, Taps, Views};
use super::sequencer::Message;
use super::{CommandStatus, Config, Error, ErrorKind};
use crate::signal::lock;
use crate::source::ReadSource;
use crate::topics::window_bytes;

/// Plans and expressions are handled by recursion. This costs only address space until it is used.
pub(super) const STACK_BYTES: usize = 160 << 20;

pub(super) struct Shared {
    pub config: Config,
    pub log: Log,
    /// The brokers, if the topics are in Kafka.
    pub remote: Option<Arc<dyn Remote>>,
    pub mirrors: Mirrors,
    /// The topics file, with a schema store that lasts.
    pub topics: Topics,
    pub registry: Arc<Registry>,
    pub taps: Taps,
    pub views: Views,
    /// What the persistent queries share.
    pub sharing: Mutex<millrace_runtime::Overview>,
    /// Numbers the SELECTs.
    pub selects: AtomicU64,
    catalog: Mutex<Arc<Catalog>>,
    /// Queries that hold the same one of these share its decoding.
    readers: Mutex<HashMap<String, Arc<ReadSource>>>,
    progress: Mutex<Progress>,
    advanced: Condvar,
    sequencer: Sender<Message>,
}

/// The catalog between two commands.
#[derive(Default)]
pub(super) struct Catalog {
    pub session: Arc<Session>,
    pub lookups: Lookups,
    /// The topics with windowed keys.
    windowed: HashMap<String, u8>,
}

impl Catalog {
    /// How many bytes at the end of a key of `topic` do not choose its partition.
    pub(super) fn window_bytes(&self, topic: &str) -> u8 {
        self.windowed.get(topic).copied().unwrap_or(0)
    }
}

#[derive(Default)]
pub(super) struct Progress {
    /// The last epoch that is complete in every topic. Readers look no further.
    pub epoch: u64,
    pub commands: VecDeque<CommandStatus>,
    /// The topics that come, directly or not, from a query that is catching up.
    pub lagging: BTreeSet<String>,
    pub statistics: Statistics,
    pub failure: Option<Error>,
}

/// The totals of an engine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// The records that clients appended or inserted.
    pub appended_records: u64,
    /// The times that the journal was synced. One serves all the writes that were waiting.
    pub journal_syncs: u64,
    /// The checkpoints that were committed.
    pub checkpoints: u64,
    /// The journal entries that opening had to apply again.
    pub replayed_entries: u64,
    /// The runtimes that were started.
    pub runtime_starts: u64,
}

impl Progress {
    pub(super) fn next_command(&self) -> u64 {
        self.commands.back().map_or(0, |last| last.sequence + 1)
    }
}

impl Shared {
    pub(super) fn new(
        config: Config,
        log: Log,
        remote: Option<Arc<dyn Remote>>,
        topics: Topics,
        sequencer: Sender<Message>,
    ) -> Self {
        Self {
            sharing: Mutex::default(),
            registry: Registry::new(config.listeners.clone()),
            config,
            log,
            remote,
            mirrors: Mirrors::default(),
            topics,
            taps: Taps::default(),
            views: Views::default(),
            selects: AtomicU64::new(1),
            catalog: Mutex::default(),
            readers: Mutex::default(),
            progress: Mutex::default(),
            advanced: Condvar::new(),
            sequencer,
        }
    }

    pub(super) fn catalog(&self) -> Arc<Catalog> {
        lock(&self.catalog).clone()
    }

    /// Makes `session` the catalog, and frees what was kept for sources that it does not have.
    pub(super) fn publish(&self, session: Session) {
        let exists = |source: &Source| session.catalog().source(&source.name) == Some(source);
        lock(&self.readers).retain(|_, reader| exists(&reader.source));
        self.views.retain(exists);
        let windowed = session.catalog().sources().filter(|source| source.window.is_some());
        let windowed = windowed.map(|it| (it.topic.clone(), window_bytes(it))).collect();
        *lock(&self.catalog) =
            Arc::new(Catalog { session: Arc::new(session), windowed, ..Catalog::default() });
    }

    /// The codec and the event time of `source`.
    pub(super) fn reader(&self, source: &Source) -> Result<Arc<ReadSource>, Error> {
        let mut readers = lock(&self.readers);
        if let Some(known) = readers.get(&source.name).filter(|known| known.source == *source) {
            return Ok(known.clone());
        }
        let reader = ReadSource::new(0, source, &[], &self.topics).map_err(Error::bad_statement)?;
        let reader = Arc::new(reader);
        readers.insert(source.name.clone(), reader.clone());
        Ok(reader)
    }

    pub(super) fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    pub(super) fn epoch(&self) -> u64 {
        self.progress().epoch
    }

    /// Changes the progress, and tells those who [`Self::wait`].
    pub(super) fn advance(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress());
        self.advanced.notify_all();
    }

    /// Waits until `is_reached`. `what` names that in the error.
    pub(super) fn wait(
        &self,
        timeout: Duration,
        what: impl FnOnce() -> String,
        is_reached: impl Fn(&Progress) -> bool,
    ) -> Result<(), Error> {
        let keeps_waiting = |now: &mut Progress| !is_reached(now) && now.failure.is_none();
        let waited = self.advanced.wait_timeout_while(self.progress(), timeout, keeps_waiting);
        let (progress, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if is_reached(&progress) {
            return Ok(());
        }
        let message = format!("gave up waiting for {} after {timeout:?}", what());
        Err(progress.failure.clone().unwrap_or(Error::new(ErrorKind::Timeout, message)))
    }

    /// Waits until what a query wrote to `topics` as it caught up has come back from Kafka.
    pub(super) fn wait_until_settled(&self, topics: &[&str]) -> Result<(), Error> {
        let timeout = self.config.limits.pull_wait;
        let is_settled = |state: &State| !topics.iter().any(|&at| state.unsettled.contains(at));
        if self.remote.is_none() || self.mirrors.wait(timeout, is_settled) {
            return Ok(());
        }
        let message =
            format!("gave up waiting for a query's results to reach Kafka after {timeout:?}");
        Err(self.failure().unwrap_or(Error::new(ErrorKind::Timeout, message)))
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.progress().failure.clone()
    }

    pub(super) fn send(&self, message: Message) {
        // If the sequencer is gone, the message is dropped, and with it any channel for a reply.
        drop(self.sequencer.send(message));
    }

    /// Does what a client asks for, and waits until it is durable and applied.
    pub(super) fn execute(&self, entries: Vec<Entry>) -> Result<(), Error> {
        match &self.remote {
            Some(remote) => remote.execute(self, entries),
            None => self.submit(entries)(),
        }
    }

    /// Queues `entries`. The closure waits until they are durable and applied.
    pub(super) fn submit(&self, entries: Vec<Entry>) -> impl FnOnce() -> Result<(), Error> {
        let (done, reply) = mpsc::channel();
        self.send(Message::Write { entries, done });
        move || reply.recv().map_err(|_| self.failure().unwrap_or_else(Error::closed))
    }
}

/// Milliseconds since 1970.
pub(super) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
