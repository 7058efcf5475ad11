//! `/topics/{name}/records`: a topic's records as JSON Lines, in and out.

use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Answer, Shared, bad_request};
use crate::State;
use crate::error::{ApiError, Code};
use crate::wire::{json_response, read_body};

const CHUNK_BYTES: usize = 64 << 10;

type Topic = Result<Path<String>, PathRejection>;

pub(super) async fn append(state: Shared, topic: Topic, body: Body) -> Answer {
    let Path(topic) = topic.map_err(bad_request)?;
    let lines = read_body(body, &state.limits).await?;
    let count = state.call(move |state| state.engine.append_envelopes(&topic, &lines)).await?;
    Ok(json_response(&json!({"records": count})))
}

pub(super) async fn read(state: Shared, topic: Topic) -> Answer {
    let Path(topic) = topic.map_err(bad_request)?;
    let (sender, mut chunks) = mpsc::channel(2);
    tokio::spawn(async move {
        let chunks = sender.clone();
        let outcome = state.call(move |state| send_chunks(state, &topic, &chunks)).await;
        if let Err(error) = outcome {
            _ = sender.send(Err(error)).await;
        }
    });
    // An error before the first chunk can be the status. A later one breaks the response off, so
    // that a part never passes for the whole.
    let first = chunks.recv().await.transpose()?;
    let rest = stream::poll_fn(move |context| chunks.poll_recv(context));
    let rest = rest.map(|chunk| chunk.map_err(|error| error.message));
    let body = Body::from_stream(stream::iter(first.map(Ok)).chain(rest));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}

fn send_chunks(
    state: &State,
    topic: &str,
    chunks: &mpsc::Sender<Result<Vec<u8>, ApiError>>,
) -> Result<(), ApiError> {
    let send = |chunk| {
        let sending = chunks.send_timeout(Ok(chunk), state.limits.client_timeout);
        matches!(Handle::current().block_on(state.stopping.interrupt(sending)), Some(Ok(())))
    };
    let (mut chunk, mut is_read) = (Vec::new(), true);
    state.engine.read_envelopes(topic, &mut |lines| {
        chunk.extend_from_slice(lines);
        is_read = chunk.len() < CHUNK_BYTES || send(std::mem::take(&mut chunk));
        is_read
    })?;
    if is_read && (chunk.is_empty() || send(chunk)) {
        return Ok(());
    }
    Err(ApiError::new(Code::SlowClient, "the client stopped reading"))
}
