//! `millrace diff`, and that `run`, `serve --plans` and CREATE OR REPLACE do what it says.

mod deploying;
mod diff;
mod edits;
mod property;

use std::fmt::Write;

use millrace_compiler::{Options, SqlFile};
use millrace_connectors::Topics;
use millrace_engine::live::{Config, Engine, Error, Request};
use millrace_engine::{Emit, FileEnvironment};
use millrace_plans::Application;
use serde_json::{Value, json};

use crate::harness::Sandbox;

const SOURCES: &str = "
    CREATE STREAM s (k INT KEY, g INT, v INT);
    CREATE STREAM r (k INT KEY, g INT, v INT);
    CREATE TABLE t (k INT PRIMARY KEY, g INT, v INT);
    CREATE TABLE u (k INT PRIMARY KEY, g INT, v INT);\n";

/// The two texts that `marked` stands for, where `{old|new}` is an edit.
fn versions(marked: &str) -> [String; 2] {
    let mut parts = marked.split('{');
    let mut both = [(); 2].map(|()| parts.clone().next().unwrap().to_owned());
    for part in parts.by_ref().skip(1) {
        let (edit, rest) = part.split_once('}').unwrap();
        let (old, new) = edit.split_once('|').unwrap();
        both[0].extend([old, rest]);
        both[1].extend([new, rest]);
    }
    both
}

/// A line for each of the records in `s 1,2,3 @4; t 1`.
fn envelopes(records: &str) -> String {
    let mut lines = String::new();
    for record in records.split(';').filter(|record| !record.trim().is_empty()) {
        let (record, time) = record.split_once('@').unwrap_or((record, "0"));
        let (source, numbers) = record.trim().split_once(' ').unwrap();
        let numbers: Vec<i64> = numbers.split(',').map(|it| it.parse().unwrap()).collect();
        let envelope = json!({
            "topic": source.to_uppercase(),
            "key": numbers[0],
            "value": numbers.get(1).map(|g| json!({"G": g, "V": numbers[2]})),
            "timestamp": time.trim().parse::<i64>().unwrap(),
        });
        writeln!(lines, "{envelope}").unwrap();
    }
    lines
}

/// Those of `envelopes` that are for `topic`, as `key|value,value key|-`.
fn written(envelopes: &str, topic: &str) -> String {
    let brief = |envelope: Value| {
        let values = envelope["value"].as_object().map(|row| row.values().map(Value::to_string));
        let values = values.map_or("-".to_owned(), |values| Vec::from_iter(values).join(","));
        format!("{}|{values}", envelope["key"])
    };
    let envelopes = envelopes.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    Vec::from_iter(envelopes.filter(|it| it["topic"] == topic).map(brief)).join(" ")
}

/// `queries`, after the [`SOURCES`].
fn compile(queries: &str) -> Application {
    let file = SqlFile { name: "app.sql".to_owned(), text: [SOURCES, queries].concat() };
    let environment = FileEnvironment::new(&Topics::default());
    let compiled = millrace_compiler::compile(&[file], &Options::default(), &environment);
    assert!(!compiled.has_errors(), "{queries}\n{:#?}", compiled.diagnostics);
    compiled.application
}

/// The engine of `serve`, on the sandbox's `served`.
struct Served(Engine);

impl Served {
    fn open(sandbox: &Sandbox, configure: impl FnOnce(&mut Config)) -> Result<Self, Error> {
        let mut config = Config { emit: Emit::EveryChange, ..Config::new(sandbox.path("served")) };
        configure(&mut config);
        Engine::open(config).map(Self)
    }

    fn execute(&self, sql: &str) -> Result<(), Error> {
        self.0.execute(&Request::new(sql)).map(drop)
    }

    fn send(&self, envelopes: &str) {
        for line in envelopes.lines() {
            let envelope: Value = serde_json::from_str(line).unwrap();
            self.0.append_envelopes(envelope["topic"].as_str().unwrap(), line.as_bytes()).unwrap();
        }
    }

    /// The envelopes of OUT.
    fn out(&self) -> String {
        let mut lines = Vec::new();
        let mut take = |line: &[u8]| {
            lines.extend_from_slice(line);
            true
        };
        self.0.read_envelopes("OUT", &mut take).unwrap();
        String::from_utf8(lines).unwrap()
    }
}
