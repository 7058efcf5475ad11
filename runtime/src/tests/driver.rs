//! Runs queries on the workers directly, with restarts where a test wants them.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use millrace_columns::{Batch, Flags, Value};
use millrace_compiler::{Environment, Options, RecordPart, SqlFile, TopicInfo, TopicSchema};
use millrace_plans::{Column, Format, Source, SourceKind, SqlType};

use crate::*;

const SOURCES: [&str; 4] = ["A", "B", "T", "U"];

/// One input record.
pub(super) struct Input {
    source: usize,
    timestamp: i64,
    row: [Value; 3],
    is_deletion: bool,
}

/// Few keys, some NULLs, some deletions, and times that are often out of order.
pub(super) fn random_input(seed: u64, len: i64) -> Vec<Input> {
    let mut random = fastrand::Rng::with_seed(seed);
    let record = |number: i64| {
        let source = random.usize(..SOURCES.len());
        let mut small = |nulls: bool| match random.i32(0..9) {
            8 if nulls => Value::Null,
            value => Value::Integer(value % 4),
        };
        let row = [small(false), small(true), small(true)];
        let is_deletion = source >= 2 && random.u8(..5) == 0;
        Input { source, timestamp: number + random.i64(0..12), row, is_deletion }
    };
    (0..len).map(record).collect()
}

/// One output record.
#[derive(Debug, PartialEq)]
pub(super) struct Record {
    pub key: String,
    pub value: Option<String>,
    pub timestamp: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Run {
    pub emit: Emit,
    pub workers: usize,
    pub epoch_size: usize,
    /// Saves after each epoch, and after this many goes on from the saves on another number of
    /// workers. All saves but the first after a start hold only changes.
    pub restart_after: Option<usize>,
}

impl Default for Run {
    fn default() -> Self {
        Self { emit: Emit::EveryChange, workers: 1, epoch_size: 1, restart_after: None }
    }
}

pub(super) struct Subject {
    sql: String,
    program: Arc<Program>,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sql)
    }
}

impl Subject {
    pub(super) fn compile(sql: &str) -> Self {
        let text = format!(
            "CREATE STREAM a (k INT KEY, x INT, y INT); CREATE STREAM b (k INT KEY, x INT, y INT);
             CREATE TABLE t (k INT PRIMARY KEY, x INT, y INT);
             CREATE TABLE u (k INT PRIMARY KEY, x INT, y INT);
             CREATE {sql};"
        );
        let files = [SqlFile { name: "test.sql".to_owned(), text }];
        let compiled = millrace_compiler::compile(&files, &Options::default(), &Nowhere);
        assert!(!compiled.has_errors(), "{sql}: {:?}", compiled.diagnostics);
        let application = compiled.application;
        let query = application.queries().next().unwrap();
        let program =
            Program::new(query, application.source("O"), &|name| application.source(name));
        Self { sql: sql.to_owned(), program: Arc::new(program.unwrap()) }
    }

    pub(super) fn step_kinds(&self) -> Vec<String> {
        let kind = |op: String| op.split(['(', ' ']).next().unwrap().to_owned();
        self.program.query.steps.iter().map(|step| kind(format!("{:?}", step.op))).collect()
    }

    pub(super) fn is_table(&self) -> bool {
        self.sink().kind == SourceKind::Table
    }

    fn sink(&self) -> &Source {
        self.program.sink.as_ref().unwrap()
    }

    /// The same query under another id.
    pub(super) fn with_id(self, id: &str) -> Self {
        let mut program = Arc::unwrap_or_clone(self.program);
        program.query.id = id.to_owned();
        Self { program: Arc::new(program), ..self }
    }

    pub(super) fn program(&self) -> &Program {
        &self.program
    }

    pub(super) fn run(&self, input: &[Input], run: Run) -> Vec<Record> {
        run_together(&[self], input, run).remove(0).0
    }

    /// What one worker saves after `input`.
    pub(super) fn state_after(&self, input: &[Input], emit: Emit) -> Vec<SavedState> {
        let life = Life { epochs: &[(Epoch::FIRST, input)], saved: &[], is_last: false };
        let run = Run { emit, restart_after: Some(1), ..Run::default() };
        live(&[self], life, run, &[Arc::default()]).unwrap()
    }

    /// Goes on from `saved` with `input` and to its end, unless that state is refused.
    pub(super) fn go_on(
        &self,
        saved: &[SavedState],
        input: &[Input],
        emit: Emit,
    ) -> Result<(), String> {
        let life = Life { epochs: &[(Epoch::FIRST.next(), input)], saved, is_last: true };
        live(&[self], life, Run { emit, ..Run::default() }, &[Arc::default()]).map(drop)
    }

    fn records(&self, output: Batch) -> Vec<Record> {
        let (columns, key) = (self.sink().record_columns(), self.sink().key_indexes());
        let record = |row| {
            let value = |at: usize| Value::at(&output.columns[at], &columns[at].ty, row);
            let show = |values: Vec<Value>| format!("{values:?}");
            let has_value = output.flags_at(row).weight() > 0;
            Record {
                key: show(key.iter().copied().map(value).collect()),
                value: has_value.then(|| show((0..columns.len()).map(value).collect())),
                timestamp: output.timestamps[row],
            }
        };
        (0..output.len()).map(record).collect()
    }
}

/// Runs queries in one runtime. Gives the records of each, and its rejects at the input's indexes.
pub(super) fn run_together(
    subjects: &[&Subject],
    input: &[Input],
    run: Run,
) -> Vec<(Vec<Record>, Vec<Reject>)> {
    let outputs: Vec<Arc<Mutex<Captured>>> = subjects.iter().map(|_| Arc::default()).collect();
    let epochs: Vec<_> = (1..).map(Epoch).zip(input.chunks(run.epoch_size)).collect();
    let (mut saved, mut done) = (Vec::new(), 0);
    let restarts = run.restart_after.is_some();
    for life in 0.. {
        let end = epochs.len().min(done + run.restart_after.unwrap_or(epochs.len()));
        let workers = if restarts { life % 3 + 1 } else { run.workers };
        let life = Life {
            epochs: &epochs[done..end],
            saved: &saved,
            is_last: done == epochs.len() || !restarts,
        };
        let is_last = life.is_last;
        saved = live(subjects, life, Run { workers, ..run }, &outputs).unwrap();
        done = end;
        if is_last {
            break;
        }
    }

    let result = |(subject, output): (&&Subject, Arc<Mutex<Captured>>)| {
        let (batches, mut rejects) = std::mem::take(&mut *output.lock().unwrap());
        for Reject { position, .. } in &mut rejects {
            let before = Epoch::of(*position).0.saturating_sub(1) * run.epoch_size as u64;
            *position = before + Epoch::rank_of(*position) as u64;
        }
        rejects.sort();
        (subject.records(Batch::merge(batches)), rejects)
    };
    subjects.iter().zip(outputs).map(result).collect()
}

/// Gives what the workers saved, oldest first.
fn live(
    subjects: &[&Subject],
    life: Life,
    run: Run,
    outputs: &[Arc<Mutex<Captured>>],
) -> Result<Vec<SavedState>, String> {
    let (saves, barrier) = (Mutex::new(Vec::new()), Barrier::new(run.workers));
    let resumed = life.epochs.first().is_none_or(|(epoch, _)| *epoch > Epoch::FIRST);
    let outcomes = run_workers(run.workers, |worker| {
        let mut inputs = Vec::from(SOURCES.map(|name| worker.input(name)));
        let start = |(subject, output): (&&Subject, &Arc<Mutex<Captured>>)| {
            let frontier = Rc::new(Cell::new(Some(Epoch::START)));
            let capture = Capture { output: Arc::clone(output), frontier: frontier.clone() };
            let wiring = Wiring {
                emit: run.emit,
                end_closes_windows: true,
                resumed,
                output: Some(Box::new(capture.clone())),
                readers: None,
                monitor: Box::new(capture),
            };
            worker.start_with(Arc::clone(&subject.program), Lineage::default(), wiring);
            frontier
        };
        let frontiers: Vec<_> = subjects.iter().zip(outputs).map(start).collect();
        let frontier = || frontiers.iter().filter_map(|frontier| frontier.get()).min();
        for saved in life.saved {
            assert!(worker.restore(saved)?);
        }
        let step_until = |worker: &mut Worker, epoch: Option<Epoch>| {
            while frontier().is_some_and(|now| epoch.is_none_or(|epoch| now < epoch)) {
                worker.step(Some(Duration::from_millis(1)));
            }
            barrier.wait();
        };
        for (number, &(epoch, records)) in life.epochs.iter().enumerate() {
            for (rank, record) in
                records.iter().enumerate().skip(worker.index()).step_by(run.workers)
            {
                inputs[record.source].send(record.batch(epoch.position(rank)));
            }
            inputs.iter_mut().for_each(|input| input.advance(epoch.next()));
            if run.restart_after.is_some() {
                step_until(worker, Some(epoch.next()));
                let extent = if number == 0 { Extent::All } else { Extent::Changes };
                saves.lock().unwrap().extend(worker.save(extent));
            }
        }
        if life.is_last {
            inputs.clear();
            step_until(worker, None);
            // Timely retires a dataflow once as many records are received as were sent.
            let deadline = Instant::now() + Duration::from_secs(120);
            while !worker.timely.installed_dataflows().is_empty() {
                assert!(Instant::now() < deadline, "the counts of some channel do not add up");
                worker.step(Some(Duration::from_millis(1)));
            }
        }
        Ok(())
    });
    outcomes.into_iter().collect::<Result<(), _>>().map(|()| saves.into_inner().unwrap())
}

struct Life<'a> {
    epochs: &'a [(Epoch, &'a [Input])],
    saved: &'a [SavedState],
    is_last: bool,
}

impl Input {
    fn batch(&self, position: u64) -> Batch {
        let mut columns: Vec<_> =
            self.row.iter().map(|v| Value::column(&SqlType::Integer, [v])).collect();
        columns.extend([(); 2].map(|()| millrace_columns::unread_column(1)));
        let flags = Flags::column(self.is_deletion.then_some(Flags::NULL_VALUE));
        if self.is_deletion {
            columns[1..3].fill(millrace_columns::null_column(&SqlType::Integer, 1));
        }
        Batch {
            positions: vec![position].into(),
            flags,
            ..Batch::new(columns, vec![self.timestamp])
        }
    }
}

type Captured = (Vec<Batch>, Vec<Reject>);

#[derive(Clone)]
struct Capture {
    output: Arc<Mutex<Captured>>,
    frontier: Rc<Cell<Option<Epoch>>>,
}

impl Outlet for Capture {
    fn rows(&mut self, batch: Batch) {
        self.output.lock().unwrap().0.push(batch);
    }

    fn progress(&mut self, frontier: Option<Epoch>) {
        self.frontier.set(frontier);
    }
}

impl Monitor for Capture {
    fn rejected(&mut self, rejects: Vec<Reject>) {
        self.output.lock().unwrap().1.extend(rejects);
    }

    fn failed(&mut self, message: String) {
        panic!("{message}");
    }
}

/// A world with no topics, schemas or files.
struct Nowhere;

impl Environment for Nowhere {
    fn topic(&self, _: &str) -> Option<TopicInfo> {
        None
    }

    fn knows_all_topics(&self) -> bool {
        false
    }

    fn latest_schema(&self, _: &str, _: RecordPart) -> Option<TopicSchema> {
        None
    }

    fn schema_by_id(&self, _: i32) -> Option<TopicSchema> {
        None
    }

    fn infer_columns(&self, _: &Format, _: RecordPart) -> Result<Vec<Column>, String> {
        Err("there are no schemas".to_owned())
    }

    fn check_format(&self, _: &Format, _: RecordPart, _: &[Column]) -> Result<(), String> {
        Ok(())
    }

    fn read_script(&self, _: &str, _: &str) -> Result<SqlFile, String> {
        Err("there are no files".to_owned())
    }
}
