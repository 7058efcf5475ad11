//! millrace's answers, as a consumer of the sink's topic would rebuild them.

use std::collections::HashMap;

use millrace_compiler::{Options, SqlFile};
use millrace_connectors::Topics;
use millrace_engine::{Cause, FileEnvironment, Job, RunOptions, run_on_envelopes};
use millrace_plans::{ColumnRole, Source, SourceKind};
use serde_json::Value;

use super::case::{Case, Change, Rows, sorted_rows};
use super::dialect::Dialect;
use super::generator::Construct;

/// Output is in the order of the input. So a record that is copied from one stream to another
/// between two changes shows where the results of the first end, even inside a batch.
const CLOCK: &str = "CREATE STREAM ticks (n INT); CREATE STREAM clock AS SELECT n FROM ticks;";
const TICK: &str = "{\"topic\":\"TICKS\",\"value\":{\"n\":0}}\n";

pub(super) fn compile(case: &Case) -> Result<Job, String> {
    let text = Dialect::Millrace.render(&case.sql) + CLOCK;
    let topics = Topics::default();
    let files = [SqlFile { name: "case.sql".to_owned(), text }];
    let compiled =
        millrace_compiler::compile(&files, &Options::default(), &FileEnvironment::new(&topics));
    if let Some(error) = compiled.diagnostics.iter().find(|diagnostic| diagnostic.is_error()) {
        return Err(format!("refused: {}\n{error:?}", error.message));
    }
    Job::new(&compiled.application, &[], &topics).map_err(|error| format!("bad plan: {error}"))
}

/// The answer before the first change, and after each.
pub(super) fn answers(job: &Job, case: &Case, options: RunOptions) -> Result<Vec<Rows>, String> {
    let changes: String = case.changes.iter().map(|change| change.envelope() + TICK).collect();
    let mut answers = play(job, case, &format!("{TICK}{changes}"), options)?;
    if answers.pop().as_ref() != answers.last() {
        return Err("the answer changed after the last record".to_owned());
    }
    Ok(answers)
}

pub(super) fn last_answer(job: &Job, case: &Case, options: RunOptions) -> Result<Rows, String> {
    let changes: String = case.changes.iter().map(Change::envelope).collect();
    Ok(play(job, case, &changes, options)?.remove(0))
}

/// The answer at each tick, and at the end.
fn play(job: &Job, case: &Case, envelopes: &str, options: RunOptions) -> Result<Vec<Rows>, String> {
    let (written, summary) = run_on_envelopes(job, envelopes, options)
        .map_err(|error| format!("stopped: {error}\n{options:?}"))?;
    // A join WITHIN a time is ksqlDB's, which reports the NULL keys that match nothing.
    let is_due = |cause| cause == Cause::NullKey && case.constructs.contains(&Construct::Within);
    if !summary.rejections.keys().all(|(_, cause)| is_due(*cause)) {
        return Err(format!("rejected records: {:?}", summary.rejections));
    }
    let sink = &job.sinks().iter().find(|sink| sink.source.name == "ANSWER").unwrap().source;
    let mut rows = HashMap::new();
    let mut answers = Vec::new();
    for (offset, line) in written.lines().enumerate() {
        let envelope: Value = serde_json::from_str(line).unwrap();
        let (key, value) = (&envelope["key"], &envelope["value"]);
        match (envelope["topic"].as_str().unwrap(), sink.kind) {
            ("CLOCK", _) => answers.push(sorted_rows(rows.values().cloned())),
            ("ANSWER", SourceKind::Table) if value.is_null() => _ = rows.remove(&key.to_string()),
            ("ANSWER", SourceKind::Table) => {
                _ = rows.insert(key.to_string(), row(sink, key, value))
            }
            ("ANSWER", SourceKind::Stream) => {
                rows.insert(offset.to_string(), row(sink, key, value));
            }
            _ => {}
        }
    }
    answers.push(sorted_rows(rows.into_values()));
    Ok(answers)
}

/// The selected columns in the order of their names, which is that of the select list.
fn row(sink: &Source, key: &Value, value: &Value) -> Value {
    let mut columns: Vec<_> = sink.columns.iter().filter(|c| c.role != ColumnRole::RowId).collect();
    columns.sort_by_key(|column| &column.name);
    let cells = columns.iter().map(|column| match column.role {
        ColumnRole::Key if !key.is_object() => key,
        ColumnRole::Key => &key[&column.name],
        _ => &value[&column.name],
    });
    cells.map(|cell| cell.as_bool().map_or_else(|| cell.clone(), |b| u8::from(b).into())).collect()
}
