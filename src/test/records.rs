//! A test as three files: statements, the records that go in, and those that must come out.
//!
//! The records are envelopes, so this is `millrace run --records` with its output checked.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};

use millrace_compiler::{Diagnostic, Span, SqlFile};
use millrace_connectors::{Envelope, Topics};
use millrace_engine::{FileEnvironment, Job, RunOptions, Summary, read_sql_file, run_on_envelopes};
use millrace_plans::{Application, ColumnRole, Format, FormatName, Source, SourceColumn, SqlType};
use serde_json::value::RawValue;

use super::json::{Difference, Fields, difference, fields};
use super::{ASSERTION, Failure, Setting, excerpt};
use millrace_engine::read_plans;

pub(super) struct RecordFiles {
    /// SQL, or a plan directory.
    pub statements: PathBuf,
    pub input: Option<PathBuf>,
    pub output: PathBuf,
}

pub(super) fn run(files: &RecordFiles, setting: &Setting, topics: &Topics) -> Result<(), Failure> {
    let application = application(&files.statements, setting, topics)?;
    let job = Job::new(&application, &[], topics).map_err(Failure::unplaced)?;
    let mut lines = String::new();
    if let Some(path) = &files.input {
        let input = RecordFile::read(path)?;
        for (topic, record) in input.records("inputs")? {
            if !application.sources().any(|source| source.topic == topic) {
                let message = format!("no stream or table has the topic '{topic}'");
                return Err(input.unknown_topic(record, message, application.sources()));
            }
            // JSON has line breaks only between its tokens.
            lines.extend([&record.get().replace(['\n', '\r'], " "), "\n"]);
        }
    }
    let output = RecordFile::read(&files.output)?;
    let expected = output.records("outputs")?;
    let (written, summary) =
        run_on_envelopes(&job, &lines, RunOptions::default()).map_err(Failure::unplaced)?;
    compare(&output, &expected, &written, &job).map_err(|mut failure| {
        failure.diagnostics.extend(rejections(&summary));
        failure
    })
}

fn application(path: &Path, setting: &Setting, topics: &Topics) -> Result<Application, Failure> {
    if path.is_dir() {
        return read_plans(path).map_err(Failure::unplaced);
    }
    let files = [read_sql_file(path).map_err(Failure::unplaced)?];
    let options = setting.compiling.options(false);
    let mut compiled = millrace_compiler::compile(&files, &options, &FileEnvironment::new(topics));
    compiled.diagnostics.retain(Diagnostic::is_error);
    if compiled.has_errors() {
        return Err(Failure { diagnostics: compiled.diagnostics, files: compiled.files });
    }
    compiled.application.validate().map_err(Failure::unplaced)?;
    Ok(compiled.application)
}

/// Each topic that `expected` names must have those records, in that order, and no others.
fn compare(
    file: &RecordFile,
    expected: &[(String, &RawValue)],
    written: &str,
    job: &Job,
) -> Result<(), Failure> {
    let mut unread = HashMap::<String, VecDeque<&str>>::new();
    for line in written.lines() {
        let topic = Envelope::parse(line.as_bytes()).map_err(Failure::unplaced)?.topic;
        unread.entry(topic).or_default().push_back(line);
    }
    let sinks = || job.sinks().iter().map(|sink| &sink.source);
    // For each topic, how many of its records have matched, and the last of them.
    let mut matched = BTreeMap::<&str, (usize, &str)>::new();
    for (topic, record) in expected {
        let Some(sink) = sinks().find(|sink| sink.topic == *topic) else {
            let message = format!("no query writes to the topic '{topic}'");
            return Err(file.unknown_topic(record, message, sinks()));
        };
        let number = matched.get(topic.as_str()).map_or(0, |(count, _)| *count) + 1;
        let Some(actual) = unread.get_mut(topic).and_then(VecDeque::pop_front) else {
            let message = format!("topic '{topic}' has no record {number}");
            return Err(file.failure(ASSERTION, record.get(), message, None));
        };
        if let Some(Difference { at, message }) = record_difference(actual, record.get(), sink) {
            let message = format!("record {number} of topic '{topic}': {message}");
            return Err(file.failure(ASSERTION, at, message, Some(actual)));
        }
        matched.insert(topic, (number, record.get()));
    }
    if expected.is_empty()
        && let Some(actual) = written.lines().next()
    {
        let message = "no record is expected, but one is written".to_owned();
        return Err(file.failure(ASSERTION, file.0.text.trim_end(), message, Some(actual)));
    }
    for (topic, (count, last)) in matched {
        if let Some(actual) = unread[topic].front() {
            let message =
                format!("topic '{topic}' has a record {}, after this last one", count + 1);
            return Err(file.failure(ASSERTION, last, message, Some(actual)));
        }
    }
    Ok(())
}

fn record_difference<'a>(actual: &str, expected: &'a str, sink: &Source) -> Option<Difference<'a>> {
    let (has, wants) = (fields(actual).unwrap_or_default(), fields(expected).unwrap_or_default());
    let key = part_type(sink, &sink.key_format, SourceColumn::is_key);
    let value = part_type(sink, &sink.value_format, |column| column.role == ColumnRole::Value);
    let part = |name: &str, ty: Option<&SqlType>, absent: &str| {
        let found = has.get(name).map_or(absent, |found| found.get());
        match wants.get(name).map(|wanted| wanted.get()).filter(|wanted| *wanted != "null") {
            Some(wanted) if name == "window" => window_difference(found, wanted),
            Some(wanted) => difference(name, found, wanted, ty),
            None if name == "timestamp" || name == "headers" => None,
            None => difference(name, found, "null", ty).map(|d| Difference { at: expected, ..d }),
        }
    };
    (part("key", key.as_ref(), "null"))
        .or_else(|| part("window", None, "null"))
        .or_else(|| part("value", value.as_ref(), "null"))
        .or_else(|| part("timestamp", None, "null"))
        .or_else(|| part("headers", None, "[]"))
}

/// The window's `type` follows from the sink, and is spelt in either case.
fn window_difference<'a>(actual: &str, expected: &'a str) -> Option<Difference<'a>> {
    let (Some(has), Some(wants)) = (fields(actual), fields(expected)) else {
        return difference("window", actual, expected, None);
    };
    wants.iter().find_map(|(name, wanted)| {
        let (found, wanted) = (has.get(name).map_or("null", |found| found.get()), wanted.get());
        let path = format!("window.{name}");
        difference(&path, found, wanted, None).filter(|_| !found.eq_ignore_ascii_case(wanted))
    })
}

/// The type of an envelope's key or value, unless that is a line of text.
fn part_type(sink: &Source, format: &Format, holds: fn(&SourceColumn) -> bool) -> Option<SqlType> {
    let mut columns = sink.columns.iter().filter(|column| holds(column)).map(SourceColumn::column);
    match format.name {
        FormatName::Delimited => None,
        _ if format.unwrapped || format.name == FormatName::Kafka => Some(columns.next()?.ty),
        _ => Some(SqlType::Struct(columns.collect())),
    }
}

/// A record that is missing has often been rejected.
fn rejections(summary: &Summary) -> impl Iterator<Item = Diagnostic> {
    summary.rejections.iter().map(|((query, cause), count)| {
        let by = query.as_ref().map(|id| format!(" by query {id}")).unwrap_or_default();
        let message = format!("records rejected{by} as {cause}: {count}");
        Diagnostic { span: None, ..Diagnostic::note("rejected", Span::default(), message) }
    })
}

/// An input or output file. It is read like SQL, since the same editors save it.
struct RecordFile(SqlFile);

impl RecordFile {
    fn read(path: &Path) -> Result<Self, Failure> {
        read_sql_file(path).map(Self).map_err(Failure::unplaced)
    }

    /// The envelopes in the array called `list`, with their topics.
    fn records(&self, list: &str) -> Result<Vec<(String, &RawValue)>, Failure> {
        let text = &self.0.text;
        let lists: Fields = serde_json::from_str(text)
            .map_err(|error| Failure::unplaced(format!("{}: {error}", self.0.name)))?;
        let records = lists.get(list).and_then(|list| serde_json::from_str(list.get()).ok());
        let records: Vec<&RawValue> = records.ok_or_else(|| {
            Failure::unplaced(format!("{}: there is no array called \"{list}\"", self.0.name))
        })?;
        let with_topic = records.into_iter().map(|record| {
            let envelope = Envelope::parse(record.get().as_bytes());
            let envelope =
                envelope.map_err(|why| self.failure("failed", record.get(), why, None))?;
            Ok((envelope.topic, record))
        });
        with_topic.collect()
    }

    /// A failure at `part`, which is a slice of the file's text.
    fn failure(
        &self,
        code: &'static str,
        part: &str,
        message: String,
        actual: Option<&str>,
    ) -> Failure {
        let start = part.as_ptr().addr() - self.0.text.as_ptr().addr();
        let error =
            Diagnostic::error(code, Span { file: 0, start, end: start + part.len() }, message);
        let help = actual.map(|actual| format!("the record is {}", excerpt(actual)));
        Failure { diagnostics: vec![Diagnostic { help, ..error }], files: vec![self.0.clone()] }
    }

    fn unknown_topic<'a>(
        &self,
        record: &RawValue,
        message: String,
        known: impl Iterator<Item = &'a Source>,
    ) -> Failure {
        let mut failure = self.failure("unknown-topic", record.get(), message, None);
        let known: Vec<_> = known.map(|source| format!("'{}'", source.topic)).collect();
        failure.diagnostics[0].help =
            Some(format!("the topics are {}", excerpt(&known.join(", "))));
        failure
    }
}
