//! What docs/testing-sql.md promises of `millrace test`.

mod records;
mod scripts;

use crate::harness::{Outcome, Sandbox};

const APPLICATION: &str = "
CREATE STREAM sales (shop STRING KEY, amount INT);
CREATE TABLE totals AS SELECT shop, SUM(amount) AS total FROM sales WHERE amount > 0 GROUP BY shop;
";

const TESTS: &str = "RUN SCRIPT '../app.sql';
--@test: adds up
INSERT INTO sales VALUES ('a', 2);
ASSERT VALUES totals VALUES ('a', 2);
--@test: <b>&\"\u{1}wrong
INSERT INTO sales VALUES ('<a>', 2);
ASSERT VALUES totals VALUES ('&', 2);
";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", APPLICATION);
    sandbox.write("tests/sales.sql", TESTS);
    sandbox
}

#[test]
fn tests_are_found_in_folders_in_the_order_of_their_names() {
    let sandbox = project();
    sandbox.write(
        "tests/deep/whole.SQL",
        "RUN SCRIPT '../../app.sql'; ASSERT TABLE totals (shop STRING PRIMARY KEY, total INT)",
    );
    sandbox.write("tests/latin1.sql", b"-- caf\xe9\xe9\n\0");
    sandbox.write("deploy.sql", "ASSERT TOPIC 'sales';");
    sandbox.write(".hidden/broken.sql", "--@test: hidden\nnonsense;");
    let outcome = sandbox.run("test");
    let lines: Vec<_> = outcome.stdout.lines().collect();
    let expected = [
        "ok   tests/deep/whole.SQL",
        "FAIL tests/latin1.sql",
        "ok   tests/sales.sql: adds up",
        "FAIL tests/sales.sql: <b>&\"\\u{1}wrong",
        "2 passed, 2 failed",
    ];
    assert_eq!((outcome.status, &lines[..]), (1, &expected[..]));
}

#[test]
fn a_filter_picks_by_name_or_file() {
    let sandbox = project();
    assert!(sandbox.run("test --filter ADDS").success().ends_with("\n1 passed, 0 failed\n"));
    assert!(sandbox.run("test --filter sales.sql").stdout.ends_with("\n1 passed, 1 failed\n"));
}

#[test]
fn finding_no_test_is_an_error() {
    let sandbox = project();
    sandbox.write("empty/notes.txt", "");
    for (arguments, cause) in [
        ("test empty", "there is no test in empty"),
        ("test tests app.sql", "there is no test in app.sql"),
        ("test absent", "cannot read absent"),
        ("test --filter nothing", "no test has 'nothing' in its name, of 2 found"),
    ] {
        let error = sandbox.run(arguments).failure(1);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_options_of_run_ksql_test_work_and_no_data_is_left() {
    let sandbox = project();
    for options in ["-td tests -tf scratch", "--test-directory tests --temp-folder scratch"] {
        sandbox.run(&format!("test {options} --filter adds")).success();
        // Only an empty folder can be removed.
        std::fs::remove_dir(sandbox.path("scratch")).unwrap();
    }
}

#[test]
fn junit_xml_keeps_text_as_text() {
    let sandbox = project();
    sandbox.run("test --junit reports/tests.xml").failure(1);
    let xml = sandbox.read("reports/tests.xml");
    for part in [
        r#"<testsuite name="tests/sales.sql" tests="2" failures="1" "#,
        r#"<testcase name="adds up" classname="tests/sales.sql" "#,
        r#"<testcase name="&lt;b&gt;&amp;&quot;\u{1}wrong" "#,
        r#"<failure type="assertion" message="record 1 of TOTALS: SHOP is '&lt;a&gt;', expected '&amp;'">tests/sales.sql:7:30: "#,
    ] {
        assert!(xml.contains(part), "{part} is not in {xml}");
    }
    sandbox.run("test --filter adds --junit reports/tests.xml").success();
    assert!(sandbox.run("test --junit tests/sales.sql").failure(1).contains("is not XML"));
    assert_eq!(sandbox.read("tests/sales.sql"), TESTS);
}

#[test]
fn a_closed_pipe_does_not_hide_a_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = project();
    assert_eq!(Outcome::of(sandbox.command("test").stdout(writer)).status, 1);
}
