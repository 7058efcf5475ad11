use std::fs;

use super::*;
use crate::*;

fn stream(name: &str) -> Source {
    Source {
        name: name.to_owned(),
        columns: vec![SourceColumn {
            name: "N".into(),
            ty: SqlType::Integer,
            role: ColumnRole::Value,
        }],
        topic: name.to_owned(),
        read_only: false,
        ..processing_log()
    }
}

fn declare(name: &str) -> Plan {
    Plan {
        statement: vec![format!("CREATE STREAM {name}")],
        create: Some(stream(name)),
        query: None,
    }
}

/// `INSERT INTO sink SELECT expr FROM source`.
fn copy(source: &str, sink: &str, expr: Expr) -> Plan {
    let columns = vec![Column::new("N", SqlType::Integer)];
    let scan =
        Scan { source: source.into(), kind: SourceKind::Stream, columns, reject_null_keys: false };
    let columns = vec![Projection { name: "N".into(), expr, from_key: false }];
    let steps = vec![
        Step { name: "scan".into(), inputs: vec![], op: Op::Scan(scan) },
        Step {
            name: "select".into(),
            inputs: vec!["scan".into()],
            op: Op::Project(Project { columns, rekey: false }),
        },
    ];
    let (id, sink) = (format!("INTO_{sink}"), Some(sink.to_owned()));
    let query = Query { id, kind: QueryKind::Insert, sink, settings: BTreeMap::new(), steps };
    Plan { statement: vec!["INSERT".into()], create: None, query: Some(query) }
}

fn row(source: &str, n: i32) -> InsertedRow {
    let values = vec![NamedExpr { name: "N".into(), expr: Expr::literal(SqlType::Integer, n) }];
    InsertedRow { source: source.into(), values, timestamp: None }
}

fn two_streams() -> Application {
    let plans = vec![declare("A"), declare("B"), copy("A", "B", Expr::column("N"))];
    Application { plans, rows: vec![row("B", 1), row("A", 2), row("A", 3), row("B", 4)] }
}

fn written(application: &Application) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    write(directory.path(), application).unwrap();
    directory
}

#[test]
fn an_application_reads_back_with_its_rows_in_order() {
    let mut application = two_streams();
    application.plans.extend(["MANIFEST", "manifest", "../a"].map(declare));
    assert_eq!(read(written(&application).path()).unwrap(), application);
}

#[test]
fn a_plan_has_a_line_for_each_column() {
    let expected = r#"{
  "statement": [
    "CREATE STREAM A"
  ],
  "create": {
    "name": "A",
    "kind": "STREAM",
    "columns": [
      {"name": "N", "type": "INTEGER"}
    ],
    "topic": "A",
    "partitions": 1,
    "key_format": {"name": "KAFKA"},
    "value_format": {"name": "JSON"}
  }
}
"#;
    assert_eq!(render(&two_streams()).unwrap()["a.stream.json"], expected);
}

#[test]
fn the_tallest_expression_reads_back() {
    let tallest = (1..MAX_EXPR_HEIGHT).fold(Expr::column("N"), |then, _| Expr::Case {
        branches: vec![Branch { when: Expr::literal(SqlType::Boolean, true), then }],
        otherwise: Box::new(Expr::null(SqlType::Integer)),
    });
    let plans = vec![declare("A"), declare("B"), copy("A", "B", tallest)];
    let application = Application { plans, rows: Vec::new() };
    assert!(read(written(&application).path()).unwrap() == application);
}

#[test]
fn writing_removes_its_own_files_and_no_others() {
    let directory = written(&two_streams());
    let (ours, theirs) =
        (directory.path().join("b.stream.json"), directory.path().join("c.stream.json"));
    fs::write(&theirs, "notes").unwrap();
    write(directory.path(), &Application { plans: vec![declare("A")], rows: Vec::new() }).unwrap();
    assert!(theirs.exists() && !ours.exists());

    let clashing = Application { plans: vec![declare("B"), declare("C")], rows: Vec::new() };
    let error = write(directory.path(), &clashing).unwrap_err();
    assert_eq!(error.path, theirs);
    assert!(!ours.exists(), "a refused write changes nothing");
}

#[test]
fn plans_that_do_not_fit_together_are_refused() {
    let refusal = |change: fn(&mut Application)| {
        let mut application = two_streams();
        change(&mut application);
        application.validate().unwrap_err().to_string()
    };
    assert_eq!(
        refusal(|a| a.plans.push(declare("A"))),
        "the plan of `A`: another plan creates `A`"
    );
    assert_eq!(
        refusal(|a| a.plans.push(copy("A", "B", Expr::column("N")))),
        "the plan of `INTO_B`: another query has the id `INTO_B`"
    );
    assert_eq!(
        refusal(|a| a.plans.push(copy("B", "A", Expr::column("N")))),
        "the plan of `INTO_B`: what it writes to the topic \"B\" comes back to it as input"
    );
    assert_eq!(
        refusal(|a| a.plans[0].create.as_mut().unwrap().topic = "B".into()),
        "the plan of `INTO_B`: what it writes to the topic \"B\" comes back to it as input"
    );
    assert_eq!(
        refusal(|a| a.plans[2] = copy("A", "B", Expr::null(SqlType::Date))),
        "the plan of `INTO_B`: its last step gives `N` DATE where `B` has `N` INTEGER"
    );
    assert_eq!(
        refusal(|a| a.rows[2].values[0].name = "M".into()),
        "row 2 inserted into `A`: `A` has no column `M`"
    );
}
