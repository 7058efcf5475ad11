//! The options that lead to a schema registry and to brokers, which several commands share.

use std::path::PathBuf;
use std::sync::Arc;

use millrace_kafka::{KafkaError, Patience, ReadOnlyRegistry, Registry, Settings};

use crate::error::Error;
use crate::load::Sources;
use crate::messages::Messages;

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
pub(crate) struct Connections {
    /// A TOML file with the addresses and credentials of the brokers and the registry
    #[arg(long, value_name = "FILE", conflicts_with = "topics")]
    kafka_config: Option<PathBuf>,
    /// The Schema Registry for AVRO, JSON_SR and PROTOBUF
    #[arg(long, value_name = "URL", conflicts_with = "topics")]
    schema_registry: Option<String>,
}

/// What the options lead to. Nothing has been contacted yet.
pub(crate) struct Services {
    pub(crate) settings: Settings,
    pub(crate) patience: Arc<Patience>,
    pub(crate) registry: Option<Arc<Registry>>,
}

impl Connections {
    /// Reads the settings, and has `sources` take its schemas from the registry. Variables in the
    /// environment alone connect to nothing.
    pub(crate) fn open(
        &self,
        brokers: Option<&str>,
        mut sources: Sources,
        messages: Messages,
    ) -> Result<(Sources, Option<Services>), Error> {
        let services = self.services(brokers, messages)?;
        if let Some(registry) = services.as_ref().and_then(|services| services.registry.clone()) {
            sources.schemas = Some(Arc::new(ReadOnlyRegistry::new(registry)));
        }
        Ok((sources, services))
    }

    /// Reads the settings, if any option leads to them.
    pub(crate) fn services(
        &self,
        brokers: Option<&str>,
        messages: Messages,
    ) -> Result<Option<Services>, Error> {
        let (file, url) = (self.kafka_config.as_deref(), self.schema_registry.as_deref());
        if file.is_none() && url.is_none() && brokers.is_none() {
            return Ok(None);
        }
        let settings = Settings::load(file, brokers, url).map_err(|error| match error {
            KafkaError::Unsupported(message) => Error::Unsupported(message),
            other => Error::failed(other),
        })?;
        let patience = Patience::new(settings.timeout(), move |it| messages.warning("kafka", it));
        let registry = Registry::new(&settings, &patience).map_err(Error::failed)?.map(Arc::new);
        Ok(Some(Services { settings, patience, registry }))
    }

    pub(crate) fn has_file(&self) -> bool {
        self.kafka_config.is_some()
    }
}
