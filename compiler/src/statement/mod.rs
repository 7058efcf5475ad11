//! What each statement does to a session.
//!
//! Every handler checks first and changes the session last, so a refusal leaves no trace.

mod assertions;
mod create_as;
mod create_source;
mod definitions;
mod formats;
mod insert_into;
mod insert_values;
mod lifecycle;
mod properties;
mod schemas;
#[cfg(test)]
pub(crate) mod tests;
mod timestamp;
mod topics;
mod ttl;

use millrace_plans::{Column, SourceColumn, SourceKind, Step};

pub use self::assertions::ExpectedValue;
use crate::ast::{Statement, StatementKind};
use crate::{Context, Diagnostic, Environment, Outcome, RecordPart, Session, Span};

type Executed = Result<Outcome, Vec<Diagnostic>>;

/// One statement on its way through a session.
pub(crate) struct Execution<'a> {
    pub session: &'a mut Session,
    pub environment: &'a dyn Environment,
    /// Warnings and notes.
    pub remarks: &'a mut Vec<Diagnostic>,
}

impl Execution<'_> {
    pub(crate) fn run(&mut self, statement: Statement) -> Executed {
        match statement.kind {
            StatementKind::Query(query) => self.select(&query),
            StatementKind::CreateSource(create) => self.create_source(create),
            StatementKind::CreateAs(create) => self.create_as(&create),
            StatementKind::InsertInto(insert) => self.insert_into(&insert),
            StatementKind::InsertValues(insert) => self.insert_values(&insert),
            StatementKind::DropSource { kind, name, if_exists, delete_topic } => {
                self.drop_source(kind, &name, if_exists, delete_topic)
            }
            StatementKind::AlterSource { kind, name, added } => {
                self.alter_source(kind, &name, added)
            }
            StatementKind::CreateType { name, ty, if_not_exists } => {
                self.create_type(&name, &ty, if_not_exists)
            }
            StatementKind::DropType { name, if_exists } => self.drop_type(&name, if_exists),
            StatementKind::CreateFunction(create) => self.create_function(create),
            StatementKind::DropFunction { name, if_exists } => self.drop_function(&name, if_exists),
            StatementKind::Set { property, value } => {
                self.remarks.extend(self.session.settings.set(&property, &value)?);
                Ok(Outcome::Done)
            }
            StatementKind::Unset { property } => {
                self.session.settings.unset(&property)?;
                Ok(Outcome::Done)
            }
            StatementKind::Define { name, value } => {
                self.session.define(&name.text, &value.text);
                Ok(Outcome::Done)
            }
            StatementKind::Undefine { name } => {
                if !self.session.variables.undefine(&name.text) {
                    let message = format!("variable `{}` is not defined", name.text);
                    self.remarks.push(Diagnostic::warning("unknown-variable", name.span, message));
                }
                Ok(Outcome::Done)
            }
            StatementKind::RunScript { path } => Ok(Outcome::RunScript(path)),
            StatementKind::Command(command) => Ok(Outcome::Command(command)),
            StatementKind::Assert(assert) => Ok(Outcome::Assert(Box::new(assert))),
        }
    }

    fn context(&self) -> Context<'_> {
        Context { catalog: &self.session.catalog, settings: &self.session.settings }
    }

    /// Refuses `feature` if the property that switches it on is false.
    fn require_enabled(&self, property: &str, feature: &str, span: Span) -> Result<(), Diagnostic> {
        if self.session.settings.flag(property) != Some(false) {
            return Ok(());
        }
        Err(Diagnostic::error("feature-disabled", span, format!("{feature} is disabled"))
            .with_help(format!("'{property}' is false")))
    }
}

/// The word for a kind of source in a message.
fn noun(kind: SourceKind) -> &'static str {
    match kind {
        SourceKind::Stream => "stream",
        SourceKind::Table => "table",
    }
}

fn is_in(part: RecordPart, column: &SourceColumn) -> bool {
    match part {
        RecordPart::Key => column.is_key(),
        RecordPart::Value => column.role == millrace_plans::ColumnRole::Value,
    }
}

/// The columns that one part of a record holds.
fn columns_in(part: RecordPart, columns: &[SourceColumn]) -> Vec<Column> {
    columns.iter().filter(|column| is_in(part, column)).map(SourceColumn::column).collect()
}

/// Appends a step that reads the last one, under `name` or the first free name after it.
fn push_step(steps: &mut Vec<Step>, name: &str, op: millrace_plans::Op) {
    let mut name = name.to_owned();
    while steps.iter().any(|step| step.name == name) {
        name.push('_');
    }
    let inputs = steps.last().map(|last| last.name.clone()).into_iter().collect();
    steps.push(Step { name, inputs, op });
}

/// The values of all the results, or else all the errors.
fn all_or_errors<T>(
    results: impl IntoIterator<Item = Result<T, Diagnostic>>,
) -> Result<Vec<T>, Vec<Diagnostic>> {
    let (mut values, mut errors) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() { Ok(values) } else { Err(errors) }
}

/// Both values, or else the errors of both sides.
fn both<A, B>(
    first: Result<A, Vec<Diagnostic>>,
    second: Result<B, Vec<Diagnostic>>,
) -> Result<(A, B), Vec<Diagnostic>> {
    match (first, second) {
        (Ok(first), Ok(second)) => Ok((first, second)),
        (first, second) => {
            let mut errors: Vec<_> =
                first.err().into_iter().chain(second.err()).flatten().collect();
            errors.sort_by_key(|error| error.span.map(|span| span.start));
            Err(errors)
        }
    }
}
