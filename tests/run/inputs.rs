//! How files are bound to sources, and the order in which their records are taken.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::{COPY, assert_mentions, fields, orders, sandbox};

const PRICED: &str = "
    CREATE STREAM sales (item STRING KEY, at BIGINT) WITH (TIMESTAMP = 'at');
    CREATE TABLE prices (item STRING PRIMARY KEY, price INT, at BIGINT) WITH (TIMESTAMP = 'at');
    CREATE STREAM priced AS
        SELECT s.item AS item, price FROM sales s LEFT JOIN prices p ON s.item = p.item;";

#[test]
fn files_are_merged_by_event_time_with_tables_first_on_ties() {
    // The last sale is late, and so is taken at the latest time that its file has reached.
    let sales = "item,at\na,5\na,10\na,25\na,12\n";
    let prices = "item,price,at\na,1,10\na,2,20\na,3,30\n";
    let sandbox = sandbox(PRICED, &[("sales.csv", sales), ("prices.csv", prices)]);
    for inputs in ["-i sales=sales.csv -i prices=prices.csv", "-i prices.csv -i sales.csv", "-i ."]
    {
        let printed = sandbox.run(&format!("run app.sql {inputs} --output -")).success();
        assert_eq!(fields(&printed, &["/value/PRICE"]), ["null", "1", "2", "2"]);
    }
}

#[test]
fn a_deletion_needs_no_event_time() {
    let prices = "{\"item\":\"a\",\"price\":1,\"at\":1}\n{\"item\":\"a\",\"_deleted\":true}\n";
    let sandbox = sandbox(PRICED, &[("sales.csv", "item,at\na,5\n"), ("prices.jsonl", prices)]);
    let printed = sandbox.run("run app.sql --input . --output - --on-error fail").success();
    assert_eq!(fields(&printed, &["/value/PRICE"]), ["null"]);
}

#[test]
fn inserted_rows_come_before_files_and_offsets_count_them_all() {
    let sql = "
        CREATE STREAM s (n INT) WITH (KAFKA_TOPIC = 'numbers', VALUE_FORMAT = 'JSON', PARTITIONS = 1);
        CREATE STREAM o AS SELECT n, ROWOFFSET AS place FROM s;
        INSERT INTO s (ROWTIME, n) VALUES (99, 7);";
    let sandbox = sandbox(sql, &[("a.csv", "n\n8\n"), ("b.csv", "n\n9\n")]);
    let printed = sandbox.run("run app.sql -i numbers=a.csv -i s=b.csv --output -").success();
    let rows = fields(&printed, &["/value/N", "/value/PLACE", "/timestamp"]);
    assert_eq!(rows, ["7 0 99", "8 1 0", "9 2 0"]);
}

#[test]
fn the_end_of_files_closes_windows_but_the_end_of_records_does_not() {
    let sql = "
        CREATE STREAM s (k STRING KEY, v INT);
        CREATE TABLE t AS
            SELECT k, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY k EMIT FINAL;";
    let envelope = r#"{"topic":"S","key":"a","value":{"v":1},"timestamp":0}"#;
    let sandbox = sandbox(sql, &[("s.csv", "k,v\na,1\n"), ("records", envelope)]);
    let printed = sandbox.run("run app.sql --input s.csv --output -").success();
    assert_eq!(fields(&printed, &["/key", "/value/N"]), ["a 1"]);
    assert_eq!(sandbox.run("run app.sql --records records --output -").success(), "");
}

#[test]
fn a_directory_leaves_unread_what_no_query_needs() {
    let sql = format!("{COPY} CREATE STREAM unused (n INT);");
    let files = [("in/Orders.jsonl", &*orders(2)), ("in/unused.csv", "PAR1"), ("in/notes.txt", "")];
    let outcome = sandbox(&sql, &files).run("run app.sql --input in --discard");
    assert_mentions(&outcome.stderr, &["2 in, 2 out, 0 rejected"]);
    assert_eq!(outcome.success(), "");
}

#[test]
fn a_wrong_input_gets_one_line() {
    let sandbox = sandbox(COPY, &[("data.txt", "")]);
    for (input, parts) in [
        ("orders=missing.jsonl", &["missing.jsonl", "no such file"][..]),
        ("nowhere", &["cannot read nowhere"]),
        ("odrers=data.txt", &["`odrers`", "`ORDERS`"]),
        ("data.txt", &["--input NAME=data.txt"]),
        ("orders=- --input orders=-", &["standard input can be read only once"]),
    ] {
        let error = sandbox.run(&format!("run app.sql --output out --input {input}")).failure(1);
        assert_eq!(error.lines().count(), 1, "{error}");
        assert_mentions(&error, parts);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn inputs_that_do_not_fit_the_application_get_a_warning() {
    let stray = r#"{"topic":"odrers","key":1,"value":{}}"#;
    let files =
        [("a.csv", "id,item,amuont\n1,a,2\n"), ("b.jsonl", "{\"id\":\"x\"}\n"), ("c", stray)];
    let sandbox = sandbox(COPY, &files);
    for (input, warning) in [
        ("", "no input is bound to `ORDERS`"),
        ("--input orders=a.csv", "no record of a.csv has column `AMOUNT`"),
        ("--input orders=b.jsonl", "every record of b.jsonl was rejected"),
        ("--input copy=a.csv", "no query reads `COPY`"),
        ("--records c", "topic `odrers`, which no source uses"),
    ] {
        assert_mentions(&sandbox.run(&format!("run app.sql {input}")).failure(0), &[warning]);
    }
}

#[test]
fn each_line_of_a_pipe_is_answered_before_the_next_comes() {
    let sandbox = sandbox(COPY, &[]);
    let mut command = sandbox.command("run app.sql --input orders=- --output - --workers 3");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    for (id, line) in orders(20).lines().enumerate() {
        writeln!(input, "{line}").unwrap();
        assert_eq!(fields(&output.next().unwrap().unwrap(), &["/key"]), [id.to_string()]);
    }
    drop(input);
    assert!(output.next().is_none());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_limit_ends_the_run_while_the_pipe_is_open() {
    let sandbox = sandbox("CREATE STREAM s (id INT); SELECT id FROM s EMIT CHANGES LIMIT 2;", &[]);
    let mut command = sandbox.command("run app.sql --input s=-");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(orders(5).as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8(output.stdout).unwrap(), " ID\n----\n  0\n  1\n");
}
