//! Refusals as ksqlDB's clients expect them: one line of JSON, with a code that holds the status.

use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use millrace_engine::live::{self, ErrorKind};
use serde_json::{Value as Json, json};

use crate::wire::json_response;

#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    pub code: Code,
    pub message: String,
    /// The statement to blame.
    statement: Option<String>,
    /// The entities of the statements that ran before it.
    entities: Vec<Json>,
}

/// An `error_code`, whose hundreds are the HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    BadRequest = 40000,
    BadStatement = 40001,
    IsQuery = 40002,
    TooManyQueries = 40003,
    NotAuthenticated = 40100,
    Forbidden = 40300,
    NotFound = 40400,
    WrongMethod = 40500,
    NotAcceptable = 40600,
    Timeout = 40800,
    TooLarge = 41300,
    FailedAssertion = 41700,
    SlowClient = 42900,
    Fault = 50000,
    NotCaughtUp = 50301,
    Stopping = 50303,
}

impl ApiError {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), statement: None, entities: Vec::new() }
    }

    pub(crate) fn invalid_json(cause: serde_json::Error) -> Self {
        Self::new(Code::BadRequest, format!("the request is not the JSON expected: {cause}"))
    }

    pub(crate) fn stopping() -> Self {
        Self::new(Code::Stopping, "the server is shutting down")
    }

    pub(crate) fn in_statement(self, statement: &str) -> Self {
        Self { statement: Some(statement.to_owned()), ..self }
    }

    pub(crate) fn after(self, entities: Vec<Json>) -> Self {
        Self { entities, ..self }
    }

    pub(crate) fn to_json(&self) -> Json {
        let (code, message) = (self.code as u32, &self.message);
        match &self.statement {
            None => json!({"@type": "generic_error", "error_code": code, "message": message}),
            Some(statement) => json!({
                "@type": "statement_error",
                "error_code": code,
                "message": message,
                "statementText": statement,
                "entities": self.entities,
            }),
        }
    }
}

impl From<live::Error> for ApiError {
    fn from(live::Error { kind, message, statement, .. }: live::Error) -> Self {
        let code = match kind {
            ErrorKind::BadRequest => Code::BadRequest,
            ErrorKind::BadStatement | ErrorKind::Unsupported => Code::BadStatement,
            ErrorKind::IsQuery => Code::IsQuery,
            ErrorKind::ReadOnly => Code::Forbidden,
            ErrorKind::NotFound => Code::NotFound,
            ErrorKind::TooManyQueries => Code::TooManyQueries,
            ErrorKind::SlowClient => Code::SlowClient,
            ErrorKind::Timeout => Code::NotCaughtUp,
            ErrorKind::Closed => Code::Stopping,
            ErrorKind::Failed => Code::Fault,
        };
        Self { statement, ..Self::new(code, message) }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = json_response(&self.to_json());
        let status = StatusCode::from_u16(self.code as u16 / 100);
        *response.status_mut() = status.expect("every code starts with a status");
        if self.code == Code::NotAuthenticated {
            let challenge = HeaderValue::from_static(r#"Basic realm="millrace", charset="UTF-8""#);
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
