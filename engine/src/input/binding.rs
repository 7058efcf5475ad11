//! Decides which file feeds which source.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use millrace_connectors::{Input, data_file_stem};
use millrace_plans::{Source, quote_name};

use crate::source::ReadSource;
use crate::{Job, RunError};

/// What the user offers as input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Binding {
    /// The rows of the source or topic of this name.
    Named(String, InputPath),
    /// A data file, or a directory of them. Each is bound by its name without extensions.
    Path(PathBuf),
}

/// A place to read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InputPath {
    /// A file, or a named pipe.
    File(PathBuf),
    /// Standard input.
    Stdin,
}

impl InputPath {
    pub(super) fn open(&self) -> Result<Input, RunError> {
        Ok(self.file().map_or_else(Input::stdin, Input::open)?)
    }

    pub(super) fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Stdin => None,
        }
    }

    /// True if its bytes can be read only once.
    pub fn is_pipe(&self) -> bool {
        let is_special = |found: std::fs::Metadata| !found.is_file() && !found.is_dir();
        self.file().is_none_or(|path| path.metadata().is_ok_and(is_special))
    }
}

/// `-` stands for standard input.
impl From<PathBuf> for InputPath {
    fn from(path: PathBuf) -> Self {
        if path.as_os_str() == "-" { Self::Stdin } else { Self::File(path) }
    }
}

impl fmt::Display for InputPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Stdin => f.write_str("standard input"),
        }
    }
}

/// What the bindings come to.
#[derive(Default)]
pub(super) struct Bound {
    /// What to read and for whom, in the order of the bindings.
    pub(super) sources: Vec<(InputPath, Arc<ReadSource>)>,
    /// Every file that is bound to a source, even one that no query reads.
    pub(super) files: Vec<PathBuf>,
}

pub(super) fn resolve(
    job: &Job,
    bindings: &[Binding],
    warnings: &mut Vec<String>,
) -> Result<Bound, RunError> {
    let mut targets: Vec<(InputPath, &Source)> = Vec::new();
    for binding in bindings {
        let (name, path) = match binding {
            Binding::Named(name, path) => (name.clone(), path.clone()),
            Binding::Path(path) if path.is_dir() => {
                targets.extend(files_in(job, path)?);
                continue;
            }
            Binding::Path(path) => (stem_of(path)?, InputPath::File(path.clone())),
        };
        let source = find(job, &name).ok_or_else(|| unknown_name(job, &name))?;
        if job.sources_on(&source.topic).next().is_none() {
            if let Some(file) = path.file() {
                file.metadata().map_err(|error| unreadable(file, &error))?;
            }
            let source = quote_name(&source.name);
            warnings.push(format!("no query reads {source}, so {path} is left unread"));
        }
        targets.push((path, source));
    }

    let mut bound = Bound::default();
    for (path, target) in &targets {
        bound.files.extend(path.file().map(Into::into));
        // A file stands for a topic, so it also feeds the sources there that have none of their own.
        for read in job.sources_on(&target.topic) {
            let name = &read.source.name;
            if *name != target.name && targets.iter().any(|(_, other)| other.name == *name) {
                continue;
            }
            let earlier = bound.sources.iter().find(|(other, _)| other == path && path.is_pipe());
            if let Some((_, earlier)) = earlier {
                return Err(RunError::Binding(format!(
                    "{path} can be read only once, but is bound to both {} and {}",
                    quote_name(&earlier.source.name),
                    quote_name(name),
                )));
            }
            bound.sources.push((path.clone(), read.clone()));
        }
    }
    Ok(bound)
}

/// A warning for each source that a query reads, but that is not in `fed` and that nothing writes.
pub(super) fn unbound_sources(job: &Job, fed: &[usize]) -> Vec<String> {
    let has_records = |source: usize| {
        let is_written = job.queries.iter().any(|query| query.feeds.contains(&source));
        is_written || fed.contains(&source) || job.log == Some(source)
    };
    let unbound =
        job.sources.iter().filter(|read| !has_records(read.index) && read.tcq().is_none());
    let warn = |Source { name, .. }: &Source| {
        let quoted = quote_name(name);
        format!("no input is bound to {quoted}, so it is empty; bind one with --input {name}=FILE")
    };
    unbound.map(|read| warn(&read.source)).collect()
}

/// The data files of `directory` that are named after a source, in order of name.
fn files_in<'a>(job: &'a Job, directory: &Path) -> Result<Vec<(InputPath, &'a Source)>, RunError> {
    let list = || directory.read_dir()?.map(|entry| Ok(entry?.path())).collect();
    let listed: std::io::Result<Vec<PathBuf>> = list();
    let mut paths = listed.map_err(|error| unreadable(directory, &error))?;
    paths.sort();
    let bind = |path: PathBuf| {
        let source = find(job, &data_file_stem(&path)?).filter(|_| !path.is_dir())?;
        Some((InputPath::File(path), source))
    };
    Ok(paths.into_iter().filter_map(bind).collect())
}

fn stem_of(path: &Path) -> Result<String, RunError> {
    if path.as_os_str() != "-" {
        path.metadata().map_err(|error| unreadable(path, &error))?;
    }
    data_file_stem(path).ok_or_else(|| {
        let path = path.display();
        RunError::Binding(format!("say which source {path} is for: --input NAME={path}"))
    })
}

/// The source that `name` means: by its own name before its topic's, and exactly before in any case.
fn find<'a>(job: &'a Job, name: &str) -> Option<&'a Source> {
    let by = |field: fn(&Source) -> &str| {
        let folded = name.to_uppercase();
        let exact = job.declared.iter().find(|source| field(source) == name);
        exact.or_else(|| job.declared.iter().find(|source| field(source).to_uppercase() == folded))
    };
    by(|source| &source.name).or_else(|| by(|source| &source.topic))
}

fn unknown_name(job: &Job, name: &str) -> RunError {
    let names: Vec<String> = job.declared.iter().map(|source| quote_name(&source.name)).collect();
    let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let name = quote_name(name);
    RunError::Binding(format!("no source or topic is called {name}; the sources are {known}"))
}

fn unreadable(path: &Path, error: &std::io::Error) -> RunError {
    RunError::Binding(format!("cannot read {}: {error}", path.display()))
}
