//! Does on Kafka what a request's entries say: makes topics and schemas before the command that
//! needs them, writes rows, and waits until queries reflect all that.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use millrace_compiler::{Change, Session};
use millrace_connectors::Record;
use millrace_kafka::{Appender, KafkaError, NewTopic, Partition, append_frame};
use millrace_plans::{Source, quote_name};

use super::Kafka;
use crate::kafka::new_topic;
use crate::live::journal::{Action, Control, Entry, MirrorChange};
use crate::live::mirrors::{Positions, State, has_reached};
use crate::live::remote::{Remote, are_remote, is_built_in};
use crate::live::shared::Shared;
use crate::live::{Error, ErrorKind};
use crate::signal::lock;

/// How long a statement waits for what is only nice to have: that `latest` leaves out all that was
/// written before it, and that a small backlog is read before the answer.
const MOMENT: Duration = Duration::from_secs(3);

/// What one command needs of the cluster and the registry.
#[derive(Default)]
struct Needs {
    /// Each with whether a query writes it.
    sources: Vec<(Source, bool)>,
    /// How to make their topics, if they are missing.
    topics: Vec<NewTopic>,
    /// The topics that its queries read.
    read: Vec<String>,
}

pub(super) fn execute(kafka: &Kafka, shared: &Shared, entries: Vec<Entry>) -> Result<(), Error> {
    if let Some(failure) = shared.failure() {
        return Err(failure);
    }
    // Whatever can be refused is refused before anything is done.
    let mut session = None;
    let mut check = |entry: &Entry| match entry {
        Entry::Control(Control::Command { action: Action::Define { changes, .. }, .. }) => {
            let session = session.get_or_insert_with(|| Session::clone(&shared.catalog().session));
            changes.iter().for_each(|change| session.apply(change.clone()));
            Needs::of(kafka, shared, session, changes)
        }
        _ => Ok(Needs::default()),
    };
    let needs = entries.iter().map(&mut check).collect::<Result<Vec<_>, _>>()?;

    let mut steps = entries.into_iter().zip(needs).peekable();
    while let Some((entry, needs)) = steps.next() {
        let deleted = match entry {
            Entry::Append(runs) => {
                runs.into_iter()
                    .try_for_each(|(topic, records)| append(kafka, shared, topic, records))?;
                continue;
            }
            Entry::Control(Control::Command {
                action: Action::Define { ref delete_topic, .. },
                ..
            }) => delete_topic.clone().filter(|topic| !is_built_in(topic)),
            _ => None,
        };
        if deleted.is_some() {
            kafka.check_reachable()?;
            kafka.commit_now(shared)?;
        }
        let mut entries = vec![needs.meet(kafka, shared)?, entry];
        // A plan's rows go with its deployment, through the outbox, so that they go just once.
        while shared.config.plans.is_some()
            && let Some((rows, _)) = steps.next_if(|(it, _)| matches!(it, Entry::Append(_)))
        {
            entries.push(rows);
        }
        let before: BTreeSet<_> = shared.mirrors.state().places.backlogs.keys().cloned().collect();
        let is_resumption = matches!(
            entries[1],
            Entry::Control(Control::Command { action: Action::Resume(_), .. })
        );
        shared.submit(entries)()?;
        if let Some(topic) = deleted {
            // No transaction may be left that names the topic.
            kafka.commit_now(shared)?;
            kafka.delete_topic(shared, &topic)?;
        }
        if kafka.check_reachable().is_ok() {
            let is_awaited = |id: &String| is_resumption || !before.contains(id);
            let is_behind = |id: &String| {
                let query = shared.registry.describe(id).filter(|_| is_awaited(id));
                query.is_some_and(|query| query.state == crate::live::QueryState::CatchingUp)
            };
            let awaited: Vec<_> = shared.mirrors.state().places.backlogs.keys().cloned().collect();
            let awaited: Vec<_> = awaited.into_iter().filter(is_behind).collect();
            shared.mirrors.wait(MOMENT, |state| {
                !awaited.iter().any(|id| state.places.backlogs.contains_key(id))
                    && (awaited.is_empty() || state.unsettled.is_empty())
            });
        }
    }
    Ok(())
}

impl Needs {
    fn of(
        kafka: &Kafka,
        shared: &Shared,
        after: &Session,
        changes: &[Change],
    ) -> Result<Self, Error> {
        let (mut needs, catalog) = (Self::default(), after.catalog());
        for change in changes {
            let Change::Plan { plan, .. } = change else { continue };
            let scans = plan.query.iter().flat_map(|query| query.scans());
            let read: Vec<_> = scans.filter_map(|scan| catalog.source(&scan.source)).collect();
            if are_remote(read.iter().map(|source| &*source.topic))? {
                needs.read.extend(read.iter().map(|source| source.topic.clone()));
            }
            let sink = plan.query.as_ref().and_then(|query| catalog.source(query.sink.as_ref()?));
            let Some(source) = sink.or(plan.create.as_ref()).filter(|it| !is_built_in(&it.topic))
            else {
                continue;
            };
            kafka.check_reachable()?;
            kafka.schemas.check(source, sink.is_some())?;
            // As in ksqlDB, PARTITIONS tells a topic to create from a name that is misspelled. The
            // compiler has seen to that for a statement, and could not for a plan.
            let is_written = || after.queries().any(|it| it.sink.as_ref() == Some(&source.name));
            if shared.config.plans.is_some()
                && source.partitions.is_none()
                && kafka.find(&source.topic).is_none()
                && !is_written()
            {
                let (name, topic) = (quote_name(&source.name), &source.topic);
                return Err(Error::bad_statement(format!(
                    "{name} reads topic `{topic}`, which does not exist"
                )));
            }
            let inherited = read.first().filter(|_| sink.is_some()).and_then(|first| {
                let existing =
                    kafka.find(&first.topic).map(|it| (Some(it.partitions), Some(it.replicas)));
                let planned = needs.topics.iter().find(|topic| topic.name == first.topic);
                existing.or(planned.map(|topic| (topic.partitions, topic.replicas)))
            });
            needs.topics.push(new_topic(source, inherited.unwrap_or_default()));
            needs.sources.push((source.clone(), sink.is_some()));
        }
        kafka.cluster.validate_topics(&needs.missing(kafka))?;
        Ok(needs)
    }

    fn missing(&self, kafka: &Kafka) -> Vec<NewTopic> {
        self.topics.iter().filter(|topic| kafka.find(&topic.name).is_none()).cloned().collect()
    }

    /// Makes what is missing, and gives the entry that follows the topics from their ends.
    fn meet(self, kafka: &Kafka, shared: &Shared) -> Result<Entry, Error> {
        let missing = self.missing(kafka);
        if !missing.is_empty() {
            kafka.cluster.create_topics(&missing)?;
            kafka.refresh()?;
        }
        self.sources
            .iter()
            .try_for_each(|(source, is_written)| kafka.schemas.add(source, *is_written))?;
        skip_to_end(kafka, shared, &self.read)?;
        let names: Vec<_> = self.topics.into_iter().map(|topic| topic.name).collect();
        Ok(Entry::Control(Control::Mirror(MirrorChange::Follow(kafka.ends(&names)?))))
    }
}

pub(super) fn skip_to_end(kafka: &Kafka, shared: &Shared, topics: &[String]) -> Result<(), Error> {
    let is_followed = |topic: &&String| shared.mirrors.has(topic) && kafka.find(topic).is_some();
    let topics: Vec<_> = topics.iter().filter(is_followed).cloned().collect();
    if !topics.is_empty() {
        kafka.check_reachable()?;
        let ends = kafka.ends(&topics)?;
        shared.mirrors.wait(MOMENT, |state| state.has_read(&ends));
    }
    Ok(())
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
    records.iter().for_each(|record| append_frame(&mut frames, &topic, record, window_bytes));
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

impl State {
    fn has_read(&self, goals: &Positions) -> bool {
        goals.iter().all(|(topic, goal)| {
            self.places
                .heads
                .get(topic)
                .is_none_or(|head| head.is_empty() || has_reached(head, goal))
        })
    }
}

impl Kafka {
    /// Waits until all that is written has been read back, and all that comes of it likewise.
    pub(super) fn settle(&self, shared: &Shared) -> Result<(), Error> {
        let deadline = Instant::now() + self.config.settings.timeout();
        let wait = |is_reached: &dyn Fn(&State) -> bool| {
            let left = deadline.saturating_duration_since(Instant::now());
            let what = "the records are in Kafka, but the queries do not reflect them";
            shared
                .mirrors
                .wait(left, is_reached)
                .then_some(())
                .ok_or_else(|| self.delayed(shared, what))
        };
        // Under load there is always more, but what was there at the start is through by then.
        let mut rounds = 0..=longest_chain(&shared.catalog().session) + 1;
        let mut read = None;
        while rounds.next().is_some() {
            let place = shared.mirrors.state().applying;
            wait(&|state| state.applied >= place && state.has_shipped(place))?;
            let written = shared.mirrors.state().written.clone();
            if read.as_ref() == Some(&written) {
                break;
            }
            wait(&|state| state.has_read(&written))?;
            read = Some(written);
        }
        Ok(())
    }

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

/// The most queries that a record can pass through.
fn longest_chain(session: &Session) -> usize {
    let topic = |name: &str| session.catalog().source(name).map(|source| &source.topic);
    let edges = session.queries().flat_map(|query| {
        query.scans().filter_map(move |scan| topic(&scan.source).zip(topic(query.sink.as_ref()?)))
    });
    let edges: Vec<_> = edges.collect();
    let mut reached: BTreeSet<_> = edges.iter().map(|(from, _)| *from).collect();
    let lengthen = |_: &usize| {
        reached = edges.iter().filter(|(from, _)| reached.contains(from)).map(|it| it.1).collect();
        !reached.is_empty()
    };
    (0..edges.len()).take_while(lengthen).count()
}
