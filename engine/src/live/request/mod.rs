//! Plan, then execute. A request's statements are tried on a copy of the catalog, and only if all
//! of them pass do their plans go to the journal.

mod control;
mod environment;
mod sandbox;

use millrace_compiler::ast::{self, Command};
use millrace_compiler::{Diagnostic, Session};
use millrace_plans::{Query, Source};

pub(super) use self::environment::LiveEnvironment;
use self::sandbox::Sandbox;
use super::error::describe;
use super::journal::Entry;
use super::shared::STACK_BYTES;
use super::{CommandStatus, Engine, Error};
use crate::signal::lock;

/// SQL, and what applies to it from outside its text.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The statements.
    pub sql: String,
    /// Properties and their values, as if the SQL began by SETting them.
    pub properties: Vec<(String, String)>,
    /// Variables and their values, as if it began by DEFINEing them.
    pub variables: Vec<(String, String)>,
    /// A push query leaves a table's deletions out, and LIMIT does not count them.
    pub drop_tombstones: bool,
    /// A pull query reads at the time that this names, or later.
    pub consistency_token: Option<String>,
}

impl Request {
    /// Just `sql`.
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..Self::default() }
    }

    /// `base`, with the request's properties and variables.
    pub(super) fn session(&self, base: &Session) -> Result<Session, Error> {
        let mut session = base.clone();
        set_properties(&mut session, &self.properties)?;
        self.variables.iter().for_each(|(name, value)| session.define(name, value));
        Ok(session)
    }
}

/// A statement that was executed.
#[derive(Clone, Debug)]
pub struct Executed {
    /// Its text, with a semicolon.
    pub statement: String,
    /// What the user should know about it.
    pub warnings: Vec<String>,
    /// What it did.
    pub outcome: Outcome,
}

/// What a statement did.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It was a command, and is applied.
    Status(CommandStatus),
    /// IF NOT EXISTS left something as it was, which this says.
    Unchanged(String),
    /// It inserted rows, or set a property or a variable.
    Done,
    /// The caller is to answer this, from the session as it was at this statement.
    Ask(Command, Box<Session>),
    /// It is the EXPLAIN of a statement.
    Explained {
        /// The query that the statement would run.
        query: Box<Query>,
        /// What that would write to.
        result: Option<Box<Source>>,
    },
    /// The caller is to check this.
    Assert(Box<ast::Assert>),
}

impl Engine {
    /// Executes all of a request's statements, or none. When it returns they are durable.
    pub fn execute(&self, request: &Request) -> Result<Vec<Executed>, Error> {
        let planning = lock(&self.planning);
        let catalog = self.shared.catalog();
        let mut sandbox = Sandbox {
            shared: &self.shared,
            sql: &request.sql,
            session: request.session(&catalog.session)?,
            environment: LiveEnvironment::new(&self.shared),
            next_command: self.shared.progress().next_command(),
            entries: Vec::new(),
            to_close: Vec::new(),
        };
        let executed = stacker::grow(STACK_BYTES, || sandbox.run())?;
        let Sandbox { entries, to_close, .. } = sandbox;
        let has_commands = entries.iter().any(|entry| matches!(entry, Entry::Control(_)));
        let is_embedded = self.shared.remote.is_none();
        let applied: Box<dyn FnOnce() -> Result<(), Error>> = match entries.is_empty() {
            true => Box::new(|| Ok(())),
            false if is_embedded => Box::new(self.shared.submit(entries)),
            false => Box::new(|| self.shared.execute(entries)),
        };
        // The next request must be planned after this one's commands, but may share a sync with
        // its rows.
        let _planning = has_commands.then_some(planning);
        applied()?;
        to_close.iter().for_each(|id| _ = self.close_query(id));
        Ok(executed)
    }
}

pub(super) fn set_properties(
    session: &mut Session,
    properties: &[(String, String)],
) -> Result<(), Error> {
    let mut remarks = properties.iter().filter_map(|(name, value)| session.set(name, value));
    remarks.find(Diagnostic::is_error).map_or(Ok(()), |e| Err(Error::bad_request(describe(&e, ""))))
}

/// The errors among `diagnostics`, as one.
pub(super) fn refusal(diagnostics: &[Diagnostic], sql: &str) -> Error {
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).take(20);
    let lines: Vec<_> = errors.clone().map(|error| describe(error, sql)).collect();
    Error { diagnostics: errors.cloned().collect(), ..Error::bad_statement(lines.join("\n")) }
}
