//! A Schema Registry, through Confluent's REST API.

mod http;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use millrace_connectors::{LocalSchemas, SchemaStore, StoredSchema};
use millrace_plans::{FormatName, RegisteredSchema, SchemaReference};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::http::Http;
use crate::{KafkaError, Patience, Settings, lock};

/// How deep references may nest, which keeps a registry from exhausting the stack.
const MAX_REFERENCE_DEPTH: usize = 100;

/// A registry's schemas. An id never changes its meaning, so each is fetched once.
pub struct Registry {
    http: Http,
    by_id: Mutex<HashMap<i32, (StoredSchema, Vec<Reference>)>>,
    /// What this process has registered under each subject, with its id.
    registered: Mutex<HashMap<String, Vec<(StoredSchema, i32)>>>,
}

/// A schema as the registry gives it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    id: Option<i32>,
    schema: String,
    #[serde(default)]
    schema_type: Language,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Language {
    #[default]
    Avro,
    Json,
    Protobuf,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i32,
}

impl Registry {
    /// The registry that `settings` name, if they name one.
    pub fn new(settings: &Settings, patience: &Arc<Patience>) -> Result<Option<Self>, KafkaError> {
        let Some(url) = &settings.registry.url else { return Ok(None) };
        let (by_id, registered) = Default::default();
        Ok(Some(Self { http: Http::new(url, settings, patience)?, by_id, registered }))
    }

    /// Checks that the registry would take `schema` for `subject`, and tells whether it is new there.
    pub fn check(&self, subject: &str, schema: &StoredSchema) -> Result<bool, KafkaError> {
        #[derive(Deserialize)]
        struct Verdict {
            is_compatible: bool,
            messages: Option<Vec<String>>,
        }
        let (path, body) = (subject_path(subject), self.request_body(schema)?);
        if self.look_up(subject, &body)?.is_some() {
            return Ok(false);
        }
        let path = format!("/compatibility{path}/versions/latest?verbose=true");
        match self.http.request(&path, Some(&body))? {
            None | Some(Verdict { is_compatible: true, .. }) => Ok(true),
            Some(Verdict { messages, .. }) => Err(KafkaError::Refused(format!(
                "the schema to write is not compatible with subject `{subject}`: {}",
                messages.unwrap_or_default().join("; ")
            ))),
        }
    }

    fn fetch(&self, id: i32) -> Result<Option<(StoredSchema, Vec<Reference>)>, KafkaError> {
        if let Some(known) = lock(&self.by_id).get(&id) {
            return Ok(Some(known.clone()));
        }
        // Bytes that only happen to start with zeros need not cost a request each.
        if id <= 0 {
            return Ok(None);
        }
        let answer = self.http.request::<Answer>(&format!("/schemas/ids/{id}"), None)?;
        let Some(answer) = answer else { return Ok(None) };
        let references = answer.references.clone().unwrap_or_default();
        let found = (self.complete(Answer { id: Some(id), ..answer })?, references);
        lock(&self.by_id).insert(id, found.clone());
        Ok(Some(found))
    }

    /// The schema with the texts of all that it refers to, each after those that it needs.
    fn complete(&self, answer: Answer) -> Result<StoredSchema, KafkaError> {
        let mut references = Vec::new();
        self.follow(&answer, 0, &mut HashSet::new(), &mut references)?;
        let format = match answer.schema_type {
            Language::Avro => FormatName::Avro,
            Language::Json => FormatName::JsonSr,
            Language::Protobuf => FormatName::Protobuf,
        };
        let schema = RegisteredSchema { id: answer.id, text: answer.schema, references };
        Ok(StoredSchema { format, schema })
    }

    fn follow(
        &self,
        from: &Answer,
        depth: usize,
        seen: &mut HashSet<String>,
        found: &mut Vec<SchemaReference>,
    ) -> Result<(), KafkaError> {
        for Reference { name, subject, version } in from.references.iter().flatten() {
            if !seen.insert(name.clone()) {
                continue;
            }
            let refuse = |why| KafkaError::Refused(format!("the referenced schema `{name}` {why}"));
            if depth == MAX_REFERENCE_DEPTH {
                return Err(refuse("is nested too deeply"));
            }
            let path = format!("{}/versions/{version}?deleted=true", subject_path(subject));
            let answer =
                self.http.request(&path, None)?.ok_or_else(|| refuse("is not registered"))?;
            self.follow(&answer, depth + 1, seen, found)?;
            found.push(SchemaReference { name: name.clone(), text: answer.schema });
        }
        Ok(())
    }

    /// Looks before it writes, so that a user who may only read can use what others registered.
    fn find_or_add(&self, subject: &str, schema: &StoredSchema) -> Result<i32, KafkaError> {
        #[derive(Deserialize)]
        struct Added {
            id: i32,
        }
        if let Some(id) = self.registered_id(subject, schema) {
            return Ok(id);
        }
        let body = self.request_body(schema)?;
        let id = match self.look_up(subject, &body)? {
            Some(id) => id,
            None => {
                let path = format!("{}/versions", subject_path(subject));
                let added: Option<Added> = self.http.request(&path, Some(&body))?;
                added.ok_or_else(|| KafkaError::Refused("the registry did not take it".into()))?.id
            }
        };
        // What is written is often read straight back, and that should not wait for a request.
        self.fetch(id)?;
        lock(&self.registered).entry(subject.to_owned()).or_default().push((schema.clone(), id));
        Ok(id)
    }

    fn registered_id(&self, subject: &str, schema: &StoredSchema) -> Option<i32> {
        let registered = lock(&self.registered);
        registered.get(subject)?.iter().find(|(known, _)| known == schema).map(|(_, id)| *id)
    }

    fn look_up(&self, subject: &str, body: &serde_json::Value) -> Result<Option<i32>, KafkaError> {
        let answer = self.http.request::<Answer>(&subject_path(subject), Some(body))?;
        Ok(answer.and_then(|answer| answer.id))
    }

    /// A plan has the texts of a schema's references. Only the registry knows their subjects.
    fn request_body(&self, stored: &StoredSchema) -> Result<serde_json::Value, KafkaError> {
        let language = match stored.format {
            FormatName::Avro => Language::Avro,
            FormatName::JsonSr => Language::Json,
            _ => Language::Protobuf,
        };
        let mut references = Vec::new();
        if !stored.schema.references.is_empty() {
            let known = stored.schema.id.map(|id| self.fetch(id)).transpose()?.flatten();
            let message = "a schema with references must have the id that it was compiled with";
            (_, references) = (known.filter(|(known, _)| known == stored))
                .ok_or_else(|| KafkaError::Refused(message.into()))?;
        }
        Ok(json!({"schemaType": language, "schema": stored.schema.text, "references": references}))
    }
}

impl SchemaStore for Registry {
    fn by_id(&self, id: i32) -> Result<Option<StoredSchema>, String> {
        Ok(self.fetch(id).map_err(|error| error.to_string())?.map(|(schema, _)| schema))
    }

    fn latest(&self, subject: &str) -> Result<Option<StoredSchema>, String> {
        let answer = self.http.request(&format!("{}/versions/latest", subject_path(subject)), None);
        let latest =
            answer.and_then(|answer| answer.map(|answer| self.complete(answer)).transpose());
        latest.map_err(|error| error.to_string())
    }

    fn register(&self, subject: &str, schema: &StoredSchema) -> Result<i32, String> {
        (self.find_or_add(subject, schema))
            .map_err(|error| format!("cannot register a schema for subject `{subject}`: {error}"))
    }
}

fn subject_path(subject: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    format!("/subjects/{}", utf8_percent_encode(subject, ESCAPED))
}

/// A view of a registry for codecs, which register whatever they encode, even for no topic.
///
/// A schema that was registered through the [`Registry`] itself gets its real id. Any other stays
/// in memory.
pub struct ReadOnlyRegistry {
    registry: Arc<Registry>,
    additions: LocalSchemas,
}

impl ReadOnlyRegistry {
    /// Reads from `registry`.
    pub fn new(registry: Arc<Registry>) -> Self {
        Self { registry, additions: LocalSchemas::default() }
    }
}

impl SchemaStore for ReadOnlyRegistry {
    fn by_id(&self, id: i32) -> Result<Option<StoredSchema>, String> {
        self.additions.by_id(id)?.map_or_else(|| self.registry.by_id(id), |added| Ok(Some(added)))
    }

    fn latest(&self, subject: &str) -> Result<Option<StoredSchema>, String> {
        self.registry.latest(subject)
    }

    fn register(&self, subject: &str, schema: &StoredSchema) -> Result<i32, String> {
        if let Some(id) = self.registry.registered_id(subject, schema) {
            return Ok(id);
        }
        // A pinned id may mean another schema in this registry.
        let mut schema = schema.clone();
        schema.schema.id = None;
        self.additions.register(subject, &schema)
    }
}
