//! Random standard SQL on random changes, against SQLite.
//!
//! Hand-written tests show that each construct works. The faults of a planner lie where constructs
//! meet, and there are too many such places to write down. So this nests them at random, and asks
//! an engine that shares no code with millrace for the answer after every change.
//!
//! `ORACLE_QUERIES` sets the number of cases and `ORACLE_SEED` the seed of the first.

mod case;
mod dialect;
mod engine;
mod generator;
mod sqlite;

use std::collections::BTreeSet;
use std::env;
use std::num::NonZeroUsize;
use std::panic::catch_unwind;

use fastrand::Rng;
use millrace_engine::{Emit, RunOptions};

use self::case::{Case, Rows};
use self::generator::Construct;

/// How many cases it takes for every construct to be all but certain to occur.
const DEFAULT_QUERIES: u64 = 300;
const FAILURES_SHOWN: usize = 5;

#[test]
fn generated_queries_agree_with_sqlite_after_every_change() {
    let (first, count) = (setting("ORACLE_SEED", 0), setting("ORACLE_QUERIES", DEFAULT_QUERIES));
    let mut constructs = BTreeSet::new();
    let (mut answers, mut empty_answers) = (0, 0);
    let mut failures = Vec::new();
    for seed in first..first + count {
        let mut rng = Rng::with_seed(seed);
        let (case, expected) = telling_case(&mut rng);
        answers += expected.len();
        empty_answers += expected.iter().filter(|rows| rows.is_empty()).count();
        let outcome = catch_unwind(|| check(&case, &expected, &mut rng.clone()));
        if let Err(fault) = outcome.unwrap_or_else(|_| Err("millrace panicked".to_owned())) {
            eprintln!("seed {seed}: {}", fault.lines().next().unwrap_or_default());
            failures.push((case.script(), seed, fault));
        }
        constructs.extend(case.constructs);
    }

    // The shortest are the easiest to understand.
    failures.sort_by_key(|(script, ..)| script.len());
    for (script, seed, fault) in failures.iter().take(FAILURES_SHOWN) {
        eprintln!("\nORACLE_SEED={seed} ORACLE_QUERIES=1: {fault}\n\n{script}");
    }
    assert!(failures.is_empty(), "{} of {count} queries failed", failures.len());
    eprintln!("{count} queries agree on {answers} answers, of which {empty_answers} are empty");
    if count >= DEFAULT_QUERIES {
        let missing: Vec<_> = Construct::ALL.iter().filter(|c| !constructs.contains(c)).collect();
        assert!(missing.is_empty(), "no query has {missing:?}");
        assert!(empty_answers * 4 < answers, "{empty_answers} of {answers} answers are empty");
    }
}

/// ksqlDB's semantics are wrong by SQLite's lights in small ways, much as a fault would be.
#[test]
fn the_oracle_tells_the_two_semantics_apart() {
    let differs = |seed| {
        let mut rng = Rng::with_seed(seed);
        let (mut case, expected) = telling_case(&mut rng);
        case.sql = case.sql.replace("'standard'", "'ksqldb'");
        check(&case, &expected, &mut rng).is_err_and(|fault| fault.starts_with("wrong rows"))
    };
    assert!((0..DEFAULT_QUERIES).any(differs));
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// A case and its answers. One whose answer hardly changes would prove little, and is drawn again.
/// millrace has no say in that.
fn telling_case(rng: &mut Rng) -> (Case, Vec<Rows>) {
    loop {
        let case = Case::random(rng);
        let answers = sqlite::answers(&case);
        if answers.windows(2).filter(|pair| pair[0] != pair[1]).count() >= 3 {
            return (case, answers);
        }
    }
}

fn check(case: &Case, expected: &[Rows], rng: &mut Rng) -> Result<(), String> {
    let job = engine::compile(case)?;
    let options = layout(Emit::EveryChange, rng);
    let actual = engine::answers(&job, case, options)?;
    assert_eq!(actual.len(), expected.len());
    for (changes, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        compare(actual, expected, &format!("after {changes} changes"), options)?;
    }
    let options = layout(if rng.bool() { Emit::Batched } else { Emit::Final }, rng);
    let actual = engine::last_answer(&job, case, options)?;
    compare(&actual, &expected[case.changes.len()], "at the end", options)
}

fn layout(emit: Emit, rng: &mut Rng) -> RunOptions {
    let mut one_of = |sizes: &[usize]| NonZeroUsize::new(*rng.choice(sizes).unwrap()).unwrap();
    let (workers, batch_size) = (one_of(&[1, 1, 1, 1, 2, 3]), one_of(&[1, 5, 5, 12, 12, 99, 99]));
    RunOptions { workers, batch_size, emit, ..RunOptions::default() }
}

fn compare(actual: &Rows, expected: &Rows, when: &str, options: RunOptions) -> Result<(), String> {
    if actual == expected {
        return Ok(());
    }
    let [actual, expected] = [actual, expected].map(|rows| rows.join(" "));
    Err(format!("wrong rows {when}\n{options:?}\nmillrace: {actual}\nSQLite:   {expected}"))
}
