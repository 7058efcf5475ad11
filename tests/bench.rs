//! `millrace bench`. Nothing here depends on how fast the machine is.

use serde_json::{Value, json};

use crate::harness::Sandbox;

const SQL: &str = "
CREATE TABLE shops (id INT PRIMARY KEY, city STRING);
CREATE STREAM sales (shop INT, at BIGINT) WITH (TIMESTAMP = 'at');
CREATE STREAM placed AS SELECT shop, city FROM sales JOIN shops ON shop = id;
INSERT INTO shops VALUES (3, 'Lima');
";

/// Two CSV records, one inserted row, and 97 sales of which one is no JSON.
fn application() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", SQL);
    sandbox.write("data/shops.csv", "id,city\n1,Oslo\n2,\"Rio\nde Janeiro\"\n");
    let sales = (0..96).map(|at| format!("{}\n", json!({"shop": at % 4, "at": at})));
    sandbox.write("data/sales.jsonl", sales.collect::<String>() + "oops\n");
    sandbox
}

fn results(sandbox: &Sandbox, arguments: &str) -> Value {
    let printed = sandbox.run(&format!("bench {arguments} --runs 1 --json")).success();
    serde_json::from_str::<Value>(&printed).unwrap()["results"].take()
}

#[test]
fn an_application_is_measured_saved_and_compared() {
    let sandbox = application();
    let first = &results(&sandbox, "app.sql --input data --rate 5000 --save saved.json")[0];
    let counts = ["events", "records", "rejected", "rows"].map(|name| &first[name]);
    assert_eq!(counts, [100, 100, 1, 72]);
    let latency = &first["latency"];
    assert_eq!([&latency["rate"], &latency["records"]], [5000, 90]);
    let number = |value: &Value| value.as_f64().unwrap();
    assert!(0.0 < number(&latency["p50_ms"]));
    assert!(number(&latency["p50_ms"]) <= number(&latency["p99_ms"]));

    let again = "app.sql --input data --rate 1000 --duration 20ms --compare saved.json";
    let second = &results(&sandbox, again)[0];
    assert_eq!(second["latency"]["records"], 18);
    let ratio = number(&second["peak_bytes"]) / number(&first["peak_bytes"]);
    assert_eq!(second["ratios"]["peak_bytes"], ratio);
    assert_eq!(second["ratios"]["p50_ms"], Value::Null);

    let shown = sandbox.run(&format!("bench {again} --runs 1"));
    assert!(shown.stderr.contains("the saved run had --rate 5000"), "{}", shown.stderr);
    assert!(shown.stderr.contains("application rejects 1 records"), "{}", shown.stderr);
    let table = shown.success();
    assert!(table.contains("latency at 1,000 records a second"), "{table}");
    assert_eq!(table.matches("x)").count(), 3, "{table}");
}

#[test]
fn nexmark_gives_the_same_rows_on_data_that_it_kept() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run("bench nexmark --events 500 --generate data").success(), "");
    assert_eq!(sandbox.files("data").len(), 4);
    for data in ["--events 500", "--input data"] {
        let results = results(&sandbox, &format!("nexmark --queries q13,q0 --no-latency {data}"));
        let counts = |at: usize| ["name", "events", "records", "rows"].map(|it| &results[at][it]);
        let expected = json!([["q0", 500, 460, 460], ["q13", 500, 10_460, 460]]);
        assert_eq!(json!([counts(0), counts(1)]), expected);
    }
}

#[test]
fn what_cannot_be_measured_is_refused() {
    let sandbox = application();
    sandbox.write("empty.jsonl", "");
    sandbox.write("plain.sql", "CREATE STREAM s (n INT); CREATE STREAM t AS SELECT * FROM s;");
    for (arguments, status, message) in [
        ("app.sql", 2, "--input"),
        ("app.sql --input sales=-", 2, "must name files"),
        ("app.sql --input data --save app.sql", 1, "would be overwritten"),
        ("app.sql --input data --save absent/run.json", 1, "no such directory"),
        ("app.sql --input data --compare app.sql", 1, "is not a saved run"),
        ("plain.sql --input s=empty.jsonl", 1, "no input record"),
        ("nexmark --queries q24", 2, "q0 to q23"),
        ("nexmark --input data", 1, "person.jsonl"),
        ("nexmark --input data --seed 2", 2, "cannot be used with"),
        ("nexmark --generate more --json", 2, "cannot be used with"),
    ] {
        let error = sandbox.run(&format!("bench {arguments}")).failure(status);
        assert!(error.contains(message), "{arguments}: {error}");
    }
    assert_eq!(sandbox.read("app.sql"), SQL);
}
