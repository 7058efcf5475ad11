//! Which topics a job reads and writes, and how the missing ones are to be made.

use millrace_connectors::Topic;
use millrace_kafka::{Cleanup, NewTopic, Partition};
use millrace_plans::{Application, ColumnRole, FormatName, Query, Source, SourceKind, quote_name};

use crate::{Job, RunError, Sink};

/// The topics of a job.
pub(super) struct Layout {
    /// Those of tables come first, so that a row is there for a record of the same time to join.
    pub(super) inputs: Vec<InputTopic>,
    /// The topics of the sinks, sorted. None if the results go elsewhere.
    outputs: Vec<String>,
    pub(super) missing: Vec<NewTopic>,
    pub(super) warnings: Vec<String>,
    existing: Vec<Topic>,
}

/// A topic that queries read and none writes. What a query writes reaches its readers in memory.
pub(super) struct InputTopic {
    pub(super) name: String,
    /// A first run leaves out the records that are there already.
    pub(super) starts_at_end: bool,
}

impl Layout {
    /// Lays out `job` on a cluster that has the `existing` topics.
    pub(super) fn new(
        job: &Job,
        application: &Application,
        existing: &[Topic],
        writes: bool,
    ) -> Result<Self, RunError> {
        let (inputs, outputs, missing, warnings) = Default::default();
        let mut layout = Self { inputs, outputs, missing, warnings, existing: existing.to_vec() };
        let read =
            job.sources.iter().filter(|read| job.log != Some(read.index) && read.tcq().is_none());
        let mut read: Vec<&Source> = read.map(|read| &read.source).collect();
        read.sort_by_key(|source| (source.kind != SourceKind::Table, &source.topic));
        for source in read {
            if !sinks(job).any(|(_, sink)| sink.source.topic == source.topic) {
                layout.add_input(job, application, source, writes)?;
            } else if is_written_from_outside(application, source) {
                layout.warnings.push(format!(
                    "queries write the topic of {}, so its readers get only what they write, and \
                     not what other producers do",
                    quote_name(&source.name)
                ));
            }
        }
        if layout.inputs.is_empty() {
            return Err(RunError::Binding("the application reads no topic".to_owned()));
        }
        if !job.inserted_rows.is_empty() {
            let warning = "the rows of INSERT VALUES go to the queries, and not to any topic";
            layout.warnings.push(warning.to_owned());
        }
        for (_, sink) in sinks(job).filter(|_| writes) {
            layout.add_output(application, &sink.source);
        }
        layout.outputs.sort();
        Ok(layout)
    }

    /// Two applications have the same one only if they write the same topic.
    pub(super) fn default_application_id(&self) -> String {
        format!("millrace-{}", self.outputs.first().unwrap_or(&self.inputs[0].name))
    }

    /// The partitions that the input has before any topic is created.
    pub(super) fn existing_partitions(&self) -> Vec<Partition> {
        let topics = self.inputs.iter().filter_map(|input| self.find(&input.name));
        topics.flat_map(|topic| Partition::all(&topic.name, topic.partitions)).collect()
    }

    pub(super) fn describe(&self) -> Vec<String> {
        let count = |count: Option<u32>| count.map_or("default".to_owned(), |it| it.to_string());
        let reads = self.inputs.iter().map(|input| ("read", &input.name));
        let uses = reads.chain(self.outputs.iter().map(|name| ("write", name)));
        let uses = uses.filter_map(|(verb, name)| {
            Some(format!("{verb} {name}: partitions={}", self.find(name)?.partitions))
        });
        let creations = self.missing.iter().map(|topic| {
            let NewTopic { name, partitions, replicas, cleanup, retention_ms } = topic;
            let (partitions, replicas) = (count(*partitions), count(*replicas));
            let retention = retention_ms.map(|it| format!(" retention.ms={it}")).unwrap_or_default();
            format!(
                "create {name}: partitions={partitions} replicas={replicas} cleanup.policy={}{retention}",
                cleanup.as_str()
            )
        });
        uses.chain(creations).collect()
    }

    fn add_input(
        &mut self,
        job: &Job,
        application: &Application,
        source: &Source,
        may_create: bool,
    ) -> Result<(), RunError> {
        let name = &source.topic;
        if self.inputs.iter().any(|input| input.name == *name) {
            return Ok(());
        }
        if self.find(name).is_none() {
            // As in ksqlDB, PARTITIONS tells a topic to create from a name that is misspelled.
            if source.partitions.is_none() || !may_create {
                let source = quote_name(&source.name);
                return Err(RunError::Binding(format!(
                    "{source} reads topic `{name}`, which does not exist"
                )));
            }
            self.missing.push(new_topic(source, (None, None)));
        }
        // One reader serves all queries, and a table needs all of its records.
        let is_on_topic =
            |name: &str| job.sources_on(&source.topic).any(|it| it.source.name == name);
        let readers =
            application.queries().filter(|query| query.scans().any(|it| is_on_topic(&it.source)));
        let resets: Vec<_> = readers.map(|query| query.settings.get("auto.offset.reset")).collect();
        let wants_latest = |reset: &Option<&String>| reset.is_some_and(|reset| reset == "latest");
        let is_wanted = source.kind == SourceKind::Stream && resets.iter().any(wants_latest);
        let starts_at_end = is_wanted && resets.iter().all(wants_latest);
        if is_wanted && !starts_at_end {
            self.warnings.push(format!(
                "the queries of topic `{name}` differ in auto.offset.reset, so all of them start \
                 at its first record"
            ));
        }
        self.inputs.push(InputTopic { name: name.clone(), starts_at_end });
        Ok(())
    }

    fn add_output(&mut self, application: &Application, sink: &Source) {
        if self.outputs.contains(&sink.topic) {
            return;
        }
        self.outputs.push(sink.topic.clone());
        if self.find(&sink.topic).is_none() {
            let writer =
                application.queries().find(|query| query.sink.as_ref() == Some(&sink.name));
            let first_read =
                writer.and_then(|query| application.source(&query.scans().next()?.source));
            let inherited = first_read.map(|source| self.size_of(&source.topic));
            self.missing.push(new_topic(sink, inherited.unwrap_or_default()));
        }
    }

    fn find(&self, name: &str) -> Option<&Topic> {
        self.existing.iter().find(|topic| topic.name == name)
    }

    fn size_of(&self, name: &str) -> Size {
        let existing = self.find(name).map(|topic| (Some(topic.partitions), Some(topic.replicas)));
        let planned = self.missing.iter().find(|topic| topic.name == name);
        existing.or(planned.map(|topic| (topic.partitions, topic.replicas))).unwrap_or_default()
    }
}

/// A topic's partitions and replicas, as far as they are known.
type Size = (Option<u32>, Option<u32>);

pub(crate) fn new_topic(source: &Source, (partitions, replicas): Size) -> NewTopic {
    NewTopic {
        name: source.topic.clone(),
        partitions: source.partitions.or(partitions),
        replicas: source.replicas.or(replicas),
        cleanup: match (source.kind, source.window) {
            (SourceKind::Stream, _) => Cleanup::Delete,
            (SourceKind::Table, None) => Cleanup::Compact,
            // Each window is a new key, so compaction alone would keep them all.
            (SourceKind::Table, Some(_)) => Cleanup::CompactAndDelete,
        },
        retention_ms: source.retention_ms,
    }
}

/// True unless a CREATE … AS SELECT made the topic of `source` for its own results.
fn is_written_from_outside(application: &Application, source: &Source) -> bool {
    let makes_topic =
        |(created, query): (&Source, &Query)| created.topic == source.topic && query.sink.is_some();
    !application
        .plans
        .iter()
        .filter_map(|it| it.create.as_ref().zip(it.query.as_ref()))
        .any(makes_topic)
}

/// The sinks that have topics, with their indexes in [`Job::sinks`].
pub(super) fn sinks(job: &Job) -> impl Iterator<Item = (usize, &Sink)> {
    job.sinks.iter().enumerate().filter(|(_, sink)| sink.selected.is_none())
}

/// The parts of a record that name a registered schema: `true` for the key, `false` for the value.
pub(crate) fn registry_parts(source: &Source) -> impl Iterator<Item = bool> {
    let has_key = source.columns.iter().any(|column| column.is_key());
    let has_value = source.columns.iter().any(|column| column.role == ColumnRole::Value);
    let parts = [(true, has_key, &source.key_format), (false, has_value, &source.value_format)];
    parts.into_iter().filter_map(|(is_key, has_columns, format)| {
        let names_schema =
            matches!(format.name, FormatName::Avro | FormatName::JsonSr | FormatName::Protobuf);
        (has_columns && names_schema).then_some(is_key)
    })
}
