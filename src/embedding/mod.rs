//! The library's items. None of them shows a type of another crate.

mod events;

use std::io::Read;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use millrace_compiler::{Diagnostic, Options, Severity, SqlFile};
use millrace_connectors::Topics;
use millrace_engine::{FileEnvironment, Job, read_plans};

pub use self::events::{Event, Events};

/// Expressions are trees, and every pass recurses through them. Only the part in use is resident.
const STACK_BYTES: usize = 256 << 20;

/// Queries that are ready to run, any number of times.
#[derive(Clone)]
pub struct Application {
    job: Arc<Job>,
    warnings: Vec<String>,
}

impl Application {
    /// Compiles a script. Its results are those of its `CREATE … AS SELECT` and `INSERT INTO`.
    ///
    /// The script is trusted like a file of yours: its `RUN SCRIPT` reads files.
    pub fn compile(sql: &str) -> Result<Self, Error> {
        let file = SqlFile { name: "SQL".to_owned(), text: sql.to_owned() };
        let environment = FileEnvironment::new(&Topics::default());
        let compiled = millrace_compiler::compile(&[file], &Options::default(), &environment);
        // Nothing would run a bare SELECT, and the compiler says so only in a note.
        let is_error = |it: &Diagnostic| it.is_error() || it.code == "select-left-out";
        let lines = |keep: &dyn Fn(&Diagnostic) -> bool| -> Vec<String> {
            let kept = compiled.diagnostics.iter().filter(|it| keep(it));
            kept.map(|it| located(it, &compiled.files)).collect()
        };
        match lines(&is_error) {
            errors if errors.is_empty() => {
                Self::new(&compiled.application, lines(&|it| it.severity == Severity::Warning))
            }
            errors => Err(Error(errors.join("\n"))),
        }
    }

    /// Reads a directory that `millrace compile` wrote.
    pub fn from_plans(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(&read_plans(directory.as_ref()).map_err(Error::new)?, Vec::new())
    }

    fn new(plans: &millrace_plans::Application, warnings: Vec<String>) -> Result<Self, Error> {
        let job = stacker::grow(STACK_BYTES, || Job::new(plans, &[], &Topics::default()));
        Ok(Self { job: Arc::new(job.map_err(Error::new)?), warnings })
    }

    /// A run that has no state and no inputs yet.
    pub fn run(&self) -> Run {
        Run { application: self.clone(), inputs: Vec::new(), workers: NonZeroUsize::MIN }
    }
}

/// A run that has not started.
#[must_use = "a run does nothing until it is started"]
pub struct Run {
    application: Application,
    inputs: Vec<(String, Box<dyn Read + Send>)>,
    workers: NonZeroUsize,
}

impl Run {
    /// Feeds the stream or table called `source` from JSON or CSV.
    ///
    /// Each line is taken as it arrives, so [`std::io::pipe`] serves for rows that come one by one.
    /// Inputs are merged by event time: one that is silent holds back the others until it ends.
    pub fn input(mut self, source: &str, rows: impl Read + Send + 'static) -> Self {
        self.inputs.push((source.to_owned(), Box::new(rows)));
        self
    }

    /// Uses this many threads, and not one. It has no effect on results.
    pub fn workers(self, workers: NonZeroUsize) -> Self {
        Self { workers, ..self }
    }

    /// Starts the run in the background. It ends when its inputs do, which closes every window.
    pub fn start(self) -> Events {
        Events::of(self)
    }
}

/// Why SQL or plans were refused, or why a run stopped. It displays as a line for each cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

fn located(diagnostic: &Diagnostic, files: &[SqlFile]) -> String {
    let Some(span) = diagnostic.span else { return diagnostic.message.clone() };
    let (file, message) = (&files[span.file], &diagnostic.message);
    let (line, column) = file.line_and_column(span.start);
    format!("{}:{line}:{column}: {message}", file.name)
}
