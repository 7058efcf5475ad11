//! `/ksql`: a script in, and an entity for each statement out.

use std::sync::Arc;

use axum::body::Body;
use millrace_compiler::split;
use millrace_engine::live::{Executed, Outcome, Request};
use serde_json::Value as Json;

use super::{Answer, Shared, bad_request};
use crate::error::ApiError;
use crate::wire::{SqlRequest, json_response, read_json};
use crate::{State, entities};

/// Each one costs a pass over the script.
const MAX_ASSERTIONS: usize = 256;

pub(super) async fn execute(state: Shared, body: Body) -> Answer {
    let request: SqlRequest = read_json(body, &state.limits).await?;
    let mut entities = Vec::new();
    match run(&state, request, &mut entities).await {
        Ok(()) => Ok(json_response(&entities.into())),
        Err(error) => Err(error.after(entities)),
    }
}

async fn run(
    state: &Arc<State>,
    request: SqlRequest,
    entities: &mut Vec<Json>,
) -> Result<(), ApiError> {
    let request = request.admit(state).await?;
    let script = Arc::new(state.call(|_| Script::new(request)).await?);
    for part in 0..script.ends.len() {
        let script = Arc::clone(&script);
        for executed in state.call(move |state| state.engine.execute(&script.part(part))).await? {
            let Executed { statement, warnings, outcome } = executed;
            let entity = match outcome {
                Outcome::Assert(assertion) => entities::check(state, &assertion).await.map(Some),
                outcome => entities::describe(outcome, &statement, &state.engine),
            };
            let entity = entity.map_err(|error| error.in_statement(&statement))?;
            entities.extend(entity.map(|entity| entity.into_json(&statement, &warnings)));
        }
    }
    Ok(())
}

/// A request, cut after each ASSERT.
///
/// The engine applies a request at once and whole. An ASSERT may wait for another client, and what
/// follows must not run if it fails, so each part is a request of its own.
struct Script {
    whole: Request,
    /// Where each part ends in the SQL.
    ends: Vec<usize>,
    /// Where the statements are that set properties and variables, which later parts repeat.
    settings: Vec<std::ops::Range<usize>>,
}

impl Script {
    fn new(whole: Request) -> Result<Self, ApiError> {
        let starts: Vec<_> = split(0, &whole.sql).iter().map(|text| text.span().start).collect();
        let (mut ends, mut settings) = (Vec::new(), Vec::new());
        for &[start, next] in starts.array_windows() {
            let mut words = whole.sql[start..].split(|letter: char| !letter.is_alphabetic());
            match words.next().unwrap_or_default().to_uppercase().as_str() {
                "ASSERT" => ends.push(next),
                "SET" | "UNSET" | "DEFINE" | "UNDEFINE" => settings.push(start..next),
                _ => {}
            }
        }
        if ends.len() > MAX_ASSERTIONS {
            return Err(bad_request(format!(
                "a request can hold at most {MAX_ASSERTIONS} ASSERTs"
            )));
        }
        ends.push(whole.sql.len());
        Ok(Self { whole, ends, settings })
    }

    /// What has run is blanked and not cut out, so that errors name the right line and column.
    fn part(&self, index: usize) -> Request {
        let (text, start) =
            (&self.whole.sql, index.checked_sub(1).map_or(0, |last| self.ends[last]));
        let blank = |letter| if letter == '\n' { letter } else { ' ' };
        let (mut sql, mut copied) = (String::new(), 0);
        let settings = self.settings.iter().filter(|setting| setting.end <= start).cloned();
        for kept in settings.chain(std::iter::once(start..self.ends[index])) {
            sql.extend(text[copied..kept.start].chars().map(blank));
            copied = kept.end;
            sql += &text[kept];
        }
        let (properties, variables) = (self.whole.properties.clone(), self.whole.variables.clone());
        Request { sql, properties, variables, ..Request::default() }
    }
}
