//! The routes that tell how the server is.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde_json::{Map, json};

use super::{Answer, Shared, bad_request};
use crate::entities::{SERVICE_ID, command_status};
use crate::error::{ApiError, Code};
use crate::wire::json_response;

pub(super) async fn info(state: Shared) -> Response {
    let (service, cluster) = state.engine.kafka_ids().unwrap_or((SERVICE_ID, "embedded"));
    json_response(&json!({"KsqlServerInfo": {
        "version": env!("CARGO_PKG_VERSION"),
        "kafkaClusterId": cluster,
        "ksqlServiceId": service,
        "serverStatus": if state.engine.failure().is_none() { "RUNNING" } else { "DEGRADED" },
    }}))
}

pub(super) async fn check(state: Shared) -> Response {
    let detail = |trouble: &Option<String>| match trouble {
        Some(message) => json!({"isHealthy": false, "message": message}),
        None => json!({"isHealthy": true}),
    };
    let failure = state.engine.failure().map(|failure| failure.message);
    let trouble = failure.clone().or_else(|| state.engine.outage());
    let report = json_response(&json!({
        "isHealthy": trouble.is_none(),
        "details": {
            "metastore": {"isHealthy": true},
            "kafka": detail(&trouble),
            "commandRunner": detail(&failure),
        },
        "serverState": if state.stopping.has_begun() { "TERMINATING" } else { "READY" },
    }));
    let status = if trouble.is_none() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, report).into_response()
}

pub(super) async fn commands(state: Shared) -> Response {
    let statuses =
        state.engine.commands().into_iter().map(|command| (command.id, json!("SUCCESS")));
    json_response(&json!({"commandStatuses": Map::from_iter(statuses)}))
}

pub(super) async fn command(state: Shared, id: Result<Path<String>, PathRejection>) -> Answer {
    let Path(id) = id.map_err(bad_request)?;
    let commands = state.engine.commands();
    let command =
        commands.iter().rfind(|command| command.id == id || command.id.replace('`', "") == id);
    let missing = || ApiError::new(Code::NotFound, format!("there is no recent command {id}"));
    Ok(json_response(&command_status(command.ok_or_else(missing)?)))
}

pub(super) async fn metrics(state: Shared) -> Answer {
    let page = state.call(|state| Ok::<_, ApiError>(state.metrics.render(&state.engine))).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page).into_response())
}
