//! An edit after the state, with the verdict "kept", is as if it had been there from the start.
//! So is any edit of a query that reads only tables, if it is migrated, as to the table it ends in.
//!
//! The seed is fixed. `UPGRADES=2000 SEED=7 cargo test upgrades::property` searches further.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use millrace_connectors::Topics;
use millrace_engine::{
    Checkpointing, Guarantee, InputPath, Inputs, Job, Outputs, RunOptions, Store, Supervision,
    run_on_envelopes, run_supervised,
};
use millrace_plans::upgrade::{Comparison, Consent, Verdict};

use super::{compile, envelopes};
use crate::harness::Sandbox;

/// In each, `#` is the columns and `?` the filter, which are both made from its two numbers.
const STATEFUL: [(&str, [&str; 2]); 10] = [
    ("TABLE out AS SELECT k, # FROM s GROUP BY k ?", ["SUM(v)", "MAX(g)"]),
    ("TABLE out AS SELECT g, # FROM t GROUP BY g ?", ["SUM(v)", "SUM(k)"]),
    (
        "TABLE out AS SELECT k, # FROM s
         WINDOW TUMBLING (SIZE 20 MILLISECONDS, GRACE PERIOD 5 MILLISECONDS) GROUP BY k ?",
        ["SUM(v)", "MIN(g)"],
    ),
    (
        "TABLE out AS SELECT k, # FROM s WINDOW HOPPING (SIZE 20 MILLISECONDS,
         ADVANCE BY 10 MILLISECONDS, GRACE PERIOD 5 MILLISECONDS) GROUP BY k ? EMIT FINAL",
        ["SUM(v)", "MAX(g)"],
    ),
    (
        "TABLE out AS SELECT k, # FROM s
         WINDOW SESSION (9 MILLISECONDS, GRACE PERIOD 5 MILLISECONDS) GROUP BY k ?",
        ["SUM(v)", "MAX(g)"],
    ),
    (
        "STREAM out AS SELECT s.k, # FROM s
         LEFT JOIN r WITHIN 15 MILLISECONDS GRACE PERIOD 5 MILLISECONDS ON s.k = r.k ?",
        ["s.v", "r.v"],
    ),
    ("STREAM out AS SELECT s.k, # FROM s LEFT JOIN t ON s.k = t.k ?", ["s.v", "t.v"]),
    ("TABLE out AS SELECT t.k, # FROM t LEFT JOIN u ON t.k = u.k ?", ["t.v", "u.v"]),
    ("TABLE out AS SELECT k, # FROM (SELECT * FROM t ORDER BY v DESC LIMIT 2) q ?", ["v", "g"]),
    (
        "STREAM out AS SELECT k, # FROM
         (SELECT k, v, LAG(v) OVER (PARTITION BY k ORDER BY ROWTIME) AS w FROM s) q ?",
        ["v", "w"],
    ),
];

/// Queries over tables, in which `?` is a condition on T and `#` a number from its row.
const OVER_TABLES: [&str; 5] = [
    "SELECT g, SUM(#) AS a, MIN(#) AS b FROM (SELECT * FROM t WHERE ?) x GROUP BY g
     HAVING COUNT(*) > 0",
    "SELECT x.k, x.a, u.v FROM (SELECT k, g, # AS a FROM t WHERE ?) x JOIN u ON x.g = u.k",
    "SELECT k, # AS a FROM t WHERE ? ORDER BY v, k LIMIT 2",
    "SELECT DISTINCT g, # AS a FROM t WHERE ?",
    "SELECT COUNT(*) AS n, MAX(#) AS top FROM t WHERE ?",
];

#[test]
fn after_a_kept_edit_the_output_is_that_of_the_new_plan_from_the_start() {
    let mut rows = 0;
    for_each_seed(|random| {
        let (query, numbers) = *random.choice(&STATEFUL).unwrap();
        let [old, new] = [1, random.usize(1..=2)].map(|count| {
            let value = |at| format!("{} AS x{at}", number(random, numbers));
            let values = Vec::from_iter((0..count).map(value)).join(", ");
            let keyword = if query.contains("GROUP BY") { "HAVING" } else { "WHERE" };
            let filter = format!("{keyword} {}", condition(random, numbers));
            let filter = if random.bool() { &*filter } else { "" };
            format!("CREATE {};", query.replace('#', &values).replace('?', filter))
        });
        if verdict(&old, &new) != Some(Verdict::Kept) {
            return false;
        }
        let (before, all) = input(random);
        let [_, later] = upgraded(random, [(&old, &before), (&new, &all)]);
        let [earlier, whole] = [&before, &all].map(|input| from_the_start(&new, input));
        assert_eq!(earlier + &later, whole, "{old}\n{new}\n{all}");
        rows += later.lines().count();
        true
    });
    assert!(rows > 50, "the upgraded queries wrote only {rows} rows");
}

#[test]
fn a_recomputed_table_ends_as_that_of_the_new_plan_from_the_start() {
    for_each_seed(|random| {
        let query = *random.choice(&OVER_TABLES).unwrap();
        let [old, new] = [(); 2].map(|()| {
            let query = query.replace('?', &condition(random, ["g", "v"]));
            format!("CREATE TABLE out AS {};", query.replace('#', &number(random, ["g", "v"])))
        });
        if verdict(&old, &new) != Some(Verdict::Migrated) {
            return false;
        }
        let (before, all) = input(random);
        let written = upgraded(random, [(&old, &before), (&new, &all)]).concat();
        assert_eq!(table(&written), table(&from_the_start(&new, &all)), "{old}\n{new}\n{all}");
        true
    });
}

/// `check` tells whether its case had the verdict that it is about. Most must.
fn for_each_seed(mut check: impl FnMut(&mut Rng) -> bool) {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let (first, count): (u64, u64) = (number("SEED", 0), number("UPGRADES", 40));
    let checked = (first..first + count).filter(|&seed| check(&mut Rng::with_seed(seed))).count();
    assert!(2 * checked as u64 > count, "only {checked} of {count} edits had the verdict");
}

fn number(random: &mut Rng, [a, b]: [&str; 2]) -> String {
    format!("{a} * {} {} {b}", random.u8(1..4), random.choice(["+", "-"]).unwrap())
}

fn condition(random: &mut Rng, columns: [&str; 2]) -> String {
    let (column, operator) = (random.choice(columns), random.choice(["<", ">", "<>"]));
    format!("{} {} {}", column.unwrap(), operator.unwrap(), random.u8(1..4))
}

/// The input up to the upgrade, and all of it.
fn input(random: &mut Rng) -> (String, String) {
    let record = |at: u64| {
        let source = random.choice(["s", "s", "r", "t", "t", "u"]).unwrap();
        let is_deletion = source >= "t" && random.u8(..5) == 0;
        let values = format!(",{},{}", random.u8(..4), random.u8(..8));
        let values = if is_deletion { "" } else { &values };
        format!("{source} {}{values} @{};", random.u8(..4), 2 * at + random.u64(..12))
    };
    let records: Vec<_> = (0..60).map(record).collect();
    (envelopes(&records[..random.usize(10..45)].concat()), envelopes(&records.concat()))
}

fn verdict(old: &str, new: &str) -> Option<Verdict> {
    let comparison = Comparison::new(&compile(old), &compile(new)).unwrap();
    comparison.upgrades().map(|(_, upgrade)| upgrade.verdict).next()
}

fn job(sql: &str) -> Job {
    Job::new(&compile(sql), &[], &Topics::default()).unwrap()
}

fn from_the_start(sql: &str, input: &str) -> String {
    run_on_envelopes(&job(sql), input, RunOptions::default()).unwrap().0
}

/// What each of two runs writes, on one data directory.
fn upgraded(random: &mut Rng, runs: [(&String, &String); 2]) -> [String; 2] {
    let sandbox = Sandbox::new();
    runs.map(|(sql, input)| {
        sandbox.write("in", input);
        let (job, mut written) = (job(sql), Vec::new());
        let checkpoints = Some(Checkpointing {
            store: Store::open(&sandbox.path("data")).unwrap(),
            interval: Duration::from_millis(1),
            guarantee: Guarantee::ExactlyOnce,
            consent: Consent::default(),
        });
        let [workers, batch_size] = [3, 20].map(|most| random.usize(1..=most).try_into().unwrap());
        run_supervised(
            &job,
            Inputs::envelopes(&job, &InputPath::File(sandbox.path("in"))).unwrap(),
            Outputs::envelopes(&job, "the results", &mut written),
            RunOptions { workers, batch_size, ..RunOptions::default() },
            Supervision { checkpoints, ..Supervision::default() },
            &mut (),
        )
        .unwrap();
        String::from_utf8(written).unwrap()
    })
}

/// The values that `envelopes` leave, by key.
fn table(envelopes: &str) -> BTreeMap<String, serde_json::Value> {
    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let mut table = BTreeMap::new();
    table.extend(
        envelopes.lines().map(parse).map(|it| (it["key"].to_string(), it["value"].clone())),
    );
    table.retain(|_, value| !value.is_null());
    table
}
