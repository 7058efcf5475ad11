//! The prompt: history, completion, and input that goes on until a statement is complete.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use millrace_compiler::split;
use millrace_plans::explain;
use reedline::{
    ColumnarMenu, Completer, CompletionResult, Emacs, FileBackedHistory, KeyCode, KeyModifiers,
    MenuBuilder, Prompt, PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent,
    ReedlineMenu, Signal, Span, Suggestion, ValidationResult, Validator, default_emacs_keybindings,
};

use crate::error::Error;

/// How long the prompt waits for fresh names to complete from.
pub(super) const NAMES_WAIT: Duration = Duration::from_millis(500);

const HISTORY_ENTRIES: usize = 10_000;
const MENU: &str = "completions";

const KEYWORDS: &str = "
    ADVANCE ALL ALTER AND ARRAY AS ASSERT BEGINNING BETWEEN BIGINT BOOLEAN BY BYTES CASE CAST CHANGES
    CREATE DATE DECIMAL DEFINE DELETE DESCRIBE DISTINCT DOUBLE DROP ELSE EMIT END EXISTS EXPLAIN
    EXTENDED FINAL FROM FULL FUNCTION FUNCTIONS GRACE GROUP HAVING HOPPING IF IN INNER INSERT INTEGER
    INTO IS JOIN KAFKA_TOPIC KEY KEY_FORMAT LEFT LIKE LIMIT MAP NOT NULL ON OR ORDER OUTER OVER
    PARTITION PARTITIONS PAUSE PERIOD PRIMARY PRINT PROPERTIES QUERIES REPLACE RESUME RIGHT ROWTIME RUN
    SCRIPT SELECT SESSION SET SHOW SIZE SOURCE STREAM STREAMS STRING STRUCT TABLE TABLES TERMINATE THEN
    TIME TIMESTAMP TOPIC TOPICS TUMBLING TYPE TYPES UNDEFINE UNION UNSET VALUES VALUE_FORMAT VARIABLES
    WHEN WHERE WINDOW WINDOWEND WINDOWSTART WITH WITHIN";

pub(super) struct Editor {
    line: Reedline,
    names: Names,
}

impl Editor {
    pub(super) fn new(names: BTreeSet<String>) -> Self {
        let names = Names(Arc::new(Mutex::new(names)));
        let mut keys = default_emacs_keybindings();
        let open_or_next = vec![ReedlineEvent::Menu(MENU.to_owned()), ReedlineEvent::MenuNext];
        keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, ReedlineEvent::UntilFound(open_or_next));
        let mut line = Reedline::create()
            .with_edit_mode(Box::new(Emacs::new(keys)))
            .with_validator(Box::new(Statements))
            .with_completer(Box::new(names.clone()))
            .with_menu(ReedlineMenu::EngineCompleter(Box::new(
                ColumnarMenu::default().with_name(MENU),
            )))
            .with_quick_completions(true)
            .with_partial_completions(true)
            .with_ansi_colors(false)
            .use_bracketed_paste(true);
        if let Some(history) = history() {
            line = line.with_history(Box::new(history));
        }
        Self { line, names }
    }

    /// The next complete input, or `None` after Ctrl-D.
    pub(super) fn read(&mut self) -> Result<Option<String>, Error> {
        loop {
            let unreadable = |why| Error::Failed(format!("cannot read from the terminal: {why}"));
            match self.line.read_line(&Statements).map_err(unreadable)? {
                Signal::Success(text) => {
                    // History is a convenience: a full disk must not end the session.
                    _ = self.line.sync_history();
                    return Ok(Some(text));
                }
                Signal::CtrlD => return Ok(None),
                _ => {}
            }
        }
    }

    /// Replaces the names to complete from.
    pub(super) fn offer(&mut self, names: BTreeSet<String>) {
        *self.names.0.lock().unwrap_or_else(PoisonError::into_inner) = names;
    }
}

/// Statements hold data and sometimes secrets, so only the user can read the file.
fn history() -> Option<FileBackedHistory> {
    let path: PathBuf = std::env::home_dir()?.join(".millrace_history");
    let mut file = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    file.create(true).append(true).open(&path).ok()?;
    FileBackedHistory::with_file(HISTORY_ENTRIES, path).ok()
}

/// An input that is addressed to the shell, and needs no semicolon.
pub(super) enum Word {
    Exit,
    Help,
}

impl Word {
    pub(super) fn of(text: &str) -> Option<Self> {
        match text.trim().trim_end_matches(';').to_lowercase().as_str() {
            "exit" | "quit" => Some(Self::Exit),
            "help" => Some(Self::Help),
            _ => None,
        }
    }
}

/// True unless `text` ends within a statement, a string or a comment: a word after it would start
/// a new statement.
pub(super) fn is_complete(text: &str) -> bool {
    split(0, &format!("{text}\nword")).last().is_some_and(|last| last.span().start > text.len())
}

struct Statements;

impl Validator for Statements {
    fn validate(&self, text: &str) -> ValidationResult {
        match is_complete(text) || Word::of(text).is_some() {
            true => ValidationResult::Complete,
            false => ValidationResult::Incomplete,
        }
    }
}

impl Prompt for Statements {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        "millrace".into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "> ".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "      ... ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!(" (search: {})> ", search.term).into()
    }
}

#[derive(Clone)]
struct Names(Arc<Mutex<BTreeSet<String>>>);

impl Completer for Names {
    fn complete(&mut self, line: &str, position: usize) -> CompletionResult {
        let names = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, words) = completions(&line[..position], &names);
        let span = Span::new(start, position);
        let suggestion = |value| Suggestion { value, span, ..Suggestion::default() };
        CompletionResult::fresh(words.into_iter().map(suggestion).collect::<Vec<_>>())
    }
}

/// Where the last word of `typed` starts, and what it may become, in the case that it is typed in.
fn completions(typed: &str, names: &BTreeSet<String>) -> (usize, BTreeSet<String>) {
    let start =
        typed.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_').len();
    let prefix = typed[start..].to_uppercase();
    let is_lower_case = prefix != typed[start..];
    let words = names.iter().map(String::as_str).chain(KEYWORDS.split_whitespace());
    let spell = |word| match explain::name(word) {
        plain if plain == word && is_lower_case => plain.to_lowercase(),
        as_it_must_be => explain::printable(&as_it_must_be),
    };
    (start, words.filter(|word| word.to_uppercase().starts_with(&prefix)).map(spell).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_goes_on_until_a_semicolon_ends_a_statement() {
        for complete in ["", "-- note", "SHOW STREAMS;", "SELECT ';' FROM s; -- why"] {
            assert!(is_complete(complete), "{complete}");
        }
        for open in ["SHOW", "SELECT 'a;", "SHOW STREAMS; SHOW", "SELECT 1 -- ;", "/* ;"] {
            assert!(!is_complete(open), "{open}");
        }
    }

    #[test]
    fn completion_keeps_the_typed_case_and_quotes_what_needs_it() {
        let names = ["ORDERS", "order id"].map(String::from).into();
        let complete = |typed| Vec::from_iter(completions(typed, &names).1);
        assert_eq!(complete("SELECT * FROM ord"), ["`order id`", "order", "orders"]);
        assert_eq!(complete("SEL"), ["SELECT"]);
    }
}
