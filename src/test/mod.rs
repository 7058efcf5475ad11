//! `millrace test`: runs an application's tests on the engine that production runs.

mod find;
mod json;
mod junit;
mod records;
mod rows;
mod runner;
mod script;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use millrace_compiler::{Diagnostic, Span, SqlFile};
use millrace_plans::explain::printable;

use self::find::{Body, Test};
use self::records::RecordFiles;
use crate::error::Error;
use crate::load::{Compiling, read_topics};
use crate::messages::Messages;

/// Run tests: ASSERT scripts, or statements with their input and expected output
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
// `-d` is the second half of `-td` here.
#[command(mut_arg("variables", |define| define.short(None)))]
pub(crate) struct Arguments {
    /// Test files, or folders to search for them [default: the current folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Run only the tests that have this text in their name or their file's, in any case
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    setting: Setting,
    #[command(flatten)]
    ksqldb: KsqldbOptions,
}

/// What every test starts from.
#[derive(clap::Args)]
struct Setting {
    #[command(flatten)]
    compiling: Compiling,
    /// Where a test keeps its data while it runs (also -tf) [default: the system's]
    #[arg(long, short_alias = 'f', value_name = "DIR")]
    temp_folder: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "As in ksqlDB's test runners")]
struct KsqldbOptions {
    /// The statements to test, or a plan directory
    #[arg(long, short, value_name = "FILE", requires = "output_file")]
    sql_file: Option<PathBuf>,
    /// The records to give them, as {"inputs": [...]}
    #[arg(long, short, value_name = "FILE", requires = "sql_file")]
    input_file: Option<PathBuf>,
    /// The records that they must write, as {"outputs": [...]}
    #[arg(long, short, value_name = "FILE", requires = "sql_file")]
    output_file: Option<PathBuf>,
    /// The same as PATH (also -td)
    #[arg(long, short_alias = 'd', value_name = "DIR")]
    test_directory: Option<PathBuf>,
    #[arg(long, short, value_name = "DIR", hide = true)]
    extension_dir: Option<PathBuf>,
    /// A short option has one letter, so `-td` and `-tf` are read as this one and `-d` or `-f`.
    #[arg(short = 't', action = clap::ArgAction::Count, hide = true)]
    _prefix: u8,
}

const EXAMPLE: &str = "Examples:
  millrace test
  millrace test tests/orders.sql --filter refund --junit report.xml
  millrace test -s statements.sql -i input.json -o output.json";

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    let tests = arguments.tests()?;
    let mut results = Vec::new();
    for test in &tests {
        let start = Instant::now();
        // Tests register schemas, so none may see the topics of another.
        let topics = read_topics(arguments.setting.compiling.topics.as_deref())?;
        let outcome = match &test.body {
            Body::Script(script) => runner::run(script, &arguments.setting, topics),
            Body::Records(files) => records::run(files, &arguments.setting, &topics),
            Body::Unreadable(cause) => Err(Failure::unplaced(cause)),
        };
        let verdict = if outcome.is_ok() { "ok  " } else { "FAIL" };
        // The exit status must tell the truth whether or not anyone reads to the end.
        _ = crate::print(format!("{verdict} {}\n", printable(&test.title())));
        if let Err(Failure { diagnostics, files }) = &outcome {
            diagnostics.iter().for_each(|diagnostic| messages.diagnostic(diagnostic, files));
        }
        results.push(TestResult { test, time: start.elapsed(), failure: outcome.err() });
    }
    let failed = results.iter().filter(|result| result.failure.is_some()).count();
    _ = crate::print(format!("{} passed, {failed} failed\n", results.len() - failed));
    if let Some(path) = &arguments.junit {
        junit::write(path, &results)?;
    }
    if failed == 0 { Ok(()) } else { Err(Error::Reported) }
}

impl Arguments {
    fn tests(&self) -> Result<Vec<Test>, Error> {
        let KsqldbOptions { sql_file, input_file, output_file, test_directory, .. } = &self.ksqldb;
        if self.ksqldb.extension_dir.is_some() {
            let message = "--extension-dir is not supported: millrace runs no Java functions";
            return Err(Error::Unsupported(format!(
                "{message} (CREATE FUNCTION defines one in SQL)"
            )));
        }
        let mut tests = Vec::new();
        if let Some((statements, output)) = sql_file.clone().zip(output_file.clone()) {
            let input = input_file.clone();
            tests.push(Test::of_records(RecordFiles { statements, input, output }));
        }
        let mut paths: Vec<_> = self.paths.iter().chain(test_directory).cloned().collect();
        if paths.is_empty() && tests.is_empty() {
            paths.push(".".into());
        }
        for path in &paths {
            tests.extend(find::tests(path)?);
        }
        if let Some(filter) = &self.filter {
            let (count, wanted) = (tests.len(), filter.to_lowercase());
            tests.retain(|test| test.title().to_lowercase().contains(&wanted));
            if tests.is_empty() {
                let message = format!("no test has '{filter}' in its name, of {count} found");
                return Err(Error::Failed(message));
            }
        }
        Ok(tests)
    }
}

struct TestResult<'a> {
    test: &'a Test,
    time: Duration,
    failure: Option<Failure>,
}

/// Why a test failed.
struct Failure {
    /// At least one error.
    diagnostics: Vec<Diagnostic>,
    /// The files that they point into.
    files: Vec<SqlFile>,
}

impl Failure {
    fn unplaced(cause: impl ToString) -> Self {
        let error = Diagnostic::error("failed", Span::default(), cause.to_string());
        Self { diagnostics: vec![Diagnostic { span: None, ..error }], files: Vec::new() }
    }
}

/// The code of an expectation that is not met, as opposed to a test that cannot run.
const ASSERTION: &str = "assertion";

/// `text`, cut to a length that suits a message.
fn excerpt(text: &str) -> String {
    const MOST_CHARACTERS: usize = 400;
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
