//! `/query` and `/query-stream`, which differ only in their framings, and `/close-query`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use futures_util::stream;
use millrace_engine::live::{self, QueryType};
use serde::Deserialize;

use super::{Answer, Shared, bad_request};
use crate::State;
use crate::error::ApiError;
use crate::results::{Ending, Results};
use crate::wire::{Framer, Framing, Items, Route, SqlRequest, read_json};

pub(super) async fn query(state: Shared, request: Request) -> Answer {
    respond(&state, Route::Query, request).await
}

pub(super) async fn query_stream(state: Shared, request: Request) -> Answer {
    respond(&state, Route::QueryStream, request).await
}

async fn respond(state: &Arc<State>, route: Route, request: Request) -> Answer {
    let framing = Framing::negotiate(route, request.headers())?;
    let framer = Framer::new(framing, request.version());
    let request = read_json(request.into_body(), &state.limits).await?;
    let mut results = open(state, request, framing).await?;

    let mut items = vec![results.header_item()];
    let ending = results.take_ready(&mut items);
    let (first, reading) = Reading { results, held: None }.group(items, ending);
    let rest = stream::unfold(reading, async |reading| Some(reading?.next().await));
    Ok(framer.respond(first, rest))
}

/// Starts a query, which is subscribed once this returns.
pub(super) async fn open(
    state: &Arc<State>,
    request: SqlRequest,
    framing: Framing,
) -> Result<Results, ApiError> {
    let drop_tombstones = framing != Framing::Elements;
    let request = live::Request { drop_tombstones, ..request.admit(state).await? };
    // Going to another thread and back would cost more than a key lookup does.
    let rows = match state.engine.try_query(&request) {
        Some(rows) => rows?,
        None => state.call(move |state| state.engine.query(&request)).await?,
    };
    Ok(Results::new(rows, framing, state.stopping.clone()))
}

/// A result that has more to come.
struct Reading {
    results: Results,
    /// A table pull query has no final message to carry the closing bracket, so its latest item
    /// waits until it is known whether that is the last.
    held: Option<String>,
}

impl Reading {
    async fn next(mut self) -> (Items, Option<Self>) {
        let mut items = Vec::from_iter(self.held.take());
        let ending = self.results.take(&mut items).await;
        self.group(items, ending)
    }

    fn group(mut self, mut items: Vec<String>, ending: Option<Ending>) -> (Items, Option<Self>) {
        if let Some(ending) = ending {
            items.extend(self.results.closing_item(ending));
            return (Items { items, are_last: true }, None);
        }
        if self.results.header().query_type == QueryType::TablePull {
            self.held = items.pop();
        }
        (Items { items, are_last: false }, Some(self))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Close {
    query_id: String,
}

pub(super) async fn close(state: Shared, body: Body) -> Answer {
    let Close { query_id } = read_json(body, &state.limits).await?;
    if !state.engine.close_query(&query_id) {
        return Err(bad_request(format!("no open query has the id {query_id}")));
    }
    Ok(().into_response())
}
