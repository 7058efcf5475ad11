//! `millrace run`: its inputs, its outputs, and what becomes of bad records.

mod chains;
mod inputs;
mod outputs;
mod rejects;
mod watching;

use serde_json::Value;

use crate::harness::Sandbox;

/// A stream of orders, and a query that copies it.
const COPY: &str = "
    CREATE STREAM orders (id INT KEY, item STRING, amount INT);
    CREATE STREAM copy AS SELECT * FROM orders;";

/// A sandbox with `sql` as `app.sql`, and these other files.
fn sandbox(sql: &str, files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", sql);
    files.iter().for_each(|(name, contents)| sandbox.write(name, contents));
    sandbox
}

/// For each line of JSON, the values at the JSON `pointers`, between spaces.
fn fields(lines: &str, pointers: &[&str]) -> Vec<String> {
    let pick = |line: &str| {
        let document: Value = serde_json::from_str(line).unwrap();
        let values = pointers.iter().map(|pointer| match document.pointer(pointer) {
            Some(Value::String(text)) => text.clone(),
            other => other.unwrap_or(&Value::Null).to_string(),
        });
        values.collect::<Vec<_>>().join(" ")
    };
    lines.lines().map(pick).collect()
}

/// `count` rows for the orders of [`COPY`].
fn orders(count: usize) -> String {
    let row =
        |id| format!("{{\"id\":{id},\"item\":\"item {}\",\"amount\":{}}}\n", id % 7, id % 100);
    (0..count).map(row).collect()
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
