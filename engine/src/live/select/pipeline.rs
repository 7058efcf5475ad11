//! A SELECT that only filters and projects one source, which needs no dataflow.

use arrow_array::Int64Array;
use millrace_columns::{Batch, Flags};
use millrace_functions::Evaluator;
use millrace_plans::{Column, Op, Query, ROWTIME, Source, SqlType, find_column, step_outputs};

pub(super) struct Pipeline {
    /// The scanned columns, among the source's read columns and ROWTIME.
    scanned: Vec<usize>,
    rejects_null_keys: bool,
    stages: Vec<Stage>,
}

enum Stage {
    Filter(Evaluator),
    Project(Vec<Evaluator>),
}

impl Pipeline {
    /// The pipeline for `query`, if it is one. Its input must have one row for each of a table's
    /// keys, or else stand for a stream of upserts.
    pub(super) fn new(query: &Query, source: &Source) -> Option<Self> {
        let (first, rest) = query.steps.split_first()?;
        let Op::Scan(scan) = &first.op else { return None };
        let mut available = source.read_columns();
        available.push(Column::new(ROWTIME, SqlType::Bigint));
        let scanned = scan.columns.iter().map(|column| find_column(&available, &column.name).ok());
        let scanned = scanned.map(|found| Some(found?.0)).collect::<Option<_>>()?;
        let outputs = step_outputs(&query.steps, &[]).ok()?;
        let mut stages = Vec::new();
        for ((step, before), input) in rest.iter().zip(&query.steps).zip(&outputs) {
            let prepare = |expr| Evaluator::new(expr, &input.columns).ok();
            match &step.op {
                _ if step.inputs != [before.name.as_str()] => return None,
                Op::Upsert(_) => {}
                Op::Filter(condition) => stages.push(Stage::Filter(prepare(condition)?)),
                Op::Project(project) => {
                    let columns = project.columns.iter().map(|column| prepare(&column.expr));
                    stages.push(Stage::Project(columns.collect::<Option<_>>()?));
                }
                _ => return None,
            }
        }
        Some(Self { scanned, rejects_null_keys: scan.reject_null_keys, stages })
    }

    pub(super) fn has_filter(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, Stage::Filter(_)))
    }

    /// Leaves out the filters, for an input that is known to pass them.
    pub(super) fn without_filters(mut self) -> Self {
        self.stages.retain(|stage| !matches!(stage, Stage::Filter(_)));
        self
    }

    /// The result for `rows`, which have the source's read columns. Also gives the number of
    /// expressions that failed, and gave NULL.
    pub(super) fn run(&self, mut rows: Batch) -> (Batch, usize) {
        rows.columns.push(std::sync::Arc::new(Int64Array::new(rows.timestamps.clone(), None)));
        let (mut rows, mut failures) = (rows.select(&self.scanned), Vec::new());
        if self.rejects_null_keys {
            rows = without(rows, Flags::NULL_KEY);
        }
        for stage in &self.stages {
            rows = match stage {
                Stage::Filter(condition) => {
                    let rows = without(rows, Flags::NULL_VALUE);
                    let passes = condition.test(&rows.columns, rows.len(), &mut failures);
                    rows.retain(|row| passes.value(row))
                }
                Stage::Project(columns) => {
                    let evaluate = |column: &Evaluator| {
                        column.evaluate(&rows.columns, rows.len(), &mut failures)
                    };
                    rows.with_columns(columns.iter().map(evaluate).collect())
                }
            };
        }
        (rows, failures.len())
    }
}

fn without(rows: Batch, flag: Flags) -> Batch {
    let Some(flags) = rows.flags.clone() else { return rows };
    rows.retain(|row| !Flags(flags[row]).has(flag))
}
