//! ASSERT TOPIC and ASSERT SCHEMA, which wait for something to exist or to be gone.

use std::time::Duration;

use millrace_compiler::ast::{self, Assert, Literal, Property};
use millrace_engine::live::Engine;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Entity, refusal};
use crate::State;
use crate::error::{ApiError, Code};

const DEFAULT_WAIT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) async fn check(state: &State, assertion: &Assert) -> Result<Entity, ApiError> {
    let engine = &state.engine;
    match assertion {
        Assert::Topic { name, exists, properties, timeout } => {
            let wanted = Shape::of(properties)?;
            wait(state, *timeout, || check_topic(engine, &name.text, *exists, &wanted)).await?;
            Ok(Entity("assert_topic", json!({"topicName": name.text, "exists": exists})))
        }
        Assert::Schema { subject: None, id: None, .. } => {
            Err(refusal("ASSERT SCHEMA needs a SUBJECT or an ID"))
        }
        Assert::Schema { subject, id, exists, timeout } => {
            let subject = subject.as_ref().map(|subject| subject.text.as_str());
            wait(state, *timeout, || check_schema(engine, subject, *id, *exists)).await?;
            Ok(Entity("assert_schema", json!({"subject": subject, "id": id, "exists": exists})))
        }
        Assert::Values(_) | Assert::Tombstone(_) | Assert::Source(_) => Err(refusal(
            "a server checks ASSERT TOPIC and ASSERT SCHEMA; this one is for `millrace test`",
        )),
    }
}

async fn wait(
    state: &State,
    limit: Option<ast::Duration>,
    check: impl Fn() -> Result<(), String>,
) -> Result<(), ApiError> {
    let limit =
        limit.map_or(DEFAULT_WAIT, |limit| Duration::from_millis(limit.millis().unsigned_abs()));
    let waiting = timeout(limit, async {
        while check().is_err() {
            sleep(POLL_INTERVAL).await;
        }
    });
    let outcome = state.stopping.interrupt(waiting).await.ok_or_else(ApiError::stopping)?;
    outcome.or_else(|_| check()).map_err(|why| ApiError::new(Code::FailedAssertion, why))
}

/// What ASSERT TOPIC asks of a topic besides its name.
#[derive(Default)]
struct Shape {
    partitions: Option<u32>,
    replicas: Option<u32>,
}

impl Shape {
    fn of(properties: &[Property]) -> Result<Self, ApiError> {
        let mut shape = Self::default();
        for Property { name, value, .. } in properties {
            let name = name.text.to_uppercase();
            let field = match name.as_str() {
                "PARTITIONS" => &mut shape.partitions,
                "REPLICAS" => &mut shape.replicas,
                _ => {
                    return Err(refusal(format!(
                        "ASSERT TOPIC checks PARTITIONS and REPLICAS, not {name}"
                    )));
                }
            };
            let count = match value {
                Literal::Integer(count) => u32::try_from(*count).ok(),
                Literal::String(text) => text.parse().ok(),
                _ => None,
            };
            *field = Some(count.ok_or_else(|| refusal(format!("{name} must be a whole number")))?);
        }
        Ok(shape)
    }
}

fn check_topic(engine: &Engine, name: &str, exists: bool, wanted: &Shape) -> Result<(), String> {
    let topic = engine.topics().into_iter().find(|topic| topic.name == name);
    let Some(topic) = topic.as_ref().filter(|_| exists) else {
        return compare(&format!("topic `{name}`"), topic.is_some(), exists);
    };
    let counts = [
        ("partitions", wanted.partitions, topic.partitions),
        ("replicas", wanted.replicas, topic.replicas),
    ];
    counts.into_iter().try_for_each(|(noun, wanted, actual)| match wanted {
        Some(wanted) if wanted != actual => {
            Err(format!("topic `{name}` has {actual} {noun}, not {wanted}"))
        }
        _ => Ok(()),
    })
}

fn check_schema(
    engine: &Engine,
    subject: Option<&str>,
    id: Option<u64>,
    exists: bool,
) -> Result<(), String> {
    let schemas = engine.schemas();
    let small_id = id.and_then(|id| i32::try_from(id).ok());
    let found = match subject {
        Some(subject) => {
            schemas.latest(subject)?.filter(|stored| id.is_none() || stored.schema.id == small_id)
        }
        None => small_id.map(|id| schemas.by_id(id)).transpose()?.flatten(),
    };
    let subject = subject.map(|subject| format!(" of subject `{subject}`")).unwrap_or_default();
    let id = id.map(|id| format!(" with id {id}")).unwrap_or_default();
    compare(&format!("a schema{subject}{id}"), found.is_some(), exists)
}

fn compare(what: &str, exists: bool, should_exist: bool) -> Result<(), String> {
    match (exists, should_exist) {
        (true, false) => Err(format!("{what} exists")),
        (false, true) => Err(format!("{what} does not exist")),
        _ => Ok(()),
    }
}
