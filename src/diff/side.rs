//! Gets one of the two applications, from the disk or from git.

use std::path::Path;

use millrace_plans::directory::MANIFEST;

use super::git;
use crate::error::Error;
use crate::load::{Compiling, Loaded, Sources};
use crate::messages::Messages;

/// The application that `text` names. A revision alone has the path that `other` names.
pub(super) fn load(
    compiling: &Compiling,
    text: &str,
    other: &str,
    messages: Messages,
) -> Result<Loaded, Error> {
    if Path::new(text).exists() {
        return read(compiling, Path::new(text), messages);
    }
    let (revision, path) = text.split_once(':').unwrap_or((text, ""));
    let unknown = |cause| Error::Failed(format!("there is no file {text}, and {cause}"));
    let repository = git::Revision::find(revision).map_err(unknown)?;
    let path = match (path, other.split_once(':')) {
        ("", _) if Path::new(other).exists() => repository.path_of(Path::new(other)),
        ("", Some((_, path))) if !path.is_empty() => repository.resolve(path),
        ("", _) => Err(format!("there is no file {other} to look for in revision {revision}")),
        (path, _) => repository.resolve(path),
    };
    let path = path.map_err(Error::Failed)?;
    let copy = repository.export(&path).map_err(Error::Failed)?;
    let in_copy = format!("{}{}", copy.path().display(), std::path::MAIN_SEPARATOR);
    read(compiling, &copy.path().join(&path), messages).map_err(|error| match error {
        Error::Failed(message) => Error::Failed(message.replace(&in_copy, &format!("{revision}:"))),
        Error::Reported => Error::Failed(format!("{revision}:{} does not compile", path.display())),
        other => other,
    })
}

fn read(compiling: &Compiling, path: &Path, messages: Messages) -> Result<Loaded, Error> {
    let is_plans = path.join(MANIFEST).exists();
    let listed = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut scripts: Vec<_> = listed.filter(|path| !is_plans && git::is_sql(path)).collect();
    scripts.sort();
    // The options apply to whichever side is SQL.
    let compiling = match scripts.is_empty() && path.is_dir() {
        true => Compiling { topics: compiling.topics.clone(), ..Compiling::default() },
        false => compiling.clone(),
    };
    let paths = if scripts.is_empty() { vec![path.to_owned()] } else { scripts };
    Sources::new(paths, compiling).load(messages)
}
