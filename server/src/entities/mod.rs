//! What `/ksql` says of each statement, in the shapes that ksqlDB's clients read.

mod assertions;
mod functions;
mod listings;
mod queries;
mod schema;
mod sources;

use millrace_compiler::Session;
use millrace_compiler::ast::{Command, Described};
use millrace_engine::live::{CommandStatus, Engine, Outcome};
use millrace_plans::{SourceKind, quote_name};
use serde_json::{Map, Value as Json, json};

pub(crate) use self::assertions::check;
pub(crate) use self::schema::fields;
use crate::error::{ApiError, Code};

/// ksqlDB's default `ksql.service.id`.
pub(crate) const SERVICE_ID: &str = "default_";

/// An entity's `@type`, and an object of the fields that are its own.
pub(crate) struct Entity(&'static str, Json);

impl Entity {
    pub(crate) fn into_json(self, statement: &str, warnings: &[String]) -> Json {
        let Self(kind, fields) = self;
        let mut entity = Map::new();
        entity.insert("@type".into(), kind.into());
        entity.insert("statementText".into(), statement.into());
        if let Json::Object(fields) = fields {
            entity.extend(fields);
        }
        let warnings = warnings.iter().map(|message| json!({"message": message}));
        entity.insert("warnings".into(), warnings.collect());
        entity.into()
    }
}

/// The entity of a statement that has run, if it has one. An ASSERT gets its own from [`check`].
pub(crate) fn describe(
    outcome: Outcome,
    statement: &str,
    engine: &Engine,
) -> Result<Option<Entity>, ApiError> {
    Ok(Some(match outcome {
        Outcome::Done | Outcome::Assert(_) => return Ok(None),
        Outcome::Status(command) => Entity(
            "currentStatus",
            json!({
                "commandId": command.id,
                "commandStatus": command_status(&command),
                "commandSequenceNumber": command.sequence,
            }),
        ),
        Outcome::Unchanged(message) => Entity("warning_entity", json!({"message": message})),
        Outcome::Ask(command, session) => answer(&command, &session, engine)?,
        Outcome::Explained { query, result } => {
            let explained = statement.trim_start().get("EXPLAIN".len()..).unwrap_or_default();
            explanation(queries::describe_plan(&query, result.as_deref(), explained.trim()))
        }
    }))
}

pub(crate) fn command_status(command: &CommandStatus) -> Json {
    json!({"status": "SUCCESS", "message": command.message, "queryId": command.query_id})
}

fn answer(command: &Command, session: &Session, engine: &Engine) -> Result<Entity, ApiError> {
    let catalog = session.catalog();
    match command {
        Command::Show { listing, extended } => listings::show(*listing, *extended, session, engine),
        &Command::Describe { ref subject, extended } => match subject {
            Described::Source(name) => {
                let source = catalog.resolve_source(name).map_err(|error| {
                    let help = error.help.map(|help| format!(" ({help})"));
                    refusal(error.message + &help.unwrap_or_default())
                })?;
                let description = sources::describe(source, extended, session, engine);
                Ok(Entity("sourceDescription", json!({"sourceDescription": description})))
            }
            Described::Streams => {
                Ok(sources::describe_all(SourceKind::Stream, extended, session, engine))
            }
            Described::Tables => {
                Ok(sources::describe_all(SourceKind::Table, extended, session, engine))
            }
            Described::Function(name) => (functions::describe(&name.text, catalog))
                .map(|fields| Entity("describe_function", fields))
                .ok_or_else(|| missing("function", &name.text)),
            Described::Connector(_) => Err(no_connectors()),
        },
        Command::ExplainQuery { id } => (engine.describe_query(&id.text))
            .or_else(|| {
                engine.queries().into_iter().find(|query| query.id.eq_ignore_ascii_case(&id.text))
            })
            .map(|query| explanation(queries::describe(&query, catalog, engine)))
            .ok_or_else(|| missing("query", &id.text)),
        Command::CreateConnector { .. } | Command::DropConnector { .. } => Err(no_connectors()),
        Command::ExplainStatement(_)
        | Command::Print { .. }
        | Command::Control { .. }
        | Command::AlterSystem { .. } => {
            Err(ApiError::new(Code::Fault, "internal error: the engine did not run this statement"))
        }
    }
}

fn explanation(description: Json) -> Entity {
    Entity("queryDescription", json!({"queryDescription": description}))
}

fn refusal(message: impl Into<String>) -> ApiError {
    ApiError::new(Code::BadStatement, message)
}

fn missing(noun: &str, name: &str) -> ApiError {
    refusal(format!("{noun} {} does not exist", quote_name(name)))
}

fn no_connectors() -> ApiError {
    refusal("Kafka Connect is not supported: manage connectors through its own REST API")
}
