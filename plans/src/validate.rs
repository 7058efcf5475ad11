//! Checks that the plans of an application fit together.
//!
//! A merge can join two plans that were each right alone: one drops a column, and the other reads
//! it. [`step_outputs`] checks a query's steps against one another; this checks them against the
//! sources. The calls inside expressions are checked when they are prepared for evaluation.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use crate::*;

/// Why an application cannot run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum InvalidPlan {
    /// A plan is malformed, or does not fit the others.
    #[error("the plan of {}: {message}", quote_name(name))]
    Plan {
        /// Its place in [`Application::plans`].
        index: usize,
        /// Its [name](Plan::name).
        name: String,
        /// The step at fault, if one is.
        step: Option<String>,
        /// What is wrong.
        message: String,
    },
    /// An inserted row does not fit its source.
    #[error("row {number} inserted into {}: {message}", quote_name(table))]
    Row {
        /// The stream or table.
        table: String,
        /// Its place among that source's rows, counted from 1.
        number: usize,
        /// What is wrong.
        message: String,
    },
}

/// What is wrong with one plan.
struct Fault {
    step: Option<String>,
    message: String,
}

impl Fault {
    /// A fault in what the plan's query writes.
    fn in_result(plan: &Plan, message: String) -> Self {
        let last = plan.query.as_ref().and_then(|query| query.steps.last());
        Self { step: last.map(|step| step.name.clone()), message }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { step: None, message }
    }
}

impl From<StepError> for Fault {
    fn from(error: StepError) -> Self {
        Self { message: error.to_string(), step: Some(error.step) }
    }
}

/// Leaves the function with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+).into());
        }
    };
}

impl Plan {
    /// The source that it creates, or else its query's id.
    pub fn name(&self) -> &str {
        let source = self.create.as_ref().map(|source| &source.name);
        source.or(self.query.as_ref().map(|query| &query.id)).map_or("", String::as_str)
    }
}

impl Application {
    /// The stream or table called `name`, which may be a built-in one.
    pub fn readable_source(&self, name: &str) -> Option<&Source> {
        static LOG: LazyLock<Source> = LazyLock::new(processing_log);
        let log = || (name == PROCESSING_LOG).then(|| &*LOG);
        self.source(name).or_else(log).or_else(|| Tcq::named(name).map(Tcq::source))
    }

    /// Finds the first reason why the application cannot run.
    pub fn validate(&self) -> Result<(), InvalidPlan> {
        let blame = |index: usize, Fault { step, message }| InvalidPlan::Plan {
            index,
            name: self.plans[index].name().to_owned(),
            step,
            message,
        };
        // Sources come first, so that a damaged one is blamed and not the queries that read it.
        let (mut names, mut ids) = (HashSet::new(), HashSet::new());
        for (index, plan) in self.plans.iter().enumerate() {
            check_identity(plan, &mut names, &mut ids).map_err(|why| blame(index, why.into()))?;
        }
        for (index, plan) in self.plans.iter().enumerate() {
            check_query(self, plan).map_err(|fault| blame(index, fault))?;
        }
        if let Some((index, topic)) = find_cycle(self) {
            let message =
                format!("what it writes to the topic {topic:?} comes back to it as input");
            return Err(blame(index, Fault::in_result(&self.plans[index], message)));
        }
        for (index, row) in self.rows.iter().enumerate() {
            check_row(self, row).map_err(|message| {
                let number = self.rows[..=index].iter().filter(|r| r.source == row.source).count();
                InvalidPlan::Row { table: row.source.clone(), number, message }
            })?;
        }
        Ok(())
    }
}

fn check_identity<'a>(
    plan: &'a Plan,
    names: &mut HashSet<&'a str>,
    ids: &mut HashSet<&'a str>,
) -> Result<(), String> {
    ensure!(plan.create.is_some() || plan.query.is_some(), "it has neither a source nor a query");
    if let Some(source) = &plan.create {
        ensure!(names.insert(&source.name), "another plan creates {}", quote_name(&source.name));
        check_source(source)?;
    }
    if let Some(query) = &plan.query {
        ensure!(ids.insert(&query.id), "another query has the id {}", quote_name(&query.id));
    }
    Ok(())
}

fn check_source(source: &Source) -> Result<(), String> {
    let mut names = HashSet::new();
    for Column { name, .. } in &source.record_columns() {
        ensure!(names.insert(name), "it has two columns called {}", quote_name(name));
    }
    for SourceColumn { name, ty, role } in &source.columns {
        let needed = match role {
            ColumnRole::Value | ColumnRole::Key => continue,
            ColumnRole::RowId => SqlType::String,
            ColumnRole::Headers => SqlType::headers(),
            ColumnRole::Header(_) => SqlType::Bytes,
        };
        ensure!(*ty == needed, "column {} must be {needed}", quote_name(name));
    }
    ensure!(!source.topic.is_empty(), "its topic has no name");
    ensure!(source.partitions != Some(0), "its topic has no partitions");
    if let Some(KeyWindow { kind, size_ms, .. }) = source.window {
        let is_sized = size_ms.is_some_and(|size| size > 0);
        ensure!(is_sized || kind == WindowKind::Session, "its window has no size");
    }
    if let Some(timestamp) = &source.timestamp {
        let columns = source.read_columns();
        let (_, column) = find_column(&columns, &timestamp.column)
            .map_err(|missing| format!("{missing} for its timestamp"))?;
        let is_time = match column.ty {
            SqlType::Bigint | SqlType::Timestamp => true,
            SqlType::String => timestamp.format.is_some(),
            _ => false,
        };
        ensure!(is_time, "its timestamp cannot come from {column}");
    }
    Ok(())
}

fn check_query(application: &Application, plan: &Plan) -> Result<(), Fault> {
    let Some(query) = &plan.query else { return Ok(()) };
    let created = plan.create.as_ref().map(|source| &source.name);
    let fits_kind = match query.kind {
        QueryKind::CreateSource => created.is_some() && query.sink.is_none(),
        QueryKind::CreateAs => created.is_some() && query.sink.as_ref() == created,
        QueryKind::Insert => created.is_none() && query.sink.is_some(),
        QueryKind::Select => false,
    };
    ensure!(fits_kind, "its query's kind and sink do not fit what it creates");
    for step in &query.steps {
        check_step(application, step).map_err(|message| step.error(message))?;
    }
    let outputs = step_outputs(&query.steps, &[])?;
    let result = outputs.last().ok_or_else(|| "its query has no steps".to_owned())?;
    let Some(sink) = &query.sink else { return Ok(()) };
    let sink = find_source(application, sink)?;
    let (name, expected) = (quote_name(&sink.name), sink.record_columns());
    ensure!(!sink.read_only, "it writes to {name}, which is read-only");
    let width = expected.len().max(result.columns.len());
    if let Some(index) = (0..width).find(|&at| result.columns.get(at) != expected.get(at)) {
        let spell = |columns: &[Column]| {
            columns.get(index).map_or("no column".to_owned(), Column::to_string)
        };
        let (found, expected) = (spell(&result.columns), spell(&expected));
        let message = format!("its last step gives {found} where {name} has {expected}");
        return Err(Fault::in_result(plan, message));
    }
    Ok(())
}

fn check_step(application: &Application, step: &Step) -> Result<(), String> {
    let Op::Scan(scan) = &step.op else { return Ok(()) };
    let source = find_source(application, &scan.source)?;
    ensure!(scan.kind == source.kind, "{} is of another kind", quote_name(&source.name));
    let mut readable = source.read_columns();
    readable.push(Column::new(ROWTIME, SqlType::Bigint));
    scan.columns.iter().try_for_each(|column| check_column(source, &readable, column))
}

fn check_row(application: &Application, row: &InsertedRow) -> Result<(), String> {
    let source = find_source(application, &row.source)?;
    ensure!(!source.read_only, "the source is read-only");
    let columns = source.record_columns();
    let mut named = HashSet::new();
    for value in &row.values {
        ensure!(named.insert(&value.name), "it has two values for {}", quote_name(&value.name));
        check_column(source, &columns, &value.column(&[])?)?;
    }
    if let Some(timestamp) = &row.timestamp {
        ensure!(timestamp.sql_type(&[])? == SqlType::Bigint, "its timestamp is no BIGINT");
    }
    Ok(())
}

fn check_column(source: &Source, columns: &[Column], used: &Column) -> Result<(), String> {
    let (source, name) = (quote_name(&source.name), quote_name(&used.name));
    let (_, declared) =
        find_column(columns, &used.name).map_err(|_| format!("{source} has no column {name}"))?;
    ensure!(declared.ty == used.ty, "{name} is {} in {source}, not {}", declared.ty, used.ty);
    Ok(())
}

fn find_source<'a>(application: &'a Application, name: &str) -> Result<&'a Source, String> {
    application.readable_source(name).ok_or_else(|| format!("no plan creates {}", quote_name(name)))
}

/// A plan whose output reaches its own input, and the topic that it writes. Topics count, and not
/// sources, because two sources may share one.
fn find_cycle(application: &Application) -> Option<(usize, &str)> {
    let topic = |name: &str| find_source(application, name).ok().map(|s| s.topic.as_str());
    let flows = application.plans.iter().enumerate().filter_map(|(index, plan)| {
        let query = plan.query.as_ref()?;
        let read: Vec<_> = query.scans().filter_map(|scan| topic(&scan.source)).collect();
        Some((index, read, topic(query.sink.as_ref()?)?))
    });
    let flows: Vec<_> = flows.collect();
    let mut feeds = HashMap::<&str, Vec<&str>>::new();
    for (_, read, written) in &flows {
        read.iter().for_each(|from| feeds.entry(from).or_default().push(written));
    }
    flows.into_iter().find_map(|(index, read, written)| {
        let (mut reached, mut pending) = (HashSet::new(), vec![written]);
        while let Some(topic) = pending.pop() {
            if reached.insert(topic) {
                pending.extend(feeds.get(topic).into_iter().flatten());
            }
        }
        read.iter().any(|topic| reached.contains(topic)).then_some((index, written))
    })
}
