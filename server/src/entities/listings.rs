//! SHOW.

use std::collections::BTreeMap;

use millrace_compiler::Session;
use millrace_compiler::ast::Listing;
use millrace_engine::live::{Engine, TopicDescription};
use millrace_plans::SourceKind;
use serde_json::{Map, Value as Json, json};

use super::{Entity, SERVICE_ID, functions, no_connectors, queries, schema, sources};
use crate::error::ApiError;

/// What is in force until it is set.
const DEFAULTS: [(&str, &str); 2] = [("ksql.service.id", SERVICE_ID), ("sql.semantics", "ksqldb")];

/// A property whose name holds one of these may hold a credential.
const SECRET_WORDS: [&str; 7] =
    ["password", "secret", "sasl.", "ssl.", "auth", "credential", "api.key"];

pub(super) fn show(
    listing: Listing,
    extended: bool,
    session: &Session,
    engine: &Engine,
) -> Result<Entity, ApiError> {
    let catalog = session.catalog();
    Ok(match listing {
        Listing::Streams if extended => {
            sources::describe_all(SourceKind::Stream, true, session, engine)
        }
        Listing::Tables if extended => {
            sources::describe_all(SourceKind::Table, true, session, engine)
        }
        Listing::Streams => {
            Entity("streams", json!({"streams": sources::list(SourceKind::Stream, catalog)}))
        }
        Listing::Tables => {
            Entity("tables", json!({"tables": sources::list(SourceKind::Table, catalog)}))
        }
        Listing::Topics | Listing::AllTopics => {
            let is_shown = |topic: &&TopicDescription| {
                listing == Listing::AllTopics || !topic.name.starts_with('_')
            };
            let topics: Json =
                engine.topics().iter().filter(is_shown).map(|it| topic(it, extended)).collect();
            Entity(
                if extended { "kafka_topics_extended" } else { "kafka_topics" },
                json!({"topics": topics}),
            )
        }
        Listing::Queries if extended => {
            let all: Json = engine
                .queries()
                .iter()
                .map(|query| queries::describe(query, catalog, engine))
                .collect();
            Entity("query_descriptions", json!({"queryDescriptions": all}))
        }
        Listing::Queries => {
            Entity("queries", json!({"queries": queries::list(&engine.queries(), catalog)}))
        }
        Listing::Functions => {
            Entity("function_names", json!({"functions": functions::list(catalog)}))
        }
        Listing::Types => {
            let types = catalog.types().map(|(name, ty)| (name.to_owned(), schema::schema(ty)));
            Entity("type_list", json!({"types": Map::from_iter(types)}))
        }
        Listing::Variables => {
            let variables =
                session.variables().map(|(name, value)| json!({"name": name, "value": value}));
            Entity("variables", json!({"variables": Json::from_iter(variables)}))
        }
        Listing::Properties => Entity("properties", properties(session, &engine.session())),
        Listing::Connectors
        | Listing::SourceConnectors
        | Listing::SinkConnectors
        | Listing::ConnectorPlugins => return Err(no_connectors()),
    })
}

fn topic(topic: &TopicDescription, extended: bool) -> Json {
    let mut entry =
        json!({"name": topic.name, "replicaInfo": vec![topic.replicas; topic.partitions as usize]});
    if extended {
        entry["records"] = json!(topic.records);
        entry["bytes"] = json!(topic.bytes);
    }
    entry
}

fn properties(request: &Session, server: &Session) -> Json {
    let (request, server) = (request.settings(), server.settings());
    let all: BTreeMap<_, _> = DEFAULTS.into_iter().chain(request.iter()).collect();
    let entry = |(name, value): (&&str, &&str)| {
        let is_secret = SECRET_WORDS.iter().any(|word| name.contains(word));
        json!({"name": name, "scope": "KSQL", "value": if is_secret { "[hidden]" } else { value }})
    };
    let overwritten = request.iter().filter(|(name, value)| server.get(name) != Some(value));
    let defaults = all.keys().filter(|name| request.get(name).is_none());
    json!({
        "properties": Json::from_iter(all.iter().map(entry)),
        "overwrittenProperties": Json::from_iter(overwritten.map(|(name, _)| name)),
        "defaultProperties": Json::from_iter(defaults.copied()),
    })
}
