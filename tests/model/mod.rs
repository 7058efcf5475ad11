//! Each stateful operator against a naive model, on random input.
//!
//! The engine must write exactly what the model does, and the same bytes on every number of
//! workers and size of batch. The seed is fixed; for a longer hunt, set `PROPTEST_CASES` and
//! `PROPTEST_RNG_SEED`.

mod aggregates;
mod joins;
mod operators;
mod pipelines;
mod record;
mod windows;

use std::fmt::Debug;
use std::num::NonZeroUsize;

use millrace_compiler::{Options, SqlFile};
use millrace_connectors::Topics;
use millrace_engine::{FileEnvironment, Job, RunOptions, run_on_envelopes};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::Value;

use self::Sources::{StreamAndTable, Streams, Tables};
use self::record::{Input, Record};

const CASES: u32 = 8;

/// The numbers of workers and records in a batch that must agree with one worker and one batch.
const LAYOUTS: [(usize, usize); 4] = [(1, 1), (2, 7), (3, 16), (3, 1000)];

/// What the sources `l` and `r` are.
#[derive(Clone, Copy)]
enum Sources {
    Streams,
    Tables,
    StreamAndTable,
}

/// Checks that the sink `out` of `sql` gets the records that `model` gives.
fn check(
    sources: Sources,
    sql: &str,
    inputs: impl Strategy<Value = Input>,
    model: impl Fn(&Input) -> Vec<Record>,
) {
    check_view(sources, sql, inputs, <[Record]>::to_vec, model);
}

/// Like [`check`], but only a `view` of the records has to match the model.
fn check_view<T: Debug + PartialEq>(
    sources: Sources,
    sql: &str,
    inputs: impl Strategy<Value = Input>,
    view: fn(&[Record]) -> T,
    model: impl Fn(&Input) -> Vec<Record>,
) {
    let job = compile(sources, sql);
    let outcome = TestRunner::new(configuration()).run(&inputs, |input| {
        let written = run(&job, &input, 1, usize::MAX);
        let envelopes = written.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let out = envelopes.filter(|envelope| envelope["topic"] == "OUT");
        let out: Vec<_> = out.map(|envelope| Record::from_envelope(&envelope)).collect();
        prop_assert_eq!(view(&out), view(&model(&input)), "left is the engine, right the model");
        for (workers, batch) in LAYOUTS {
            let again = run(&job, &input, workers, batch);
            prop_assert_eq!(&again, &written, "{} workers, batches of {}", workers, batch);
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{sql}\n{failure}"));
}

fn configuration() -> ProptestConfig {
    let mut config = ProptestConfig {
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..ProptestConfig::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = CASES;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

fn compile(sources: Sources, sql: &str) -> Job {
    let stream = |name| format!("CREATE STREAM {name} (k INT KEY, g INT, v INT);");
    let table = |name| format!("CREATE TABLE {name} (k INT PRIMARY KEY, g INT, v INT);");
    let declarations = match sources {
        Streams => stream("l") + &stream("r"),
        Tables => table("l") + &table("r"),
        StreamAndTable => stream("l") + &table("r"),
    };
    let file = SqlFile { name: "model.sql".to_owned(), text: declarations + sql };
    let topics = Topics::default();
    let environment = FileEnvironment::new(&topics);
    let compiled = millrace_compiler::compile(&[file], &Options::default(), &environment);
    assert!(!compiled.has_errors(), "{sql}\n{:#?}", compiled.diagnostics);
    Job::new(&compiled.application, &[], &topics).unwrap()
}

fn run(job: &Job, input: &Input, workers: usize, batch_size: usize) -> String {
    let envelope = |(side, record): &(_, Record)| format!("{}\n", record.to_envelope(*side));
    let [workers, batch_size] = [workers, batch_size].map(|n| NonZeroUsize::new(n).unwrap());
    let options = RunOptions { workers, batch_size, ..RunOptions::default() };
    run_on_envelopes(job, &input.iter().map(envelope).collect::<String>(), options).unwrap().0
}
