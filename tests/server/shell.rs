//! `millrace shell` with its input from a pipe.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::{ORDERS, Server, eventually, signal};
use crate::harness::{Outcome, Sandbox, assert_recorded, repository};

fn shell(sandbox: &Sandbox, options: &str, input: &str) -> Outcome {
    sandbox.write("input", input);
    let input = File::open(sandbox.path("input")).unwrap();
    Outcome::of(sandbox.command(&format!("shell {options}")).stdin(input))
}

#[test]
fn an_embedded_engine_answers_in_tables() {
    let sandbox = Sandbox::new();
    sandbox.write("orders.sql", ORDERS);
    let input = "RUN SCRIPT 'orders.sql';
        DEFINE item = 'tea; 緑茶';
        INSERT INTO orders
          VALUES (1, '${item}'), (20, '\u{1b}[2J'), (3, NULL);
        SELECT id, item, CAST(id AS DECIMAL(22, 20)) AS `a, b`, STRUCT(x := id, y := 1) AS s FROM orders;
        SELECT * FROM counts WHERE item = '${item}';
        SHOW TABLES; SHOW QUERIES; DESCRIBE counts; DESCRIBE FUNCTION ucase; EXPLAIN ctas_counts";
    assert_recorded(&repository("tests/server/shell.txt"), &shell(&sandbox, "", input).success());
}

#[test]
fn the_first_error_ends_a_script_and_a_data_directory_keeps_what_came_before() {
    let sandbox = Sandbox::new();
    let script = format!("{ORDERS}\nSELECT nothing FROM counts;\nDROP TABLE counts;");
    assert!(shell(&sandbox, "--data-dir data", &script).failure(1).contains("NOTHING"));
    assert!(
        shell(&sandbox, "--data-dir data", "SHOW TABLES;\nexit\nnonsense;")
            .success()
            .contains("COUNTS")
    );
}

#[test]
fn ctrl_c_ends_the_query_and_not_the_shell() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let mut command = sandbox.command(&format!("shell http://127.0.0.1:{}", server.address.0));
    let mut shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(shell.stdout.take().unwrap()).lines();
    let mut wait_for = |word| assert!(output.any(|line| line.unwrap().contains(word)), "{word}");
    let mut input = shell.stdin.take().unwrap();

    writeln!(input, "SELECT item FROM orders EMIT CHANGES;").unwrap();
    eventually("the query has started", || server.open_queries() == 1);
    server.execute("INSERT INTO orders VALUES (1, 'tea');");
    wait_for("tea");
    signal(&shell, "INT");
    eventually("the query has ended", || server.open_queries() == 0);
    writeln!(input, "SHOW TABLES;").unwrap();
    drop(input);
    wait_for("COUNTS");
    assert!(shell.wait().unwrap().success());
}
