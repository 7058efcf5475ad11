//! The `--topics` file, which stands in for the broker and the schema registry.

use std::fmt;
use std::sync::Arc;

use millrace_plans::{FormatName, RegisteredSchema, SchemaReference};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::schema::{LocalSchemas, SchemaStore, StoredSchema, subject};

/// The topics that exist and their registered schemas. The default has none.
#[derive(Clone)]
pub struct Topics {
    topics: Vec<Topic>,
    schemas: Arc<dyn SchemaStore>,
    from_file: bool,
}

/// A topic that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    /// Its name.
    pub name: String,
    /// How many partitions it has.
    pub partitions: u32,
    /// Its replication factor.
    pub replicas: u32,
}

impl Default for Topics {
    fn default() -> Self {
        Self::with_schemas(Arc::new(LocalSchemas::default()))
    }
}

impl fmt::Debug for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.topics).finish()
    }
}

impl Topics {
    /// The schemas of a registry, and no knowledge of topics.
    pub fn with_schemas(schemas: Arc<dyn SchemaStore>) -> Self {
        Self { topics: Vec::new(), schemas, from_file: false }
    }

    /// Reads the text of a topics file.
    pub fn parse(text: &str) -> Result<Self, String> {
        let entries: Vec<Entry> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let mut topics = Self { from_file: true, ..Self::default() };
        let mut schemas = Vec::new();
        for entry in &entries {
            let Entry { name, partitions, replicas, .. } = entry;
            if topics.topic(name).is_some() {
                return Err(format!("topic `{name}` is listed twice"));
            }
            if *partitions == 0 || *replicas == 0 {
                return Err(format!("topic `{name}` needs at least one partition and one replica"));
            }
            for is_key in [true, false] {
                let schema =
                    entry.schema(is_key).map_err(|why| format!("topic `{name}`: {why}"))?;
                schemas.extend(schema.map(|schema| (subject(name, is_key), schema)));
            }
            let topic = Topic { name: name.clone(), partitions: *partitions, replicas: *replicas };
            topics.topics.push(topic);
        }
        // Given ids go first, so that no made-up id takes one of them.
        schemas.sort_by_key(|(_, stored)| stored.schema.id.is_none());
        for (subject, stored) in &schemas {
            let id = topics.schemas.register(subject, stored)?;
            if let Some(given) = stored.schema.id.filter(|given| *given != id) {
                return Err(format!("schema id {given} is given to two different schemas"));
            }
        }
        Ok(topics)
    }

    /// The topic called `name`.
    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topics.iter().find(|topic| topic.name == name)
    }

    /// The topics, in the file's order.
    pub fn iter(&self) -> impl Iterator<Item = &Topic> {
        self.topics.iter()
    }

    /// True if a topic that is not listed does not exist. With no file, nothing is known.
    pub fn is_complete(&self) -> bool {
        self.from_file
    }

    /// The file's schemas. Sinks add theirs to the same store.
    pub fn schemas(&self) -> Arc<dyn SchemaStore> {
        self.schemas.clone()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    name: String,
    #[serde(default = "one")]
    partitions: u32,
    #[serde(default = "one")]
    replicas: u32,
    key_format: Option<String>,
    key_schema: Option<Json>,
    key_schema_id: Option<i32>,
    key_schema_references: Option<Vec<Reference>>,
    value_format: Option<String>,
    value_schema: Option<Json>,
    value_schema_id: Option<i32>,
    value_schema_references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    schema: Json,
}

fn one() -> u32 {
    1
}

impl Entry {
    fn schema(&self, is_key: bool) -> Result<Option<StoredSchema>, String> {
        let (part, format, schema, id, references) = if is_key {
            let references = &self.key_schema_references;
            ("key", &self.key_format, &self.key_schema, self.key_schema_id, references)
        } else {
            let references = &self.value_schema_references;
            ("value", &self.value_format, &self.value_schema, self.value_schema_id, references)
        };
        let Some(schema) = schema else { return Ok(None) };
        let format = match format.as_deref().map(str::to_uppercase).as_deref() {
            Some("AVRO") => FormatName::Avro,
            Some("JSON_SR" | "JSON") => FormatName::JsonSr,
            Some("PROTOBUF" | "PROTOBUF_NOSR") => FormatName::Protobuf,
            _ => {
                return Err(format!(
                    "`{part}Schema` needs a `{part}Format` of AVRO, JSON_SR or PROTOBUF"
                ));
            }
        };
        let references = references.iter().flatten().map(|reference| SchemaReference {
            name: reference.name.clone(),
            text: schema_text(format, &reference.schema),
        });
        let text = schema_text(format, schema);
        let schema = RegisteredSchema { id, text, references: references.collect() };
        Ok(Some(StoredSchema { format, schema }))
    }
}

/// A schema may be given as JSON or as a string that holds its text. Avro's `"int"` is JSON.
fn schema_text(format: FormatName, schema: &Json) -> String {
    match schema {
        Json::String(text)
            if format == FormatName::Protobuf || text.trim_start().starts_with(['{', '[', '"']) =>
        {
            text.clone()
        }
        _ => schema.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schemas_are_found_by_subject_and_by_id() {
        let topics = Topics::parse(
            r#"[{"name": "clicks", "partitions": 6, "keyFormat": "avro", "keySchema": "long",
                 "valueFormat": "AVRO", "valueSchema": "[\"int\"]", "valueSchemaId": 3}]"#,
        )
        .unwrap();
        let clicks = Topic { name: "clicks".into(), partitions: 6, replicas: 1 };
        assert_eq!(topics.topic("clicks"), Some(&clicks));
        let store = topics.schemas();
        assert_eq!(store.latest("clicks-key").unwrap().unwrap().schema.text, "\"long\"");
        assert_eq!(store.by_id(3).unwrap().unwrap().schema.text, "[\"int\"]");
    }

    #[test]
    fn mistakes_are_named() {
        let clash = r#"[{"name": "a", "keyFormat": "AVRO", "keySchema": "int", "keySchemaId": 1,
            "valueFormat": "AVRO", "valueSchema": "long", "valueSchemaId": 1}]"#;
        for (text, message) in [
            (r#"[{"name": "a"}, {"name": "a"}]"#, "topic `a` is listed twice"),
            (r#"[{"name": "a", "partitions": 0}]"#, "at least one partition"),
            (r#"[{"name": "a", "partition": 2}]"#, "unknown field `partition`"),
            (r#"[{"name": "a", "keySchema": "int"}]"#, "needs a `keyFormat`"),
            (clash, "schema id 1 is given to two different schemas"),
        ] {
            let error = Topics::parse(text).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
