//! Runs a job on Kafka: its sources come from topics, and its sinks go to topics.
//!
//! [`Deployment::check`] changes nothing, and is all that a dry run does. Whatever can be refused
//! is refused before a topic is created or a running copy is fenced off.

mod history;
mod input;
mod output;
mod shares;
mod topics;

use std::sync::Arc;

use millrace_connectors::{SchemaStore, StoredSchema, subject, written_schema};
use millrace_kafka::{Cluster, Commit, Group, KafkaError, Offsets, ReadOptions, Registry};
use millrace_plans::{Application, Source, quote_name};

pub(crate) use self::input::Topic as MergedTopic;
use self::topics::Layout;
pub(crate) use self::topics::{new_topic, registry_parts};
use crate::{Guarantee, Inputs, Job, Outputs, RunError, Store};

/// How a job uses Kafka.
#[derive(Clone, Debug)]
pub struct KafkaOptions {
    /// The consumer group and transactional id. By default it comes from the sinks' topics.
    pub application_id: Option<String>,
    /// `None` if the results go elsewhere, and the run leaves no trace in Kafka.
    pub guarantee: Option<Guarantee>,
    /// The input ends where the partitions end at the start.
    pub stops_at_end: bool,
    /// Records that were deleted before they were read cause a warning, and not an error.
    pub skips_lost_offsets: bool,
}

/// A job, and what it needs of a cluster and a registry.
pub struct Deployment<'a> {
    job: &'a Job,
    cluster: Cluster,
    registry: Option<Arc<Registry>>,
    options: KafkaOptions,
    id: String,
    layout: Layout,
    /// The schemas to write with, by subject, and whether each is new there.
    schemas: Vec<(String, StoredSchema, bool)>,
    /// What the group holds for the input.
    committed: Commit,
    processes: usize,
}

impl<'a> Deployment<'a> {
    /// Finds out whether `job`, made from `application`, can run.
    pub fn check(
        job: &'a Job,
        application: &Application,
        cluster: &Cluster,
        registry: Option<Arc<Registry>>,
        options: KafkaOptions,
    ) -> Result<Self, RunError> {
        let writes = options.guarantee.is_some();
        let layout = Layout::new(job, application, &cluster.topics()?, writes)?;
        cluster.validate_topics(&layout.missing)?;
        let mut deployment = Self {
            id: options.application_id.clone().unwrap_or_else(|| layout.default_application_id()),
            job,
            cluster: cluster.clone(),
            registry,
            options,
            layout,
            schemas: Vec::new(),
            committed: Commit::default(),
            processes: 1,
        };
        deployment.check_schemas()?;
        if writes {
            let partitions = deployment.layout.existing_partitions();
            deployment.committed = Group::new(cluster, &deployment.id)?.committed(&partitions)?;
        }
        Ok(deployment)
    }

    /// What will not go as it would in ksqlDB.
    pub fn warnings(&self) -> &[String] {
        &self.layout.warnings
    }

    /// What [`Self::start`] and the run would do, a line for each thing.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.options.guarantee.is_some() {
            let state = match self.committed.checkpoint {
                Some(checkpoint) => format!("at checkpoint {checkpoint}"),
                None if self.committed.offsets.is_empty() => "new".to_owned(),
                None => "starting from the offsets of its group".to_owned(),
            };
            lines.push(format!("application {}: {state}", self.id));
        }
        lines.extend(self.layout.describe());
        let new = self.schemas.iter().filter(|(.., is_new)| *is_new);
        lines.extend(
            new.map(|(subject, it, _)| format!("register {subject}: {}", it.format.as_str())),
        );
        lines
    }

    /// Has the partitions read by a cluster of so many `processes`.
    pub fn shared_by(self, processes: usize) -> Self {
        Self { processes, ..self }
    }

    /// Creates the topics, registers the schemas, and takes over from any other copy. It does none
    /// of that if `store` lacks a checkpoint that is committed.
    pub fn start(self, store: Option<&Store>) -> Result<(Inputs, Outputs<'static>), RunError> {
        self.refuse_repeating(store)?;
        self.cluster.create_topics(&self.layout.missing)?;
        self.register_schemas()?;
        let start = self.start_offsets()?;
        let mut outputs = Outputs::default();
        if let Some(guarantee) = self.options.guarantee {
            output::add(&mut outputs, self.job, &self.cluster, &self.id, guarantee, start.clone())?;
        }
        Ok((self.inputs(start)?, outputs))
    }

    /// Like [`Self::start`], once process 0 has done that. The outputs only encode.
    pub fn follow(self) -> Result<(Inputs, Outputs<'static>), RunError> {
        // Registering them again only tells their ids.
        self.register_schemas()?;
        let mut outputs = Outputs::default();
        if self.options.guarantee.is_some() {
            outputs.add_encoders(output::encoders(self.job));
        }
        Ok((self.inputs(Offsets::new())?, outputs))
    }

    fn register_schemas(&self) -> Result<(), RunError> {
        let Some(registry) = &self.registry else { return Ok(()) };
        for (subject, schema, _) in &self.schemas {
            registry.register(subject, schema).map_err(RunError::Broker)?;
        }
        Ok(())
    }

    fn inputs(self, start: Offsets) -> Result<Inputs, RunError> {
        let options = ReadOptions {
            topics: self.layout.inputs.iter().map(|topic| topic.name.clone()).collect(),
            start,
            stops_at_end: self.options.stops_at_end,
            limit: None,
            skips_lost_offsets: self.options.skips_lost_offsets,
        };
        let history = history::of(self.cluster.clone(), options.clone());
        let mut inputs = match self.processes {
            1 => Inputs::live(self.job, [input::feed(self.job, self.cluster, options)?]),
            processes => shares::inputs(self.job, &self.cluster, &options, processes),
        }?;
        if let Some(feed) = inputs.feeds.iter_mut().find(|feed| feed.id == input::FEED) {
            feed.origin = Some(Box::new(history));
        }
        Ok(inputs)
    }

    fn check_schemas(&mut self) -> Result<(), RunError> {
        let read = self.layout.inputs.iter().flat_map(|topic| self.job.sources_on(&topic.name));
        let written: Vec<&Source> = match self.options.guarantee {
            Some(_) => topics::sinks(self.job).map(|(_, sink)| &sink.source).collect(),
            None => Vec::new(),
        };
        let Some(registry) = &self.registry else {
            let mut sources = read.map(|read| &read.source).chain(written);
            let source = sources.find(|source| topics::registry_parts(source).next().is_some());
            return source.map_or(Ok(()), |source| {
                Err(RunError::Broker(format!(
                    "{} has a format that needs a schema registry; give --schema-registry",
                    quote_name(&source.name)
                )))
            });
        };
        for source in written {
            for is_key in topics::registry_parts(source) {
                let subject = subject(&source.topic, is_key);
                let schema = written_schema(source, is_key).map_err(RunError::Plan)?;
                let is_new = registry.check(&subject, &schema)?;
                self.schemas.push((subject, schema, is_new));
            }
        }
        Ok(())
    }

    fn refuse_repeating(&self, store: Option<&Store>) -> Result<(), RunError> {
        let newest = store.map(Store::newest_id).transpose()?.flatten();
        match self.committed.checkpoint {
            Some(committed) if newest < Some(committed) => Err(RunError::Broker(format!(
                "application `{}` has committed results up to checkpoint {committed}, which {}, so \
                 going on would write them twice; use the data directory that has it, or give \
                 another --application-id to start again",
                self.id,
                if store.is_some() { "the data directory lacks" } else { "needs --data-dir" },
            ))),
            _ => Ok(()),
        }
    }

    /// Where reading starts unless a checkpoint says otherwise: at the group's offsets, and for a
    /// topic that the group does not know, as `auto.offset.reset` says.
    fn start_offsets(&self) -> Result<Offsets, KafkaError> {
        let mut start = self.committed.offsets.clone();
        for topic in &self.layout.inputs {
            let is_known = start.keys().any(|partition| partition.topic == topic.name);
            let partitions = self.cluster.partitions(std::slice::from_ref(&topic.name))?;
            for (partition, bounds) in self.cluster.bounds(&partitions)? {
                let skips = topic.starts_at_end && !is_known;
                start.entry(partition).or_insert(if skips { bounds.end } else { bounds.start });
            }
        }
        Ok(start)
    }
}

impl From<KafkaError> for RunError {
    fn from(error: KafkaError) -> Self {
        Self::Broker(match error {
            KafkaError::LostOffsets { .. } => {
                format!("{error}; --skip-lost-offsets goes on without them")
            }
            _ => error.to_string(),
        })
    }
}
