//! Streams and tables, listed or described.

use millrace_compiler::{Catalog, Session};
use millrace_engine::live::Engine;
use millrace_plans::{Source, SourceKind};
use serde_json::{Value as Json, json};

use super::{Entity, queries, schema};

pub(super) fn list(kind: SourceKind, catalog: &Catalog) -> Json {
    let entry = |source: &Source| {
        json!({
            "type": source.kind,
            "name": source.name,
            "topic": source.topic,
            "keyFormat": source.key_format.name,
            "valueFormat": source.value_format.name,
            "isWindowed": source.window.is_some(),
        })
    };
    catalog.sources().filter(|source| source.kind == kind).map(entry).collect()
}

pub(super) fn describe_all(
    kind: SourceKind,
    extended: bool,
    session: &Session,
    engine: &Engine,
) -> Entity {
    let sources = session.catalog().sources().filter(|source| source.kind == kind);
    let all: Json = sources.map(|source| describe(source, extended, session, engine)).collect();
    Entity("source_descriptions", json!({"sourceDescriptions": all}))
}

pub(super) fn describe(
    source: &Source,
    extended: bool,
    session: &Session,
    engine: &Engine,
) -> Json {
    let topic = engine.topics().into_iter().find(|topic| topic.name == source.topic);
    let plan = session
        .plans()
        .find(|plan| plan.create.as_ref().is_some_and(|made| made.name == source.name));
    let statistics = (topic.as_ref().filter(|_| extended))
        .map(|topic| format!("{} records, {} bytes", topic.records, topic.bytes));
    json!({
        "name": source.name,
        "type": source.kind,
        "fields": schema::source_fields(source),
        "topic": source.topic,
        "keyFormat": source.key_format.name,
        "valueFormat": source.value_format.name,
        "windowType": source.window.map(|window| window.kind),
        "timestamp": source.timestamp.as_ref().map_or("", |timestamp| &timestamp.column),
        "partitions": topic.as_ref().map_or(0, |topic| topic.partitions),
        "replication": topic.as_ref().map_or(0, |topic| topic.replicas),
        "statement": plan.map(|plan| plan.statement.join("\n")).unwrap_or_default(),
        "statistics": statistics.unwrap_or_default(),
        "readQueries": queries::list(&engine.readers_of(&source.name), session.catalog()),
        "writeQueries": queries::list(&engine.writers_of(&source.name), session.catalog()),
        "extended": extended,
    })
}
