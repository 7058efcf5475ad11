//! Brings a plan directory up to date, wholly or not at all, and leaves the user's files alone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::read::{check_version, parse};
use super::{Error, MANIFEST, RowsFile, names, render, with_deep_stack};
use crate::{Application, Plan};

/// A file that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Its name in the directory.
    pub file: String,
    /// Its text, unless it is missing.
    pub old: Option<String>,
    /// The text that it should have, unless it should go.
    pub new: Option<String>,
}

/// Makes `directory` hold `application`, and says what that took. Files that are right already
/// are not touched, and after an error the directory is as it was.
pub fn write(directory: &Path, application: &Application) -> Result<Vec<Change>, Error> {
    let changes = changes(directory, application)?;
    if changes.is_empty() {
        return Ok(changes);
    }
    let created: Vec<_> = directory.ancestors().take_while(|path| !path.exists()).collect();
    let applied = fs::create_dir_all(directory).and_then(|()| apply(directory, &changes));
    if let Err(error) = applied {
        for path in created {
            _ = fs::remove_dir(path);
        }
        return Err(Error::new(directory, format!("cannot write the plans: {error}")));
    }
    Ok(changes)
}

/// What [`write`] would do, by file name with the manifest last.
pub fn changes(directory: &Path, application: &Application) -> Result<Vec<Change>, Error> {
    with_deep_stack(|| {
        let mut wanted = render(application).map_err(|message| Error::new(directory, message))?;
        let ours = files_written_before(directory)?;
        let files: BTreeSet<_> = wanted.keys().chain(&ours).cloned().collect();
        let mut changes = Vec::new();
        for file in files {
            let path = directory.join(&file);
            let (old, new) = (current_text(&path)?, wanted.remove(&file));
            if !ours.contains(&file) && old.as_ref().is_some_and(|old| !is_plan(&path, old)) {
                let message = "millrace did not write this file, and will not replace it";
                return Err(Error::new(&path, message));
            }
            if old != new {
                changes.push(Change { file, old, new });
            }
        }
        changes.sort_by_key(|change| change.file == MANIFEST);
        Ok(changes)
    })
}

/// The manifest and what it lists. Compiling again is the cure for a manifest that is cut short
/// or in conflict, so this picks the names out of its text and does not parse it.
fn files_written_before(directory: &Path) -> Result<BTreeSet<String>, Error> {
    const MARK: &str = "\"millrace_plan_format\"";
    let path = directory.join(MANIFEST);
    let is_ours = |text: &String| text.contains(MARK) || text.trim().is_empty();
    let Some(text) = current_text(&path)?.filter(is_ours) else { return Ok(BTreeSet::new()) };
    check_version(&path, &text)?;
    let listed = text.split('"').filter(|word| names::is_plan_file(word));
    Ok(listed.chain([MANIFEST]).map(str::to_owned).collect())
}

/// A merge can drop a file's line from the manifest and keep the file.
fn is_plan(path: &Path, text: &str) -> bool {
    parse::<Plan>(path, text).is_ok() || parse::<RowsFile>(path, text).is_ok()
}

/// git may check files out with CRLF, which does not make them stale.
fn current_text(path: &Path) -> Result<Option<String>, Error> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).replace("\r\n", "\n"))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::new(path, error)),
    }
}

/// Writes everything aside first, so that a full disk is met before any file has changed. What
/// remains is renames, which can be undone.
fn apply(directory: &Path, changes: &[Change]) -> io::Result<()> {
    let staging = tempfile::Builder::new().prefix(".millrace-").tempdir_in(directory)?;
    let mut renames = Vec::new();
    for Change { file, old, new } in changes {
        let path = directory.join(file);
        if old.is_some() {
            renames.push((path.clone(), staging.path().join(format!("{file}.old"))));
        }
        if let Some(text) = new {
            let staged = staging.path().join(file);
            fs::write(&staged, text)?;
            renames.push((staged, path));
        }
    }
    rename_all(&renames)
}

fn rename_all(renames: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    for (done, (from, to)) in renames.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            for (from, to) in renames[..done].iter().rev() {
                _ = fs::rename(to, from);
            }
            return Err(error);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_rename_undoes_the_earlier_ones() {
        let directory = tempfile::tempdir().unwrap();
        let [plan, backup, staged, absent] =
            ["plan", "backup", "staged", "absent"].map(|name| directory.path().join(name));
        fs::write(&plan, "old").unwrap();
        fs::write(&staged, "new").unwrap();
        let renames = [(plan.clone(), backup), (staged, plan.clone()), (absent.clone(), absent)];
        assert!(rename_all(&renames).is_err());
        assert_eq!(fs::read_to_string(plan).unwrap(), "old");
    }
}
