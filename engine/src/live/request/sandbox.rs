//! Tries a request's statements on a copy of the catalog, and notes the entries that they come to.

use millrace_compiler::ast::{self, Command, StatementKind};
use millrace_compiler::{Change, Diagnostic, Outcome as Compiled, Session, Severity, split};
use millrace_plans::{Plan, SourceKind};

use super::{Executed, LiveEnvironment, Outcome, refusal};
use crate::live::error::describe;
use crate::live::journal::{Action, Control, Entry};
use crate::live::shared::Shared;
use crate::live::{CommandStatus, Error, ErrorKind, records, validator};

/// A request that is being tried, and what it will do if it passes.
pub(super) struct Sandbox<'a> {
    pub shared: &'a Shared,
    pub sql: &'a str,
    pub session: Session,
    pub environment: LiveEnvironment<'a>,
    pub next_command: u64,
    pub entries: Vec<Entry>,
    /// The SELECTs that it terminates.
    pub to_close: Vec<String>,
}

impl Sandbox<'_> {
    pub(super) fn run(&mut self) -> Result<Vec<Executed>, Error> {
        let mut executed = Vec::new();
        for text in split(0, self.sql) {
            let statement = format!("{};", &self.sql[text.span().start..text.span().end]);
            let mut diagnostics = Vec::new();
            let outcome = match self.session.parse(&text, &mut diagnostics) {
                Some(parsed) => self.statement(parsed, &mut diagnostics),
                None => Err(refusal(&diagnostics, self.sql)),
            };
            let outcome = outcome.map_err(|error| error.in_statement(&statement))?;
            diagnostics.retain(|diagnostic| diagnostic.severity == Severity::Warning);
            let warnings = diagnostics.iter().map(|warning| describe(warning, self.sql)).collect();
            executed.push(Executed { statement, warnings, outcome });
        }
        Ok(executed)
    }

    fn statement(
        &mut self,
        statement: ast::Statement,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Outcome, Error> {
        let definition = Definition::of(&statement.kind);
        if definition.is_some() {
            self.check_may_define()?;
        }
        let before = definition.as_ref().map(|_| self.session.clone());
        let compiled = self.compile(statement, diagnostics)?;
        let compiled = compiled.ok_or_else(|| refusal(diagnostics, self.sql))?;
        if let Some((definition, before)) = definition.zip(before) {
            return self.define(definition, &before, &compiled, diagnostics);
        }
        match compiled {
            Compiled::Rows(rows) => {
                let appends = records::inserted(self.shared, &self.session, &rows)?;
                self.entries.extend(appends);
                Ok(Outcome::Done)
            }
            Compiled::Select(_) | Compiled::Command(Command::Print { .. }) => Err(Error::new(
                ErrorKind::IsQuery,
                "SELECT and PRINT give a stream of rows, so they must be sent alone, as a query",
            )),
            Compiled::RunScript(_) => Err(Error::bad_statement(
                "a server reads no files, so it cannot RUN SCRIPT (send the script's text)",
            )),
            Compiled::Command(command) => self.command(command),
            Compiled::Assert(assert) => Ok(Outcome::Assert(assert)),
            Compiled::Planned(_) | Compiled::Dropped(_) | Compiled::Done => Ok(Outcome::Done),
        }
    }

    /// On Kafka, others make topics too, and one that is not as a statement says is an error.
    fn compile(
        &mut self,
        statement: ast::Statement,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Option<Compiled>, Error> {
        let Some(remote) = &self.shared.remote else {
            return Ok(self.session.run(statement, &self.environment, diagnostics));
        };
        let needs_topics = match &statement.kind {
            StatementKind::CreateSource(_) | StatementKind::CreateAs(_) => true,
            StatementKind::Command(Command::Show { listing, .. }) => {
                matches!(listing, ast::Listing::Topics | ast::Listing::AllTopics)
            }
            StatementKind::Assert(assert) => matches!(assert, ast::Assert::Topic { .. }),
            _ => false,
        };
        if needs_topics {
            remote.refresh()?;
        }
        let compiled = self.session.run(statement, &self.environment, diagnostics);
        if let Some(cause) = self.environment.failure() {
            return Err(Error::new(ErrorKind::Timeout, cause));
        }
        let Some(misfit) = diagnostics.iter_mut().find(|it| it.code == "topic-exists") else {
            return Ok(compiled);
        };
        misfit.severity = Severity::Error;
        misfit.message = misfit.message.replacen("has no effect", "does not match", 1);
        Ok(None)
    }

    pub(super) fn check_may_define(&self) -> Result<(), Error> {
        if self.shared.config.plans.is_none() {
            return Ok(());
        }
        let message = "this server runs a plan directory: change the plans, and restart it";
        Err(Error::new(ErrorKind::ReadOnly, message))
    }

    fn define(
        &mut self,
        definition: Definition,
        before: &Session,
        compiled: &Compiled,
        diagnostics: &[Diagnostic],
    ) -> Result<Outcome, Error> {
        let Definition { noun, name, verb, deletes_topic } = definition;
        let changes = self.session.changes_since(before);
        let mut message = format!("{}{} {}", noun[..1].to_uppercase(), &noun[1..], past(verb));
        match (compiled, diagnostics.iter().find(|note| note.code == "no-effect")) {
            (Compiled::Done, Some(note)) if changes.is_empty() => {
                return Ok(Outcome::Unchanged(note.message.clone()));
            }
            (Compiled::Done, _) if changes.is_empty() && verb == "drop" => {
                message = format!("There is no {noun} `{name}` to drop");
            }
            _ => {}
        }
        validator::check(self.shared, before, &self.session, &changes)?;
        let query_id = match compiled {
            Compiled::Planned(plan) => plan.query.as_ref().map(|query| query.id.clone()),
            _ => None,
        };
        if let Some(id) = &query_id {
            message = format!("Created query with ID {id}");
        }
        let dropped = before.catalog().source(&name).filter(|_| deletes_topic);
        let delete_topic = dropped.map(|source| source.topic.clone());
        self.environment.deleted.extend(delete_topic.clone());
        let action = Action::Define { changes, delete_topic, from_start: false };
        Ok(self.add(format!("{noun}/`{name}`/{verb}"), message, query_id, action))
    }

    pub(super) fn add(
        &mut self,
        id: String,
        message: String,
        query_id: Option<String>,
        action: Action,
    ) -> Outcome {
        let status = CommandStatus { id, sequence: self.next_command, message, query_id };
        self.next_command += 1;
        self.entries.push(Entry::Control(Control::Command { status: status.clone(), action }));
        Outcome::Status(status)
    }

    pub(super) fn explain(&self, statement: ast::Statement) -> Result<Outcome, Error> {
        let (mut session, mut diagnostics) = (self.session.clone(), Vec::new());
        let compiled = session.run(statement, &self.environment, &mut diagnostics);
        let explained = match compiled.ok_or_else(|| refusal(&diagnostics, self.sql))? {
            Compiled::Select(select) => Some((select.query, Some(select.result))),
            Compiled::Planned(plan) => Plan::clone(&plan).query.map(|query| {
                let sink = query.sink.as_ref().and_then(|sink| session.catalog().source(sink));
                (query, sink.cloned())
            }),
            _ => None,
        };
        let (query, result) = explained
            .ok_or_else(|| Error::bad_statement("this statement has no query to explain"))?;
        Ok(Outcome::Explained { query: Box::new(query), result: result.map(Box::new) })
    }

    pub(super) fn terminate(&mut self, ids: Vec<String>) -> Action {
        let changes: Vec<_> = ids.into_iter().map(Change::DropQuery).collect();
        changes.iter().for_each(|change| self.session.apply(change.clone()));
        Action::Define { changes, delete_topic: None, from_start: false }
    }
}

/// What a statement that changes the catalog is about, in the words of its command's id.
struct Definition {
    noun: &'static str,
    name: String,
    verb: &'static str,
    deletes_topic: bool,
}

impl Definition {
    fn of(statement: &StatementKind) -> Option<Self> {
        use StatementKind::*;
        let noun = |kind: &SourceKind| if *kind == SourceKind::Table { "table" } else { "stream" };
        let (noun, name, verb) = match statement {
            CreateSource(ast::CreateSource { head, .. }) | CreateAs(ast::CreateAs { head, .. }) => {
                (noun(&head.kind), &head.name, "create")
            }
            InsertInto(insert) => ("stream", &insert.sink, "insert"),
            DropSource { kind, name, .. } => (noun(kind), name, "drop"),
            AlterSource { kind, name, .. } => (noun(kind), name, "alter"),
            CreateType { name, .. } => ("type", name, "create"),
            DropType { name, .. } => ("type", name, "drop"),
            CreateFunction(create) => ("function", &create.name, "create"),
            DropFunction { name, .. } => ("function", name, "drop"),
            Query(_) | InsertValues(_) | Set { .. } | Unset { .. } | Define { .. } => return None,
            Undefine { .. } | RunScript { .. } | Command(_) | Assert(_) => return None,
        };
        let deletes_topic = matches!(statement, DropSource { delete_topic: true, .. });
        Some(Self { noun, name: name.text.clone(), verb, deletes_topic })
    }
}

fn past(verb: &str) -> &'static str {
    match verb {
        "drop" => "dropped",
        "alter" => "altered",
        _ => "created",
    }
}
