//! Gets an application from what the command line names: a plan directory, or SQL to compile.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use millrace_compiler::Options;
use millrace_connectors::{SchemaStore, Topics};
use millrace_engine::{FileEnvironment, read_plans, read_sql_file};
use millrace_plans::{Application, Select};

use crate::error::Error;
use crate::messages::Messages;

/// Where an application comes from.
#[derive(clap::Args)]
pub(crate) struct Sources {
    /// A plan directory, or SQL files to read in order as one script
    #[arg(required = true, value_name = "DIR|SQL")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    compiling: Compiling,
    /// The registry that the command has connected to, if any.
    #[arg(skip)]
    pub(crate) schemas: Option<Arc<dyn SchemaStore>>,
}

/// What SQL is compiled with.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct Compiling {
    /// Set a property, as if the script began with SET
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = assignment)]
    pub(crate) properties: Vec<(String, String)>,
    /// Give ${NAME} a value, as if the script began with DEFINE
    #[arg(long = "define", short = 'd', value_name = "NAME=VALUE", value_parser = assignment)]
    pub(crate) variables: Vec<(String, String)>,
    /// A JSON file that stands in for the broker and the schema registry
    #[arg(long, value_name = "FILE")]
    pub(crate) topics: Option<PathBuf>,
}

impl Compiling {
    pub(crate) fn options(&self, runs_selects: bool) -> Options {
        let Self { properties, variables, .. } = self.clone();
        Options { properties, variables, runs_selects }
    }
}

/// A valid application.
pub(crate) struct Loaded {
    pub(crate) application: Application,
    /// A script's bare SELECTs. A plan directory has none.
    pub(crate) selects: Vec<Select>,
    pub(crate) topics: Topics,
}

impl Sources {
    pub(crate) fn new(paths: Vec<PathBuf>, compiling: Compiling) -> Self {
        Self { paths, compiling, schemas: None }
    }

    /// Reads the plans or compiles the SQL, and prints what the compiler has to say.
    pub(crate) fn load(&self, messages: Messages) -> Result<Loaded, Error> {
        let Some(directory) = self.directory() else { return self.compile(true, messages) };
        let name = directory.display();
        if self.paths.len() > 1 {
            let message = format!("{name} is a directory: give one plan directory, or SQL files");
            return Err(Error::Usage(message));
        }
        if !self.compiling.properties.is_empty() || !self.compiling.variables.is_empty() {
            let message = format!("{name} is compiled already: give --set and --define to compile");
            return Err(Error::Usage(message));
        }
        let application = read_plans(directory).map_err(Error::failed)?;
        Ok(Loaded { application, selects: Vec::new(), topics: self.topics()? })
    }

    /// Compiles the SQL for a plan directory, which leaves out bare SELECTs.
    pub(crate) fn compile_for_plans(&self, messages: Messages) -> Result<Application, Error> {
        if let Some(directory) = self.directory() {
            let message = format!("{} is a directory, not a SQL file", directory.display());
            return Err(Error::Usage(message));
        }
        Ok(self.compile(false, messages)?.application)
    }

    /// The paths that the user named, which no output may overwrite.
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().chain(&self.compiling.topics)
    }

    fn directory(&self) -> Option<&Path> {
        self.paths.iter().map(PathBuf::as_path).find(|path| path.is_dir())
    }

    fn compile(&self, runs_selects: bool, messages: Messages) -> Result<Loaded, Error> {
        let files = self.paths.iter().map(|path| read_sql_file(path));
        let files = files.collect::<Result<Vec<_>, _>>().map_err(Error::Failed)?;
        let topics = self.topics()?;
        let options = self.compiling.options(runs_selects);
        let environment = FileEnvironment::new(&topics);
        let compiled = millrace_compiler::compile(&files, &options, &environment);
        if let Some(failure) = environment.failure() {
            return Err(Error::failed(failure));
        }
        for diagnostic in &compiled.diagnostics {
            messages.diagnostic(diagnostic, &compiled.files);
        }
        if compiled.has_errors() {
            return Err(Error::Reported);
        }
        compiled.application.validate().map_err(Error::failed)?;
        Ok(Loaded { application: compiled.application, selects: compiled.selects, topics })
    }

    fn topics(&self) -> Result<Topics, Error> {
        match (&self.compiling.topics, &self.schemas) {
            (None, Some(schemas)) => Ok(Topics::with_schemas(schemas.clone())),
            (path, _) => read_topics(path.as_deref()),
        }
    }
}

/// The topics of `--topics`, if it was given.
pub(crate) fn read_topics(path: Option<&Path>) -> Result<Topics, Error> {
    let Some(path) = path else { return Ok(Topics::default()) };
    let name = path.display();
    let text = millrace_plans::read_text(path)
        .map_err(|error| Error::Failed(format!("cannot read {name}: {error}")))?;
    Topics::parse(&text).map_err(|message| Error::Failed(format!("{name}: {message}")))
}

pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("expected a name, then `=`, then a value"),
    }
}
