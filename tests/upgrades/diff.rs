//! The command: what it takes, how it prints, and how an error differs from a verdict.

use serde_json::{Value, json};

use super::{SOURCES, versions};
use crate::harness::Sandbox;

const TOTALS: &str = "CREATE TABLE totals AS SELECT k, {SUM|MAX}(v) AS x FROM s GROUP BY k;";

/// A sandbox with `old.sql` and `new.sql`.
fn scripts(marked: &str) -> Sandbox {
    let (sandbox, [old, new]) = (Sandbox::new(), versions(marked));
    sandbox.write("old.sql", [SOURCES, &old].concat());
    sandbox.write("new.sql", [SOURCES, &new].concat());
    sandbox
}

#[test]
fn json_has_the_verdict_the_breaks_and_their_readers() {
    let sandbox = scripts(&format!(
        "{} CREATE TABLE copy AS SELECT k, 1 AS one FROM totals; {{CREATE STREAM gone AS SELECT * FROM r;|}}",
        TOTALS.replace("AS x", "AS x{, MIN(g) AS low|}")
    ));
    let outcome = sandbox.run("diff old.sql new.sql --format json");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(outcome.status, 1);
    assert_eq!(
        (&report["allow_breaking"], &report["rebuild"]),
        (&json!(true), &json!(["CTAS_TOTALS"]))
    );
    let expected = json!({
        "id": "CTAS_TOTALS",
        "sink": "TOTALS",
        "edits": [
            {"removed": "SELECT SUM(V) AS X"},
            {"removed": "SELECT MIN(G) AS LOW"},
            {"added": "SELECT MAX(V) AS X"},
        ],
        "change": "changed",
        "verdict": "rebuilt",
        "reasons": [],
        "state": [{
            "step": "aggregate",
            "holds": "the accumulators of each group",
            "verdict": "rebuilt",
            "reasons": ["MAX(V) cannot go on from SUM(V)"],
        }],
        "rereads": ["S"],
    });
    assert_eq!(report["queries"][0], expected);
    assert_eq!(report["queries"][2]["change"], "removed");
    let expected = json!([{
        "name": "TOTALS",
        "is_sink": true,
        "changes": [],
        "breaks": ["column LOW is removed"],
        "readers": ["CTAS_COPY"],
    }]);
    assert_eq!(report["schemas"], expected);
}

#[test]
fn markdown_keeps_the_users_text_as_text() {
    let sandbox = scripts(
        "CREATE STREAM `<b>@all` WITH (KAFKA_TOPIC = 'b') AS SELECT k, v {|, '\n```\n# x' AS `[a](b)`} FROM s;",
    );
    let report = sandbox.run("diff old.sql new.sql --format markdown").success();
    assert!(report.contains(r"### query CSAS\_\<b\>@&#8203;all: kept"), "{report}");
    assert!(report.contains(r"column \`\[a\](b)\` STRING is added"), "{report}");
    assert_eq!(report.lines().filter(|line| line.starts_with("```")).count(), 2, "{report}");
    assert!(report.lines().all(|line| !line.starts_with("# ")), "{report}");
}

#[test]
fn input_lists_the_rows_that_differ() {
    let sandbox = scripts("CREATE STREAM big AS SELECT k, v {|, g} FROM s WHERE v {< 3|> 1};");
    sandbox.write("s.csv", "k,g,v\n1,0,1\n1,0,1\n2,0,2\n3,0,3\n");
    let report = sandbox.run("diff old.sql new.sql --input s.csv --max-rows 1").success();
    let expected = r#"
rows of BIG: 1 the same, 2 only in the old, 1 only in the new
  - {"K":1,"V":1}
  - and 1 more
  + {"K":3,"V":3,"G":0}
  compared without G
"#;
    assert!(report.contains(expected), "{report}");
}

#[test]
fn a_revision_gives_plans_or_scripts_as_they_were() {
    let sandbox = scripts(TOTALS);
    sandbox.write("app/main.sql", "RUN SCRIPT '../old.sql';");
    sandbox.run("compile app/main.sql --out plans").success();
    for arguments in ["init -b main", "add .", "commit -m Start"] {
        sandbox.git(arguments).success();
    }
    sandbox.write("old.sql", sandbox.read("new.sql"));
    sandbox.run("compile app/main.sql --out plans").success();
    let expected = sandbox.run("diff main:plans plans");
    assert!(expected.status == 1 && expected.stdout.contains("+ SELECT MAX(V)"), "{expected:?}");
    for sides in ["main plans", "HEAD: app/main.sql", "main:./app new.sql", "main:old.sql app"] {
        assert_eq!(sandbox.run(&format!("diff {sides}")), expected, "{sides}");
    }
    assert!(sandbox.run("diff main main:plans").success().contains("No query or schema changes"));

    for (sides, cause) in [
        ("nowhere plans", "git has no revision nowhere"),
        ("main:nothing plans", "revision main has no nothing"),
        ("main:../up plans", "outside the repository"),
        ("-- --output=made plans", "git has no revision --output=made"),
    ] {
        let message = sandbox.run(&format!("diff {sides}")).failure(2);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_error_has_status_2_and_prints_no_verdict() {
    let sandbox = scripts("CREATE STREAM copy AS SELECT {k, v|nothing} FROM s;");
    sandbox.write("plans/manifest.json", "{");
    for (arguments, cause) in [
        ("old.sql new.sql", "`NOTHING`"),
        ("plans old.sql", "cut short"),
        ("old.sql old.sql --input s=-", "cannot be a pipe"),
        ("old.sql old.sql --input s=missing.csv", "missing.csv"),
    ] {
        let outcome = sandbox.run(&format!("diff {arguments}"));
        assert_eq!(outcome.stdout, "");
        assert!(outcome.failure(2).contains(cause), "{arguments}");
    }
}
