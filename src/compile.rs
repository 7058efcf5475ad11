//! `millrace compile`: writes the plan directory, or checks that the committed one is current.

use std::path::{Path, PathBuf};

use millrace_plans::directory::{self, Change};
use similar::TextDiff;

use crate::error::Error;
use crate::load::Sources;
use crate::messages::Messages;

/// Compile SQL to a directory of plan files
#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
#[command(mut_arg("paths", |paths| paths.value_name("SQL").help("SQL files, read in order as one script")))]
pub(crate) struct Arguments {
    /// The plan directory. Files that millrace did not write are left alone
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Write nothing: show the difference and exit 1 if DIR is stale
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    sources: Sources,
    #[cfg(feature = "kafka")]
    #[command(flatten)]
    connections: crate::kafka::Connections,
}

const EXAMPLE: &str = "Examples:
  millrace compile sources.sql app.sql --out plans
  millrace compile sources.sql app.sql --out plans --check";

pub(crate) fn run(arguments: Arguments, messages: Messages) -> Result<(), Error> {
    let Arguments { out, check, sources, .. } = arguments;
    #[cfg(feature = "kafka")]
    let (sources, _) = arguments.connections.open(None, sources, messages)?;
    let application = sources.compile_for_plans(messages)?;
    if check {
        let changes = directory::changes(&out, &application).map_err(Error::failed)?;
        return show_difference(&out, &changes);
    }
    let changes = directory::write(&out, &application).map_err(Error::failed)?;
    let summary = match tally(&changes) {
        tally if tally.is_empty() => format!("{} is up to date", out.display()),
        tally => format!("wrote {}: {tally}", out.display()),
    };
    messages.note("compiled", &summary);
    Ok(())
}

fn show_difference(out: &Path, changes: &[Change]) -> Result<(), Error> {
    if changes.is_empty() {
        return Ok(());
    }
    let difference: String = changes.iter().map(|change| unified_diff(out, change)).collect();
    // The plans are stale whether or not anyone reads the difference to its end.
    _ = crate::print(difference);
    let (out, tally) = (out.display(), tally(changes));
    Err(Error::Failed(format!("{out} is stale ({tally}); compile without --check to update it")))
}

fn unified_diff(out: &Path, Change { file, old, new }: &Change) -> String {
    let path = out.join(file).display().to_string();
    let label = |text: &Option<String>| if text.is_some() { path.as_str() } else { "/dev/null" };
    let diff = TextDiff::from_lines(old.as_deref().unwrap_or(""), new.as_deref().unwrap_or(""));
    diff.unified_diff().header(label(old), label(new)).to_string()
}

/// Such as `2 added, 1 removed`.
fn tally(changes: &[Change]) -> String {
    let verb = |change: &Change| match change {
        Change { old: None, .. } => "added",
        Change { new: None, .. } => "removed",
        Change { .. } => "changed",
    };
    let counts = ["added", "changed", "removed"].into_iter().filter_map(|wanted| {
        let count = changes.iter().filter(|change| verb(change) == wanted).count();
        let files = if count == 1 { "file" } else { "files" };
        (count > 0).then(|| format!("{count} {files} {wanted}"))
    });
    counts.collect::<Vec<_>>().join(", ")
}
