//! The one thread that writes: it journals what callers submit, syncs once for all who are
//! waiting, applies it, and then acknowledges. Between those turns it does the chores.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use millrace_compiler::Session;
use millrace_runtime::MAX_EPOCH_RECORDS;

use super::feed::SLICE_RECORDS;
use super::journal::Entry;
use super::log::{FrameReader, Log, Segments, Tail};
use super::machine::{Machine, Saved, Snapshot};
use super::remote::{Remote, SERVICE_FILE};
use super::request::set_properties;
use super::schemas::DurableSchemas;
use super::shared::{STACK_BYTES, Shared};
use super::{Config, End, Error, validator};
use crate::Emit;
use crate::checkpoint::Store;

/// The most submissions that share one sync, so that chores get their turn.
const GROUP: usize = 4_096;
/// The least time between looks at a checkpoint that is being written.
const POLL: Duration = Duration::from_millis(5);
/// How long closing waits for Kafka to take the last results. Without them it saves no checkpoint.
const LAST_SHIPMENT: Duration = Duration::from_secs(5);

pub(super) enum Message {
    /// `done` is dropped unanswered if the engine fails or closes first.
    Write {
        entries: Vec<Entry>,
        done: Sender<()>,
    },
    Close,
    /// The engine must take no more writes.
    #[cfg(feature = "kafka")]
    Fail(Error),
    /// Stops without a checkpoint, as a crash would.
    #[cfg(test)]
    Abort,
}

/// Recovers the data directory, and starts the thread.
pub(super) fn start(config: Config) -> Result<(Arc<Shared>, JoinHandle<()>), Error> {
    if config.emit == Emit::Final {
        return Err(Error::bad_request("a server's input never ends, so it cannot emit `final`"));
    }
    let mut session = Session::default();
    set_properties(&mut session, &config.properties)?;
    validator::check_settings(session.settings(), &config)?;
    let sequencer = stacker::grow(STACK_BYTES, || Sequencer::recover(config))?;
    let shared = sequencer.shared.clone();
    let builder = thread::Builder::new().name("sequencer".to_owned()).stack_size(STACK_BYTES);
    let thread = builder.spawn(move || sequencer.run()).map_err(Error::failed)?;
    Ok((shared, thread))
}

struct Sequencer {
    shared: Arc<Shared>,
    inbox: Receiver<Message>,
    journal: Arc<Segments>,
    machine: Machine,
    /// `None` while `writer` has it.
    store: Option<Store>,
    writer: Option<JoinHandle<(Store, Result<(), Error>)>>,
    /// Where the journal ended at the last checkpoint, and when that was.
    checkpointed: (u64, Instant),
}

impl Sequencer {
    fn recover(config: Config) -> Result<Self, Error> {
        let (directory, segment_bytes) = (&config.data_dir, config.segment_bytes.max(1));
        let mut store = Store::open(directory).map_err(Error::failed)?;
        let checkpoint = store.recover(None).map_err(Error::failed)?;
        let mut saved = checkpoint.as_ref().map(Saved::read).transpose()?.unwrap_or_default();
        // The journal comes first: the topics may be cut back only if it can write them again.
        let applied = saved.journal.clone();
        let journal = Segments::open(
            directory.join("journal"),
            segment_bytes,
            applied.clone(),
            Tail::Repair,
        )?;
        let remote = connect(&config, journal.range().end == 0)?;
        let (schemas, shipped) = match &remote {
            Some(remote) => (remote.schemas(), remote.take_over(journal.range().end)?),
            None => (Arc::new(DurableSchemas::open(directory, config.topics.schemas())?) as _, 0),
        };
        let topics = millrace_connectors::Topics::with_schemas(schemas);
        let log = Log::open(directory, segment_bytes, std::mem::take(&mut saved.log))?;

        let (sender, inbox) = mpsc::channel();
        let shared = Arc::new(Shared::new(config, log, remote, topics, sender));
        shared.mirrors.state().shipped = shipped;
        let mut machine = Machine::restore(shared.clone(), saved, checkpoint)?;
        let journal = Arc::new(journal);
        let mut reader = FrameReader::new(journal.clone(), applied.end);
        while let Some(bytes) = reader.next()? {
            let unreadable = |cause| journal.error(format!("an entry is unreadable: {cause}"));
            shared.mirrors.state().applying = reader.place();
            machine.apply(Entry::decode(&bytes).map_err(unreadable)?)?;
            shared.progress().statistics.replayed_entries += 1;
        }
        shared.mirrors.state().applied = journal.range().end;
        machine.start_watching();
        let checkpointed = (applied.end, Instant::now());
        Ok(Self { shared, inbox, journal, machine, store: Some(store), writer: None, checkpointed })
    }

    fn run(mut self) {
        let result = catch_unwind(AssertUnwindSafe(|| self.serve())).unwrap_or_else(|_| {
            Err(Error::failed("the engine panicked; this is a bug in millrace"))
        });
        let failure = result
            .err()
            .map(|error| Error::failed(format!("the engine has stopped taking writes: {error}")));
        let end = failure.clone().map_or(End::Closed, End::Failed);
        self.shared.advance(|progress| progress.failure = failure);
        self.shared.registry.shut(&end);
        self.shared.mirrors.update(|state| state.is_stopped = true);
        drop(self.writer.take().map(JoinHandle::join));
    }

    fn serve(&mut self) -> Result<(), Error> {
        let mut slice_records = SLICE_RECORDS;
        loop {
            let (chores, next_tick) = self.machine.chores(slice_records);
            let next_chore = if chores.is_empty() { next_tick } else { Some(Duration::ZERO) };
            // Nobody is promised these, and the next sync covers them. But Kafka must never have
            // the results of an entry that could be lost.
            self.write(chores, self.shared.remote.is_some())?;
            let wait = self.checkpoint_if_due()?.min(next_chore.unwrap_or(Duration::MAX));

            let first = self.inbox.recv_timeout(wait).ok();
            let (mut entries, mut waiting, mut last) = (Vec::new(), Vec::new(), None);
            for message in first.into_iter().chain(self.inbox.try_iter().take(GROUP)) {
                let Message::Write { entries: more, done } = message else {
                    last = Some(message);
                    break;
                };
                more.into_iter().for_each(|entry| add_to_group(&mut entries, entry));
                waiting.push(done);
            }
            let records: usize = entries.iter().map(Entry::records).sum();
            // A query that is behind must read faster than its sources grow.
            slice_records = (SLICE_RECORDS + 2 * records).min(16 * MAX_EPOCH_RECORDS);
            if let Err(error) = self.write(entries, true) {
                // Those who wait look for the cause as soon as their channels are dropped.
                self.shared.advance(|progress| progress.failure = Some(error.clone()));
                return Err(error);
            }
            self.shared.progress().statistics.appended_records += records as u64;
            waiting.into_iter().for_each(|done| _ = done.send(()));
            match last {
                None | Some(Message::Write { .. }) => {}
                Some(Message::Close) => return self.close(),
                #[cfg(feature = "kafka")]
                Some(Message::Fail(error)) => return Err(error),
                #[cfg(test)]
                Some(Message::Abort) => return Ok(()),
            }
        }
    }

    fn write(&mut self, entries: Vec<Entry>, must_sync: bool) -> Result<(), Error> {
        let append =
            |entry: &Entry| self.journal.append(&entry.encode()).map(|()| self.journal.range().end);
        let ends = entries.iter().map(append).collect::<Result<Vec<_>, _>>()?;
        if must_sync && !entries.is_empty() {
            self.journal.sync()?;
            self.shared.progress().statistics.journal_syncs += 1;
        }
        for (entry, end) in entries.into_iter().zip(ends) {
            self.shared.mirrors.state().applying = end;
            self.machine.apply(entry)?;
            self.shared.mirrors.update(|state| state.applied = end);
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Error> {
        self.shared.registry.shut(&End::Closed);
        if !self.shared.mirrors.wait(LAST_SHIPMENT, |state| state.outbox.is_empty()) {
            return Ok(());
        }
        self.finish_checkpoint()?;
        self.start_checkpoint()?;
        self.finish_checkpoint()
    }

    /// Gives the time until it should be called again.
    fn checkpoint_if_due(&mut self) -> Result<Duration, Error> {
        if self.writer.as_ref().is_some_and(JoinHandle::is_finished) {
            self.finish_checkpoint()?;
        }
        let interval = self.shared.config.checkpoint_interval;
        if self.checkpointed.1.elapsed() >= interval {
            self.start_checkpoint()?;
        }
        Ok(interval.saturating_sub(self.checkpointed.1.elapsed()).max(POLL))
    }

    /// Starts one in the background, unless one is under way or there is nothing new.
    fn start_checkpoint(&mut self) -> Result<(), Error> {
        let Some(store) = &self.store else { return Ok(()) };
        let (end, extent) = (self.journal.range().end, store.next_extent());
        let (before, _) = std::mem::replace(&mut self.checkpointed, (end, Instant::now()));
        if !self.machine.expire() && before == end {
            return Ok(());
        }
        self.journal.sync()?;
        let snapshot = self.machine.snapshot(&self.journal, extent);
        let (shared, mut store) = (self.shared.clone(), self.store.take().expect("it is here"));
        let write = move || {
            // Results that Kafka lacks are in memory only, and a replay must make them again.
            if !shared.mirrors.wait(Duration::MAX, |state| state.has_shipped(end)) {
                return (store, Err(Error::closed()));
            }
            let result = Snapshot::write(snapshot, &mut store);
            shared.progress().statistics.checkpoints += u64::from(result.is_ok());
            // This bounds what a pull query has to read first, at no cost to writers.
            shared.views.refresh(&shared);
            (store, result)
        };
        self.writer = Some(thread::Builder::new().spawn(write).map_err(Error::failed)?);
        Ok(())
    }

    fn finish_checkpoint(&mut self) -> Result<(), Error> {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        let (store, result) = writer.join().map_err(|_| Error::failed("a checkpoint panicked"))?;
        self.store = Some(store);
        result
    }
}

/// The brokers that `config` names. A data directory is for Kafka or for the embedded log, for good.
fn connect(config: &Config, is_new: bool) -> Result<Option<Arc<dyn Remote>>, Error> {
    #[cfg(feature = "kafka")]
    if let Some(kafka) = &config.kafka {
        return super::kafka::connect(kafka, &config.data_dir, is_new).map(Some);
    }
    if !is_new && config.data_dir.join(SERVICE_FILE).exists() {
        return Err(Error::file(&config.data_dir, "its topics are in Kafka; give --kafka"));
    }
    // A start on Kafka that failed may have left it.
    drop(std::fs::remove_file(config.data_dir.join(SERVICE_FILE)));
    Ok(None)
}

/// Appends that follow one another share an epoch, while it has room.
fn add_to_group(group: &mut Vec<Entry>, entry: Entry) {
    let room = group.last().map_or(0, |last| MAX_EPOCH_RECORDS - last.records());
    let fits = entry.records() <= room;
    match (group.last_mut(), entry) {
        (Some(Entry::Append(runs)), Entry::Append(more)) if fits => {
            for (topic, records) in more {
                match runs.last_mut() {
                    Some((last, earlier)) if *last == topic => earlier.extend(records),
                    _ => runs.push((topic, records)),
                }
            }
        }
        (_, entry) => group.push(entry),
    }
}
