//! Queries must give together what each gives alone, and share what they can meanwhile.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::QUERIES;
use super::driver::{Run, Subject, random_input, run_together};
use crate::{Emit, Extent, run_workers};

const LOOKUP: &str = "STREAM o AS SELECT a.k, a.y, t.y z FROM a JOIN t ON a.k = t.k";

/// More ways to read one arrangement, and arrangements with steps before them that reject rows.
const JOINS: &[&str] = &[
    LOOKUP,
    "STREAM o AS SELECT b.x, t.y FROM b JOIN t ON b.x = t.k",
    "TABLE o AS SELECT l.k, r.y FROM t l JOIN t r ON l.x = r.k",
    "TABLE o AS SELECT t.k, u.y FROM t JOIN u ON t.k = u.k",
    "TABLE o AS SELECT t.y, u.y z FROM t JOIN u ON 6 / t.x = u.x AND t.y = u.y",
    "TABLE o AS SELECT k, y FROM t WHERE x IN (SELECT x FROM u WHERE 4 / y > 1)",
];

/// Terms that an index can serve, terms that it cannot, and terms that fail or are NULL.
fn predicate(random: &mut fastrand::Rng, depth: usize) -> String {
    let (column, [n, m]) = (["x", "x", "y"][random.usize(..3)], [(); 2].map(|()| random.i32(0..4)));
    match random.usize(..if depth == 0 { 13 } else { 20 }) {
        0 | 1 => format!("{column} = {n}"),
        2 => format!("{column} IN ({n}, {m})"),
        3 => format!("{column} {} {n}", ["<", "<=", ">", ">=", "<>"][random.usize(..5)]),
        4 => format!("{n} {} {column}", ["<", "<=", ">", ">=", "="][random.usize(..5)]),
        5 => format!("{column} BETWEEN {n} AND {m}"),
        6 => format!("6 / {column} > {n}"),
        7 => format!("CAST({column} AS STRING) >= '{n}'"),
        8 => format!("CAST({column} AS DOUBLE) = {n}e0"),
        9 => format!("{column} {} {n}.{}", ["=", "<", ">"][random.usize(..3)], m % 2 * 5),
        10 => format!("{column} IS NULL"),
        11 => format!("CASE WHEN {column} > {n} THEN true WHEN {column} < {n} THEN false END"),
        12 => format!("ROWTIME > {}", 15 * n),
        13 => format!("NOT ({})", predicate(random, depth - 1)),
        14 | 15 => {
            format!("({} OR {})", predicate(random, depth - 1), predicate(random, depth - 1))
        }
        _ => format!("({} AND {})", predicate(random, depth - 1), predicate(random, depth - 1)),
    }
}

fn random_query(random: &mut fastrand::Rng) -> String {
    let filter = predicate(random, 2);
    match random.usize(..10) {
        0..4 => format!("STREAM o AS SELECT k, 8 / y AS z FROM a WHERE {filter}"),
        4 => format!("TABLE o AS SELECT k, COUNT(*) n FROM a WHERE {filter} GROUP BY k"),
        5 | 6 => format!("TABLE o AS SELECT k, y FROM t WHERE {}", filter.replace("ROWTIME", "k")),
        7 | 8 => JOINS[random.usize(..JOINS.len())].to_owned(),
        _ => QUERIES[random.usize(..QUERIES.len())].to_owned(),
    }
}

#[test]
fn queries_give_together_what_each_gives_alone() {
    let (mut records, mut rejects) = (0, 0);
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let subject = |n| Subject::compile(&random_query(&mut random)).with_id(&format!("Q{n}"));
        let subjects: Vec<_> = (0..20).map(subject).collect();
        let (subjects, input) = (Vec::from_iter(&subjects), random_input(seed, 100));
        let whole = Run { epoch_size: input.len(), ..Run::default() };
        let alone = subjects.iter().flat_map(|subject| run_together(&[subject], &input, whole));
        let alone: Vec<_> = alone.collect();
        for (workers, epoch_size, restart_after) in [(1, 9, None), (3, 25, None), (1, 10, Some(3))]
        {
            let run = Run { emit: Emit::EveryChange, workers, epoch_size, restart_after };
            let together = run_together(&subjects, &input, run);
            for ((subject, together), alone) in subjects.iter().zip(&together).zip(&alone) {
                assert_eq!(together, alone, "seed {seed}, {workers} workers: {subject}");
            }
        }
        records += alone.iter().map(|(records, _)| records.len()).sum::<usize>();
        rejects += alone.iter().map(|(_, rejects)| rejects.len()).sum::<usize>();
    }
    assert!(records > 500 && rejects > 50, "{records} records and {rejects} rejects");
}

#[test]
fn an_arrangement_goes_with_its_last_reader() {
    let subjects = ["P", "Q"].map(|id| Subject::compile(LOOKUP).with_id(id));
    for [first, second] in [["P", "Q"], ["Q", "P"]] {
        run_workers(1, |worker| {
            let events = Rc::new(RefCell::new(Vec::new()));
            let seen = events.clone();
            worker.on_operator_event(Box::new(move |event, query, entry| {
                if entry.opkind == 'F' {
                    let told = format!("{} {} {query}", event.letter(), entry.readers.len());
                    seen.borrow_mut().push((entry.opid, told));
                }
            }));
            subjects.iter().for_each(|subject| worker.rehearse(subject.program()).unwrap());
            worker.stop(first);
            worker.stop(second);

            let (opids, told): (BTreeSet<_>, Vec<_>) = events.take().into_iter().unzip();
            assert_eq!(told, ["E 1 P", "A 2 Q", &format!("R 1 {first}"), &format!("X 0 {second}")]);
            assert_eq!(opids.len(), 1);
            assert_eq!(worker.operators().count(), 0);
            assert_eq!(worker.save(Extent::All), []);
        });
    }
}

#[test]
fn predicates_on_one_column_meet_in_one_grouped_filter() {
    let filters = [
        ("x = 1", Some("X")),
        ("x IN (1, 2) AND 6 / y = 2", Some("X")),
        ("y IS NOT NULL AND y > 0 AND 2 = x", Some("X")),
        ("x = 0 OR x BETWEEN 2 AND 3", Some("X")),
        ("y < 3", Some("Y")),
        // Every row must get the chance to fail.
        ("6 / y = 2 AND x = 1", None),
        ("x = 1 OR y = 1", None),
    ];
    run_workers(1, |worker| {
        for (filter, _) in filters {
            let subject = Subject::compile(&format!("STREAM o AS SELECT * FROM a WHERE {filter}"));
            worker.rehearse(subject.with_id(filter).program()).unwrap();
        }
        let groups: Vec<_> = worker.operators().filter(|entry| entry.opkind == 'G').collect();
        assert_eq!(groups.len(), 2);
        for (filter, column) in filters {
            let group = groups.iter().find(|group| group.readers.contains(filter));
            let found = group.and_then(|group| group.opdesc.strip_prefix("grouped filter on "));
            assert_eq!(found, column, "{filter}");
        }
    });
}
