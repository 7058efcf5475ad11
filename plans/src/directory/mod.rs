//! Plan directories: an [`Application`] as files that are committed, reviewed and merged.
//!
//! Each stream, table and INSERT query has a file of its own, as have each source's inserted rows,
//! so that editing one statement changes one file. The manifest lists them, and is the only file
//! that knows their order. Any other file in the directory belongs to the user.

mod json_schema;
mod layout;
mod names;
mod place;
mod read;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use json_schema::JSON_SCHEMA;
pub use place::locate;
pub use read::read;
use serde::{Deserialize, Serialize};
pub use write::{Change, changes, write};

use crate::{Application, Expr, FORMAT_VERSION, NamedExpr, is_default};

/// The name of the file that lists the others.
pub const MANIFEST: &str = "manifest.json";

/// Why a plan directory could not be read or written. It prints as one line.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {}", path.display(), place(*line, *column), one_line(message))]
pub struct Error {
    /// The file at fault, or else the directory.
    pub path: PathBuf,
    /// The line at fault, counted from 1.
    pub line: Option<usize>,
    /// The column in that line, counted from 1.
    pub column: Option<usize>,
    /// What is wrong.
    pub message: String,
}

/// `manifest.json`, which lists the other files.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Manifest {
    /// The version of the format.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = FORMAT_VERSION)))]
    millrace_plan_format: u32,
    /// The files of the streams, tables and INSERT queries.
    plans: Vec<String>,
    /// The order of inserted rows across sources, which decides what a join sees.
    #[serde(default, skip_serializing_if = "is_default")]
    rows: Vec<RowRun>,
}

/// The next `count` rows of a file.
#[derive(PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct RowRun {
    file: String,
    count: usize,
}

/// The rows that INSERT … VALUES gives one stream or table.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct RowsFile {
    source: String,
    rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Row {
    values: Vec<NamedExpr>,
    #[serde(default, skip_serializing_if = "is_default")]
    timestamp: Option<Expr>,
}

/// The text of each file of `application`, by name.
fn render(application: &Application) -> Result<BTreeMap<String, String>, String> {
    application.validate().map_err(|invalid| invalid.to_string())?;
    let mut files = BTreeMap::new();
    let mut add = |name: &str, text| match files.insert(name.to_owned(), text) {
        None => Ok(()),
        Some(_) => Err(format!("two names both give the file {name}; rename one")),
    };
    let mut manifest =
        Manifest { millrace_plan_format: FORMAT_VERSION, plans: Vec::new(), rows: Vec::new() };
    for plan in &application.plans {
        let name = names::plan_file(plan);
        add(&name, layout::to_text(plan))?;
        manifest.plans.push(name);
    }
    let mut rows_by_source = BTreeMap::<&str, Vec<Row>>::new();
    for row in &application.rows {
        let file = names::rows_file(&row.source);
        match manifest.rows.last_mut() {
            Some(run) if run.file == file => run.count += 1,
            _ => manifest.rows.push(RowRun { file, count: 1 }),
        }
        let rows = rows_by_source.entry(&row.source).or_default();
        rows.push(Row { values: row.values.clone(), timestamp: row.timestamp.clone() });
    }
    for (source, rows) in rows_by_source {
        let text = layout::to_text(&RowsFile { source: source.to_owned(), rows });
        add(&names::rows_file(source), text)?;
    }
    add(MANIFEST, layout::to_text(&manifest))?;
    match files.iter().find(|(_, text)| read::line_nested_too_deeply(text).is_some()) {
        Some((name, _)) => Err(format!("{name} would be nested too deeply to read back")),
        None => Ok(files),
    }
}

/// Runs `work` with room for serde to recurse through the tallest expression, on any thread.
fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    const BYTES: usize = 32 << 20;
    stacker::maybe_grow(BYTES, BYTES, work)
}

impl Error {
    fn new(path: &Path, message: impl ToString) -> Self {
        Self { path: path.to_owned(), line: None, column: None, message: message.to_string() }
    }

    fn at_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

fn place(line: Option<usize>, column: Option<usize>) -> String {
    line.into_iter().chain(column).map(|number| format!(":{number}")).collect()
}

/// Messages quote the file, which may hold anything.
fn one_line(message: &str) -> String {
    const MOST_CHARACTERS: usize = 400;
    let cut = message.char_indices().nth(MOST_CHARACTERS).map(|(end, _)| &message[..end]);
    crate::explain::printable(cut.unwrap_or(message)) + cut.map_or("", |_| "…")
}
