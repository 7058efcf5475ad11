//! A query that reads another's sink sees what it would have read from the topic.

use std::num::NonZeroUsize;

use millrace_compiler::{Options, SqlFile, compile};
use millrace_connectors::Topics;
use millrace_engine::{FileEnvironment, Job, RunError, RunOptions, run_on_envelopes};
use serde_json::{Value, json};

use super::{assert_mentions, fields};

fn job(sql: &str) -> Result<Job, RunError> {
    let topics = Topics::default();
    let files = [SqlFile { name: "app.sql".to_owned(), text: sql.to_owned() }];
    let compiled = compile(&files, &Options::default(), &FileEnvironment::new(&topics));
    assert!(!compiled.has_errors(), "{:?}", compiled.diagnostics);
    Job::new(&compiled.application, &[], &topics)
}

/// The fields at `pointers` of the records that `sql` writes to topic `LAST`, given these values
/// on topic `S`. They must be the same on one worker and on three.
#[track_caller]
fn last(sql: &str, values: &[Value], pointers: &[&str]) -> Vec<String> {
    let envelope = |value| format!("{}\n", json!({"topic": "S", "key": null, "value": value}));
    let input: String = values.iter().map(envelope).collect();
    let job = job(sql).unwrap();
    let [alone, shared] = [(1, 100), (3, 1)].map(|(workers, batch_size)| {
        let [workers, batch_size] = [workers, batch_size].map(|n| NonZeroUsize::new(n).unwrap());
        let options = RunOptions { workers, batch_size, ..RunOptions::default() };
        run_on_envelopes(&job, &input, options).unwrap()
    });
    assert_eq!(alone, shared);
    let lines = alone.0.lines().filter(|line| fields(line, &["/topic"]) == ["LAST"]);
    lines.flat_map(|line| fields(line, pointers)).collect()
}

#[test]
fn a_reader_gets_what_the_format_makes_of_a_value() {
    for (format, expected) in [("JSON", " null"), ("DELIMITED", "null null"), ("PROTOBUF", " 0")] {
        let sql = format!(
            "CREATE STREAM s (t STRING, n INT);
            CREATE STREAM middle WITH (VALUE_FORMAT = '{format}') AS SELECT * FROM s;
            CREATE STREAM last WITH (VALUE_FORMAT = 'JSON') AS SELECT * FROM middle;"
        );
        assert_eq!(last(&sql, &[json!({"t": ""})], &["/value/T", "/value/N"]), [expected]);
    }
}

#[test]
fn another_source_on_the_topic_reads_it_by_its_own_columns_and_timestamp() {
    let sql = "
        CREATE STREAM s (n INT, at BIGINT);
        CREATE STREAM middle AS SELECT * FROM s;
        CREATE STREAM again (n STRING, at BIGINT)
            WITH (KAFKA_TOPIC = 'MIDDLE', VALUE_FORMAT = 'JSON', TIMESTAMP = 'at');
        CREATE STREAM last AS SELECT n + '!' AS shout FROM again;";
    let values = [json!({"n": 1, "at": 50}), json!({"n": 2, "at": -1})];
    assert_eq!(last(sql, &values, &["/value/SHOUT", "/timestamp"]), ["1! 50"]);
}

#[test]
fn the_writers_of_one_sink_take_turns_by_id_and_share_its_offsets() {
    let sql = "
        CREATE STREAM s (n INT);
        CREATE STREAM merged AS SELECT EXPLODE(ARRAY[n, n + 1]) AS n FROM s;
        INSERT INTO merged SELECT 0 - n AS n FROM s;
        CREATE STREAM last AS SELECT n, ROWOFFSET AS place FROM merged;";
    let rows = last(sql, &[json!({"n": 10}), json!({"n": 20})], &["/value/PLACE", "/value/N"]);
    assert_eq!(rows, ["0 10", "1 11", "2 -10", "3 20", "4 21", "5 -20"]);
}

#[test]
fn a_cycle_through_topics_is_refused() {
    let sql = "
        CREATE STREAM s (n INT);
        CREATE STREAM there AS SELECT * FROM s;
        CREATE STREAM beyond AS SELECT * FROM there;";
    let topics = Topics::default();
    let files = [SqlFile { name: "app.sql".to_owned(), text: sql.to_owned() }];
    let mut application =
        compile(&files, &Options::default(), &FileEnvironment::new(&topics)).application;
    let sources = application.plans.iter_mut().filter_map(|plan| plan.create.as_mut());
    sources.filter(|source| source.name == "S").for_each(|source| source.topic = "THERE".into());
    let error = Job::new(&application, &[], &topics).err().unwrap().to_string();
    assert_mentions(&error, &["cycle", "CSAS_THERE"]);
    assert!(!error.contains("CSAS_BEYOND"), "{error}");
}
