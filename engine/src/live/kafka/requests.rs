//! Does on Kafka what a request's entries say, one after another.

use std::sync::atomic::Ordering;
use std::time::Instant;

use millrace_compiler::{Change, Session};
use millrace_connectors::Record;
use millrace_kafka::{Appender, KafkaError, Partition, append_frame};

use super::Kafka;
use super::needs::Needs;
use super::settling::{MOMENT, catching_up, let_catch_up};
use crate::live::journal::{Action, Control, Entry, MirrorChange};
use crate::live::remote::{Remote, is_built_in};
use crate::live::shared::Shared;
use crate::live::{Error, ErrorKind};
use crate::signal::lock;

pub(super) fn execute(kafka: &Kafka, shared: &Shared, entries: Vec<Entry>) -> Result<(), Error> {
    shared.failure().map_or(Ok(()), Err)?;
    // Whatever can be refused is refused before anything is done.
    let mut session = None;
    let check = |entry: &Entry| {
        let Some((changes, deleted)) = definition(entry) else { return Ok(Needs::default()) };
        deleted.map_or(Ok(()), |_| kafka.check_reachable())?;
        let session = session.get_or_insert_with(|| Session::clone(&shared.catalog().session));
        changes.iter().for_each(|change| session.apply(change.clone()));
        Needs::of(kafka, shared, session, changes)
    };
    let needs = entries.iter().map(check).collect::<Result<Vec<_>, _>>()?;

    let mut steps = entries.into_iter().zip(needs).peekable();
    while let Some((entry, needs)) = steps.next() {
        if let Entry::Append(runs) = entry {
            runs.into_iter().try_for_each(|(topic, rows)| append(kafka, shared, topic, rows))?;
            continue;
        }
        let deleted = definition(&entry).and_then(|(_, deleted)| deleted.cloned());
        let mut entries = vec![needs.meet(kafka, shared)?, entry];
        // A plan's rows go with its deployment, through the outbox, so that they go just once.
        while shared.config.plans.is_some()
            && let Some((rows, _)) = steps.next_if(|(it, _)| matches!(it, Entry::Append(_)))
        {
            entries.push(rows);
        }
        let earlier = catching_up(shared);
        shared.submit(entries)()?;
        if let Some(topic) = deleted {
            // No transaction may be left that names the topic.
            kafka.commit_now(shared)?;
            kafka.delete_topic(shared, &topic)?;
        }
        let_catch_up(shared, &earlier);
    }
    Ok(())
}

/// If `entry` changes the catalog, how, and which of Kafka's topics it deletes.
fn definition(entry: &Entry) -> Option<(&[Change], Option<&String>)> {
    let Entry::Control(Control::Command { action, .. }) = entry else { return None };
    let Action::Define { changes, delete_topic, .. } = action else { return None };
    Some((changes, delete_topic.as_ref().filter(|topic| !is_built_in(topic))))
}

/// Writes a client's records, and waits until every running query reflects them.
fn append(
    kafka: &Kafka,
    shared: &Shared,
    topic: String,
    records: Vec<Record>,
) -> Result<(), Error> {
    let head = shared.mirrors.state().places.heads.get(&topic).cloned();
    match head {
        None => return shared.submit(vec![Entry::Append(vec![(topic, records)])])(),
        Some(head) if head.is_empty() => {
            return Err(Error::new(ErrorKind::NotFound, format!("topic '{topic}' does not exist")));
        }
        Some(_) => {}
    }
    let (mut frames, window_bytes) = (Vec::new(), shared.catalog().window_bytes(&topic));
    records
        .iter()
        .for_each(|record| append_frame(&mut frames, &topic, record.into(), window_bytes));
    let written = {
        let mut slot = lock(&kafka.appender);
        kafka.check_reachable()?;
        let deletions = kafka.deletions.load(Ordering::SeqCst);
        let mut appender = match slot.take().filter(|(_, made)| *made == deletions) {
            Some((appender, _)) => appender,
            None => Appender::new(&kafka.cluster)?,
        };
        // A bad request has no effect, and of several records some may have been written.
        let written = appender.append(&frames).map_err(|error| match error {
            KafkaError::Unavailable(_) => error.into(),
            _ if records.len() == 1 => Error::bad_request(error),
            _ => Error::failed(error),
        })?;
        *slot = Some((appender, deletions));
        written
    };
    shared.mirrors.state().note_written(Partition::nest(&written));
    kafka.settle(shared)
}

impl Kafka {
    /// Returns once the topic is out of the listing, so that its name can be used again.
    fn delete_topic(&self, shared: &Shared, topic: &str) -> Result<(), Error> {
        self.cluster.delete_topic(topic)?;
        self.deletions.fetch_add(1, Ordering::SeqCst);
        let started = Instant::now();
        self.refresh()?;
        while self.find(topic).is_some() && started.elapsed() < MOMENT {
            super::pause(shared, MOMENT / 100);
            self.refresh()?;
        }
        // Another source may still be on it.
        let (topic, cause) = (topic.to_owned(), format!("topic `{topic}` was deleted"));
        super::change(shared, MirrorChange::Lose { topic, offsets: Default::default(), cause })
    }
}
