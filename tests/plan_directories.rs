//! What `compile` promises about a plan directory that lives in git.

use std::fs;

use crate::harness::{Files, Sandbox};

pub(crate) const APPLICATION: &str = "
    CREATE STREAM orders (id INT KEY, item STRING, units INT);
    CREATE TABLE items (name STRING PRIMARY KEY, price INT);
    CREATE STREAM bills AS
      SELECT item, units * price AS due FROM orders JOIN items ON item = name WHERE units > 0;
    INSERT INTO bills SELECT item, -1 AS due FROM orders WHERE units = 0 PARTITION BY item;
    CREATE TABLE takings AS SELECT item, SUM(due) AS total FROM bills GROUP BY item;
    INSERT INTO items VALUES ('tea', 3);
    INSERT INTO orders VALUES (1, 'tea', 2);";

/// A sandbox with `sql` in `app.sql`, and its plans in `plans`.
pub(crate) fn compiled(sql: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", sql);
    sandbox.run("compile app.sql --out plans").success();
    sandbox
}

fn plans(sql: impl AsRef<[u8]>) -> Files {
    compiled(sql).files("plans")
}

/// The files of `before` that are missing or different in `after`.
fn changed<'a>(before: &'a Files, after: &Files) -> Vec<&'a str> {
    let differs = |(name, text): &(&String, &String)| after.get(*name) != Some(text);
    before.iter().filter(differs).map(|(name, _)| name.as_str()).collect()
}

#[test]
fn compiling_twice_gives_the_same_bytes() {
    assert_eq!(plans(APPLICATION), plans(APPLICATION));
}

#[test]
fn layout_comments_case_and_encoding_change_nothing() {
    let reformatted = APPLICATION.to_lowercase().replace(' ', " /* gap */\r\n\t");
    let utf16 = format!("\u{feff}-- Billing\r\n{reformatted}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(plans(utf16), plans(APPLICATION));
}

#[test]
fn an_unrelated_statement_changes_only_the_manifest() {
    let unrelated = "CREATE STREAM returns (id INT KEY, item STRING);
        CREATE STREAM logged AS SELECT id, UCASE(item) FROM returns;
        INSERT INTO logged SELECT id, LCASE(item) FROM returns;
        INSERT INTO returns VALUES (1, 'jam');";
    let before = plans(APPLICATION);
    assert_eq!(changed(&before, &plans(format!("{unrelated}{APPLICATION}"))), ["manifest.json"]);
}

#[test]
fn editing_a_query_changes_only_its_file() {
    let (before, after) =
        (plans(APPLICATION), plans(APPLICATION.replace("units > 0", "units > 1")));
    assert_eq!(changed(&before, &after), ["bills.stream.json"]);
}

#[test]
fn plans_run_without_their_sql() {
    let sandbox = compiled(APPLICATION);
    sandbox.write("orders.jsonl", r#"{"id": 2, "item": "tea", "units": 5}"#);
    fs::remove_file(sandbox.path("app.sql")).unwrap();
    sandbox.run("run plans --input orders=orders.jsonl --emit final --output out").success();
    assert_eq!(sandbox.read("out/takings.jsonl"), "{\"ITEM\":\"tea\",\"TOTAL\":21}\n");
}

#[test]
fn check_shows_the_difference_and_writes_nothing() {
    let sandbox = compiled(APPLICATION);
    assert_eq!(sandbox.run("compile app.sql --out plans --check").success(), "");

    let before = sandbox.files("plans");
    sandbox.write("app.sql", APPLICATION.replace("'tea', 3", "'tea', 4"));
    let stale = sandbox.run("compile app.sql --out plans --check");
    let changes: Vec<_> =
        stale.stdout.lines().filter(|line| line.starts_with(['-', '+'])).collect();
    assert_eq!(changes[..2], ["--- plans/items.rows.json", "+++ plans/items.rows.json"]);
    assert!(changes[2].contains("\"3\"") && changes[3].contains("\"4\""), "{changes:?}");
    assert!(stale.failure(1).contains("plans is stale (1 file changed)"));
    assert_eq!(sandbox.files("plans"), before);

    sandbox.run("compile app.sql --out elsewhere --check").failure(1);
    assert!(!sandbox.path("elsewhere").exists());
}

#[test]
fn a_failed_compile_changes_nothing() {
    let sandbox = compiled(APPLICATION);
    let before = sandbox.files("plans");
    sandbox
        .write("app.sql", "CREATE STREAM fine (n INT); CREATE STREAM bad AS SELECT m FROM fine;");
    sandbox.run("compile app.sql --out plans").failure(1);
    assert_eq!(sandbox.files("plans"), before);
}

#[test]
fn compile_removes_only_files_that_it_wrote() {
    let sandbox = compiled(APPLICATION);
    sandbox.write("plans/notes.json", "{}");
    sandbox.write("app.sql", "CREATE STREAM manifest (n INT);");
    sandbox.run("compile app.sql --out plans").success();
    let left: Vec<_> = sandbox.files("plans").into_keys().collect();
    assert_eq!(left, ["manifest.json", "manifest.stream.json", "notes.json"]);
}

#[test]
fn another_tools_manifest_is_not_replaced() {
    let sandbox = compiled(APPLICATION);
    sandbox.write("site/manifest.json", r#"{"name": "shop"}"#);
    let error = sandbox.run("compile app.sql --out site").failure(1);
    assert!(error.contains("site/manifest.json: millrace did not write this file"), "{error}");
    assert_eq!(sandbox.files("site").len(), 1);
}

#[test]
fn a_very_tall_expression_survives_its_plan_file() {
    let terms = 390;
    let sandbox = compiled(format!(
        "CREATE STREAM s (n INT); CREATE STREAM t AS SELECT n{} AS n FROM s; INSERT INTO s VALUES (1);",
        " + n".repeat(terms - 1)
    ));
    sandbox.run("run plans --output out --workers 2").success();
    assert_eq!(sandbox.read("out/t.jsonl"), format!("{{\"N\":{terms}}}\n"));
}
