//! Requests: the sandbox, the validator, the rules of DROP and TERMINATE, and plan directories.

use millrace_compiler::{Options, SqlFile, compile};
use millrace_plans::Application;

use super::*;
use crate::FileEnvironment;

#[test]
fn a_request_that_fails_in_the_sandbox_changes_nothing() {
    let fixture = Fixture::new(&[CLICKS]);
    let sql = format!(
        "{TOTALS} INSERT INTO clicks VALUES ('a', 1); PAUSE CTAS_TOTALS;\nDROP STREAM nothing;"
    );
    let error = fixture.assert_refused(&sql, "line 2:13: stream or table `NOTHING` does not exist");
    assert_eq!(error.statement.as_deref(), Some("DROP STREAM nothing;"));
    assert!(fixture.engine.session().catalog().source("TOTALS").is_none());
    assert!(fixture.ids().is_empty() && fixture.topic("CLICKS").is_empty());
    assert!(fixture.engine.topics().iter().all(|topic| topic.name != "TOTALS"));
    assert_eq!(fixture.engine.commands().len(), 1);
}

#[test]
fn each_statement_has_its_outcome_and_sees_those_before_it() {
    let fixture = Fixture::new(&[]);
    let again = "CREATE STREAM IF NOT EXISTS clicks (n INT);";
    let executed =
        fixture.run(&format!("{CLICKS} SHOW STREAMS; {again} EXPLAIN {TOTALS} {TOTALS}"));
    let outcomes: Vec<_> = executed.into_iter().map(|executed| executed.outcome).collect();
    let [
        Outcome::Status(stream),
        Outcome::Ask(_, session),
        Outcome::Unchanged(_),
        Outcome::Explained { query, .. },
        Outcome::Status(table),
    ] = &outcomes[..]
    else {
        panic!("{outcomes:?}")
    };
    assert_eq!((stream.id.as_str(), stream.sequence), ("stream/`CLICKS`/create", 0));
    assert_eq!((table.query_id.as_ref(), table.sequence), (Some(&query.id), 1));
    assert_eq!(session.plans().count(), 1);
    assert_eq!(fixture.engine.wait_for_command(1, Duration::ZERO), Ok(()));
    let error = fixture.engine.wait_for_command(2, Duration::ZERO).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Timeout);
    assert_eq!(fixture.assert_refused("SELECT * FROM totals;", "query").kind, ErrorKind::IsQuery);
}

#[test]
fn the_validator_refuses_queries_beyond_the_limits() {
    let fixture = Fixture::with(&[CLICKS, TOTALS], |config| {
        (config.limits.persistent_queries, config.limits.dedicated_runtimes) = (2, 0);
        config.limits.open_queries = 1;
    });
    let copy = |name| format!("CREATE STREAM {name} AS SELECT * FROM clicks;");
    let dedicated = "SET 'ksql.runtime.feature.shared.enabled' = 'false';";
    fixture.assert_refused(&format!("{dedicated} {}", copy("a")), "1 dedicated runtimes");
    fixture.assert_refused(&(copy("a") + &copy("b")), "3 persistent queries, and the limit is 2");
    fixture.assert_refused("CREATE STREAM s (n INT) WITH (partitions = 2000000000);", "partitions");
    fixture.run(&format!("TERMINATE CTAS_TOTALS; {} {}", copy("a"), copy("b")));

    let push = Request::new("SELECT * FROM clicks EMIT CHANGES;");
    let first = fixture.engine.query(&push).unwrap();
    assert_eq!(fixture.engine.query(&push).err().unwrap().kind, ErrorKind::TooManyQueries);
    drop(first);
    assert!(fixture.engine.query(&push).is_ok());
}

#[test]
fn drop_and_terminate_keep_their_rules() {
    let fixture = Fixture::new(&[
        CLICKS,
        "CREATE STREAM copy AS SELECT * FROM clicks;
         INSERT INTO copy WITH (query_id = 'again') SELECT * FROM clicks;
         CREATE SOURCE TABLE kept (id INT PRIMARY KEY, n INT);",
    ]);
    let ids = |queries: Vec<QueryDescription>| Vec::from_iter(queries.into_iter().map(|q| q.id));
    assert_eq!(ids(fixture.engine.writers_of("COPY")), ["AGAIN", "CSAS_COPY"]);
    assert_eq!(ids(fixture.engine.readers_of("CLICKS")), ["AGAIN", "CSAS_COPY"]);
    fixture.assert_refused("DROP STREAM clicks;", "the query CSAS_COPY reads it");
    fixture.assert_refused("DROP STREAM copy;", "the query AGAIN writes to it");
    fixture.assert_refused("TERMINATE CST_KEPT;", "goes when that is dropped");
    fixture.assert_refused("TERMINATE again; TERMINATE again;", "there is no such query");

    fixture.click([("a", 1)]);
    fixture.run("TERMINATE again;");
    fixture.click([("b", 2)]);
    assert_eq!(fixture.pull("SELECT * FROM copy;"), ["a 1", "a 1", "b 2"]);
    let mut push = fixture.start("SELECT * FROM copy EMIT CHANGES;", &[]);
    fixture.run("DROP STREAM copy DELETE TOPIC; DROP TABLE kept;");
    assert!(
        matches!(next(&mut push), Err(End::Failed(error)) if error.message.contains("dropped"))
    );
    assert!(fixture.ids().is_empty());

    fixture.run("CREATE STREAM copy AS SELECT * FROM clicks; TERMINATE ALL; DROP STREAM clicks;");
    assert!(fixture.pull("SELECT * FROM copy;").is_empty());
}

#[test]
fn sql_reaches_no_file_and_no_topic_name_becomes_a_path() {
    let fixture = Fixture::with(&[], |config| {
        config.topics = millrace_connectors::Topics::parse(r#"[{"name": "../../out"}]"#).unwrap();
    });
    let script = fixture.directory.path().join("script.sql");
    std::fs::write(&script, CLICKS).unwrap();
    fixture.assert_refused(&format!("RUN SCRIPT '{}';", script.display()), "reads no files");
    fixture.assert_refused("CREATE STREAM s (n INT) WITH (kafka_topic = '../s');", "cannot name");
    fixture.engine.append("../../out", vec![Default::default()]).unwrap();
    assert_eq!(fixture.files("topics"), [fixture.config.data_dir.join("topics/1")]);
    assert_eq!(fixture.directory.path().read_dir().unwrap().count(), 2);
}

#[test]
fn records_get_kafkas_partitions_and_a_bad_line_refuses_them_all() {
    let fixture = Fixture::new(&["CREATE STREAM s (k STRING KEY, n INT) WITH (partitions = 4);"]);
    let append = |lines: &str| fixture.engine.append_envelopes("S", lines.as_bytes());
    let line = r#"{"key": "foobar", "value": {"n": 1}, "timestamp": 5}"#;
    assert!(append(&format!("{line}\n[]")).unwrap_err().message.starts_with("line 2:"));
    assert!(append(r#"{"timestamp": -1}"#).unwrap_err().message.contains("negative"));
    assert_eq!(append(&format!("{line}\n\n{line}\n")), Ok(2));
    let partition = millrace_connectors::partition_of(b"foobar", 4);
    let expected = [0, 1].map(|offset| format!("{partition} {offset} 5"));
    assert_eq!(fixture.pull("SELECT ROWPARTITION, ROWOFFSET, ROWTIME FROM s;"), expected);
    assert_eq!(fixture.engine.append("T", Vec::new()).unwrap_err().kind, ErrorKind::NotFound);
}

#[test]
fn columns_are_inferred_from_the_schema_of_a_stream_that_has_no_records_yet() {
    let fixture = Fixture::new(&["CREATE STREAM a (x INT) WITH (value_format = 'AVRO');"]);
    fixture.run("CREATE STREAM b WITH (kafka_topic = 'A', value_format = 'AVRO');");
    fixture.run("INSERT INTO a VALUES (1);");
    assert_eq!(fixture.pull("SELECT x FROM b;"), ["1"]);
}

fn plans(sql: &str) -> Option<Application> {
    let files = [SqlFile { name: "app.sql".to_owned(), text: sql.to_owned() }];
    let compiled = compile(&files, &Options::default(), &FileEnvironment::new(&Default::default()));
    assert!(!compiled.has_errors(), "{:?}", compiled.diagnostics);
    Some(compiled.application)
}

#[test]
fn a_plan_directory_is_deployed_once_answers_queries_and_refuses_ddl() {
    let first = format!("{CLICKS} {TOTALS} INSERT INTO clicks VALUES ('a', 1);");
    let mut fixture = Fixture::with(&[], |config| config.plans = plans(&first));
    assert_eq!(fixture.assert_refused("DROP TABLE totals;", "plan").kind, ErrorKind::ReadOnly);
    assert_eq!(fixture.assert_refused("TERMINATE ALL;", "plan").kind, ErrorKind::ReadOnly);
    fixture.run("INSERT INTO clicks VALUES ('a', 2);");

    fixture.config.plans = plans(&format!("{first} CREATE STREAM copy AS SELECT * FROM clicks;"));
    fixture.restart();
    assert_eq!(fixture.pull("SELECT * FROM totals;"), ["a 3"]);
    assert_eq!(fixture.pull("SELECT * FROM copy;"), ["a 1", "a 2"]);

    fixture.engine.close().unwrap();
    fixture.config.plans = plans(&first.replace("SUM", "MAX"));
    fixture.config.consent.allow_breaking = true;
    assert!(fixture.open().err().unwrap().message.contains("needs --rebuild CTAS_TOTALS"));
    fixture.config.plans = plans(&first);
    fixture.restart();
    assert_eq!(fixture.ids(), ["CTAS_TOTALS"]);
}
