//! Each limit of docs/limits.md gives a clear refusal, within a cap on memory and on CPU time.
//!
//! The system ends a process that passes a cap, which fails the test. CPU time, unlike the clock,
//! does not depend on what else the machine is doing.

use std::fs::File;
use std::process::{Command, Stdio};

use crate::harness::{Outcome, Sandbox};

/// It counts what is reserved too, such as the stacks of threads.
const MEMORY_KIB: u64 = 4 << 20;

/// Generous, since the tests run a build that is not optimised.
const CPU_SECONDS: u64 = 60;

/// Like [`Sandbox::command`], under the caps.
fn capped(sandbox: &Sandbox, arguments: &str) -> Command {
    let script =
        format!("ulimit -c 0 && ulimit -d {MEMORY_KIB} && ulimit -t {CPU_SECONDS} && exec \"$@\"");
    let mut command = Command::new("sh");
    command.args(["-c", &script, "sh", env!("CARGO_BIN_EXE_millrace")]);
    command.args(arguments.split_whitespace()).current_dir(sandbox.path("")).stdin(Stdio::null());
    command
}

#[track_caller]
fn assert_says(sandbox: &Sandbox, arguments: &str, status: i32, cause: &str) -> Outcome {
    let outcome = Outcome::of(&mut capped(sandbox, arguments));
    let said = &outcome.stderr[..outcome.stderr.floor_char_boundary(3000)];
    assert!(outcome.status == status && outcome.stderr.contains(cause), "no {cause:?} in {said}");
    assert!(outcome.stderr.len() < 100_000, "the refusal is long: {said}");
    outcome
}

const STREAM: &str = "CREATE STREAM s (n INT, t STRING, a ARRAY<INT>);";

#[track_caller]
fn assert_not_compiled(sql: &str, cause: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", format!("{STREAM}\n{sql}"));
    assert_says(&sandbox, "compile app.sql --out plans", 1, cause);
}

fn select(items: &str) -> String {
    format!("CREATE STREAM o AS SELECT {items} FROM s;")
}

/// Runs `sql` over `rows`, and gives what it writes.
#[track_caller]
fn assert_run_says(sql: &str, rows: impl AsRef<[u8]>, status: i32, cause: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", format!("{STREAM}\n{sql}"));
    sandbox.write("rows", rows);
    assert_says(&sandbox, "run app.sql -i s=rows -o out --workers 1", status, cause);
    sandbox.files("out").into_values().collect()
}

/// `expression` fails for a large `n`, and the next record is none the worse for it.
#[track_caller]
fn assert_fails_its_row(expression: &str, n: i32, cause: &str) {
    let rows = format!("{{\"n\":{n}}}\n{{\"n\":1}}\n");
    let written = assert_run_says(&select(&format!("{expression} AS v")), rows, 0, cause);
    let nulls: Vec<_> = written.lines().map(|line| line == r#"{"V":null}"#).collect();
    assert_eq!(nulls, [true, false], "{expression}");
}

/// `items` are too much for a batch of `count` records with this `n`.
#[track_caller]
fn assert_fails_the_batch(items: &str, n: i32, count: usize, cause: &str) {
    assert_run_says(&select(items), format!("{{\"n\":{n}}}\n").repeat(count), 0, cause);
}

const TOO_LARGE: &str = "too large";
const TOO_MUCH_WORK: &str = "too much work";

#[test]
fn the_size_of_a_file_that_is_read_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", STREAM);
    File::create(sandbox.path("large")).unwrap().set_len(8 << 30).unwrap();
    for arguments in ["explain large", "explain app.sql --topics large"] {
        assert_says(&sandbox, arguments, 1, "over the limit of 256 MiB");
    }
    assert_not_compiled(&" ".repeat(17 << 20), "over the limit of 16 MiB");
}

#[test]
fn the_length_of_a_statement() {
    let text = "x".repeat(1 << 20);
    assert_not_compiled(
        &select(&format!("'{}'", text.repeat(5))),
        "longer than the limit of 4 MiB",
    );
    let copies = select(&["'${x}'"; 10_000].join(", "));
    assert_not_compiled(
        &format!("DEFINE x = '{text}';\n{copies}"),
        "longer than the limit of 4 MiB",
    );
    let doubling = "DEFINE x = '${x}${x}';\n".repeat(64);
    assert_not_compiled(&format!("DEFINE x = 'x';\n{doubling}"), "more than a megabyte");
}

#[test]
fn a_script_may_be_longer_than_a_statement() {
    let sandbox = Sandbox::new();
    let insert = format!("INSERT INTO s (t) VALUES ('{}');\n", "é;".repeat(500_000));
    sandbox.write("app.sql", format!("{STREAM}{}{}", select("LEN(t) AS v"), insert.repeat(3)));
    assert_says(&sandbox, "run app.sql -o out", 0, "3 in, 3 out");
    assert_eq!(sandbox.read("out/o.jsonl"), "{\"V\":1000000}\n".repeat(3));
}

#[test]
fn the_nesting_of_a_statement() {
    let nested =
        |open: &str, core: &str, close: &str| open.repeat(20_000) + core + &close.repeat(20_000);
    for sql in [
        select(&nested("(", "n", ")")),
        select(&nested("", "n", " + n")),
        select(&nested("NOT ", "TRUE", "")),
        format!("SELECT * FROM {};", nested("(SELECT * FROM ", "s", ")")),
    ] {
        assert_not_compiled(&sql, "more than 400 levels");
    }
    let deep = format!("{}INT{}", "ARRAY<".repeat(65), ">".repeat(65));
    assert_not_compiled(&format!("CREATE STREAM d (v {deep});"), "more than 64 deep");
}

#[test]
fn the_depth_of_an_expression_that_is_written_out() {
    let function = format!("CREATE FUNCTION more(x INT) RETURNS INT AS x{};", " + 1".repeat(300));
    assert_not_compiled(&format!("{function}{}", select("more(more(n))")), "more than 500 deep");
}

#[test]
fn definitions_that_double_at_each_step() {
    let steps = |first: &str, step: fn(usize, usize) -> String| {
        first.to_owned() + &(1..40).map(|n| step(n, n - 1)).collect::<String>()
    };
    let types = steps("CREATE TYPE t0 AS INT;", |n, m| {
        format!("CREATE TYPE t{n} AS STRUCT<a t{m}, b t{m}>;\n")
    });
    assert_not_compiled(&types, "more than 100000 parts");
    let calls = format!("{}n{}", "twice(".repeat(40), ")".repeat(40));
    let function = "CREATE FUNCTION twice(x INT) RETURNS INT AS x + x;";
    assert_not_compiled(&format!("{function}{}", select(&calls)), "more than 50000 parts");
}

#[test]
fn the_operations_of_a_query() {
    let union = vec!["SELECT n FROM s"; 50].join(" UNION ALL ");
    let unions = vec![format!("({union})"); 50].join(" UNION ALL ");
    assert_not_compiled(&format!("CREATE STREAM o AS {unions};"), "more than 2000 operations");
}

#[test]
fn the_number_of_errors_and_of_scripts() {
    assert_not_compiled(&"1;2;3\n".repeat(50_000), "100 statements are refused");
    let sandbox = Sandbox::new();
    for level in 0..12 {
        sandbox.write(&level.to_string(), format!("RUN SCRIPT '{}';\n", level + 1).repeat(10));
    }
    sandbox.write("12", "");
    assert_says(&sandbox, "explain 0", 1, "more than 1000 times");
    for level in 0..20 {
        sandbox.write(&level.to_string(), format!("RUN SCRIPT '{}';", level + 1));
    }
    assert_says(&sandbox, "explain 0", 1, "more than 16 deep");
}

#[test]
fn the_size_of_a_record() {
    let long = "x".repeat(65 << 20);
    for start in ["{\"t\":\"", "n,t\n1,\""] {
        assert_run_says(&select("n"), format!("{start}{long}"), 1, "over the limit of 64 MiB");
    }
    let commas = format!("n,t\n{}1\n", ",".repeat(1 << 20));
    assert_run_says(&select("n"), commas, 0, "more than 100000 fields");
}

#[test]
fn the_nesting_of_a_record_and_the_length_of_a_number() {
    for (value, cause) in
        [("[".repeat(1 << 20), "recursion limit"), ("9".repeat(1 << 20), "number out of range")]
    {
        let written =
            assert_run_says(&select("t"), format!("{{\"t\":{value}}}\n{{\"t\":1}}"), 0, cause);
        assert_eq!(written, "{\"T\":\"1\"}\n");
    }
    assert_run_says(&select("n"), "{\"n\":1e999999999}", 0, "more than 20000 digits");
}

#[test]
fn the_windows_of_a_record() {
    let window = "WINDOW HOPPING (SIZE 365 DAYS, ADVANCE BY 1 MILLISECOND)";
    let sql = format!("CREATE TABLE o AS SELECT n, COUNT(*) FROM s {window} GROUP BY n;");
    assert_not_compiled(&sql, "more than 100000 windows");
}

#[test]
fn the_length_of_a_computed_value() {
    let copies = ["x"; 500].join(", ");
    for (expression, n) in [
        ("LPAD('a', n, 'b')", i32::MAX),
        ("REPEAT('abc', n)", i32::MAX),
        ("REPLACE(REPEAT('a', n), 'a', REPEAT('b', n))", 1_000_000),
        ("REGEXP_REPLACE(REPEAT('a', n), 'a', REPEAT('b', n))", 1_000_000),
        ("ARRAY_JOIN(GENERATE_SERIES(1, n), REPEAT('b', n))", 100_000),
        ("REDUCE(GENERATE_SERIES(1, n), 'a', (s, x) => s + s)", 100),
        (&format!("TRANSFORM(ARRAY[REPEAT('a', n)], x => CONCAT({copies}))[1]"), 30_000_000),
    ] {
        assert_fails_its_row(expression, n, "longer than 64 MiB");
    }
}

#[test]
fn the_length_of_a_series_and_of_a_cube() {
    assert_fails_its_row("GENERATE_SERIES(1, n)", i32::MAX, "more than 1000000 numbers");
    assert_fails_the_batch("CUBE_EXPLODE(GENERATE_SERIES(1, n)) AS v", 40, 1, "too many");
}

#[test]
fn the_digits_of_a_decimal() {
    assert_not_compiled(&select("CAST(n AS DECIMAL(10001, 0))"), "10000");
    assert_fails_its_row(
        "CAST('1e' + CAST(n AS STRING) AS DECIMAL(9, 2))",
        999_999_999,
        "does not fit",
    );
}

#[test]
fn the_steps_of_a_search() {
    assert_fails_its_row(
        r"REGEXP_LIKE(REPEAT('a', n), '^(a|aa)+\1(?=b)')",
        80,
        "backtracks too much",
    );
    assert_fails_the_batch(
        "REGEXP_REPLACE(REPEAT('a', n), '.*b|a', '') AS v",
        1_000_000,
        1,
        TOO_MUCH_WORK,
    );
    assert_fails_its_row(
        "REPEAT('a', n) LIKE '%' + REPEAT('_', n / 2) + 'b%'",
        1_000_000,
        TOO_MUCH_WORK,
    );
    assert_fails_its_row(
        "INSTR(REPEAT('a', n), REPEAT('a', n / 2), 1, n)",
        10_000_000,
        TOO_MUCH_WORK,
    );
}

#[test]
fn the_size_of_a_column() {
    assert_fails_the_batch("REPEAT('a', n) IS NULL AS v", 60_000_000, 20, TOO_LARGE);
    let doubled = (0..12).fold("ARRAY[REPEAT('a', n)]".to_owned(), |inner, _| {
        format!("TRANSFORM({inner}, x => ARRAY[x, x, x, x])")
    });
    assert_fails_the_batch(&format!("{doubled} AS v"), 1_000_000, 1, TOO_LARGE);
}

#[test]
fn the_work_of_a_batch() {
    let replaced = "LEN(REPLACE(REPEAT('a', 100), 'a', REPEAT('b', n))) AS v";
    assert_fails_the_batch(replaced, 1_000_000, 50_000, "failed-expression");
    let copies =
        "TRANSFORM(ARRAY[REPEAT('a', n)], x => TRANSFORM(GENERATE_SERIES(1, n), y => x)) AS v";
    assert_fails_the_batch(copies, 1_000_000, 1, TOO_LARGE);
    let growing = "REDUCE(GENERATE_SERIES(1, n), '', (s, x) => s + REPEAT('a', 60)) AS v";
    assert_fails_the_batch(growing, 1_000_000, 1, TOO_MUCH_WORK);
    let columns = (0..1000).map(|index| format!("REPEAT('a', n + {index}) IS NULL AS v{index}"));
    assert_fails_the_batch(&columns.collect::<Vec<_>>().join(", "), 60_000_000, 1, TOO_MUCH_WORK);
}

#[test]
fn the_rows_that_one_array_explodes_into() {
    let row = format!("{{\"a\":[{}1]}}", "1,".repeat(59_999));
    assert_run_says(&select("EXPLODE(a) AS v"), &row, 0, "1 in, 60,000 out");
    assert_run_says(&select("a, EXPLODE(a) AS v"), &row, 1, TOO_LARGE);
}

#[test]
fn the_rows_of_a_union_that_doubles_at_each_step() {
    let step = |n| format!(", u{} AS (SELECT n FROM u{n} UNION ALL SELECT n FROM u{n})", n + 1);
    let steps: String = (0..40).map(step).collect();
    let sql = format!("CREATE STREAM o AS WITH u0 AS (SELECT n FROM s){steps} SELECT n FROM u40;");
    assert_run_says(&sql, "{\"n\":1}", 1, "more than 67108864 rows");
}

#[cfg(feature = "server")]
#[test]
fn the_size_of_a_request() {
    use std::io::{self, BufRead, BufReader, Write};
    use std::net::TcpStream;

    let sandbox = Sandbox::new();
    let mut command = capped(&sandbox, "serve --listen 127.0.0.1:0 --data-dir data");
    let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let banner = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let address = banner.rsplit_once("://").unwrap().1;
    let status_of = |header: &str, body: &str| -> io::Result<String> {
        let mut socket = TcpStream::connect(address)?;
        write!(socket, "POST /ksql HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n{body}")?;
        BufReader::new(socket).lines().next().unwrap_or(Ok(String::new()))
    };
    // The chunk claims a terabyte, and is sent up to the first byte that is too many.
    let chunk = format!("10000000000\r\n{}", " ".repeat((16 << 20) + 1));
    let statuses = [
        status_of("Content-Length: 1099511627776", ""),
        status_of("Transfer-Encoding: chunked", &chunk),
    ];
    server.kill().and_then(|()| server.wait()).unwrap();
    for status in statuses.map(Result::unwrap) {
        assert!(status.starts_with("HTTP/1.1 413"), "{status}");
    }
}
