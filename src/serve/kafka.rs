//! The options that put a server's topics in Kafka.

use millrace_engine::live::{Config, KafkaConfig};

use crate::error::Error;
use crate::kafka::{Connections, Services};
use crate::messages::Messages;

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
#[command(group = clap::ArgGroup::new("brokers").multiple(true).args(["kafka", "kafka_config"]))]
#[command(mut_arg("schema_registry", |it| it.requires("brokers")))]
#[group(id = "on_kafka")]
pub(super) struct Kafka {
    /// Keep the topics on these brokers, and not in the data directory
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "topics")]
    kafka: Option<String>,
    #[command(flatten)]
    connections: Connections,
    /// Tells this server from others on the same brokers [default: `ksql.service.id`, or default_]
    #[arg(long, value_name = "ID", requires = "brokers")]
    service_id: Option<String>,
}

impl Kafka {
    pub(super) fn add_to(&self, mut config: Config, messages: Messages) -> Result<Config, Error> {
        const PROPERTY: &str = "ksql.service.id";
        let services = self.connections.services(self.kafka.as_deref(), messages)?;
        let Some(Services { settings, patience, registry }) = services else { return Ok(config) };
        let properties = &mut config.properties;
        properties.extend(self.service_id.clone().map(|id| (PROPERTY.to_owned(), id)));
        let named = properties.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(PROPERTY));
        let service_id = named.map_or("default_", |(_, id)| id).to_owned();
        config.kafka = Some(KafkaConfig { settings, patience, registry, service_id });
        Ok(config)
    }
}
