//! Gets one of the two applications, from the disk or from git.

use std::path::{Path, PathBuf};

use millrace_plans::directory::MANIFEST;

use super::git;
use crate::error::Error;
use crate::load::{Loaded, Sources, assignment};
use crate::messages::Messages;

/// The options that apply to whichever side is SQL.
#[derive(clap::Args)]
pub(super) struct Compiling {
    /// Set a property, as if the script began with SET
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = assignment)]
    properties: Vec<(String, String)>,
    /// Give ${NAME} a value, as if the script began with DEFINE
    #[arg(long = "define", short = 'd', value_name = "NAME=VALUE", value_parser = assignment)]
    variables: Vec<(String, String)>,
    /// A JSON file that stands in for the broker and the schema registry
    #[arg(long, value_name = "FILE")]
    topics: Option<PathBuf>,
}

impl Compiling {
    /// The application that `text` names. A revision alone has the path that `other` names.
    pub(super) fn load(
        &self,
        text: &str,
        other: &str,
        messages: Messages,
    ) -> Result<Loaded, Error> {
        if Path::new(text).exists() {
            return self.read(Path::new(text), messages);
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
        self.read(&copy.path().join(&path), messages).map_err(|error| match error {
            Error::Failed(message) => {
                Error::Failed(message.replace(&in_copy, &format!("{revision}:")))
            }
            Error::Reported => {
                Error::Failed(format!("{revision}:{} does not compile", path.display()))
            }
            other => other,
        })
    }

    fn read(&self, path: &Path, messages: Messages) -> Result<Loaded, Error> {
        let is_plans = path.join(MANIFEST).exists();
        let listed = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let mut scripts: Vec<_> = listed.filter(|path| !is_plans && git::is_sql(path)).collect();
        scripts.sort();
        let (mut properties, mut variables) = (self.properties.clone(), self.variables.clone());
        if scripts.is_empty() && path.is_dir() {
            (properties, variables) = Default::default();
        }
        let paths = if scripts.is_empty() { vec![path.to_owned()] } else { scripts };
        Sources::new(paths, properties, variables, self.topics.clone()).load(messages)
    }
}
