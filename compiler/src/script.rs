//! Compiles whole files: runs their statements through one session, and folds the outcomes into
//! the application that should exist at the end.

use std::collections::HashSet;

use millrace_plans::{Application, Select};

use crate::ast::{Command, Text};
use crate::session::on_deep_stack;
use crate::syntax::{StatementText, split};
use crate::{Diagnostic, Environment, Outcome, Session, Span, SqlFile};

/// How deeply RUN SCRIPT may nest, which also stops a loop that reaches a file by ever new paths.
const MAX_SCRIPT_DEPTH: usize = 16;

/// How often RUN SCRIPT may be used in all: scripts that each run the next twice multiply.
const MAX_SCRIPT_RUNS: usize = 1_000;

/// After this many refused statements, the text is hardly SQL, and more messages help nobody.
const MAX_REFUSALS: usize = 100;

/// Compiles `files`, in order, as one script. It reports every error that does not follow from
/// another.
pub fn compile(files: &[SqlFile], options: &Options, environment: &dyn Environment) -> Compilation {
    on_deep_stack(|| compile_files(files, options, environment))
}

fn compile_files(
    files: &[SqlFile],
    options: &Options,
    environment: &dyn Environment,
) -> Compilation {
    let mut script = Script {
        options,
        environment,
        session: Session::default(),
        result: Compilation { files: files.to_vec(), ..Compilation::default() },
        statements: 0,
        refusals: 0,
        script_runs: 0,
        open_files: Vec::new(),
        spoilt: HashSet::new(),
    };
    for (property, value) in &options.properties {
        script.result.diagnostics.extend(script.session.set(property, value));
    }
    for (name, value) in &options.variables {
        script.session.define(name, value);
    }
    (0..files.len()).for_each(|file| script.run_file(file));
    script.result.application.plans = script.session.plans().cloned().collect();
    script.result
}

/// What applies to a script from outside its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Properties and their values, as if the script began by SETting them.
    pub properties: Vec<(String, String)>,
    /// Variables and their values, as if the script began by DEFINEing them.
    pub variables: Vec<(String, String)>,
    /// The caller runs the script's bare SELECTs. If not, each is left out with a note.
    pub runs_selects: bool,
}

/// What a script compiles to.
#[derive(Clone, Debug, Default)]
pub struct Compilation {
    /// The end state of the script. It is incomplete if there are errors.
    pub application: Application,
    /// The bare SELECTs in order, if [`Options::runs_selects`].
    pub selects: Vec<Select>,
    /// Errors, warnings and notes, in the script's order.
    pub diagnostics: Vec<Diagnostic>,
    /// The files that spans point into: those given, and then those that RUN SCRIPT read.
    pub files: Vec<SqlFile>,
}

impl Compilation {
    /// True if any statement was refused.
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}

struct Script<'a> {
    options: &'a Options,
    environment: &'a dyn Environment,
    session: Session,
    result: Compilation,
    statements: u32,
    refusals: usize,
    script_runs: usize,
    /// The file being run, after those that are running it.
    open_files: Vec<usize>,
    /// The names that a refused statement would have defined or changed.
    spoilt: HashSet<String>,
}

impl Script<'_> {
    fn run_file(&mut self, file: usize) {
        self.open_files.push(file);
        for text in split(file, &self.result.files[file].text) {
            if self.refusals >= MAX_REFUSALS {
                break;
            }
            self.run_statement(&text);
        }
        self.open_files.pop();
    }

    fn run_statement(&mut self, text: &StatementText) {
        self.statements += 1;
        let (statement, mut diagnostics) = (self.statements, Vec::new());
        let remark = match self.session.execute(text, self.environment, &mut diagnostics) {
            Some(outcome) => self.fold(outcome, text.span()),
            None => {
                diagnostics.retain(|error| !self.follows_from_earlier_error(error, text));
                self.spoilt.extend(text.subject(&self.session.variables));
                None
            }
        };
        diagnostics.extend(remark);
        if diagnostics.iter().any(Diagnostic::is_error) {
            self.refusals += 1;
            if self.refusals == MAX_REFUSALS {
                let message = format!("{MAX_REFUSALS} statements are refused, so no more are read");
                diagnostics.push(Diagnostic::note("too-many-errors", text.span(), message));
            }
        }
        let numbered = |diagnostic| Diagnostic { statement, ..diagnostic };
        self.result.diagnostics.extend(diagnostics.into_iter().map(numbered));
    }

    fn follows_from_earlier_error(&self, error: &Diagnostic, text: &StatementText) -> bool {
        let spoilt_in = |span| {
            let names = text.names_within(span, &self.session.variables);
            names.into_iter().filter(|name| self.spoilt.contains(name))
        };
        match (error.code, error.span) {
            ("unknown-source" | "unknown-type" | "unknown-function", Some(span)) => {
                spoilt_in(span).next().is_some()
            }
            // The column may be one that a refused ALTER or OR REPLACE would have added.
            ("unknown-column", _) => {
                spoilt_in(text.span()).any(|name| self.session.catalog.source(&name).is_some())
            }
            _ => false,
        }
    }

    /// Does what the session leaves to its caller, and gives anything there is to say about it.
    fn fold(&mut self, outcome: Outcome, span: Span) -> Option<Diagnostic> {
        match outcome {
            Outcome::Planned(_) | Outcome::Done => None,
            Outcome::Dropped(name) => {
                self.result.application.rows.retain(|row| row.source != name);
                let mut scans = self.result.selects.iter().flat_map(|select| select.query.scans());
                scans.any(|scan| scan.source == name).then(|| {
                    let message = format!("`{name}` cannot be dropped: an earlier SELECT reads it");
                    Diagnostic::error("source-in-use", span, message)
                        .with_help("every SELECT runs against what exists at the script's end")
                })
            }
            Outcome::Rows(rows) => {
                self.result.application.rows.extend(rows);
                None
            }
            Outcome::Select(select) if self.options.runs_selects => {
                self.result.selects.push(*select);
                None
            }
            Outcome::Select(_) => Some(
                Diagnostic::note("select-left-out", span, "a bare SELECT is left out of the plans")
                    .with_help("`millrace run` on the SQL prints its rows"),
            ),
            Outcome::RunScript(path) => self.run_script(&path).err(),
            Outcome::Command(command) => Some(not_executable(&command, span)),
            Outcome::Assert(_) => {
                let message = "ASSERT is not executable: it cannot be part of a plan";
                Some(Diagnostic::error("not-executable", span, message))
            }
        }
    }

    fn run_script(&mut self, path: &Text) -> Result<(), Diagnostic> {
        let refuse = |cause: &str| {
            Diagnostic::error(
                "bad-script",
                path.span,
                format!("cannot run '{}': {cause}", path.text),
            )
        };
        let files = &mut self.result.files;
        let file = self.environment.read_script(&path.text, &files[path.span.file].name);
        let file = file.map_err(|cause| refuse(&cause))?;
        if self.open_files.iter().any(|&open| files[open].text == file.text) {
            return Err(refuse("it is already running, so it would never end"));
        }
        if self.open_files.len() > MAX_SCRIPT_DEPTH {
            return Err(refuse(&format!("scripts nest more than {MAX_SCRIPT_DEPTH} deep")));
        }
        self.script_runs += 1;
        if self.script_runs > MAX_SCRIPT_RUNS {
            return Err(refuse(&format!("scripts are run more than {MAX_SCRIPT_RUNS} times")));
        }
        let index = files.len();
        files.push(file);
        self.run_file(index);
        Ok(())
    }
}

fn not_executable(command: &Command, span: Span) -> Diagnostic {
    const CONNECT: &str = "Kafka Connect runs connectors, not millrace";
    const NO_PLAN: &str = "it cannot be part of a plan";
    const END_STATE: &str =
        "a script says what should exist: leave out a query that should not run";
    const SUBMIT: &str = "send the configuration to Connect, and declare a stream on its topic";
    let (what, why, help) = match command {
        Command::Show { .. } => ("SHOW", NO_PLAN, "`millrace describe` lists what plans define"),
        Command::Describe { .. } => ("DESCRIBE", NO_PLAN, "use `millrace describe`"),
        Command::ExplainQuery { .. } | Command::ExplainStatement(_) => {
            ("EXPLAIN", NO_PLAN, "use `millrace explain`")
        }
        Command::Print { .. } => ("PRINT", NO_PLAN, "`millrace run` prints a bare SELECT's rows"),
        Command::Control { action, .. } => (action.as_str(), NO_PLAN, END_STATE),
        Command::AlterSystem { .. } => ("ALTER SYSTEM", NO_PLAN, "use SET, or pass `--set`"),
        Command::CreateConnector { .. } => ("CREATE CONNECTOR", CONNECT, SUBMIT),
        Command::DropConnector { .. } => ("DROP CONNECTOR", CONNECT, "use Connect's REST API"),
    };
    Diagnostic::error("not-executable", span, format!("{what} is not executable: {why}"))
        .with_help(help)
}
