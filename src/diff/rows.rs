//! Runs both versions on one input, each from the start, and finds the rows that differ.
//!
//! A stream is all its rows, and a table its last ones. Order is not compared, nor are the columns
//! that only one version has, since those would make every row differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use millrace_connectors::{FileFormat, RowWriter};
use millrace_engine::{Destination, Emit, Inputs, Job, Outputs, RunError, RunOptions, run};
use serde::Serialize;
use serde_json::value::RawValue;

use super::Arguments;
use crate::error::Error;
use crate::load::Loaded;
use crate::messages::Messages;

/// How the rows of one sink differ.
#[derive(Serialize)]
pub(super) struct RowDiff {
    pub(super) sink: String,
    /// The number of rows that both versions give.
    pub(super) same: usize,
    pub(super) only_old: Listed,
    pub(super) only_new: Listed,
    pub(super) columns_not_compared: Vec<String>,
}

/// A number of rows, and the first of them.
#[derive(Serialize)]
pub(super) struct Listed {
    pub(super) count: usize,
    pub(super) rows: Vec<Box<RawValue>>,
}

/// What one version writes to one sink.
#[derive(Default)]
struct Written {
    columns: BTreeSet<String>,
    json_lines: Vec<u8>,
}

pub(super) fn compare(
    versions: [&Loaded; 2],
    arguments: &Arguments,
    messages: Messages,
) -> Result<Vec<RowDiff>, Error> {
    let old = results(versions[0], versions[1], arguments, None)?;
    let new = results(versions[1], versions[0], arguments, Some(messages))?;
    let (names, nothing) = (BTreeSet::from_iter(old.keys().chain(new.keys())), Written::default());
    let diff = |name: &String| {
        let sides = [&old, &new].map(|side| side.get(name).unwrap_or(&nothing));
        RowDiff::new(name, sides, arguments.max_rows.get())
    };
    Ok(names.into_iter().map(diff).collect())
}

/// What `version` writes to each sink.
fn results(
    version: &Loaded,
    other: &Loaded,
    arguments: &Arguments,
    messages: Option<Messages>,
) -> Result<BTreeMap<String, Written>, Error> {
    // An input may be for a source that only the other version has.
    let mut application = version.application.clone();
    for plan in other.application.plans.iter().filter(|plan| plan.query.is_none()) {
        if application.source(plan.name()).is_none() {
            application.plans.push(plan.clone());
        }
    }
    let job = Job::new(&application, &[], &version.topics)?;
    let inputs = match &arguments.records {
        Some(path) => Inputs::envelopes(&job, &path.clone().into())?,
        None => Inputs::rows(&job, &arguments.input)?,
    };
    if inputs.is_live() {
        return Err(Error::Usage("the input is read twice, so it cannot be a pipe".to_owned()));
    }
    let mut warnings = inputs.warnings().to_vec();
    let mut written: Vec<Written> = job.sinks().iter().map(|_| Written::default()).collect();
    let mut outputs = Outputs::default();
    for (index, (sink, written)) in job.sinks().iter().zip(&mut written).enumerate() {
        written.columns = sink.source.record_columns().into_iter().map(|it| it.name).collect();
        let writer = RowWriter::new(&sink.source, FileFormat::JsonLines, false);
        outputs.add(written, [(index, Arc::new(writer) as _)]);
    }
    let options = RunOptions { emit: Emit::Final, ..RunOptions::default() };
    let summary = run(&job, inputs, outputs, options, &mut ())?;
    let rejected = summary.inputs.iter().filter(|input| input.rejected > 0);
    warnings.extend(
        rejected.map(|it| format!("records of {} that were rejected: {}", it.name, it.rejected)),
    );
    if let Some(messages) = messages {
        warnings.iter().for_each(|warning| messages.warning("input", warning));
    }
    Ok(job.sinks().iter().map(|sink| sink.source.name.clone()).zip(written).collect())
}

impl RowDiff {
    fn new(sink: &str, [old, new]: [&Written; 2], most: usize) -> Self {
        let is_in_both = !old.columns.is_empty() && !new.columns.is_empty();
        let apart = old.columns.symmetric_difference(&new.columns).filter(|_| is_in_both);
        let apart: Vec<_> = apart.cloned().collect();
        let [old, new] = [old, new].map(|written| written.rows(&apart));
        let only_in = |own: &[(String, &RawValue)], other: &[(String, &RawValue)]| {
            let mut copies = HashMap::<&str, isize>::new();
            other.iter().for_each(|(compared, _)| *copies.entry(compared).or_default() += 1);
            let mut listed = Listed { count: 0, rows: Vec::new() };
            for (compared, row) in own {
                match copies.get_mut(compared.as_str()) {
                    Some(left @ 1..) => *left -= 1,
                    _ => {
                        listed.count += 1;
                        listed.rows.extend((listed.count <= most).then(|| (*row).to_owned()));
                    }
                }
            }
            listed
        };
        let (only_old, only_new) = (only_in(&old, &new), only_in(&new, &old));
        let same = old.len() - only_old.count;
        Self { sink: sink.to_owned(), same, only_old, only_new, columns_not_compared: apart }
    }
}

impl Written {
    /// Each row, after what is compared of it. Numbers stay text, so that no digit is lost.
    fn rows(&self, left_out: &[String]) -> Vec<(String, &RawValue)> {
        let rows = serde_json::Deserializer::from_slice(&self.json_lines).into_iter::<&RawValue>();
        let compared = |row: &RawValue| {
            let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(row.get())?;
            fields.retain(|name, _| !left_out.contains(name));
            serde_json::to_string(&fields)
        };
        let rows = rows.map(|row| row.and_then(|row| Ok((compared(row)?, row))));
        rows.collect::<Result<_, _>>().expect("the rows were written as JSON objects")
    }
}

impl Destination for &mut Written {
    fn write(&mut self, rows: &[u8]) -> Result<(), RunError> {
        self.json_lines.extend_from_slice(rows);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), RunError> {
        Ok(())
    }
}
