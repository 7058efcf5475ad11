//! Runs one ASSERT script on a live engine of its own.
//!
//! The runner is to the engine what a client is to a server: it keeps the properties and the
//! variables, reads the files of RUN SCRIPT, and sends one statement at a time.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use millrace_compiler::ast::{Assert, StatementKind, Text};
use millrace_compiler::{Diagnostic, Session, Span, SqlFile, StatementText, split};
use millrace_connectors::Topics;
use millrace_engine::live::{self, Config, Engine, ErrorKind, Outcome, QueryState, Request};
use millrace_engine::{Emit, FileEnvironment, read_sql_file};

use super::rows::Unread;
use super::script::Script;
use super::{ASSERTION, Failure, Setting};
use crate::load::Compiling;
use millrace_engine::read_plans;

/// How deeply RUN SCRIPT may nest, which is what stops a script that runs itself.
const MAX_SCRIPT_DEPTH: usize = 16;

/// The codes of the errors that no test can have meant to provoke.
const NEVER_EXPECTED: [&str; 4] = ["unsupported", "internal", "bad-script", "failed"];

type Checked = Result<(), Vec<Diagnostic>>;

pub(super) fn run(script: &Script, setting: &Setting, topics: Topics) -> Result<(), Failure> {
    let parent = setting.temp_folder.clone().unwrap_or_else(env::temp_dir);
    let data = fs::create_dir_all(&parent).and_then(|()| tempfile::tempdir_in(&parent));
    let data = data.map_err(|error| {
        Failure::unplaced(format!("cannot make a folder in {}: {error}", parent.display()))
    })?;
    let mut client = Session::default();
    let Compiling { properties, variables, .. } = &setting.compiling;
    let mut remarks = properties.iter().filter_map(|(name, value)| client.set(name, value));
    if let Some(error) = remarks.find(Diagnostic::is_error) {
        return Err(Failure { diagnostics: vec![error], files: Vec::new() });
    }
    variables.iter().for_each(|(name, value)| client.define(name, value));
    let config = Config {
        topics,
        emit: Emit::EveryChange,
        checkpoint_interval: Duration::MAX,
        ..Config::new(data.path())
    };
    let engine = Engine::open(config.clone()).map_err(Failure::unplaced)?;
    let files = vec![SqlFile::clone(&script.file)];
    let mut runner = Runner { engine, config, client, unread: Unread::default(), files, depth: 0 };
    runner.test(script).map_err(|diagnostics| Failure { diagnostics, files: runner.files })
}

struct Runner {
    engine: Engine,
    config: Config,
    /// Holds the properties and the variables, and no catalog.
    client: Session,
    unread: Unread,
    /// The test's file, and then those that RUN SCRIPT has read.
    files: Vec<SqlFile>,
    depth: usize,
}

/// A statement whose spans count from `origin` in their file.
struct Statement {
    text: StatementText,
    origin: usize,
}

impl Runner {
    fn test(&mut self, script: &Script) -> Checked {
        self.statements(0, script.setup.clone()).iter().try_for_each(|s| self.execute(s))?;
        let statements = self.statements(0, script.body.clone());
        if statements.is_empty() {
            let span = Span { file: 0, start: script.body.start, end: script.body.start };
            return Err(Diagnostic::error("failed", span, "this test has no statements").into());
        }
        let Some(expected) = &script.expected_failure else {
            return statements.iter().try_for_each(|statement| self.execute(statement));
        };
        for (number, statement) in (1..).zip(&statements) {
            let Err(mut errors) = self.execute(statement) else { continue };
            let is_in_place = number == statements.len()
                || expected.is_of_assertion && errors.iter().all(|error| error.code == ASSERTION);
            if is_in_place && !errors.iter().any(|error| NEVER_EXPECTED.contains(&error.code)) {
                return Ok(());
            }
            let culprit = if expected.is_of_assertion { "an ASSERT" } else { "its last statement" };
            let note = format!("the test expects {culprit} to fail, but not in this way");
            errors.push(Diagnostic {
                span: None,
                ..Diagnostic::note("failed", Span::default(), note)
            });
            return Err(errors);
        }
        let Range { start, end } = expected.directive;
        let message = "the test is expected to fail, but every statement succeeded";
        Err(Diagnostic::error(ASSERTION, Span { file: 0, start, end }, message).into())
    }

    fn statements(&self, file: usize, part: Range<usize>) -> Vec<Statement> {
        let texts = split(file, &self.files[file].text[part.clone()]);
        texts.into_iter().map(|text| Statement { text, origin: part.start }).collect()
    }

    /// When this returns, every query has done all that follows from the statement.
    fn execute(&mut self, statement: &Statement) -> Checked {
        let span = shifted(statement.text.span(), statement.origin);
        let place = |errors| placed(errors, span.file, statement.origin);
        let mut remarks = Vec::new();
        let Some(parsed) = self.client.parse(&statement.text, &mut remarks) else {
            return Err(place(remarks));
        };
        use StatementKind::*;
        match &parsed.kind {
            Set { .. } | Unset { .. } | Define { .. } | Undefine { .. } => {
                let done = self.client.run(parsed, &self.environment(), &mut remarks);
                return done.map(drop).ok_or_else(|| place(remarks));
            }
            Assert(assert) => return self.check(assert, statement.text.span()).map_err(place),
            // As in a plan directory, an application's bare SELECTs are left out.
            Query(_) if self.depth > 0 => return Ok(()),
            RunScript { path } => self.run_script(path, span)?,
            _ => self.send(span)?,
        }
        self.unread.forget_deleted(&self.engine);
        self.settle(span)
    }

    fn send(&self, span: Span) -> Checked {
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let request = Request {
            properties: self.client.settings().iter().map(owned).collect(),
            variables: self.client.variables().map(owned).collect(),
            ..Request::new(&self.files[span.file].text[span.start..span.end])
        };
        let is_question =
            |outcome: &_| matches!(outcome, Outcome::Ask(..) | Outcome::Explained { .. });
        match self.engine.execute(&request) {
            Ok(executed) if !executed.iter().any(|done| is_question(&done.outcome)) => Ok(()),
            Err(error) if error.kind != ErrorKind::IsQuery => Err(refusal(error, span)),
            _ => Err(Diagnostic::unsupported(span, "in a test, a statement that shows something")
                .with_help("create a stream or table, and check it with ASSERT")
                .into()),
        }
    }

    /// Waits for the queries that start from the beginning, and reports any that has failed.
    fn settle(&self, span: Span) -> Checked {
        loop {
            if let Some(failure) = self.engine.failure() {
                return Err(refusal(failure, span));
            }
            let queries = self.engine.queries();
            for query in &queries {
                if let QueryState::Error(cause) = &query.state {
                    let message = format!("query {} failed: {cause}", query.id);
                    return Err(Diagnostic::error("query-failed", span, message).into());
                }
            }
            if queries.iter().all(|query| query.state != QueryState::CatchingUp) {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn check(&mut self, assert: &Assert, span: Span) -> Checked {
        let mut session = Session::clone(&self.engine.session());
        self.client.settings().iter().for_each(|(name, value)| _ = session.set(name, value));
        match assert {
            Assert::Values(row) => self.unread.check(&self.engine, &session, row, false),
            Assert::Tombstone(key) => self.unread.check(&self.engine, &session, key, true),
            Assert::Source(source) => session.check_source(source, &self.environment()),
            Assert::Topic { .. } | Assert::Schema { .. } => {
                Err(Diagnostic::unsupported(span, "in a test, ASSERT TOPIC or ASSERT SCHEMA")
                    .with_help("ASSERT STREAM and ASSERT TABLE check a topic and its formats")
                    .into())
            }
        }
    }

    fn environment(&self) -> FileEnvironment {
        FileEnvironment::new(&Topics::with_schemas(self.engine.schemas()))
    }

    fn run_script(&mut self, name: &Text, span: Span) -> Checked {
        let refuse = |cause: String| {
            vec![Diagnostic::error(
                "bad-script",
                span,
                format!("cannot run '{}': {cause}", name.text),
            )]
        };
        let folder = Path::new(&self.files[span.file].name).parent().unwrap_or(Path::new(""));
        let path = folder.join(&name.text);
        if path.is_dir() {
            let plans = read_plans(&path).map_err(|error| refuse(error.to_string()))?;
            // Deploying is opening with plans. Opening without them then admits statements again.
            return [Some(plans), None].into_iter().try_for_each(|plans| {
                let config = Config { plans, ..self.config.clone() };
                let opened = self.engine.close().and_then(|()| Engine::open(config));
                self.engine = opened.map_err(|error| refusal(error, span))?;
                Ok(())
            });
        }
        if self.depth == MAX_SCRIPT_DEPTH {
            return Err(refuse(format!("scripts nest more than {MAX_SCRIPT_DEPTH} deep")));
        }
        let file = read_sql_file(&path).map_err(refuse)?;
        let (index, whole) = (self.files.len(), 0..file.text.len());
        self.files.push(file);
        self.depth += 1;
        let outcome = self.statements(index, whole).iter().try_for_each(|s| self.execute(s));
        self.depth -= 1;
        outcome
    }
}

/// What the engine says of the statement at `span`.
fn refusal(error: live::Error, span: Span) -> Vec<Diagnostic> {
    if !error.diagnostics.is_empty() {
        return placed(error.diagnostics, span.file, span.start);
    }
    let is_refusal = matches!(error.kind, ErrorKind::BadStatement | ErrorKind::BadRequest);
    Diagnostic::error(if is_refusal { "refused" } else { "failed" }, span, error.message).into()
}

/// The errors among `diagnostics`, whose spans count from `origin` in `file`.
fn placed(diagnostics: Vec<Diagnostic>, file: usize, origin: usize) -> Vec<Diagnostic> {
    let place = |error: Diagnostic| {
        let span = error.span.map(|span| Span { file, ..shifted(span, origin) });
        Diagnostic { span, ..error }
    };
    diagnostics.into_iter().filter(Diagnostic::is_error).map(place).collect()
}

fn shifted(span: Span, by: usize) -> Span {
    Span { start: span.start + by, end: span.end + by, ..span }
}
