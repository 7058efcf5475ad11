//! `/ws/query`: one query's rows as WebSocket messages.

use std::sync::Arc;

use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use futures_util::SinkExt;
use millrace_plans::Column;
use serde::Deserialize;
use tokio::time::timeout;

use super::{Answer, Shared, bad_request, queries};
use crate::error::ApiError;
use crate::results::Ending;
use crate::wire::{Framing, SqlRequest};
use crate::{State, entities};

/// A client has nothing to send but control frames.
const MAX_MESSAGE_BYTES: usize = 4 << 10;

#[derive(Deserialize)]
pub(super) struct Parameters {
    request: String,
}

pub(super) async fn query(
    state: Shared,
    parameters: Result<Query<Parameters>, QueryRejection>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Answer {
    let request = &parameters.map_err(bad_request)?.request;
    let request = serde_json::from_str(request).map_err(ApiError::invalid_json)?;
    let upgrade = (upgrade.map_err(bad_request)?)
        .read_buffer_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        .max_message_size(MAX_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(async move |mut socket| {
        if let Some(ending) = send_rows(&state, request, &mut socket).await {
            _ = timeout(state.limits.client_timeout, say_goodbye(ending, &mut socket)).await;
        }
    }))
}

/// Gives `None` if the client has gone. The query starts after the upgrade, because a browser
/// cannot read the body of a refused one.
async fn send_rows(
    state: &Arc<State>,
    request: SqlRequest,
    socket: &mut WebSocket,
) -> Option<Ending> {
    let mut results = match queries::open(state, request, Framing::Elements).await {
        Ok(results) => results,
        Err(error) => return Some(Err(error)),
    };
    let columns = results.header().columns.iter();
    let columns: Vec<_> =
        columns.map(|column| Column::new(&column.name, column.ty.clone())).collect();
    let (mut items, mut ending) = (vec![entities::fields(&columns).to_string()], None);
    loop {
        for item in items.drain(..) {
            socket.feed(Message::text(item)).await.ok()?;
        }
        socket.flush().await.ok()?;
        if ending.is_some() {
            return ending;
        }
        tokio::select! {
            taken = results.take(&mut items) => ending = taken,
            heard = socket.recv() => drop(heard?.ok()?),
        }
    }
}

async fn say_goodbye(ending: Ending, socket: &mut WebSocket) -> Result<(), axum::Error> {
    let (code, reason) = match ending {
        Ok(message) => (close_code::NORMAL, message),
        Err(error) => {
            let message = serde_json::json!({"errorMessage": error.to_json()});
            socket.send(Message::text(message.to_string())).await?;
            (close_code::ERROR, "Query Failed")
        }
    };
    socket.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await
}
