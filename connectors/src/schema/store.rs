//! Where schemas are kept: the part of a Schema Registry that the formats need.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use millrace_plans::{FormatName, RegisteredSchema};

/// Finds and registers schemas. An `Err` means that the store itself failed.
pub trait SchemaStore: Send + Sync {
    /// The schema that records name by `id`.
    fn by_id(&self, id: i32) -> Result<Option<StoredSchema>, String>;

    /// The newest schema of a subject; see [`subject`].
    fn latest(&self, subject: &str) -> Result<Option<StoredSchema>, String>;

    /// Makes `schema` the newest of a subject and gives its id. Equal schemas share an id.
    fn register(&self, subject: &str, schema: &StoredSchema) -> Result<i32, String>;
}

/// A schema and the language that it is written in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredSchema {
    /// AVRO, JSON_SR or PROTOBUF.
    pub format: FormatName,
    /// Its text, references and id.
    pub schema: RegisteredSchema,
}

impl StoredSchema {
    /// True if the two differ in nothing but their ids.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        self.format == other.format
            && self.schema.text == other.schema.text
            && self.schema.references == other.schema.references
    }
}

/// The subject of a topic's keys or values, under Confluent's default naming strategy.
pub fn subject(topic: &str, is_key: bool) -> String {
    format!("{topic}-{}", if is_key { "key" } else { "value" })
}

/// A store in memory, for running with no registry.
#[derive(Debug, Default)]
pub struct LocalSchemas(Mutex<Contents>);

#[derive(Debug, Default)]
struct Contents {
    schemas: BTreeMap<i32, StoredSchema>,
    subjects: HashMap<String, i32>,
}

/// Made-up ids start far above those that plans and topics files are likely to pin.
const FIRST_LOCAL_ID: i32 = 1_000_000;

impl LocalSchemas {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SchemaStore for LocalSchemas {
    fn by_id(&self, id: i32) -> Result<Option<StoredSchema>, String> {
        Ok(self.contents().schemas.get(&id).cloned())
    }

    fn latest(&self, subject: &str) -> Result<Option<StoredSchema>, String> {
        let contents = self.contents();
        Ok(contents.subjects.get(subject).map(|id| contents.schemas[id].clone()))
    }

    /// A schema that comes with an id keeps it, unless another schema has taken it.
    fn register(&self, subject: &str, schema: &StoredSchema) -> Result<i32, String> {
        let Contents { schemas, subjects } = &mut *self.contents();
        let available = |id: &i32| schemas.get(id).is_none_or(|known| known.same_as(schema));
        let known = || schemas.iter().find(|(_, known)| known.same_as(schema)).map(|(id, _)| *id);
        let id = (schema.schema.id.filter(available))
            .or_else(known)
            .or_else(|| (FIRST_LOCAL_ID..=i32::MAX).find(available))
            .ok_or("there is no schema id left")?;
        let mut stored = schema.clone();
        stored.schema.id = Some(id);
        schemas.insert(id, stored);
        subjects.insert(subject.to_owned(), id);
        Ok(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn avro(id: Option<i32>, text: &str) -> StoredSchema {
        let schema = RegisteredSchema { id, text: text.into(), references: Vec::new() };
        StoredSchema { format: FormatName::Avro, schema }
    }

    #[test]
    fn equal_schemas_share_an_id_and_a_pinned_id_is_kept_if_free() {
        let store = LocalSchemas::default();
        assert_eq!(store.register("a-value", &avro(Some(7), "\"int\"")), Ok(7));
        assert_eq!(store.register("b-value", &avro(None, "\"int\"")), Ok(7));
        assert_eq!(store.register("a-value", &avro(Some(7), "\"long\"")), Ok(FIRST_LOCAL_ID));
        assert_eq!(store.by_id(7), Ok(Some(avro(Some(7), "\"int\""))));
        assert_eq!(store.latest("a-value"), Ok(Some(avro(Some(FIRST_LOCAL_ID), "\"long\""))));
        assert_eq!(store.latest("a-key"), Ok(None));
    }
}
