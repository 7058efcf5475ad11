//! SQL text to plans.
//!
//! The compiler is pure: it has no I/O and no clock, and asks an [`Environment`] for the rest. So
//! the same text, options and answers always give the same plans.

mod catalog;
mod context;
mod diagnostic;
mod environment;
mod settings;
mod syntax;

pub use catalog::{Catalog, SqlFunction};
pub(crate) use context::Context;
pub use diagnostic::{Diagnostic, Severity, Span, SqlFile};
pub use environment::{Environment, RecordPart, TopicInfo, TopicSchema};
use millrace_plans::{Application, Select};
pub use settings::{Semantics, Settings};
pub use syntax::ast;

/// Compiles `files`, in order, as one script. It reports every error that does not follow from
/// another.
pub fn compile(files: &[SqlFile], options: &Options, environment: &dyn Environment) -> Compilation {
    let _ = (options, environment);
    let diagnostics = vec![Diagnostic::unsupported(Span::default(), "compiling")];
    Compilation { files: files.to_vec(), diagnostics, ..Compilation::default() }
}

/// What applies to a script from outside its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Properties and their values, as if the script began by SETting them.
    pub properties: Vec<(String, String)>,
    /// Variables and their values, as if the script began by DEFINEing them.
    pub variables: Vec<(String, String)>,
    /// The caller runs the script's bare SELECTs. If not, each is left out with a note.
    pub runs_selects: bool,
}

/// What a script compiles to.
#[derive(Clone, Debug, Default)]
pub struct Compilation {
    /// The end state of the script. It is incomplete if there are errors.
    pub application: Application,
    /// The bare SELECTs in order, if [`Options::runs_selects`].
    pub selects: Vec<Select>,
    /// Errors, warnings and notes, in the script's order.
    pub diagnostics: Vec<Diagnostic>,
    /// The files that spans point into: those given, and then those that RUN SCRIPT read.
    pub files: Vec<SqlFile>,
}

impl Compilation {
    /// True if any statement was refused.
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }
}
