//! What the compiler tells the user: a place in their text, a cause, and what to do next.

/// One file of SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SqlFile {
    /// Its path, or whatever else names it in a message.
    pub name: String,
    /// Its contents.
    pub text: String,
}

impl SqlFile {
    /// The line and the column, in characters, of a byte offset. Both count from 1.
    pub fn line_and_column(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
    }
}

/// A stretch of one file's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// An index into [`crate::Compilation::files`].
    pub file: usize,
    /// The offset of its first byte.
    pub start: usize,
    /// The offset after its last byte.
    pub end: usize,
}

impl Span {
    /// The span that covers both this one and `other`.
    pub fn to(self, other: Span) -> Span {
        Span { file: self.file, start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Something was left out or has no effect.
    Note,
    /// The statement compiles, but may not do what its author wants.
    Warning,
    /// The statement is refused.
    Error,
}

impl Severity {
    /// Its name in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

/// An error, a warning or a note about a statement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// Its kind, in kebab case. `syntax` is text that does not parse, `unsupported` a feature
    /// that millrace lacks, and `internal` a bug.
    pub code: &'static str,
    /// What is wrong, in lower case and without a full stop.
    pub message: String,
    /// Where it is wrong; none for a property or variable that came from outside the text.
    pub span: Option<Span>,
    /// What to do about it.
    pub help: Option<String>,
    /// The statement's number in the script, from 1, which the session fills in. 0 if there is none.
    pub statement: u32,
}

impl Diagnostic {
    /// A reason to refuse the statement.
    pub fn error(code: &'static str, span: Span, message: impl Into<String>) -> Self {
        let (severity, message) = (Severity::Error, message.into());
        Self { severity, code, message, span: Some(span), help: None, statement: 0 }
    }

    /// A risk in a statement that compiles.
    pub fn warning(code: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, span, message) }
    }

    /// Something that was left out or has no effect.
    pub fn note(code: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Note, ..Self::error(code, span, message) }
    }

    /// Refuses `feature`, which millrace lacks.
    pub fn unsupported(span: Span, feature: impl std::fmt::Display) -> Self {
        Self::error("unsupported", span, format!("{feature} is not supported"))
    }

    /// Adds what to do about it.
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Suggests the candidate that `name` is a likely misspelling of, if there is one.
    pub fn with_suggestion<'a>(
        self,
        name: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        match closest_match(name, candidates) {
            Some(similar) if similar != name && similar.eq_ignore_ascii_case(name) => self
                .with_help(format!("did you mean `{similar}`? Only a quoted name keeps its case")),
            Some(similar) => self.with_help(format!("did you mean `{similar}`?")),
            None => self,
        }
    }

    /// True if the statement is refused.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Lets `?` pass one error up from a function that may report several.
impl From<Diagnostic> for Vec<Diagnostic> {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic]
    }
}

/// The candidate that is fewest edits from `name`, if it is close enough to be what was meant.
pub(crate) fn closest_match<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let name = name.to_uppercase();
    let most_edits = (name.chars().count() / 3).min(4);
    (candidates.into_iter())
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= most_edits)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_uppercase()), candidate))
        .filter(|(edits, _)| *edits <= most_edits)
        .min()
        .map(|(_, candidate)| candidate)
}
