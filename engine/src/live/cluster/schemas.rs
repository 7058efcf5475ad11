//! The schemas of process 0, as the codecs of another process see them.

use std::sync::Arc;

use millrace_connectors::{SchemaStore, StoredSchema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::message::Request;
use crate::cluster::Peer;

/// A call of a [`SchemaStore`]. Schemas, and all answers, travel as JSON.
#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    ById(i32),
    Latest(String),
    Register(String, String),
}

impl Question {
    pub(super) fn answer(self, store: &dyn SchemaStore) -> Result<String, String> {
        let found = |found: Option<StoredSchema>| json!(found.map(|it| (it.format, it.schema)));
        let answer = match self {
            Self::ById(id) => found(store.by_id(id)?),
            Self::Latest(subject) => found(store.latest(&subject)?),
            Self::Register(subject, schema) => {
                let (format, schema) =
                    serde_json::from_str(&schema).map_err(|it| it.to_string())?;
                json!(store.register(&subject, &StoredSchema { format, schema })?)
            }
        };
        Ok(answer.to_string())
    }
}

pub(super) struct RemoteSchemas(pub(super) Arc<Peer>);

impl RemoteSchemas {
    /// Without an answer the cluster has ended, and no record must be rejected for that.
    fn ask<T: DeserializeOwned>(&self, question: Question) -> Result<T, String> {
        let answer: Option<Result<String, String>> = self.0.ask(&Request::Schema(question))();
        let answer = answer.transpose()?.and_then(|json| self.0.parse(&json));
        Ok(answer.unwrap_or_else(|| super::await_exit()))
    }

    fn find(&self, question: Question) -> Result<Option<StoredSchema>, String> {
        Ok(self.ask::<Option<_>>(question)?.map(|(format, schema)| StoredSchema { format, schema }))
    }
}

impl SchemaStore for RemoteSchemas {
    fn by_id(&self, id: i32) -> Result<Option<StoredSchema>, String> {
        self.find(Question::ById(id))
    }

    fn latest(&self, subject: &str) -> Result<Option<StoredSchema>, String> {
        self.find(Question::Latest(subject.to_owned()))
    }

    fn register(&self, subject: &str, stored: &StoredSchema) -> Result<i32, String> {
        let schema = json!((stored.format, &stored.schema)).to_string();
        self.ask(Question::Register(subject.to_owned(), schema))
    }
}
