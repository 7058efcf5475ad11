//! The embedded schema registry. Records name their schemas by id, so an id is on disk before any
//! record can carry it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use millrace_connectors::{SchemaStore, StoredSchema, schema_of, subject, written_schema};
use millrace_plans::{FormatName, RegisteredSchema, Source};

use super::Error;
use super::journal::{from_json, to_json};
use super::log::{FrameReader, Segments, Tail};
use crate::signal::lock;

/// A subject, and the schema that became its newest.
type Registration = (String, FormatName, RegisteredSchema);

pub(super) struct DurableSchemas {
    /// Starts with the schemas of the topics file.
    memory: Arc<dyn SchemaStore>,
    file: Arc<Segments>,
    /// The id that `file` last gave each subject.
    written: Mutex<HashMap<String, i32>>,
}

impl DurableSchemas {
    pub(super) fn open(data_dir: &Path, memory: Arc<dyn SchemaStore>) -> Result<Self, Error> {
        let file =
            Arc::new(Segments::open(data_dir.join("schemas"), u64::MAX, 0..0, Tail::Repair)?);
        let (mut reader, mut written) = (FrameReader::new(file.clone(), 0), HashMap::new());
        while let Some(json) = reader.next()? {
            let (subject, format, schema): Registration =
                from_json(&json).map_err(|cause| file.error(cause))?;
            let wanted = schema.id.unwrap_or_default();
            let id = memory.register(&subject, &StoredSchema { format, schema });
            if id != Ok(wanted) {
                let cause = format!("the topics file gives schema id {wanted} to another schema");
                return Err(file.error(cause));
            }
            written.insert(subject, wanted);
        }
        Ok(Self { memory, file, written: Mutex::new(written) })
    }
}

/// Registers the schemas of a new source, unless its topic has some, so that others can be
/// inferred from them before it has any records.
pub(super) fn register_missing(store: &dyn SchemaStore, source: &Source) -> Result<(), String> {
    for (is_key, format) in [(true, &source.key_format), (false, &source.value_format)] {
        let subject = subject(&source.topic, is_key);
        if format.name != FormatName::ProtobufNosr
            && schema_of(source, is_key).is_some()
            && store.latest(&subject)?.is_none()
            && let Ok(schema) = written_schema(source, is_key)
        {
            store.register(&subject, &schema)?;
        }
    }
    Ok(())
}

impl SchemaStore for DurableSchemas {
    fn by_id(&self, id: i32) -> Result<Option<StoredSchema>, String> {
        self.memory.by_id(id)
    }

    fn latest(&self, subject: &str) -> Result<Option<StoredSchema>, String> {
        self.memory.latest(subject)
    }

    fn register(&self, subject: &str, stored: &StoredSchema) -> Result<i32, String> {
        let mut written = lock(&self.written);
        let id = self.memory.register(subject, stored)?;
        if written.get(subject) != Some(&id) {
            let schema = RegisteredSchema { id: Some(id), ..stored.schema.clone() };
            let registration: Registration = (subject.to_owned(), stored.format, schema);
            let saved = self.file.append(&to_json(&registration)).and_then(|()| self.file.sync());
            saved.map_err(|error| error.message)?;
            written.insert(subject.to_owned(), id);
        }
        Ok(id)
    }
}
