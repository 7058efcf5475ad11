//! Queries, listed or explained.

use std::collections::BTreeSet;

use millrace_compiler::Catalog;
use millrace_engine::live::{Engine, QueryDescription, QueryState, QueryType};
use millrace_plans::{Query, QueryKind, Source, explain};
use serde_json::{Value as Json, json};

use super::schema;

pub(super) fn list(queries: &[QueryDescription], catalog: &Catalog) -> Json {
    let entry = |query: &QueryDescription| {
        let state = state_name(&query.state);
        json!({
            "id": query.id,
            "queryString": query.statement,
            "sinks": query.sink.as_slice(),
            "sinkKafkaTopics": sink(query, catalog).map(|sink| &sink.topic).as_slice(),
            "queryType": type_name(query.query_type),
            "state": state,
            "statusCount": {state: 1},
            "queryErrors": errors(&query.state),
        })
    };
    queries.iter().map(entry).collect()
}

/// A query that is running.
pub(super) fn describe(query: &QueryDescription, catalog: &Catalog, engine: &Engine) -> Json {
    let mut description = outline(query.query.as_deref(), sink(query, catalog));
    let (counters, status) = (&query.counters, engine.status_of(query));
    for (field, value) in [
        ("id", json!(query.id)),
        ("statementText", json!(query.statement)),
        ("sources", json!(query.sources)),
        ("sinks", json!(query.sink.as_slice())),
        ("queryType", json!(type_name(query.query_type))),
        ("state", json!(state_name(&query.state))),
        ("status", json!(status.name)),
        ("reason", json!(status.reason)),
        ("queryErrors", errors(&query.state)),
        (
            "executionPlan",
            json!(query.query.as_ref().map(|it| engine.explain(it)).unwrap_or_default()),
        ),
        ("runtime", json!(if query.is_dedicated { "dedicated" } else { "shared" })),
        ("catchingUp", json!(query.state == QueryState::CatchingUp)),
        ("recordsRead", json!(counters.read())),
        ("recordsWritten", json!(counters.written())),
        ("recordsRejected", json!(counters.rejected())),
    ] {
        description[field] = value;
    }
    description
}

/// A query that `statement` would start.
pub(super) fn describe_plan(query: &Query, result: Option<&Source>, statement: &str) -> Json {
    let mut description = outline(Some(query), result);
    let is_persistent = query.kind != QueryKind::Select;
    let sources: BTreeSet<_> = query.scans().map(|scan| &scan.source).collect();
    description["id"] = json!(query.id);
    description["statementText"] = json!(statement);
    description["sources"] = json!(sources);
    description["sinks"] = json!(query.sink.as_ref().filter(|_| is_persistent).as_slice());
    description["queryType"] = json!(if is_persistent { "PERSISTENT" } else { "PUSH" });
    description["state"] = Json::Null;
    description
}

fn outline(query: Option<&Query>, result: Option<&Source>) -> Json {
    let edges =
        query.iter().flat_map(|query| &query.steps).map(|step| match step.inputs.as_slice() {
            [] => format!("{}\n", step.name),
            inputs => format!("{} <- {}\n", step.name, inputs.join(", ")),
        });
    json!({
        "fields": result.map_or(json!([]), schema::source_fields),
        "windowType": result.and_then(|result| result.window).map(|window| window.kind),
        "executionPlan": query.map(explain::tree).unwrap_or_default(),
        "topology": edges.collect::<String>(),
    })
}

fn sink<'a>(query: &QueryDescription, catalog: &'a Catalog) -> Option<&'a Source> {
    catalog.source(query.sink.as_ref()?)
}

fn errors(state: &QueryState) -> Json {
    match state {
        QueryState::Error(cause) => json!([{"errorMessage": cause}]),
        QueryState::Running | QueryState::CatchingUp | QueryState::Paused => json!([]),
    }
}

/// Clients parse these as ksqlDB's enum, which has no name for catching up.
fn state_name(state: &QueryState) -> &'static str {
    match state {
        QueryState::Running | QueryState::CatchingUp => "RUNNING",
        QueryState::Paused => "PAUSED",
        QueryState::Error(_) => "ERROR",
    }
}

fn type_name(query_type: QueryType) -> &'static str {
    match query_type {
        QueryType::Persistent => "PERSISTENT",
        QueryType::TransientPush | QueryType::ScalablePush | QueryType::Print => "PUSH",
        QueryType::StreamPull | QueryType::TablePull => "PULL",
    }
}
