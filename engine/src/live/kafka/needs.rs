//! The topics and schemas that a command needs, which are checked first and made just before it.

use millrace_compiler::{Change, Session};
use millrace_kafka::NewTopic;
use millrace_plans::{Source, quote_name};

use super::Kafka;
use crate::kafka::new_topic;
use crate::live::Error;
use crate::live::journal::{Control, Entry, MirrorChange};
use crate::live::remote::{Remote, are_remote, is_built_in};
use crate::live::shared::Shared;

#[derive(Default)]
pub(super) struct Needs {
    /// Each with whether a query writes it.
    sources: Vec<(Source, bool)>,
    /// How to make their topics, if they are missing.
    topics: Vec<NewTopic>,
    /// The topics that its queries read.
    read: Vec<String>,
}

impl Needs {
    /// Of the `changes` that lead to `after`. It fails if they cannot be met, and makes nothing.
    pub(super) fn of(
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
    pub(super) fn meet(self, kafka: &Kafka, shared: &Shared) -> Result<Entry, Error> {
        let missing = self.missing(kafka);
        if !missing.is_empty() {
            kafka.cluster.create_topics(&missing)?;
            kafka.refresh()?;
        }
        self.sources
            .iter()
            .try_for_each(|(source, is_written)| kafka.schemas.add(source, *is_written))?;
        kafka.skip_to_end(shared, &self.read)?;
        let names: Vec<_> = self.topics.into_iter().map(|topic| topic.name).collect();
        Ok(Entry::Control(Control::Mirror(MirrorChange::Follow(kafka.ends(&names)?))))
    }
}
