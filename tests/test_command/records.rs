//! Tests that are statements, an input file and an output file.

use crate::harness::{Sandbox, assert_recorded, repository};

const STATEMENTS: &str = "
CREATE STREAM sales (shop STRING KEY, price DECIMAL(22, 2), tags ARRAY<STRING>)
  WITH (KAFKA_TOPIC = 'sales', VALUE_FORMAT = 'JSON');
CREATE STREAM unchecked AS SELECT * FROM sales;
CREATE TABLE totals AS
  SELECT shop, SUM(price) AS total, COUNT(*) / 4e0 AS part, LATEST_BY_OFFSET(tags) AS tags
  FROM sales WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY shop;
";

const INPUT: &str = r#"{"inputs": [
  {"topic": "sales", "key": "a", "timestamp": 5,
   "value": {"price": 12345678901234567890.25, "tags": ["x", "y"]}},
  {"topic": "sales", "key": null, "timestamp": 6, "value": {"price": 1}},
  {"topic": "sales", "key": "b", "timestamp": 1500, "value": {"price": 2}}
]}"#;

const FIRST: &str = r#"
  {"topic": "TOTALS", "key": "a", "timestamp": 5,
   "window": {"start": 0, "end": 1000, "type": "TIME"},
   "value": {"TOTAL": 12345678901234567890.25, "PART": 2.5e-1, "TAGS": ["x", "y"]}}"#;

const SECOND: &str = r#",
  {"topic": "TOTALS", "key": "b", "window": {"start": 1000, "end": 2000, "type": "time"},
   "value": {"tags": null, "total": "2.00", "part": 0.25}}"#;

fn output() -> String {
    format!("{{\"outputs\": [{FIRST}{SECOND}\n]}}")
}

fn case() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("case/statements.sql", STATEMENTS);
    sandbox.write("case/input.json", INPUT);
    sandbox.write("case/output.json", output());
    sandbox
}

#[test]
fn the_files_are_found_or_named_as_for_ksql_test_runner() {
    let sandbox = case();
    sandbox.run("compile case/statements.sql --out plans").success();
    for arguments in [
        "",
        "-s case/statements.sql -i case/input.json -o case/output.json",
        "--sql-file plans --input-file case/input.json --output-file case/output.json",
    ] {
        let printed = sandbox.run(&format!("test {arguments}")).success();
        assert_eq!(printed, "ok   case/output.json\n1 passed, 0 failed\n");
    }
    sandbox.run("test -s case/statements.sql").failure(2);
    assert!(sandbox.run("test -e jars --message-format json").failure(1).contains("unsupported"));
}

#[test]
fn inserted_rows_need_no_input_file() {
    let sandbox = Sandbox::new();
    let sql =
        "CREATE STREAM s (n INT); CREATE STREAM t AS SELECT * FROM s; INSERT INTO s VALUES (1);";
    sandbox.write("statements.sql", sql);
    sandbox.write("output.json", r#"{"outputs": [{"topic": "T", "value": {"N": 1}}]}"#);
    sandbox.run("test -s statements.sql -o output.json").success();
    sandbox.write("output.json", r#"{"outputs": []}"#);
    assert!(sandbox.run("test").failure(1).contains("no record is expected"));
}

#[test]
fn each_difference_fails_at_its_place() {
    let twice = SECOND.repeat(2);
    let edits = [
        ("output", "890.25", "890.26"),
        ("output", "\"y\"", "\"z\""),
        ("output", "\"key\": \"b\"", "\"key\": \"B\""),
        ("output", "\"timestamp\": 5", "\"timestamp\": 6"),
        ("output", "\"end\": 2000", "\"end\": 3000"),
        ("output", "\"tags\": null, ", ""),
        ("output", "\"part\"", "\"share\""),
        ("output", SECOND, ""),
        ("output", SECOND, &twice),
        ("output", "\"TOTALS\"", "\"totals\""),
        ("output", "\"outputs\"", "\"output\""),
        ("output", "\n]}", ""),
        ("input", "\"sales\", \"key\": null", "\"SALES\", \"key\": null"),
        ("input", "1500", "\"later\""),
    ];
    let mut report = String::new();
    for (file, old, new) in edits {
        let (sandbox, file) = (case(), format!("case/{file}.json"));
        sandbox.write(&file, sandbox.read(&file).replacen(old, new, 1));
        report += &sandbox.run("test").failure(1);
    }
    assert_recorded(&repository("tests/test_command/records.txt"), &report);
}
