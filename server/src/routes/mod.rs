//! The paths that the server answers.

mod console;
mod health;
mod inserts;
mod queries;
mod socket;
mod statements;
mod topics;

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Uri};
use axum::response::Response;
use axum::routing::{get, post};

use crate::State;
use crate::error::{ApiError, Code};

type Shared = axum::extract::State<Arc<State>>;
type Answer = Result<Response, ApiError>;

pub(crate) fn all(state: Arc<State>) -> Router {
    Router::new()
        .route("/", get(console::root))
        .route("/console", get(console::page))
        .route("/ksql", post(statements::execute))
        .route("/query", post(queries::query))
        .route("/query-stream", post(queries::query_stream))
        .route("/close-query", post(queries::close))
        .route("/inserts-stream", post(inserts::stream))
        .route("/ws/query", get(socket::query))
        .route("/topics/{name}/records", get(topics::read).post(topics::append))
        .route("/info", get(health::info))
        .route("/healthcheck", get(health::check))
        .route("/status", get(health::commands))
        .route("/status/{*id}", get(health::command))
        .route("/metrics", get(health::metrics))
        .fallback(async |uri: Uri| {
            ApiError::new(Code::NotFound, format!("there is no route {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            ApiError::new(Code::WrongMethod, format!("{} does not take {method}", uri.path()))
        })
        .with_state(state)
}

fn bad_request(rejection: impl ToString) -> ApiError {
    ApiError::new(Code::BadRequest, rejection.to_string())
}
