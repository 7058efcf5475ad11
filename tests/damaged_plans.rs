//! A plan directory that was edited or badly merged gets one line that says where, and never runs.

use std::fs;

use crate::harness::{Sandbox, assert_recorded, repository};
use crate::plan_directories::{APPLICATION, compiled};

/// What happened, the file that it happened to, and its text afterwards.
type Damage = (&'static str, &'static str, fn(&str) -> Option<String>);

const DAMAGE: [Damage; 22] = [
    ("cut short", "orders.stream.json", |text| Some(text[..text.find("\"topic\"")?].to_owned())),
    ("emptied", "manifest.json", |_| Some(String::new())),
    ("deleted", "items.table.json", |_| None),
    ("deleted", "manifest.json", |_| None),
    ("in conflict", "manifest.json", |text| edit(text, "  ],", "<<<<<<< HEAD\n  ],\n=======")),
    ("from a newer version", "manifest.json", |text| edit(text, "1,", "2, \"novelty\": [],")),
    ("a wrong JSON type", "orders.stream.json", |text| edit(text, "\"ITEM\"", "7")),
    ("a misspelt SQL type", "orders.stream.json", |text| edit(text, "\"STRING\"", "\"STRUNG\"")),
    ("a column retyped", "items.table.json", |text| edit(text, "\"INTEGER\"", "\"BIGINT\"")),
    ("a source unlisted", "manifest.json", |text| edit(text, "\"orders.stream.json\",", "")),
    ("a path listed", "manifest.json", |text| edit(text, "\"orders.s", "\"../orders.s")),
    ("a missing step", "takings.table.json", |text| {
        edit_json(text, |plan| _ = plan["query"]["steps"].as_array_mut().unwrap().remove(0))
    }),
    ("a cycle", "orders.stream.json", |text| {
        edit_json(text, |plan| plan["create"]["topic"] = "TAKINGS".into())
    }),
    ("a cycle of steps", "takings.table.json", |text| {
        edit(text, "[\"scan_bills\"]", "[\"aggregate\"]")
    }),
    ("in conflict", "bills.stream.json", |text| edit(text, "  \"query\"", "=======\n  \"query\"")),
    ("an unknown kind of step", "takings.table.json", |text| edit(text, "\"scan\"", "\"skim\"")),
    ("an ill-typed expression", "bills.stream.json", |text| edit(text, "\"*\"", "\"||\"")),
    ("an unfit format", "orders.stream.json", |text| {
        edit_json(text, |plan| plan["create"]["value_format"]["name"] = "KAFKA".into())
    }),
    ("a bad literal", "orders.rows.json", |text| edit(text, "\"2\"", "\"two\"")),
    ("a row too few", "items.rows.json", |text| {
        edit_json(text, |file| file["rows"].as_array_mut().unwrap().clear())
    }),
    ("an unknown function", "takings.table.json", |text| edit(text, "\"SUM\"", "\"SUMM\"")),
    ("absurd nesting", "bills.stream.json", |_| Some("[".repeat(1_000_000))),
];

/// They say what `run` says. A server that took the plans would stop at its data directory, which
/// is a file.
const OTHER_READERS: &[&str] = &[
    "explain plans",
    "describe plans",
    #[cfg(feature = "server")]
    "serve --plans plans --listen 127.0.0.1:0 --data-dir taken",
];

fn edit(text: &str, old: &str, new: &str) -> Option<String> {
    assert!(text.contains(old), "there is no {old} in {text}");
    Some(text.replacen(old, new, 1))
}

fn edit_json(text: &str, change: fn(&mut serde_json::Value)) -> Option<String> {
    let mut value = serde_json::from_str(text).unwrap();
    change(&mut value);
    Some(format!("{value:#}"))
}

#[test]
fn each_kind_of_damage_gets_one_line() {
    let sound = compiled(APPLICATION).files("plans");
    let mut report = String::new();
    for (what, file, damage) in DAMAGE {
        let sandbox = Sandbox::new();
        sandbox.write("taken", "");
        for (name, text) in &sound {
            let text = if name == file { damage(text) } else { Some(text.clone()) };
            text.into_iter().for_each(|text| sandbox.write(&format!("plans/{name}"), text));
        }
        let error = sandbox.run("run plans --output out").failure(1);
        assert_eq!(error.lines().count(), 1, "{error}");
        assert!(!sandbox.path("out").exists(), "{file}, {what}: the run began");
        for command in OTHER_READERS {
            assert_eq!(sandbox.run(command).failure(1), error, "{command}");
        }
        report += &format!("# {file}, {what}\n{error}");
    }
    assert_recorded(&repository("tests/damaged_plans.txt"), &report);
}

#[test]
fn compiling_again_mends_a_merge_conflict() {
    let sandbox = compiled(APPLICATION);
    let sound = sandbox.files("plans");
    let conflict = "<<<<<<< HEAD\n=======\n    \"dropped.stream.json\",\n>>>>>>> topic\n";
    sandbox.write("plans/manifest.json", sound["manifest.json"].clone() + conflict);
    sandbox.write("plans/bills.stream.json", conflict);
    fs::copy(sandbox.path("plans/orders.stream.json"), sandbox.path("plans/dropped.stream.json"))
        .unwrap();
    sandbox.run("compile app.sql --out plans").success();
    assert_eq!(sandbox.files("plans"), sound);
}
