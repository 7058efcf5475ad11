//! `millrace run` on Kafka.

use clap::builder::NonEmptyStringValueParser;
use millrace_engine::{Deployment, Job, KafkaOptions};
use millrace_kafka::Cluster;

use super::Arguments;
use crate::error::Error;
use crate::kafka::{Connections, Services};
use crate::messages::Messages;

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
#[command(group = clap::ArgGroup::new("brokers").multiple(true).args(["kafka", "kafka_config"]))]
#[group(id = "on_kafka")]
pub(super) struct Kafka {
    /// Read the sources from these brokers, and write the sinks to them
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = FILES)]
    kafka: Option<String>,
    #[command(flatten)]
    connections: Connections,
    /// The consumer group and transactional id [default: millrace-, then the first sink's topic]
    #[arg(long, value_name = "ID", requires = "brokers", conflicts_with_all = FILES)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    application_id: Option<String>,
    /// Check the brokers, topics and schemas, list what would be created, and change nothing
    #[arg(long, requires = "brokers", conflicts_with_all = FILES)]
    dry_run: bool,
    /// Stop at the offsets at which the topics end when the run starts
    #[arg(long, requires = "brokers", conflicts_with_all = FILES)]
    stop_at_end: bool,
    /// Warn and go on if records were deleted before they were read
    #[arg(long, requires = "brokers", conflicts_with_all = FILES)]
    skip_lost_offsets: bool,
}

impl Kafka {
    /// The options that the processes of a cluster must agree on.
    fn terms(&self) -> [(String, String); 3] {
        let terms = [
            ("--application-id", self.application_id.clone().unwrap_or("absent".to_owned())),
            ("--stop-at-end", self.stop_at_end.to_string()),
            ("--skip-lost-offsets", self.skip_lost_offsets.to_string()),
        ];
        terms.map(|(name, value)| (name.to_owned(), value))
    }
}

/// The options that give another input.
const FILES: [&str; 2] = ["input", "records"];

/// Connects to what the options name, and runs on Kafka unless the input is in files.
pub(super) fn run(mut arguments: Arguments, messages: Messages) -> Result<(), Error> {
    let Kafka { kafka: brokers, connections, .. } = &arguments.kafka;
    let has_files = !arguments.input.is_empty() || arguments.records.is_some();
    let is_on_kafka = brokers.is_some() || (connections.has_file() && !has_files);
    let services;
    (arguments.sources, services) =
        connections.open(brokers.as_deref(), arguments.sources, messages)?;
    match services {
        Some(services) if is_on_kafka => run_on_kafka(&arguments, services, messages),
        _ => super::run_on_files(&arguments, messages),
    }
}

fn run_on_kafka(
    arguments: &Arguments,
    services: Services,
    messages: Messages,
) -> Result<(), Error> {
    let Arguments { kafka, durability, .. } = arguments;
    let seat = arguments.seat()?;
    let Services { settings, patience, registry } = services;
    let cluster = Cluster::new(&settings, &patience).map_err(Error::failed)?;
    let loaded = arguments.sources.load(messages)?;
    let job = Job::new(&loaded.application, &loaded.selects, &loaded.topics)?;
    let has_topics = job.sinks().iter().any(|sink| sink.selected.is_none());
    let writes = has_topics && arguments.output.is_none() && !arguments.discard;
    let options = KafkaOptions {
        application_id: kafka.application_id.clone(),
        guarantee: writes.then(|| durability.guarantee()),
        stops_at_end: kafka.stop_at_end,
        skips_lost_offsets: kafka.skip_lost_offsets,
    };
    let deployment = Deployment::check(&job, &loaded.application, &cluster, registry, options)?;
    deployment.warnings().iter().for_each(|warning| messages.warning("kafka", warning));
    if kafka.dry_run {
        return crate::print(deployment.describe().join("\n") + "\n");
    }

    let deployment = deployment.shared_by(seat.as_ref().map_or(1, |seat| seat.hosts.len()));
    let mut terms = arguments.terms(&job, None);
    terms.extend(kafka.terms());
    if let Some(seat) = seat.clone().filter(|seat| seat.process > 0) {
        let open = || {
            let (inputs, to_topics) = deployment.follow()?;
            patience.never_give_up();
            Ok((inputs, writes.then_some(to_topics)))
        };
        return arguments.follow(seat, terms, &job, open, messages);
    }
    let supervision = durability.supervision(true)?;
    let peers = arguments.join(seat, &job, || terms, &supervision)?;
    let (inputs, to_topics) =
        deployment.start(supervision.checkpoints.as_ref().map(|it| &it.store))?;
    patience.never_give_up();
    arguments.refuse_overwriting(&job, &inputs)?;
    if writes && !durability.has_data_dir() {
        let warning = "without --data-dir no offsets are committed, and a restart writes all \
            results again";
        messages.warning("kafka", warning);
    }
    arguments.execute(&job, inputs, writes.then_some(to_topics), (supervision, peers), messages)
}
