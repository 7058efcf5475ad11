//! Every stateful step must give the same records however its input is cut and wherever its state
//! has been in between.

mod driver;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};

use driver::{Record, Run, Subject, random_input};

use crate::Emit;

/// Queries over the streams `a` and `b` and the tables `t` and `u`, which all have the columns
/// `k`, `x` and `y`.
const QUERIES: &[&str] = &[
    "TABLE o AS SELECT x, COUNT(*) n, SUM(y) s, MAX(y) m, COLLECT_LIST(y) l FROM a GROUP BY x",
    "TABLE o AS SELECT x, COUNT(*) n, SUM(y) s FROM t GROUP BY x HAVING SUM(y) > 2",
    "TABLE o AS SELECT x, MIN(y) m, COUNT(DISTINCT y) d FROM t GROUP BY x",
    "TABLE o AS SELECT COUNT(*) n, MAX(y) m FROM t",
    "TABLE o AS SELECT x, COUNT(*) n FROM a
       WINDOW TUMBLING (SIZE 10 MILLISECONDS, GRACE PERIOD 3 MILLISECONDS) GROUP BY x",
    "TABLE o AS SELECT x, SUM(y) n FROM a
       WINDOW HOPPING (SIZE 12 MILLISECONDS, ADVANCE BY 4 MILLISECONDS) GROUP BY x EMIT FINAL",
    "TABLE o AS SELECT x, COUNT(*) n, LATEST_BY_OFFSET(y) l FROM a
       WINDOW SESSION (6 MILLISECONDS, GRACE PERIOD 4 MILLISECONDS) GROUP BY x",
    "TABLE o AS SELECT x, COUNT(*) n FROM a WINDOW SESSION (6 MILLISECONDS) GROUP BY x EMIT FINAL",
    "STREAM o AS SELECT a.k, a.y, t.y z FROM a LEFT JOIN t ON a.k = t.k",
    "STREAM o AS SELECT ROWKEY, a.y, b.y z FROM a
       FULL JOIN b WITHIN 5 MILLISECONDS GRACE PERIOD 3 MILLISECONDS ON a.x = b.x",
    "STREAM o AS SELECT a.x, a.y, b.y z FROM a LEFT JOIN b WITHIN 5 MILLISECONDS ON a.x = b.x",
    "TABLE o AS SELECT ROWKEY, t.y, u.y z FROM t FULL JOIN u ON t.k = u.k",
    "TABLE o AS SELECT t.k, t.y, u.y z FROM t LEFT JOIN u ON t.x = u.k",
    "TABLE o AS SELECT t.y, u.y z FROM t FULL JOIN u ON t.x = u.x AND t.y = u.y",
    "TABLE o AS SELECT k, y FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE u.x = t.x)",
    "STREAM o AS SELECT a.k, b.y FROM a JOIN b GRACE PERIOD 2 MILLISECONDS
       ON a.k = b.k AND b.ROWTIME BETWEEN a.ROWTIME AND a.ROWTIME + 9",
    "TABLE o WITH (TTL = '9 MILLISECONDS') AS SELECT x, COUNT(*) n FROM a GROUP BY x",
    "TABLE o WITH (TTL = '9 MILLISECONDS') AS SELECT k, x FROM a
       QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY x) = 1",
    "TABLE o AS SELECT DISTINCT x, y FROM t",
    "TABLE o AS SELECT k, x, y, RANK() OVER (PARTITION BY x ORDER BY y) r FROM t QUALIFY r <= 2",
    "TABLE o AS SELECT k, x, y FROM a
       QUALIFY ROW_NUMBER() OVER (PARTITION BY x ORDER BY y DESC) <= 2",
    "STREAM o AS SELECT k, LAG(y) OVER (PARTITION BY x ORDER BY ROWTIME) l,
       SUM(y) OVER (PARTITION BY x ORDER BY ROWTIME) s FROM a",
    "TABLE o AS WITH RECURSIVE r(f, t) AS
       (SELECT k, x FROM t UNION SELECT r.f, t.x FROM r JOIN t ON t.k = r.t) SELECT f, t FROM r",
];

fn subjects() -> impl Iterator<Item = (Subject, Vec<driver::Input>)> {
    (0..).zip(QUERIES).map(|(seed, query)| (Subject::compile(query), random_input(seed, 60)))
}

#[test]
fn the_queries_cover_every_stateful_step() {
    let kinds: BTreeSet<String> =
        subjects().flat_map(|(subject, _)| subject.step_kinds()).collect();
    let stateful = "Aggregate Arrange Distinct DropLate Expire Identify Join LookupJoin Recurse Running \
                    TopN Upsert WindowJoin";
    for kind in stateful.split_whitespace() {
        assert!(kinds.contains(kind), "no query has a {kind} step");
    }
}

#[test]
fn restoring_after_every_record_on_other_workers_changes_nothing() {
    for (subject, input) in subjects() {
        for emit in [Emit::EveryChange, Emit::Final] {
            let undisturbed = subject.run(&input, Run { emit, ..Run::default() });
            assert!(!undisturbed.is_empty(), "{subject} gives nothing");
            for restart_after in [Some(1), Some(7)] {
                let restored = subject.run(&input, Run { emit, restart_after, ..Run::default() });
                assert_eq!(restored, undisturbed, "{subject}");
            }
        }
    }
}

#[test]
fn workers_and_epochs_change_nothing() {
    for (subject, input) in subjects() {
        let one_by_one = subject.run(&input, Run::default());
        for (workers, epoch_size) in [(1, 60), (2, 7), (3, 25)] {
            let batched = subject.run(&input, Run { workers, epoch_size, ..Run::default() });
            assert_eq!(batched, one_by_one, "{subject} on {workers} workers");
        }
    }
}

#[test]
fn every_way_to_emit_ends_in_the_same_table() {
    let table = |records: Vec<Record>| {
        let mut table = BTreeMap::new();
        for Record { key, value, .. } in records {
            match value {
                Some(value) => table.insert(key, value),
                None => table.remove(&key),
            };
        }
        table
    };
    for (subject, input) in subjects().filter(|(subject, _)| subject.is_table()) {
        let expected = table(subject.run(&input, Run::default()));
        for (emit, epoch_size) in [(Emit::Batched, 4), (Emit::Batched, 25), (Emit::Final, 11)] {
            let run = Run { emit, epoch_size, workers: 2, restart_after: None };
            assert_eq!(table(subject.run(&input, run)), expected, "{subject} under {emit:?}");
        }
    }
}

/// A checksum does not show who wrote a file, so a step may be given any bytes to load.
#[test]
fn state_that_no_step_saved_is_refused_or_runs_to_the_end() {
    let (mut random, mut refused, mut ran) = (fastrand::Rng::with_seed(1), 0, 0);
    for (subject, input) in subjects() {
        let (before, after) = input.split_at(40);
        let sound = subject.state_after(before, Emit::Final);
        for _ in 0..40 {
            let mut saved = sound.clone();
            let records = &mut saved[random.usize(..sound.len())].records;
            let at = random.usize(..records.len());
            records[at] = [0, 0x7f, 0x80, 0x81, 0x88, random.u8(..)][random.usize(..6)];
            match subject.go_on(&saved, after, Emit::Final) {
                Ok(()) => ran += 1,
                Err(cause) if cause.contains("is unreadable") => refused += 1,
                Err(cause) => panic!("{subject}: {cause}"),
            }
        }
    }
    assert!(refused > 100 && ran > 100, "{refused} were refused, and {ran} ran");
}
