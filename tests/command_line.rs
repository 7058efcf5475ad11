//! What all commands share: options, exit statuses and the form of messages.

use serde_json::{Value, json};

use crate::harness::{Outcome, Sandbox};
use crate::plan_directories::{APPLICATION, compiled};

#[test]
fn a_wrong_command_line_exits_2() {
    let sandbox = compiled(APPLICATION);
    for arguments in [
        "",
        "compile app.sql",
        "compile plans --out again",
        "explain app.sql --set no-value",
        "explain plans app.sql",
        "describe plans --define a=1",
    ] {
        assert!(!sandbox.run(arguments).failure(2).is_empty(), "{arguments}");
    }
}

#[test]
fn a_missing_file_gets_one_line() {
    let sandbox = compiled(APPLICATION);
    for arguments in ["explain absent.sql", "describe app.sql --topics absent.json"] {
        let error = sandbox.run(arguments).failure(1);
        assert!(
            error.starts_with("error: cannot read absent.") && error.lines().count() == 1,
            "{error}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = compiled(APPLICATION);
    for arguments in ["explain plans", "describe plans", "completions bash", "run plans --output -"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome = Outcome::of(sandbox.command(arguments).stdout(writer));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""), "{arguments}");
    }
}

#[test]
fn a_json_diagnostic_counts_characters_in_its_own_file() {
    let sandbox = Sandbox::new();
    sandbox.write("sources.sql", "CREATE STREAM s (n INT);");
    sandbox.write("app.sql", "\u{feff}\r\nCREATE STREAM t AS SELECT 'é', m FROM s;");
    let error =
        sandbox.run("compile sources.sql app.sql --out plans --message-format json").failure(1);
    let error: Value = serde_json::from_str(&error).unwrap();
    let place = ["severity", "file", "statement", "line", "column"].map(|field| &error[field]);
    assert_eq!(json!(place), json!(["error", "app.sql", 2, 2, 32]));
}

#[test]
fn plans_remember_what_the_command_line_gave() {
    let sandbox = Sandbox::new();
    sandbox.write("scripts/sources.sql", "CREATE STREAM s (id INT KEY, n INT) WITH (KAFKA_TOPIC = '${topic}', VALUE_FORMAT = 'AVRO');");
    sandbox
        .write("scripts/app.sql", "RUN SCRIPT 'sources.sql'; CREATE STREAM t AS SELECT * FROM s;");
    sandbox.write("topics.json", r#"[{"name": "numbers", "partitions": 6, "replicas": 1}]"#);
    let options =
        "--define topic=numbers --set ksql.output.topic.name.prefix=test_ --topics topics.json";
    sandbox.run(&format!("compile scripts/app.sql --out plans {options}")).success();

    let catalog: Value =
        serde_json::from_str(&sandbox.run("describe plans --json").success()).unwrap();
    let sink = &catalog["sources"][1];
    let facts = ["name", "type", "schema", "topic", "partitions"].map(|field| &sink[field]);
    assert_eq!(json!(facts), json!(["T", "STREAM", "`ID` INTEGER KEY, `N` INTEGER", "test_T", 6]));
    assert_eq!(sink["valueSchema"]["fields"][0]["name"], "N");
}
