//! The library: its example, and what docs/embedding.md promises.

#[path = "../examples/embed.rs"]
#[allow(dead_code, reason = "its `main` is for `cargo run --example`")]
mod example;

use std::fs::File;
use std::io::{self, Write};

use millrace::{Application, Event};

use crate::harness::repository;

const DOUBLED: &str = "CREATE STREAM s (n INT); CREATE STREAM o AS SELECT n * 2 AS n FROM s;";

#[test]
fn the_example_prints_its_totals_and_the_bad_row() {
    let mut printed = Vec::new();
    example::report(&mut printed).unwrap();
    let printed = String::from_utf8(printed).unwrap();
    let (rows, warnings): (Vec<_>, Vec<_>) =
        printed.lines().partition(|it| it.starts_with("TOTALS"));
    assert_eq!(
        rows,
        [
            r#"TOTALS {"ITEM":"tea","TOTAL":4.50}"#,
            r#"TOTALS {"ITEM":"jam","TOTAL":3.20}"#,
            r#"TOTALS {"ITEM":"tea","TOTAL":5.75}"#,
        ]
    );
    assert!(warnings.iter().any(|it| it.contains("line 3") && it.contains("free")), "{printed}");
}

#[test]
fn plans_give_what_the_command_gives() {
    let shop = repository("examples/shop");
    let mut run = Application::from_plans(shop.join("plans")).unwrap().run();
    for path in shop.join("data").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        run = run.input(path.file_stem().unwrap().to_str().unwrap(), File::open(&path).unwrap());
    }
    let revenue = run.workers(3.try_into().unwrap()).start().map(|event| match event.unwrap() {
        Event::Row { sink, json, .. } if sink == "REVENUE" => json + "\n",
        _ => String::new(),
    });
    let expected = std::fs::read_to_string(shop.join("expected/revenue.jsonl")).unwrap();
    assert_eq!(revenue.collect::<String>(), expected.replace('\r', ""));
}

#[test]
fn a_row_is_answered_before_the_next_is_written() {
    let (rows, mut feed) = io::pipe().unwrap();
    let mut events = Application::compile(DOUBLED).unwrap().run().input("s", rows).start();
    for n in 1..4 {
        writeln!(feed, "{{\"n\": {n}}}").unwrap();
        let Event::Row { json, .. } = events.next().unwrap().unwrap() else { panic!("no row") };
        assert_eq!(json, format!("{{\"N\":{}}}", 2 * n));
    }
    drop(feed);
    assert!(events.next().is_none());
}

#[test]
fn mistakes_are_errors_that_name_their_place() {
    let refusal =
        |sql: &str| Application::compile(&format!("{DOUBLED}\n{sql}")).err().unwrap().to_string();
    assert!(refusal("CREATE STREAM p AS SELECT m FROM s;").starts_with("SQL:2:27: "));
    assert!(refusal("SELECT n FROM s EMIT CHANGES;").contains("bare SELECT"));

    let mut events = Application::compile(DOUBLED).unwrap().run().input("t", io::empty()).start();
    assert!(events.next().unwrap().unwrap_err().to_string().contains("`t`"));
    assert!(events.next().is_none());
}
