//! Finds the tests in a file or a folder. An application's own SQL may lie among them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use millrace_engine::read_sql_file;

use super::records::RecordFiles;
use super::script::{self, Script};
use crate::error::Error;

const STATEMENTS: &str = "statements.sql";
const INPUT: &str = "input.json";
const OUTPUT: &str = "output.json";

pub(super) struct Test {
    pub file: String,
    /// None if the test is the whole file.
    pub name: Option<String>,
    pub body: Body,
}

pub(super) enum Body {
    Script(Script),
    Records(RecordFiles),
    /// A file that may hold tests, and so must not be passed over.
    Unreadable(String),
}

/// The tests at `path`, in the order of their files' names. There is at least one.
pub(super) fn tests(path: &Path) -> Result<Vec<Test>, Error> {
    let mut found = Vec::new();
    match fs::metadata(path).map_err(|error| unreadable(path, error))?.is_dir() {
        true => search(path, &mut found)?,
        false => read(path, &mut found),
    }
    if found.is_empty() {
        return Err(Error::Failed(format!(
            "there is no test in {}: a test is a script with `--@test: NAME` and ASSERT, or a \
             folder with {STATEMENTS} and {OUTPUT}",
            path.display()
        )));
    }
    Ok(found)
}

/// Links to folders are not followed, since they may form a loop.
fn search(folder: &Path, found: &mut Vec<Test>) -> Result<(), Error> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| unreadable(folder, error))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = if folder == Path::new(".") { entry.file_name().into() } else { entry.path() };
        let is_sql = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("sql"));
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            search(&path, found)?;
        } else if is_sql && path.is_file() {
            read(&path, found);
        }
    }
    Ok(())
}

fn read(path: &Path, found: &mut Vec<Test>) {
    let beside = |name| Some(path.with_file_name(name)).filter(|path| path.is_file());
    if path.ends_with(STATEMENTS) && (beside(OUTPUT).is_some() || beside(INPUT).is_some()) {
        let (statements, output) = (PathBuf::from(path), path.with_file_name(OUTPUT));
        let files = RecordFiles { statements, input: beside(INPUT), output };
        return found.push(Test::of_records(files));
    }
    let test = |name, body| Test { file: path.display().to_string(), name, body };
    match read_sql_file(path) {
        Ok(file) => found.extend(
            script::tests(file).into_iter().map(|(name, script)| test(name, Body::Script(script))),
        ),
        Err(cause) => found.push(test(None, Body::Unreadable(cause))),
    }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::Failed(format!("cannot read {}: {error}", path.display()))
}

impl Test {
    pub(super) fn of_records(files: RecordFiles) -> Self {
        Self { file: files.output.display().to_string(), name: None, body: Body::Records(files) }
    }

    pub(super) fn title(&self) -> String {
        self.name.as_ref().map_or(self.file.clone(), |name| format!("{}: {name}", self.file))
    }
}
