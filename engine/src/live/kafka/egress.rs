//! Ships the outbox to Kafka. A transaction holds the results of whole entries of the journal, the
//! heads as the group's offsets, and the mark: where the last of those entries ends.
//!
//! After any failure the writer is replaced, which ends its transaction one way or the other, and
//! the mark tells which.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use millrace_kafka::{
    Cleanup, Commit, Group, Guarantee, KafkaError, NewTopic, Offsets, Partition, Writer,
    append_frame,
};

use super::{Kafka, Part, RETRY, change, is_stopped, pause};
use crate::live::journal::MirrorChange;
use crate::live::mirrors::{Parcel, Positions, State};
use crate::live::shared::Shared;
use crate::live::{Error, ErrorKind};
use crate::signal::lock;

/// An idle server commits this often, which keeps the mark from expiring and shows if it is fenced.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// An offset that has not moved is committed again this often, before the group forgets it.
const REMINDER: Duration = Duration::from_secs(600);
/// A transaction takes no further entry once it has this much.
const TRANSACTION_BYTES: usize = 32 << 20;

/// Becomes the service's one writer, and gives the mark. A copy that is running is not disturbed
/// if the journal is too short for it.
pub(super) fn take_over(kafka: &Kafka, journal_end: u64) -> Result<(Writer, u64), Error> {
    if kafka.find(&kafka.name).is_none() {
        let (name, cleanup) = (kafka.name.clone(), Cleanup::Delete);
        let topic =
            NewTopic { name, partitions: Some(1), replicas: None, cleanup, retention_ms: None };
        kafka.cluster.create_topics(&[topic])?;
    }
    kafka.reopen(|mark| mark <= journal_end).map_err(|error| match error {
        KafkaError::Fenced(_) => Error::failed(format!(
            "service `{}` has written results that the data directory does not know of, so going \
             on could write them twice; use the data directory that has them, or give another \
             --service-id",
            kafka.config.service_id
        )),
        other => other.into(),
    })
}

pub(super) fn run(kafka: &Kafka, shared: &Shared) -> Result<(), Error> {
    let writer = lock(&kafka.writer).take().map(|writer| (writer, 0));
    let mut egress =
        Egress { kafka, shared, writer, attempted: 0, committed: (Offsets::new(), Instant::now()) };
    let is_due = |state: &State| {
        !state.has_shipped(state.applied) || kafka.is_hurried.load(Ordering::SeqCst)
    };
    loop {
        shared.mirrors.wait(HEARTBEAT, is_due);
        if is_stopped(shared) {
            return Ok(());
        }
        match egress.ship() {
            Ok(()) => kafka.report(Part::Egress, None),
            Err(KafkaError::Fenced(_)) => {
                let id = &kafka.config.service_id;
                let cause = format!("fenced off: another server of service `{id}` has taken over");
                return Err(Error::failed(cause));
            }
            Err(KafkaError::Rejected { topic, message }) => egress.give_up(&topic, message)?,
            Err(error) => {
                kafka.report(Part::Egress, Some(&error));
                pause(shared, RETRY);
            }
        }
    }
}

struct Egress<'a> {
    kafka: &'a Kafka,
    shared: &'a Shared,
    /// It was made after so many deletions of topics.
    writer: Option<(Writer, u64)>,
    /// The mark of the last transaction that was begun.
    attempted: u64,
    /// What the group is known to hold, and since when.
    committed: (Offsets, Instant),
}

impl Egress<'_> {
    fn ship(&mut self) -> Result<(), KafkaError> {
        let (kafka, mirrors) = (self.kafka, &self.shared.mirrors);
        let deletions = kafka.deletions.load(Ordering::SeqCst);
        let mut writer = match self.writer.take().filter(|(_, made)| *made == deletions) {
            Some((writer, _)) => writer,
            None => {
                // After a long outage, the group may have forgotten the mark.
                let own = [0, mirrors.state().shipped, self.attempted];
                let (writer, mark) = kafka.reopen(|mark| own.contains(&mark))?;
                // A transaction that was in doubt may have gone through, to offsets unknown.
                let (mut parcels, ..) = next_shipment(&mirrors.state());
                parcels
                    .retain(|parcel| parcel.place <= mark && kafka.find(&parcel.topic).is_some());
                let topics = BTreeSet::from_iter(parcels.iter().map(|parcel| parcel.topic.clone()));
                self.committed.0.clear();
                self.finish(mark, kafka.ends(&Vec::from_iter(topics))?);
                writer
            }
        };
        kafka.is_hurried.store(false, Ordering::SeqCst);
        let (parcels, mark, mut heads) = next_shipment(&mirrors.state());
        // A sink that was dropped has no head, and still gets what was written before that.
        let is_gone = |topic: &String| match heads.get(topic) {
            Some(head) => head.is_empty(),
            None => kafka.find(topic).is_none(),
        };
        if let Some(orphan) = parcels.iter().find(|parcel| is_gone(&parcel.topic)) {
            self.writer = Some((writer, deletions));
            let (topic, message) =
                (orphan.topic.clone(), format!("topic `{}` was deleted", orphan.topic));
            return Err(KafkaError::Rejected { topic, message });
        }
        let mut frames = Vec::new();
        for Parcel { topic, window_bytes, records, .. } in parcels.iter().map(|it| &**it) {
            records
                .iter()
                .for_each(|record| append_frame(&mut frames, topic, record.into(), *window_bytes));
            writer.write(&std::mem::take(&mut frames));
        }
        if self.committed.1.elapsed() >= REMINDER {
            self.committed = (Offsets::new(), Instant::now());
        }
        // An offset in a topic that is gone would hold up the transaction.
        heads.retain(|topic, _| kafka.find(topic).is_some());
        let mut offsets = Partition::flatten(&heads);
        offsets.retain(|partition, offset| self.committed.0.get(partition) != Some(offset));
        offsets.insert(kafka.anchor(), 0);
        self.attempted = mark;
        let commit = Commit { offsets, checkpoint: Some(mark) };
        writer.commit(&commit)?;
        self.committed.0.extend(commit.offsets);
        self.finish(mark, Partition::nest(&writer.take_delivered()));
        self.writer = Some((writer, deletions));
        Ok(())
    }

    fn finish(&self, mark: u64, written: Positions) {
        self.shared.mirrors.update(|state| {
            state.shipped = state.shipped.max(mark);
            state.outbox.retain(|parcel| parcel.place > mark);
            state.note_written(written);
        });
    }

    /// Fails the queries that have records for `topic`, and then drops those, so that the rest go.
    fn give_up(&self, topic: &str, cause: String) -> Result<(), Error> {
        let queries: BTreeSet<_> = {
            let state = self.shared.mirrors.state();
            state.outbox.iter().filter(|it| it.topic == topic).map(|it| it.query.clone()).collect()
        };
        self.kafka.config.patience.warn(&cause);
        let failed = queries.iter().flatten().cloned().collect();
        change(self.shared, MirrorChange::Fail { queries: failed, cause })?;
        self.shared.mirrors.update(|state| {
            state.outbox.retain(|it| it.topic != topic || !queries.contains(&it.query));
        });
        Ok(())
    }
}

/// The parcels of the next transaction, its mark, and the heads.
fn next_shipment(state: &State) -> (Vec<Arc<Parcel>>, u64, Positions) {
    let (mut parcels, mut mark, mut bytes) = (Vec::new(), state.applied, 0);
    for parcel in &state.outbox {
        if parcel.place > mark {
            break;
        }
        bytes += parcel.bytes;
        if bytes >= TRANSACTION_BYTES {
            mark = parcel.place;
        }
        parcels.push(parcel.clone());
    }
    (parcels, mark, state.places.heads.clone())
}

impl State {
    pub(super) fn note_written(&mut self, written: Positions) {
        for (topic, offsets) in written {
            let known = self.written.entry(topic).or_default();
            for (partition, offset) in offsets {
                let end = known.entry(partition).or_default();
                *end = offset.max(*end);
            }
        }
    }
}

impl Kafka {
    fn anchor(&self) -> Partition {
        Partition { topic: self.name.clone(), index: 0 }
    }

    /// A new writer and the mark, unless that shows the service to be another server's.
    fn reopen(&self, is_own: impl Fn(u64) -> bool) -> Result<(Writer, u64), KafkaError> {
        let check = |commit: Commit| {
            let mark = commit.checkpoint.unwrap_or(0);
            if is_own(mark) { Ok(mark) } else { Err(KafkaError::Fenced(self.name.clone())) }
        };
        check(Group::new(&self.cluster, &self.name)?.committed(&[self.anchor()])?)?;
        let mut writer = Writer::open(&self.cluster, &self.name, Guarantee::ExactlyOnce)?;
        let mark = check(writer.committed(&[self.anchor()])?)?;
        Ok((writer, mark))
    }

    /// Waits until the mark has passed all that is applied.
    pub(super) fn commit_now(&self, shared: &Shared) -> Result<(), Error> {
        let place = shared.mirrors.update(|state| {
            self.is_hurried.store(true, Ordering::SeqCst);
            state.applied
        });
        if shared.mirrors.wait(self.config.settings.timeout(), |state| state.shipped >= place) {
            return Ok(());
        }
        Err(self.delayed(shared, "Kafka has not committed a transaction"))
    }

    /// The error for a wait that was in vain.
    pub(super) fn delayed(&self, shared: &Shared, what: &str) -> Error {
        let trouble = lock(&self.troubles).values().next().map(|cause| format!(": {cause}"));
        let timeout = self.config.settings.timeout();
        let message = format!("{what} after {timeout:?}{}", trouble.unwrap_or_default());
        let stopped = || is_stopped(shared).then(Error::closed);
        shared.failure().or_else(stopped).unwrap_or(Error::new(ErrorKind::Timeout, message))
    }
}
