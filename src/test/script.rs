//! Divides a file of SQL into tests, at the `--@` directives that its comments hold.
//!
//! This comes before the SQL is parsed, so that a missing semicolon spoils only one test.

use std::ops::Range;
use std::rc::Rc;

use millrace_compiler::{SqlFile, split};

/// One test of a file.
pub(super) struct Script {
    pub file: Rc<SqlFile>,
    /// What comes before the file's first test, and runs before each.
    pub setup: Range<usize>,
    pub body: Range<usize>,
    pub expected_failure: Option<ExpectedFailure>,
}

/// From `--@expected.error` or `--@expected.message`. Their words are ksqlDB's, and so cannot be
/// compared with ours.
pub(super) struct ExpectedFailure {
    pub directive: Range<usize>,
    /// It may come from any ASSERT, and not only from the last statement.
    pub is_of_assertion: bool,
}

/// The tests of `file`, with their names. A file with ASSERT but no `--@test` is one test.
pub(super) fn tests(file: SqlFile) -> Vec<(Option<String>, Script)> {
    let (file, mut tests) = (Rc::new(file), Vec::new());
    let end = file.text.len();
    let script = |setup, body| Script { file: file.clone(), setup, body, expected_failure: None };
    let (mut name, mut current) = (None, script(0..0, 0..end));
    for comment in line_comments(&file.text) {
        let Some(directive) = file.text[comment.clone()].strip_prefix("--@") else { continue };
        let (word, contents) = directive.split_once(':').unwrap_or((directive, ""));
        match word.trim().to_lowercase().as_str() {
            "test" => {
                current.body.end = comment.start;
                let setup = if name.is_some() { &current.setup } else { &current.body };
                let next = script(setup.clone(), comment.start..end);
                let ended = std::mem::replace(&mut current, next);
                if let Some(name) = name.replace(contents.trim().to_owned()) {
                    tests.push((Some(name), ended));
                }
            }
            "expected.error" | "expected.message" => {
                let first = ExpectedFailure { directive: comment, is_of_assertion: false };
                current.expected_failure.get_or_insert(first).is_of_assertion |=
                    contents.trim() == "java.lang.AssertionError";
            }
            _ => {}
        }
    }
    if name.is_some() || has_assertion(&file.text) {
        tests.push((name, current));
    }
    tests
}

/// ASSERT TOPIC and ASSERT SCHEMA do not count: they belong to scripts for a server.
fn has_assertion(sql: &str) -> bool {
    split(0, sql).iter().any(|statement| {
        let mut words = sql[statement.span().start..].split_whitespace().map(str::to_uppercase);
        words.next().is_some_and(|word| word == "ASSERT")
            && words.next().is_some_and(|word| !["TOPIC", "SCHEMA", "NOT"].contains(&&*word))
    })
}

/// The `--` comments that are outside quotes and other comments. A quote that is never closed
/// hides nothing.
fn line_comments(sql: &str) -> Vec<Range<usize>> {
    let (mut comments, mut at) = (Vec::new(), 0);
    while let Some(skipped) = sql[at..].find(['-', '/', '\'', '"', '`']) {
        at += skipped;
        let rest = &sql[at..];
        at += match rest.as_bytes() {
            [b'-', b'-', ..] => {
                let length = rest.find('\n').unwrap_or(rest.len());
                comments.push(at..at + length);
                length
            }
            [b'/', b'*', ..] => rest[2..].find("*/").map_or(2, |inside| inside + 4),
            [b'-' | b'/', ..] => 1,
            _ => rest[1..].find(&rest[..1]).map_or(1, |inside| inside + 2),
        };
    }
    comments
}
