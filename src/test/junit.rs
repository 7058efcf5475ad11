//! The results as JUnit XML, which CI services show: a suite for each file.

use std::fs;
use std::path::Path;

use millrace_compiler::Diagnostic;

use super::{Failure, TestResult};
use crate::error::Error;

pub(super) fn write(path: &Path, results: &[TestResult]) -> Result<(), Error> {
    let name = path.display();
    // `--junit tests/*.sql` is an easy slip.
    let is_other = |old: Vec<u8>| old.trim_ascii_start().first().is_some_and(|byte| *byte != b'<');
    if path.is_file() && fs::read(path).is_ok_and(is_other) {
        return Err(Error::Failed(format!("{name} is not XML, and would be overwritten")));
    }
    let mut xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
    xml += &format!("<testsuites {}>\n", totals(results));
    for suite in results.chunk_by(|a, b| a.test.file == b.test.file) {
        let file = escaped(&suite[0].test.file);
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(suite));
        for TestResult { test, time, failure } in suite {
            let (name, time) =
                (escaped(test.name.as_ref().unwrap_or(&test.file)), time.as_secs_f64());
            xml += &format!(
                r#"    <testcase name="{name}" classname="{file}" file="{file}" time="{time:.3}""#
            );
            xml += &match failure {
                Some(failure) => format!(">\n      {}\n    </testcase>\n", element(failure)),
                None => "/>\n".to_owned(),
            };
        }
        xml += "  </testsuite>\n";
    }
    xml += "</testsuites>\n";
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, xml))
        .map_err(|error| Error::Failed(format!("cannot write {name}: {error}")))
}

fn totals(results: &[TestResult]) -> String {
    let failures = results.iter().filter(|result| result.failure.is_some()).count();
    let time: f64 = results.iter().map(|result| result.time.as_secs_f64()).sum();
    format!(r#"tests="{}" failures="{failures}" errors="0" time="{time:.3}""#, results.len())
}

fn element(Failure { diagnostics, files }: &Failure) -> String {
    let mut lines = Vec::new();
    for Diagnostic { message, span, help, .. } in diagnostics {
        let place = span.and_then(|span| {
            let file = files.get(span.file)?;
            let (line, column) = file.line_and_column(span.start);
            Some(format!("{}:{line}:{column}: ", file.name))
        });
        lines.push(escaped(&(place.unwrap_or_default() + message)));
        lines.extend(help.as_deref().map(escaped));
    }
    let (code, message) =
        diagnostics.first().map_or(("", ""), |first| (first.code, &first.message));
    format!(
        r#"<failure type="{code}" message="{}">{}</failure>"#,
        escaped(message),
        lines.join("\n")
    )
}

/// XML cannot hold most control characters, even as references, so they are spelt as in Rust.
fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '"' => "&quot;".to_owned(),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}
