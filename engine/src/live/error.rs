//! Why the engine refuses a call, in terms that a server can turn into a status.

use std::fmt::Display;
use std::path::Path;

use millrace_compiler::Diagnostic;

/// A refusal or a failure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// Whose fault it is.
    pub kind: ErrorKind,
    /// The cause, with the place and the remedy if they are known.
    pub message: String,
    /// The statement at fault, if one is.
    pub statement: Option<String>,
    /// The compiler's errors, if it refused the statement. Their spans point into the request.
    pub diagnostics: Vec<Diagnostic>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A property, a record or a row is wrong.
    BadRequest,
    /// A statement is wrong.
    BadStatement,
    /// A statement or a deployment needs something that is not built.
    Unsupported,
    /// A SELECT or PRINT was given to [`super::Engine::execute`].
    IsQuery,
    /// The engine runs a plan directory, and the statement would change the catalog.
    ReadOnly,
    /// There is no such topic, stream or table.
    NotFound,
    /// Too many SELECTs are open.
    TooManyQueries,
    /// The client does not read its rows fast enough.
    SlowClient,
    /// What the call waits for did not happen in time.
    Timeout,
    /// The engine is closed.
    Closed,
    /// The data directory, or a query, has failed.
    Failed,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string(), statement: None, diagnostics: Vec::new() }
    }

    pub(super) fn bad_statement(message: impl Display) -> Self {
        Self::new(ErrorKind::BadStatement, message)
    }

    pub(super) fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(super) fn bad_request(message: impl Display) -> Self {
        Self::new(ErrorKind::BadRequest, message)
    }

    pub(super) fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(super) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the engine is shutting down")
    }

    pub(super) fn file(path: &Path, cause: impl Display) -> Self {
        Self::failed(format!("{}: {cause}", path.display()))
    }

    pub(super) fn in_statement(self, statement: &str) -> Self {
        Self { statement: Some(statement.to_owned()), ..self }
    }
}

/// One line for a diagnostic about `sql`: the place, the cause and the help.
pub(super) fn describe(diagnostic: &Diagnostic, sql: &str) -> String {
    let place = diagnostic.span.map(|span| {
        let file = millrace_compiler::SqlFile { name: String::new(), text: sql.to_owned() };
        let (line, column) = file.line_and_column(span.start);
        format!("line {line}:{column}: ")
    });
    let help = diagnostic.help.as_ref().map(|help| format!(" ({help})"));
    format!("{}{}{}", place.unwrap_or_default(), diagnostic.message, help.unwrap_or_default())
}
