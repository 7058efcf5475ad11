//! SQL and JSON.

use millrace_compiler::{Compilation, Options, SqlFile, compile, fuzz_printer};
use millrace_connectors::Topics;
use millrace_engine::{FileEnvironment, Job};

use crate::texts_in;

/// What is printed parses again, and what compiles is a valid plan.
pub(crate) fn sql(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    fuzz_printer(text);
    let Some(compilation) = compiled(text) else { return };
    compilation.application.validate().expect("the compiler writes valid plans");
    // It may still refuse queries that form a cycle.
    drop(Job::new(&compilation.application, &compilation.selects, &Topics::default()));
}

pub(crate) fn compiled(text: &str) -> Option<Compilation> {
    // RUN SCRIPT would read any file that the fuzzer names.
    if text.to_uppercase().contains("SCRIPT") {
        return None;
    }
    let files = [SqlFile { name: "fuzz.sql".to_owned(), text: text.to_owned() }];
    let options = Options { runs_selects: true, ..Options::default() };
    let compilation = compile(&files, &options, &FileEnvironment::new(&Topics::default()));
    (!compilation.has_errors()).then_some(compilation)
}

pub(crate) fn scripts() -> Vec<String> {
    let mut scripts = texts_in(&["examples", "tests/checkpoints", "compiler/src"], ".sql");
    let shared = texts_in(&["compiler/src/query/scripts"], "sources.sql").concat();
    let queries = texts_in(&["compiler/src/query/scripts"], ".sql").concat();
    scripts.extend(queries.split_inclusive(";\n").map(|query| format!("{shared}{query}")));
    for application in texts_in(&["tests/scripts"], ".test").concat().split("\n## ") {
        // Each case has its SQL and its records before `----`, and its results up to a blank line.
        let (mut script, mut is_result) = (String::new(), false);
        for line in application.lines().skip(1) {
            is_result = line == "----" || (is_result && !line.is_empty());
            if !is_result && !line.starts_with(['#', '$']) && !line.contains(" <- ") {
                script.extend([line, "\n"]);
            }
        }
        scripts.push(script);
    }
    scripts
}

pub(crate) fn sql_seeds() -> Vec<Vec<u8>> {
    scripts().into_iter().map(String::into_bytes).collect()
}

/// Real records, with their fields renamed in turn to the target's columns.
pub(crate) fn json_seeds() -> Vec<Vec<u8>> {
    let every_type = r#"{"i":1,"l":-30000000000,"d":0.25,"m":1.5,"s":"a\né","b":true,"t":5,"a":[1,null],"r":{"x":"y"},"p":{"k":1e2},"y":"AA==","z":"2024-03-25"}"#;
    let rename = |line: &str| {
        let (mut renamed, mut names) = (String::new(), "lsmdiz".chars().cycle());
        for part in line.split_inclusive("\":") {
            match part.strip_suffix("\":").and_then(|part| part.rsplit_once('"')) {
                Some((before, _)) => renamed += &format!("{before}\"{}\":", names.next().unwrap()),
                None => renamed += part,
            }
        }
        renamed + "\n"
    };
    let files = texts_in(&["examples", "tests/checkpoints"], ".jsonl");
    let samples = files.iter().map(|text| text.lines().take(4).map(rename).collect());
    let samples = samples.chain([format!("{every_type}\n").repeat(3)]);
    samples.map(|lines: String| [&[0xff, 0xff], lines.as_bytes()].concat()).collect()
}
