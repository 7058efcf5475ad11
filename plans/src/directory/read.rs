//! Reads a plan directory, which may have been edited, cut short or badly merged.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Error, MANIFEST, Manifest, RowRun, RowsFile, locate, names, with_deep_stack};
use crate::{Application, FORMAT_VERSION, InsertedRow, MAX_EXPR_HEIGHT, read_text};

/// One level of an expression takes at most four of JSON, as a CASE does.
const MAX_NESTING: usize = 4 * MAX_EXPR_HEIGHT + 32;

/// Reads and validates the application in `directory`.
pub fn read(directory: &Path) -> Result<Application, Error> {
    with_deep_stack(|| {
        let manifest = read_manifest(directory)?;
        let plans = manifest.plans.iter().map(|name| read_listed(directory, name));
        let application = Application {
            plans: plans.collect::<Result<_, _>>()?,
            rows: read_rows(directory, &manifest.rows)?,
        };
        application.validate().map_err(|invalid| locate(directory, invalid))?;
        Ok(application)
    })
}

pub(super) fn read_manifest(directory: &Path) -> Result<Manifest, Error> {
    let path = directory.join(MANIFEST);
    let text = read_text(&path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Error::new(directory, format!("this is not a plan directory: it has no {MANIFEST}"))
        }
        _ => Error::new(&path, error),
    })?;
    check_version(&path, &text)?;
    parse(&path, &text)
}

/// Looks at the version alone, because the rest of a newer manifest may have any shape.
pub(super) fn check_version(path: &Path, manifest: &str) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Versioned {
        millrace_plan_format: u64,
    }
    let message = match serde_json::from_str(manifest) {
        Ok(Versioned { millrace_plan_format: 0 }) => "there is no plan format 0".to_owned(),
        Ok(Versioned { millrace_plan_format: version }) if version > FORMAT_VERSION.into() => {
            format!(
                "these plans have format {version}, and this millrace reads only up to \
                 {FORMAT_VERSION}; use a newer version of millrace"
            )
        }
        _ => return Ok(()),
    };
    Err(Error::new(path, message))
}

fn read_rows(directory: &Path, runs: &[RowRun]) -> Result<Vec<InsertedRow>, Error> {
    let mut unread = BTreeMap::<&str, std::vec::IntoIter<InsertedRow>>::new();
    let mut ordered = Vec::new();
    let miscounted = |file: &str, comparison: &str| {
        let message = format!("it has {comparison} rows than {MANIFEST} counts");
        Error::new(&directory.join(file), message)
    };
    for RowRun { file, count } in runs {
        let mut rows = match unread.remove(file.as_str()) {
            Some(rows) => rows,
            None => read_rows_file(directory, file)?.into_iter(),
        };
        if rows.len() < *count {
            return Err(miscounted(file, "fewer"));
        }
        ordered.extend(rows.by_ref().take(*count));
        unread.insert(file, rows);
    }
    match unread.iter().find(|(_, rows)| rows.len() > 0) {
        Some((file, _)) => Err(miscounted(file, "more")),
        None => Ok(ordered),
    }
}

fn read_rows_file(directory: &Path, name: &str) -> Result<Vec<InsertedRow>, Error> {
    let RowsFile { source, rows } = read_listed(directory, name)?;
    if names::rows_file(&source) != name {
        let message = format!("the rows of {} belong in another file", crate::quote_name(&source));
        return Err(Error::new(&directory.join(name), message));
    }
    let rows = rows.into_iter().map(|row| InsertedRow {
        source: source.clone(),
        values: row.values,
        timestamp: row.timestamp,
    });
    Ok(rows.collect())
}

fn read_listed<T: DeserializeOwned>(directory: &Path, name: &str) -> Result<T, Error> {
    if !names::is_plan_file(name) {
        let message = format!("{name:?} is not the name of a plan file");
        return Err(Error::new(&directory.join(MANIFEST), message));
    }
    let path = directory.join(name);
    let text = read_text(&path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Error::new(&path, format!("the file is missing, though {MANIFEST} lists it"))
        }
        _ => Error::new(&path, error),
    })?;
    parse(&path, &text)
}

pub(super) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Error> {
    let is_marker =
        |line: &str| ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|m| line.starts_with(m));
    if let Some(index) = text.lines().position(is_marker) {
        let message = "there is a merge conflict here; merge the SQL and compile it again";
        return Err(Error::new(path, message).at_line(index + 1));
    }
    if let Some(line) = line_nested_too_deeply(text) {
        return Err(Error::new(path, "this is nested too deeply to be a plan").at_line(line));
    }
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.disable_recursion_limit();
    let parsed = T::deserialize(&mut deserializer);
    parsed.and_then(|value| deserializer.end().map(|()| value)).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        let message = match error.is_eof() {
            true => "the file is cut short".to_owned(),
            false => error.to_string().replace(&format!(" at line {line} column {column}"), ""),
        };
        Error { column: Some(column.max(1)), ..Error::new(path, message).at_line(line.max(1)) }
    })
}

/// Takes the place of serde_json's own limit, which is far below the tallest expression.
pub(super) fn line_nested_too_deeply(text: &str) -> Option<usize> {
    let (mut line, mut depth, mut in_string) = (1, 0_usize, false);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'\n', _) => line += 1,
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) if depth == MAX_NESTING => return Some(line),
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
