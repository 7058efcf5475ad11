//! Reads request bodies within the limits on size and time, whatever `Content-Type` says.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use millrace_engine::live::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tokio::time::timeout;

use crate::error::{ApiError, Code};
use crate::{Limits, State};

const COMMAND_WAIT: Duration = Duration::from_secs(5);

/// The request property that holds the token of an earlier pull query.
const TOKEN: &str = "request.ksql.query.pull.consistency.token";

/// The body of `/ksql` and `/query`, and that of `/query-stream`, which has other names for it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SqlRequest {
    #[serde(alias = "sql")]
    ksql: String,
    #[serde(alias = "properties")]
    streams_properties: Option<BTreeMap<String, Json>>,
    session_variables: Option<BTreeMap<String, Json>>,
    request_properties: Option<BTreeMap<String, Json>>,
    command_sequence_number: Option<i64>,
}

impl SqlRequest {
    /// Waits for the command that the request must follow, and gives the request as the engine
    /// takes it.
    pub(crate) async fn admit(self, state: &Arc<State>) -> Result<Request, ApiError> {
        if let Some(Ok(sequence)) = self.command_sequence_number.map(u64::try_from) {
            state.call(move |state| state.engine.wait_for_command(sequence, COMMAND_WAIT)).await?;
        }
        let is_token = |(name, token): &(String, String)| name == TOKEN && !token.is_empty();
        let token = as_text(self.request_properties).into_iter().find(is_token);
        Ok(Request {
            properties: as_text(self.streams_properties),
            variables: as_text(self.session_variables),
            consistency_token: token.map(|(_, token)| token),
            ..Request::new(self.ksql)
        })
    }
}

/// Clients send a setting as a string, a boolean or a number, and null to leave it alone.
fn as_text(settings: Option<BTreeMap<String, Json>>) -> Vec<(String, String)> {
    let entry = |(name, value)| match value {
        Json::Null => None,
        Json::String(text) => Some((name, text)),
        other => Some((name, other.to_string())),
    };
    settings.into_iter().flatten().filter_map(entry).collect()
}

pub(crate) fn json_response(json: &Json) -> Response {
    ([(CONTENT_TYPE, "application/json")], json.to_string()).into_response()
}

pub(crate) async fn read_json<T: DeserializeOwned>(
    body: Body,
    limits: &Limits,
) -> Result<T, ApiError> {
    serde_json::from_slice(&read_body(body, limits).await?).map_err(ApiError::invalid_json)
}

pub(crate) async fn read_body(body: Body, limits: &Limits) -> Result<Vec<u8>, ApiError> {
    let too_large = || too_large("the request's body", limits.body_bytes);
    if body.size_hint().lower() > limits.body_bytes as u64 {
        return Err(too_large());
    }
    let reading = async {
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = next_chunk(&mut chunks).await? {
            if bytes.len() + chunk.len() > limits.body_bytes {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    };
    timeout(limits.client_timeout, reading).await.unwrap_or_else(|_| {
        Err(ApiError::new(Code::Timeout, "the request's body did not arrive in time"))
    })
}

/// A body that may go on for ever, so that the limit on size is for each line.
pub(crate) struct Lines {
    chunks: Option<BodyDataStream>,
    unfinished: Vec<u8>,
    max_bytes: usize,
}

impl Lines {
    pub(crate) fn new(body: Body, limits: &Limits) -> Self {
        let chunks = Some(body.into_data_stream());
        Self { chunks, unfinished: Vec::new(), max_bytes: limits.body_bytes }
    }

    /// Waits for a line that is not blank, and gives all that have arrived: none at the end.
    pub(crate) async fn next(&mut self) -> Result<Vec<Vec<u8>>, ApiError> {
        let mut lines = Vec::new();
        while lines.is_empty()
            && let Some(chunks) = &mut self.chunks
        {
            let chunk = next_chunk(chunks).await?.unwrap_or_else(|| {
                self.chunks = None;
                Bytes::from_static(b"\n")
            });
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                self.unfinished.extend_from_slice(piece);
                if self.unfinished.len() > self.max_bytes {
                    return Err(too_large("a line", self.max_bytes));
                }
                if piece.ends_with(b"\n") {
                    let line = std::mem::take(&mut self.unfinished);
                    lines.extend((!line.trim_ascii().is_empty()).then_some(line));
                }
            }
        }
        Ok(lines)
    }
}

async fn next_chunk(chunks: &mut BodyDataStream) -> Result<Option<Bytes>, ApiError> {
    let broken = |why| ApiError::new(Code::BadRequest, format!("cannot read the request: {why}"));
    chunks.next().await.transpose().map_err(broken)
}

fn too_large(what: &str, limit: usize) -> ApiError {
    let message = format!("{what} is longer than {limit} bytes, the server's --max-body-bytes");
    ApiError::new(Code::TooLarge, message)
}
