//! `/inserts-stream`: rows in and acknowledgements out, for as long as the client likes.
//!
//! The rows that arrive together are written together, so they share one wait for the disk.

use std::sync::Arc;

use axum::extract::Request;
use futures_util::stream;
use millrace_engine::live::{Engine, ErrorKind};
use millrace_plans::quote_name;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::{Answer, Shared, bad_request};
use crate::State;
use crate::error::{ApiError, Code};
use crate::wire::{Framer, Framing, Items, Lines, Route, fold_name, read_row};

#[derive(Deserialize)]
struct Opening {
    target: String,
}

pub(super) async fn stream(state: Shared, request: Request) -> Answer {
    let framer = Framer::new(
        Framing::negotiate(Route::InsertsStream, request.headers())?,
        request.version(),
    );
    let mut lines = Lines::new(request.into_body(), &state.limits);
    let unnamed = || bad_request("the first line must name the target: {\"target\": \"NAME\"}");
    let mut waiting =
        timeout(state.limits.client_timeout, lines.next()).await.map_err(|_| unnamed())??;
    let opening = waiting.drain(..waiting.len().min(1)).next().ok_or_else(unnamed)?;
    let Opening { target } = serde_json::from_slice(&opening).map_err(ApiError::invalid_json)?;
    let target = fold_name(&target);
    if state.engine.session().catalog().source(&target).is_none() {
        return Err(unknown(&target));
    }
    let inserting = Inserting { state: state.0, target, lines, waiting, acknowledged: 0 };
    let acks = stream::unfold(Some(inserting), async |inserting| Some(inserting?.next().await));
    Ok(framer.respond(Items { items: Vec::new(), are_last: false }, acks))
}

struct Inserting {
    state: Arc<State>,
    target: String,
    lines: Lines,
    /// The rows that arrived with the first line.
    waiting: Vec<Vec<u8>>,
    acknowledged: usize,
}

impl Inserting {
    async fn next(mut self) -> (Items, Option<Self>) {
        let (count, error) = self.write_some().await.unwrap_or_else(|error| (0, Some(error)));
        let written = self.acknowledged..self.acknowledged + count;
        self.acknowledged = written.end;
        let mut items: Vec<_> =
            written.map(|seq| format!(r#"{{"status":"ok","seq":{seq}}}"#)).collect();
        let are_last = count == 0 || error.is_some();
        items.extend(error.map(|ApiError { code, message, .. }| {
            let (seq, code) = (self.acknowledged, code as u32);
            json!({"status": "error", "seq": seq, "error_code": code, "message": message})
                .to_string()
        }));
        (Items { items, are_last }, (!are_last).then_some(self))
    }

    async fn write_some(&mut self) -> Result<(usize, Option<ApiError>), ApiError> {
        let mut rows = std::mem::take(&mut self.waiting);
        if rows.is_empty() {
            let arrived = self.state.stopping.interrupt(self.lines.next()).await;
            rows = arrived.ok_or_else(ApiError::stopping)??;
        }
        if rows.is_empty() {
            return Ok((0, None));
        }
        let target = self.target.clone();
        self.state.call(move |state| write(&state.engine, &target, &rows)).await
    }
}

/// Writes the rows up to the first bad one. Gives their number, and what is wrong with that one.
fn write(
    engine: &Engine,
    target: &str,
    lines: &[Vec<u8>],
) -> Result<(usize, Option<ApiError>), ApiError> {
    let session = engine.session();
    let source = session.catalog().source(target).ok_or_else(|| unknown(target))?;
    let mut refusal = None;
    let read = |line: &Vec<u8>| {
        read_row(line, source).map_err(|why| refusal = Some(bad_request(why))).ok()
    };
    let rows: Vec<_> = lines.iter().map_while(read).collect();
    match engine.insert(target, &rows) {
        Ok(()) => Ok((rows.len(), refusal)),
        // None was written, and only trying them singly shows which is at fault.
        Err(error) if matches!(error.kind, ErrorKind::BadRequest | ErrorKind::BadStatement) => {
            let mut outcomes = rows.chunks(1).map(|row| engine.insert(target, row)).enumerate();
            let failure =
                outcomes.find_map(|(index, outcome)| Some((index, Some(outcome.err()?.into()))));
            Ok(failure.unwrap_or((rows.len(), refusal)))
        }
        Err(error) => Err(error.into()),
    }
}

fn unknown(target: &str) -> ApiError {
    let message = format!("stream or table {} does not exist", quote_name(target));
    ApiError::new(Code::BadStatement, message)
}
