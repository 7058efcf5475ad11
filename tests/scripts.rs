//! Runs the files in `tests/scripts/`, which are SQL and records in, and recorded text out.
//!
//! ```text
//! ## A title starts a new application
//!
//! CREATE STREAM s (id INT KEY, n INT);
//! CREATE STREAM doubled AS SELECT id, n * 2 AS n FROM s;
//! # A record is a topic, a key, a value and, if it is not 0, a timestamp.
//! s <- 1 {"n": 21} @500
//! ----
//! DOUBLED -> 1 {"N":42} @500
//! ```
//!
//! A case ends at the blank line after its `----`, and adds to the cases before it. Its text is
//! the records that it caused, by topic, which must be the same on one worker and on three. A case
//! that fails shows the error and is forgotten. A line such as `$ explain` shows what that command
//! prints for the SQL so far, and nothing runs.

use std::collections::BTreeMap;
use std::fs;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::harness::{Outcome, Sandbox, assert_recorded, files, repository};

macro_rules! scripts {
    ($($name:ident),*) => {
        $(#[test] fn $name() { check(stringify!($name)); })*

        #[test]
        fn every_script_is_run() {
            let found: Vec<_> = files(&repository("tests/scripts")).into_keys().collect();
            assert_eq!(found, [$(concat!(stringify!($name), ".test")),*]);
        }
    };
}

scripts!(
    aggregates,
    errors,
    expressions,
    formats,
    joins,
    ranking,
    select,
    sets,
    sharing,
    statements,
    subqueries,
    ttl,
    windows
);

fn check(name: &str) {
    let path = repository(&format!("tests/scripts/{name}.test"));
    let script = fs::read_to_string(&path).unwrap();
    let (mut session, mut case) = (Session::default(), Case::default());
    let mut actual = String::new();
    let mut lines = script.lines().peekable();
    while let Some(line) = lines.next() {
        actual.extend([line, "\n"]);
        if line.starts_with("## ") {
            session = Session::default();
        } else if line == "----" {
            let text = session.play(std::mem::take(&mut case));
            actual
                .extend(text.lines().filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]));
            while lines.next_if(|line| !line.is_empty()).is_some() {}
        } else if !line.is_empty() && !line.starts_with('#') {
            case.add(line);
        }
    }
    assert_recorded(&path, &actual);
}

#[derive(Default)]
struct Case {
    sql: String,
    /// Envelopes, one a line.
    records: String,
    command: Option<String>,
}

/// The cases of one application so far.
#[derive(Default)]
struct Session {
    sql: String,
    records: String,
    /// The lines that they wrote to each topic.
    written: BTreeMap<String, Vec<String>>,
}

impl Case {
    fn add(&mut self, line: &str) {
        if let Some(command) = line.strip_prefix("$ ") {
            self.command = Some(command.to_owned());
        } else if let Some((topic, record)) = line.split_once(" <- ") {
            self.records += &envelope(topic, record);
        } else {
            self.sql.extend([line, "\n"]);
        }
    }
}

impl Session {
    /// Runs the application again from its start, and gives what `case` adds to its output.
    fn play(&mut self, case: Case) -> String {
        let sandbox = Sandbox::new();
        sandbox.write("earlier.sql", &self.sql);
        sandbox.write("case.sql", &case.sql);
        sandbox.write("records.jsonl", self.records.clone() + &case.records);
        let run = |command: &str| sandbox.run(&format!("{command} earlier.sql case.sql"));
        let outcome = match &case.command {
            Some(command) => run(command),
            None => {
                let command = "run --records records.jsonl --output - --emit every-change";
                let [one, three] = [1, 3].map(|n| run(&format!("{command} --workers {n}")));
                let seen =
                    |run: &Outcome| (run.status, (run.status == 0).then(|| by_topic(&run.stdout)));
                assert_eq!(seen(&one), seen(&three), "{}{}", self.sql, case.sql);
                one
            }
        };
        if outcome.status != 0 {
            return outcome.stderr;
        }
        self.sql += &case.sql;
        self.records += &case.records;
        match case.command {
            Some(command) if command.starts_with("compile") => outcome.stderr,
            Some(_) => outcome.stdout,
            None => self.added_lines(by_topic(&outcome.stdout)),
        }
    }

    fn added_lines(&mut self, written: BTreeMap<String, Vec<String>>) -> String {
        let mut added = Vec::new();
        for (topic, lines) in &written {
            let earlier = self.written.remove(topic).unwrap_or_default();
            assert!(lines.starts_with(&earlier), "later input changed what {topic} had got");
            added.extend_from_slice(&lines[earlier.len()..]);
        }
        self.written = written;
        added.join("\n")
    }
}

/// From `KEY VALUE @TIMESTAMP`. Values stay text throughout, so that a DECIMAL keeps its digits.
fn envelope(topic: &str, record: &str) -> String {
    let mut parts = serde_json::Deserializer::from_str(record).into_iter::<&RawValue>();
    let [key, value] = [(); 2].map(|()| parts.next().expect(record).expect(record));
    let timestamp = record[parts.byte_offset()..].strip_prefix(" @").unwrap_or("0");
    let topic = topic.to_uppercase();
    format!(r#"{{"topic":"{topic}","key":{key},"value":{value},"timestamp":{timestamp}}}"#) + "\n"
}

fn by_topic(envelopes: &str) -> BTreeMap<String, Vec<String>> {
    #[derive(Deserialize)]
    struct Envelope {
        topic: String,
        key: Box<RawValue>,
        value: Box<RawValue>,
        timestamp: i64,
        window: Option<Window>,
    }
    #[derive(Deserialize)]
    struct Window {
        start: i64,
        end: i64,
    }
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for line in envelopes.lines() {
        let Envelope { topic, key, value, timestamp, window } =
            serde_json::from_str(line).expect(line);
        let window = window.map(|Window { start, end }| format!(" in {start}..{end}"));
        let timestamp = (timestamp != 0).then(|| format!(" @{timestamp}"));
        let [window, timestamp] = [window, timestamp].map(Option::unwrap_or_default);
        let line = format!("{topic} -> {key}{window} {value}{timestamp}");
        topics.entry(topic).or_default().push(line);
    }
    topics
}
