//! The registry, kept out of the machine's way.
//!
//! A codec takes a registry that fails for a bad record. So the ingress fetches a record's schemas
//! before the machine sees it, and a sink's are registered before its query starts. Only a replay
//! finds the cache empty, and the start fails if the registry failed it.

use std::sync::{Arc, OnceLock};

use millrace_compiler::Session;
use millrace_connectors::{SchemaStore, StoredSchema, subject, written_schema};
use millrace_kafka::Registry;
use millrace_plans::{Source, quote_name};

use crate::kafka::registry_parts;
use crate::live::Error;
use crate::live::schemas::register_missing;

const NO_REGISTRY: &str = "needs a schema registry; start the server with --schema-registry";

pub(super) struct Schemas {
    registry: Option<Arc<Registry>>,
    first_failure: OnceLock<String>,
}

impl Schemas {
    /// Fails if the registry does not answer.
    pub(super) fn new(registry: Option<Arc<Registry>>) -> Result<Self, Error> {
        let schemas = Self { registry, first_failure: OnceLock::new() };
        schemas.latest("_millrace").map_err(Error::failed)?;
        Ok(schemas)
    }

    pub(super) fn finish_replay(&self, session: &Session) -> Result<(), Error> {
        if let Some(cause) = self.first_failure.get() {
            return Err(Error::failed(cause));
        }
        session.catalog().sources().try_for_each(|source| self.check(source, false))?;
        let sinks = session.queries().filter_map(|it| session.catalog().source(it.sink.as_ref()?));
        // A sink whose schema is no longer accepted fails its own query, when that writes.
        sinks.for_each(|sink| drop(self.add(sink, true)));
        Ok(())
    }

    /// Changes nothing.
    pub(super) fn check(&self, source: &Source, is_written: bool) -> Result<(), Error> {
        for is_key in registry_parts(source) {
            let Some(registry) = &self.registry else {
                let name = quote_name(&source.name);
                return Err(Error::bad_statement(format!("the format of {name} {NO_REGISTRY}")));
            };
            if is_written {
                let schema = written_schema(source, is_key).map_err(Error::bad_statement)?;
                registry.check(&subject(&source.topic, is_key), &schema)?;
            }
        }
        Ok(())
    }

    pub(super) fn add(&self, source: &Source, is_written: bool) -> Result<(), Error> {
        if !is_written {
            let needs_any = registry_parts(source).next().is_some();
            let added = if needs_any { register_missing(self, source) } else { Ok(()) };
            return added.map_err(Error::failed);
        }
        let add = |is_key| {
            let schema = written_schema(source, is_key)?;
            schema.schema.id.map(|id| self.by_id(id)).transpose()?;
            self.register(&subject(&source.topic, is_key), &schema).map(drop)
        };
        registry_parts(source).try_for_each(add).map_err(Error::failed)
    }

    fn ask<T>(&self, question: impl FnOnce(&Registry) -> Result<T, String>) -> Result<T, String> {
        let registry = self.registry.as_deref().ok_or_else(|| format!("a format {NO_REGISTRY}"));
        registry.and_then(question).inspect_err(|cause| _ = self.first_failure.set(cause.clone()))
    }
}

impl SchemaStore for Schemas {
    fn by_id(&self, id: i32) -> Result<Option<StoredSchema>, String> {
        self.ask(|registry| registry.by_id(id))
    }

    fn latest(&self, subject: &str) -> Result<Option<StoredSchema>, String> {
        self.registry.as_ref().map_or(Ok(None), |registry| registry.latest(subject))
    }

    fn register(&self, subject: &str, schema: &StoredSchema) -> Result<i32, String> {
        self.ask(|registry| registry.register(subject, schema))
    }
}
