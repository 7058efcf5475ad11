//! Queries that share operators, as they come, pause, change, fail and go.

use std::num::NonZeroUsize;

use super::*;

const SOURCES: &str = "CREATE STREAM clicks (page STRING KEY, n INT);
    CREATE TABLE pages (page STRING PRIMARY KEY, rank INT);
    CREATE TABLE owners (page STRING PRIMARY KEY, rank INT);";
const UNSHARED: &str = "SET 'ksql.runtime.feature.shared.enabled' = 'false';";

fn join(name: &str) -> String {
    format!(
        "CREATE STREAM {name} AS SELECT c.page, n, rank FROM clicks c JOIN pages p ON c.page = p.page;"
    )
}

impl Fixture {
    fn upsert(&self, table: &str, rows: impl IntoIterator<Item = (impl ToString, i32)>) {
        let row = |(page, rank): (_, i32)| NewRow {
            values: vec![Value::String(ToString::to_string(&page)), Value::Integer(rank)],
            timestamp: Some(0),
        };
        self.engine.insert(table, &Vec::from_iter(rows.into_iter().map(row))).unwrap();
    }

    /// What EXPLAIN says of the other readers of a query's arrangements.
    fn sharers(&self, id: &str) -> Vec<String> {
        let text = self.engine.explain(&self.engine.describe_query(id).unwrap().query.unwrap());
        let lines = text.lines().filter_map(|line| line.split_once("shares the arrangement with "));
        lines.map(|(_, others)| others.to_owned()).collect()
    }

    fn read(&self, id: &str) -> u64 {
        self.engine.describe_query(id).unwrap().counters.read()
    }

    fn joined(&self, stream: &str) -> Vec<String> {
        let mut rows = self.start(&format!("SELECT n, rank FROM {stream};"), &[]);
        drain(&mut rows).0
    }
}

#[test]
fn the_survivor_of_two_joins_gives_what_it_would_alone() {
    for (stopped, survivor) in [("A", "B"), ("B", "A")] {
        let outputs = ["", UNSHARED].map(|setting| {
            let fixture = Fixture::new(&[SOURCES]);
            let sql =
                "SELECT kind, numqrs, opid FROM tcq_operators WHERE opkind = 'F' EMIT CHANGES;";
            let mut events = fixture.start(sql, &[]);
            fixture.upsert("PAGES", [("x", 1), ("y", 2)]);
            fixture.run(&[setting, &join("a")].concat());
            fixture.run(&[setting, &join("b")].concat());
            assert_eq!(fixture.sharers("CSAS_A").len(), usize::from(setting.is_empty()));
            fixture.click([("x", 1)]);
            fixture.run(&format!("TERMINATE CSAS_{stopped};"));
            assert_eq!(fixture.sharers(&format!("CSAS_{survivor}")), [""; 0]);
            fixture.upsert("PAGES", [("x", 3)]);
            fixture.click([("x", 2), ("y", 3)]);
            fixture.run(&format!("TERMINATE CSAS_{survivor};"));
            if setting.is_empty() {
                let events = take(&mut events, 4);
                let opid = events[0].strip_prefix("E 1").unwrap();
                assert_eq!(events, ["E 1", "A 2", "R 1", "X 0"].map(|kind| kind.to_owned() + opid));
            }
            fixture.joined(survivor)
        });
        assert_eq!(outputs, [["1 1", "2 3", "3 2"]; 2]);
    }
}

#[test]
fn a_new_join_imports_the_table_unless_it_needs_its_past() {
    let fixture = Fixture::new(&[SOURCES, &join("a")]);
    fixture.upsert("PAGES", [("x", 1)]);
    fixture.click([("x", 1)]);
    fixture.upsert("PAGES", [("x", 2)]);

    fixture.run(&join("b"));
    fixture.run(&[EARLIEST, &join("c")].concat());
    fixture.run(&["SET 'auto.offset.reset' = 'latest';", &join("d")].concat());
    assert_eq!(["CSAS_B", "CSAS_C"].map(|id| fixture.read(id)), [0, 3]);
    assert_eq!(fixture.sharers("CSAS_A"), ["CSAS_B, CSAS_C"]);

    fixture.click([("x", 2)]);
    assert_eq!(fixture.joined("b"), ["2 2"]);
    assert_eq!(fixture.joined("c"), ["1 1", "2 2"]);
    assert_eq!(fixture.joined("d"), [""; 0]);
}

#[test]
fn joins_that_start_together_load_a_table_once() {
    let fixture = Fixture::new(&[SOURCES]);
    let rows = 4 * feed::SLICE_RECORDS as i32;
    for first in (0..rows).step_by(1_024) {
        fixture.upsert("PAGES", (first..first + 1_024).map(|n| (n, n)));
    }
    fixture.run(&[join("a"), join("b"), join("c")].concat());
    let ids = ["CSAS_A", "CSAS_B", "CSAS_C"];
    eventually(|| ids.iter().all(|id| fixture.state(id) == QueryState::Running));

    let read: u64 = ids.iter().map(|id| fixture.read(id)).sum();
    assert!(read < 2 * rows as u64, "{read} records were read");
    fixture.click([(rows - 1, 0)]);
    for stream in ["a", "b", "c"] {
        assert_eq!(fixture.joined(stream), [format!("0 {}", rows - 1)]);
    }
}

#[test]
fn a_paused_join_keeps_the_table_as_it_was() {
    for restarts in [false, true] {
        let mut fixture = Fixture::new(&[SOURCES, &join("a"), &join("b")]);
        fixture.upsert("PAGES", [("x", 1)]);
        fixture.run("PAUSE CSAS_A;");
        assert_eq!(fixture.sharers("CSAS_B"), [""; 0]);
        fixture.click([("x", 1)]);
        fixture.upsert("PAGES", [("x", 2)]);
        fixture.click([("x", 2)]);
        assert_eq!(fixture.joined("b"), ["1 1", "2 2"]);
        if restarts {
            fixture.restart();
        }
        fixture.run("RESUME CSAS_A;");
        assert_eq!(fixture.sharers("CSAS_B"), ["CSAS_A"]);
        fixture.click([("x", 3)]);
        assert_eq!(fixture.joined("a"), ["1 1", "2 2", "3 2"]);
    }
}

#[test]
fn replacing_or_losing_a_reader_leaves_the_others_alone() {
    let strict = "SET 'ksql.timestamp.throw.on.invalid' = 'true';
        CREATE STREAM f WITH (TIMESTAMP = 't', TIMESTAMP_FORMAT = 'yyyy') AS
        SELECT c.page, c.page + '' AS t FROM clicks c JOIN pages p ON c.page = p.page;";
    let fixture = Fixture::new(&[SOURCES, strict, &join("a"), &join("b")]);
    fixture.upsert("PAGES", [("x", 1)]);
    fixture.run(&join("a").replace("CREATE", "CREATE OR REPLACE").replace(';', " WHERE n > 1;"));
    assert_eq!(fixture.sharers("CSAS_B"), ["CSAS_A, CSAS_F"]);

    fixture.click([("x", 1), ("x", 2)]);
    assert!(matches!(fixture.state("CSAS_F"), QueryState::Error(_)));
    assert_eq!(fixture.sharers("CSAS_B"), ["CSAS_A"]);
    fixture.upsert("PAGES", [("x", 2)]);
    fixture.click([("x", 3)]);
    assert_eq!(fixture.joined("a"), ["2 1", "3 2"]);
    assert_eq!(fixture.joined("b"), ["1 1", "2 1", "3 2"]);
}

#[test]
fn a_shared_table_is_saved_once_and_shared_again() {
    let sizes = [1, 6].map(|joins| {
        let sql: String = (0..joins).map(|n| join(&format!("j{n}"))).collect();
        let mut fixture = Fixture::new(&[SOURCES, &sql]);
        fixture.upsert("PAGES", (0..8_000).map(|n| (n, n)));
        fixture.restart();
        assert_eq!(fixture.sharers("CSAS_J0").len(), usize::from(joins > 1));
        fixture.click([(7, 1)]);
        assert_eq!(fixture.joined(&format!("j{}", joins - 1)), ["1 7"]);
        fixture.files("checkpoints").iter().map(|file| file.metadata().unwrap().len()).sum::<u64>()
    });
    assert!(sizes[1] < sizes[0] * 3 / 2, "{sizes:?}");
}

/// What follows the name in CREATE, with `#` for a small number.
const QUERIES: [(&str, &str); 8] = [
    ("STREAM", "SELECT c.page, n, rank FROM clicks c JOIN pages p ON c.page = p.page WHERE n <> #"),
    (
        "STREAM",
        "SELECT c.page, n, rank FROM clicks c LEFT JOIN owners p ON c.page = p.page WHERE n > #",
    ),
    ("TABLE", "SELECT p.page, o.rank + # AS r FROM pages p JOIN owners o ON p.page = o.page"),
    (
        "TABLE",
        "SELECT page, rank FROM pages WHERE rank IN (SELECT rank FROM owners WHERE rank > #)",
    ),
    ("STREAM", "SELECT page, n FROM clicks WHERE n = #"),
    ("TABLE", "SELECT page, COUNT(*) AS c FROM clicks WHERE n >= # GROUP BY page"),
    ("TABLE", "SELECT page, rank FROM pages WHERE rank <= #"),
    // It runs a round later than the other readers of the table.
    ("STREAM", "SELECT c.page, n, rank FROM relay c JOIN pages p ON c.page = p.page WHERE n <> #"),
];

/// The topics after a random history of writes, commands and restarts.
fn history(seed: u64, workers: usize, setting: &str) -> Vec<Vec<String>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let relay = "CREATE STREAM relay AS SELECT * FROM clicks WHERE n > 0;";
    let mut fixture = Fixture::with(&[SOURCES, setting, relay], |config| {
        config.workers = NonZeroUsize::new(workers).unwrap();
    });
    let mut queries: Vec<(&str, &str)> = Vec::new();
    for _ in 0..70 {
        let rows = (0..3).map(|_| (random.u8(..4), random.i32(0..4))).collect::<Vec<_>>();
        let (number, constant) = (random.usize(..queries.len().max(1)), random.u8(..3).to_string());
        let id = queries.get(number).map(|(kind, _)| format!("C{}AS_Q{number}", &kind[..1]));
        let create = |number: usize, (kind, select): (&str, &str)| {
            format!("CREATE OR REPLACE {kind} q{number} AS {};", select.replace('#', &constant))
        };
        let command = match (random.u8(..20), id) {
            (0..4, _) | (_, None) => {
                queries.push(QUERIES[random.usize(..QUERIES.len())]);
                let reset = ["", "", EARLIEST, "SET 'auto.offset.reset' = 'latest';"];
                reset[random.usize(..4)].to_owned()
                    + &create(queries.len() - 1, queries[queries.len() - 1])
            }
            (4, Some(id)) => format!("PAUSE {id};"),
            (5, _) => "RESUME ALL;".to_owned(),
            (6 | 7, _) => {
                // One that needs a rebuild is refused.
                let sql = format!("{setting}{}", create(number, queries[number]));
                drop(fixture.engine.execute(&Request::new(&sql)));
                continue;
            }
            (8, _) => {
                if random.bool() {
                    fixture.restart()
                } else {
                    fixture.crash_and_restart()
                }
                continue;
            }
            (choice, _) => {
                match choice % 3 {
                    0 => fixture.click(rows),
                    1 => fixture.upsert("PAGES", rows),
                    _ => fixture.upsert("OWNERS", rows),
                }
                continue;
            }
        };
        fixture.run(&format!("{setting}{command}"));
    }
    fixture.run("RESUME ALL;");
    (0..queries.len()).map(|number| fixture.topic(&format!("Q{number}"))).collect()
}

#[test]
fn sharing_changes_no_topic_whatever_happens() {
    for seed in 0..4 {
        let unshared = history(seed, 1, UNSHARED);
        assert!(unshared.concat().len() > 50, "seed {seed} writes too little");
        assert_eq!(history(seed, [1, 3][seed as usize % 2], ""), unshared, "seed {seed}");
    }
}
