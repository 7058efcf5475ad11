//! Everything that millrace says on standard error, for a person or as JSON lines for a tool.

use std::io::{self, IsTerminal, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use millrace_compiler::{Diagnostic, Severity, SqlFile};
use millrace_plans::explain::printable;
use serde_json::json;

/// The form that messages take.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Messages {
    /// Text, with the SQL at fault underlined
    Human,
    /// One JSON object a line
    Json,
}

impl Messages {
    /// A failure that has no place in the SQL.
    pub(crate) fn error(self, code: &'static str, message: &str) {
        self.unplaced(Severity::Error, code, message);
    }

    /// Something that the user may not have intended.
    pub(crate) fn warning(self, code: &'static str, message: &str) {
        self.unplaced(Severity::Warning, code, message);
    }

    /// Says what a command did.
    pub(crate) fn note(self, code: &'static str, message: &str) {
        self.unplaced(Severity::Note, code, message);
    }

    fn unplaced(self, severity: Severity, code: &'static str, message: &str) {
        let message = message.to_owned();
        self.diagnostic(
            &Diagnostic { severity, code, message, span: None, help: None, statement: 0 },
            &[],
        );
    }

    /// Prints `diagnostic`, whose span points into `files`.
    pub(crate) fn diagnostic(self, diagnostic: &Diagnostic, files: &[SqlFile]) {
        let text = match self {
            Self::Human => for_people(diagnostic, files),
            Self::Json => for_tools(diagnostic, files),
        };
        // If standard error is closed, there is nowhere left to say so.
        _ = writeln!(io::stderr(), "{text}");
    }
}

fn for_people(diagnostic: &Diagnostic, files: &[SqlFile]) -> String {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let title = level.primary_title(printable(&diagnostic.message));
    let place = diagnostic.span.and_then(|span| Some((files.get(span.file)?, span)));
    let group = match place {
        None => Group::with_title(title),
        Some((file, span)) => {
            let start = file.text.floor_char_boundary(span.start);
            let end = file.text.floor_char_boundary(span.end).max(start);
            let underline = AnnotationKind::Primary.span(start..end);
            let snippet = Snippet::source(&file.text).path(&file.name).annotation(underline);
            title.id(diagnostic.code).element(snippet)
        }
    };
    let lines = |help: &str| help.lines().map(printable).collect::<Vec<_>>().join("\n");
    let help = diagnostic.help.as_deref().map(|help| Level::HELP.message(lines(help)));
    let renderer = if wants_colour() { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group.elements(help)]) + if place.is_some() { "\n" } else { "" }
}

fn wants_colour() -> bool {
    let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    io::stderr().is_terminal() && !declined
}

fn for_tools(diagnostic: &Diagnostic, files: &[SqlFile]) -> String {
    let Diagnostic { severity, code, message, span, help, statement } = diagnostic;
    let mut object = json!({"severity": severity.as_str(), "code": code, "message": message});
    if let Some(help) = help {
        object["help"] = json!(help);
    }
    if *statement > 0 {
        object["statement"] = json!(statement);
    }
    if let Some((file, span)) = span.and_then(|span| Some((files.get(span.file)?, span))) {
        object["file"] = json!(file.name);
        for (offset, line, column) in
            [(span.start, "line", "column"), (span.end, "end_line", "end_column")]
        {
            let place = file.line_and_column(offset);
            object[line] = json!(place.0);
            object[column] = json!(place.1);
        }
    }
    object.to_string()
}
