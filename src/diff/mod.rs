//! `millrace diff`: what deploying new plans would do, worked out offline.

mod git;
mod report;
mod rows;
mod side;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use millrace_engine::Binding;
use millrace_plans::upgrade::{Comparison, Consent};

use crate::error::Error;
use crate::load::Compiling;
use crate::messages::Messages;
use crate::run::binding;

/// Say what a change to the plans does to state and to sinks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  millrace diff old.sql new.sql
  millrace diff main plans --format markdown
  millrace diff v1.2:plans app.sql --input data/

Exit status: 0 if all state is kept or migrated, 1 if state is lost or a sink breaks, 2 on an error.")]
pub(crate) struct Arguments {
    /// A plan directory, a SQL file or a directory of them, REVISION:PATH in git, or a REVISION
    /// alone for NEW's path there
    old: String,
    /// Likewise
    new: String,
    /// How to print the comparison
    #[arg(long, default_value = "text")]
    format: Format,
    /// Also run both versions on this input, as `run` would, and list the rows that differ
    #[arg(long, short, value_name = "NAME=FILE|DIR", value_parser = binding, group = "data")]
    input: Vec<Binding>,
    /// Like --input, for a file of envelopes
    #[arg(long, value_name = "FILE", group = "data")]
    records: Option<PathBuf>,
    /// The most rows to list for each sink and version
    #[arg(long, value_name = "N", default_value = "20", requires = "data")]
    max_rows: NonZeroUsize,
    #[command(flatten, next_help_heading = "Compiling SQL")]
    compiling: Compiling,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For a terminal
    Text,
    /// For a review comment
    Markdown,
    /// For a tool
    Json,
}

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    match compare(&arguments, messages) {
        Ok(needs) if needs == Consent::default() => Ok(()),
        Ok(_) => Err(Error::Reported),
        // Status 1 is a verdict here, as it is for diff(1).
        Err(error) => Err(Error::Undecided(Box::new(error))),
    }
}

/// Prints the comparison, and gives what a deployment must be allowed.
fn compare(arguments: &Arguments, messages: Messages) -> Result<Consent, Error> {
    let Arguments { old, new, compiling, .. } = arguments;
    let (old, new) =
        (side::load(compiling, old, new, messages)?, side::load(compiling, new, old, messages)?);
    let comparison = Comparison::new(&old.application, &new.application).map_err(Error::failed)?;
    let has_input = !arguments.input.is_empty() || arguments.records.is_some();
    let rows = has_input.then(|| rows::compare([&old, &new], arguments, messages)).transpose()?;
    let text = match arguments.format {
        Format::Text => report::text(&comparison, rows.as_deref()),
        Format::Markdown => report::markdown(&comparison, rows.as_deref()),
        Format::Json => report::json(&comparison, rows.as_deref()),
    };
    match crate::print(text) {
        Ok(()) | Err(Error::ClosedPipe) => Ok(comparison.needs()),
        Err(error) => Err(error),
    }
}
