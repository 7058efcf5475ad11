//! Where results go, and what happens when they cannot.

use std::io::Read;
use std::process::Stdio;

use super::{COPY, assert_mentions, fields, orders, sandbox};

const TOTALS: &str = "
    CREATE STREAM orders (id INT KEY, item STRING, amount INT);
    CREATE TABLE small AS
        SELECT item, SUM(amount) AS total FROM orders GROUP BY item HAVING SUM(amount) < 10;";

const ORDERS: &str = "id,item,amount\n1,tea,4\n2,jam,1\n3,jam,2\n4,tea,8\n";

#[test]
fn each_emit_mode_ends_in_the_same_table() {
    let sandbox = sandbox(TOTALS, &[("orders.csv", ORDERS)]);
    let rows = |options: &str| {
        sandbox.run(&format!("run app.sql --input orders.csv --output out {options}")).success();
        fields(&sandbox.read("out/small.jsonl"), &["/ITEM", "/TOTAL", "/_deleted"])
    };
    let every_change = ["tea 4 null", "jam 1 null", "jam 3 null", "tea null true"];
    assert_eq!(rows("--emit every-change"), every_change);
    assert_eq!(
        rows("--emit batched --batch-size 3"),
        ["tea 4 null", "jam 3 null", "tea null true"]
    );
    assert_eq!(rows("--emit final"), ["jam 3 null"]);
}

#[test]
fn results_are_readable_tables_by_default() {
    let sql =
        format!("{TOTALS} SELECT amount, item + '\t' AS shown FROM orders EMIT CHANGES LIMIT 1;");
    let outcome =
        sandbox(&sql, &[("orders.csv", ORDERS)]).run("run app.sql -i . --emit every-change");
    let expected = "\
SMALL
 ITEM | TOTAL
------+-------
 tea  |     4
 jam  |     1
 jam  |     3
 tea  |        (deleted)

 AMOUNT | SHOWN
--------+-------
      4 | tea\\t
";
    assert_eq!(outcome.success(), expected);
}

#[test]
fn a_select_without_emit_shows_what_a_table_holds_in_the_end() {
    let sandbox = sandbox(&format!("{TOTALS} SELECT * FROM small;"), &[("orders.csv", ORDERS)]);
    let printed = sandbox.run("run app.sql -i orders.csv --output out --batch-size 1").success();
    assert_eq!(printed, " ITEM | TOTAL\n------+-------\n jam  |     3\n");
}

#[test]
fn every_sink_gets_a_file_inside_the_directory() {
    let sql = "
        CREATE STREAM s (n INT);
        CREATE STREAM `../Up` WITH (KAFKA_TOPIC = 'up') AS SELECT * FROM s;
        CREATE STREAM nothing AS SELECT * FROM s WHERE n < 0;";
    let sandbox = sandbox(sql, &[("s.csv", "n\n1\n")]);
    sandbox.run("run app.sql --input s.csv --output out --output-format csv").success();
    let files: Vec<_> = sandbox.files("out").into_iter().collect();
    let expected = [("%2E.%2Fup.csv", "N\n1\n"), ("nothing.csv", "N\n")];
    assert_eq!(files, expected.map(|(name, text)| (name.to_owned(), text.to_owned())));
}

#[test]
fn the_bytes_do_not_depend_on_the_workers() {
    let sql = format!(
        "{TOTALS} CREATE TABLE counts AS SELECT amount, COUNT(*) AS n FROM orders GROUP BY amount;"
    );
    let sandbox = sandbox(&sql, &[("orders.jsonl", &orders(2000))]);
    for emit in ["every-change", "batched", "final"] {
        let run = |workers: usize| {
            let options = format!("--emit {emit} --batch-size 150 --workers {workers}");
            sandbox.run(&format!("run app.sql --input orders.jsonl --output - {options}")).success()
        };
        let alone = run(1);
        assert!(alone.lines().count() >= 100);
        assert!(run(2) == alone && run(3) == alone, "--emit {emit}");
    }
}

#[test]
fn an_input_is_never_overwritten() {
    let sandbox = sandbox(COPY, &[("in/copy.jsonl", &orders(1))]);
    for options in [
        "--input orders=in/copy.jsonl --output in/../in",
        "--input in --output in",
        "--input orders=in/copy.jsonl --dead-letter in/copy.jsonl",
        "--dead-letter app.sql",
    ] {
        let error = sandbox.run(&format!("run app.sql {options}")).failure(1);
        assert_mentions(&error, &["would be overwritten"]);
        assert_eq!(sandbox.read("in/copy.jsonl"), orders(1));
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let sandbox = sandbox(COPY, &[("orders.jsonl", &orders(10_000))]);
    for output in ["", "--output -"] {
        let mut command = sandbox.command(&format!("run app.sql -i . --batch-size 500 {output}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let ended = child.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_stops_every_worker_with_one_line() {
    let sandbox = sandbox(COPY, &[("orders.jsonl", &orders(1000))]);
    let mut command = sandbox.command("run app.sql -i . --output - --batch-size 10 --workers 3");
    command.stdout(std::fs::File::options().write(true).open("/dev/full").unwrap());
    let error = crate::harness::Outcome::of(&mut command).failure(1);
    assert_eq!(error.lines().count(), 1, "{error}");
    assert_mentions(&error, &["cannot write to standard output"]);
}

#[test]
fn options_that_contradict_each_other_are_a_usage_error() {
    let sandbox = sandbox(COPY, &[]);
    for options in [
        "--discard --output out",
        "--records r --input d",
        "--output - --output-format csv",
        "--output out --dead-letter out/copy.jsonl",
        "--workers 0",
        "--batch-size 65537",
        "--input orders=",
    ] {
        sandbox.run(&format!("run app.sql {options}")).failure(2);
    }
}

#[test]
fn a_select_shows_its_final_rows_in_the_order_that_it_asks_for() {
    let shown = |select: &str| {
        let sql = format!("CREATE STREAM orders (id INT KEY, item STRING, amount INT); {select};");
        let sandbox = sandbox(&sql, &[("orders.csv", ORDERS)]);
        let table = sandbox.run("run app.sql --input orders.csv --workers 3").success();
        table.lines().skip(2).map(|row| row.replace(' ', "")).collect::<Vec<_>>()
    };
    assert_eq!(shown("SELECT id FROM orders ORDER BY amount DESC"), ["4", "1", "3", "2"]);
    assert_eq!(shown("SELECT item FROM orders ORDER BY -id LIMIT 3"), ["tea", "jam", "jam"]);
    assert_eq!(
        shown("SELECT item, SUM(amount) AS total FROM orders GROUP BY item ORDER BY total DESC"),
        ["tea|12", "jam|3"]
    );
}

#[test]
fn a_push_query_without_group_by_has_no_row_before_its_first_record() {
    let sql = "CREATE STREAM orders (id INT KEY, item STRING, amount INT);
               SELECT SUM(amount) AS total FROM orders EMIT CHANGES LIMIT 3;";
    let sandbox = sandbox(sql, &[("orders.csv", ORDERS)]);
    let table = sandbox.run("run app.sql --input orders.csv --emit every-change").success();
    assert_eq!(table.lines().skip(2).map(str::trim).collect::<Vec<_>>(), ["4", "5", "7"]);
}
