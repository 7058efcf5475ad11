//! ASSERT scripts.

use super::{APPLICATION, project};
use crate::harness::{Sandbox, assert_recorded, repository};

/// `test` with the right side of each `«right|wrong»`, but for the wrong side of one.
fn variant(test: &str, wrong: Option<usize>) -> String {
    let mut parts = test.split('«');
    let start = parts.next().unwrap().to_owned();
    parts.enumerate().fold(start, |text, (index, part)| {
        let (choices, rest) = part.split_once('»').unwrap();
        let choices = choices.split_once('|').unwrap();
        text + if wrong == Some(index) { choices.1 } else { choices.0 } + rest
    })
}

#[test]
fn right_expectations_pass_and_each_wrong_one_fails() {
    let tests: Vec<_> = include_str!("passing.sql").split("\n\n--@test").skip(1).collect();
    let (mut right, mut wrong) = (Vec::new(), Vec::new());
    for test in tests.iter().map(|test| format!("\n--@test{test}")) {
        right.push(variant(&test, None));
        wrong.extend((0..test.matches('«').count()).map(|index| variant(&test, Some(index))));
    }
    assert!(!right.is_empty() && wrong.len() > right.len());
    let sandbox = Sandbox::new();
    sandbox.write("right.sql", right.concat());
    sandbox.write("wrong.sql", wrong.concat());
    let passed = sandbox.run("test right.sql").success();
    assert!(passed.ends_with(&format!("\n{} passed, 0 failed\n", right.len())), "{passed}");
    let failed = sandbox.run("test wrong.sql --message-format json");
    let summary = format!("\n0 passed, {} failed\n", wrong.len());
    assert!(failed.stdout.ends_with(&summary), "{}", failed.stdout);
    assert!(!failed.failure(1).contains(r#""code":"syntax""#));
}

#[test]
fn a_failure_says_where_and_why() {
    let sandbox = Sandbox::new();
    sandbox.write("failing.sql", include_str!("failing.sql"));
    sandbox.write("loop.sql", "RUN SCRIPT 'loop.sql';");
    let outcome = sandbox.run("test");
    let report = outcome.stdout.clone() + "\n" + &outcome.failure(1);
    assert_recorded(&repository("tests/test_command/failing.txt"), &report);
}

#[test]
fn a_plan_directory_is_deployed_and_then_upgraded() {
    let sandbox = project();
    sandbox.run("compile app.sql --out old").success();
    sandbox.write("app.sql", APPLICATION.replace("amount > 0", "amount <> 0"));
    sandbox.run("compile app.sql --out new").success();
    std::fs::remove_file(sandbox.path("app.sql")).unwrap();
    let test = "
        RUN SCRIPT '../old';
        INSERT INTO sales VALUES ('a', 5), ('a', -1);
        ASSERT VALUES totals VALUES ('a', 5);
        RUN SCRIPT '../new';
        CREATE STREAM refunds AS SELECT * FROM sales WHERE amount < 0;
        INSERT INTO sales VALUES ('a', -2);
        ASSERT VALUES totals VALUES ('a', 3);
        ASSERT VALUES refunds VALUES ('a', -2);";
    sandbox.write("tests/upgrade.sql", test);
    sandbox.run("test tests/upgrade.sql").success();
}

#[test]
fn options_apply_to_each_test_and_to_the_application() {
    let sandbox = Sandbox::new();
    let application = "
        CREATE STREAM s WITH (KAFKA_TOPIC = '${topic}');
        SELECT * FROM s EMIT CHANGES;";
    sandbox.write("app.sql", application);
    sandbox.write("test.sql", "RUN SCRIPT 'app.sql'; ASSERT STREAM s (n BIGINT);");
    let schema = r#"{"type": "record", "name": "R", "fields": [{"name": "n", "type": "long"}]}"#;
    let topics = format!(r#"[{{"name": "in", "valueFormat": "AVRO", "valueSchema": {schema}}}]"#);
    sandbox.write("topics.json", topics);
    let format = "ksql.persistence.default.format.value=AVRO";
    sandbox.run(&format!("test --topics topics.json --define topic=in --set {format}")).success();
}
