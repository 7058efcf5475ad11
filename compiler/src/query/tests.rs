//! Statements in, and out their diagnostics, their result's columns and their steps.

use millrace_plans::{ColumnRole, Source, explain, step_outputs};

use super::Target;
use super::binder::Binder;
use crate::ast::StatementKind;
use crate::logical::{Id, Plan};
use crate::statement::tests::World;
use crate::{Context, Diagnostic, Outcome, Session, SqlFile, split, syntax};

/// A session that has the sources which every script reads.
fn session() -> Session {
    let (mut session, mut diagnostics) = (Session::default(), Vec::new());
    for text in split(0, include_str!("scripts/sources.sql")) {
        session.execute(&text, &World, &mut diagnostics);
    }
    assert_eq!(diagnostics, []);
    session
}

/// The plan of a SELECT before the optimiser has seen it, and the columns that it selects.
pub(crate) fn bind(sql: &str) -> (Plan, Vec<Id>) {
    let session = session();
    let parsed = syntax::parse(&split(0, sql)[0], &session.variables, &mut Vec::new());
    let StatementKind::Query(query) = parsed.unwrap().kind else { panic!("{sql} is no SELECT") };
    let mut binder =
        Binder::new(Context { catalog: &session.catalog, settings: &session.settings });
    let (root, outputs, _) = binder.statement(&query, Target::User).unwrap();
    let selected = outputs.items.into_iter().map(|item| item.id).collect();
    (Plan { root, definitions: binder.definitions }, selected)
}

/// Each paragraph of the script, and under it what it compiles to in a session of its own.
fn transcript(script: &str) -> String {
    let start = session();
    let mut lines = Vec::new();
    for paragraph in script.split("\n\n") {
        let (mut session, mut diagnostics) = (start.clone(), Vec::new());
        lines.push(format!("{}\n----", paragraph.trim_end()));
        for text in split(0, paragraph) {
            let outcome = session.execute(&text, &World, &mut diagnostics);
            lines.extend(diagnostics.drain(..).map(|diagnostic| say(&diagnostic, paragraph)));
            let (query, result) = match &outcome {
                Some(Outcome::Planned(plan)) => (plan.query.as_ref(), plan.create.as_ref()),
                Some(Outcome::Select(select)) => (Some(&select.query), Some(&select.result)),
                _ => continue,
            };
            if let Some((query, result)) = query.zip(result) {
                let last = step_outputs(&query.steps, &[]).unwrap().pop().unwrap();
                assert_eq!(last.columns, result.record_columns(), "{paragraph}");
                lines.extend([schema(result), explain::tree(query).trim_end().to_owned()]);
            }
        }
        lines.push(String::new());
    }
    lines.join("\n")
}

fn say(diagnostic: &Diagnostic, sql: &str) -> String {
    let Diagnostic { severity, code, message, help, span, .. } = diagnostic;
    let place = span.map_or("", |span| &sql[span.start..span.end]).lines().next().unwrap_or("");
    let help: String = help.iter().map(|help| format!("\n  help: {help}")).collect();
    format!("{}[{code}]: {message}\n  at: {place}{help}", severity.as_str())
}

fn schema(source: &Source) -> String {
    let columns = source.columns.iter().map(|column| match column.role {
        ColumnRole::Value => format!("{} {}", column.name, column.ty),
        _ => format!("{} {} KEY", column.name, column.ty),
    });
    let window: String =
        source.window.iter().map(|key| format!(" in {:?} windows", key.kind)).collect();
    format!("{:?} ({}){window}", source.kind, columns.collect::<Vec<_>>().join(", "))
}

/// One test for each file of `scripts/`, whose transcript is in `snapshots/`.
macro_rules! scripts {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            let recorded = transcript(include_str!(concat!("scripts/", stringify!($name), ".sql")));
            insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(recorded);
            });
        }
    )*};
}

scripts!(dialect, dialect_refusals, standard, standard_refusals);

/// The codes of the errors in a script that follows the sources.
fn errors(sql: &str) -> Vec<&'static str> {
    let text = format!("{}{sql}", include_str!("scripts/sources.sql"));
    let compiled =
        crate::compile(&[SqlFile { name: String::new(), text }], &Default::default(), &World);
    compiled.diagnostics.iter().filter(|found| found.is_error()).map(|found| found.code).collect()
}

#[test]
fn a_filter_leaves_the_names_of_stateful_steps_alone() {
    let stateful = |filter: &str| {
        let sql = format!(
            "CREATE TABLE t AS SELECT c.region, COUNT(*) AS n
             FROM orders o JOIN customers c ON o.customer = c.id {filter} GROUP BY c.region"
        );
        let outcome = session().execute(&split(0, &sql)[0], &World, &mut Vec::new());
        let Some(Outcome::Planned(plan)) = outcome else { panic!("{sql} was refused") };
        let names = plan.query.iter().flat_map(|query| &query.steps).map(|step| step.name.clone());
        names
            .filter(|name| !name.starts_with("filter") && !name.starts_with("project"))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        stateful(""),
        ["scan_orders", "scan_customers", "upsert_customers", "join_c", "aggregate"]
    );
    assert_eq!(stateful("WHERE o.total > 5 AND c.name <> ''"), stateful(""));
}

#[test]
fn a_chain_of_with_queries_that_each_read_the_last_twice_stays_small() {
    let link =
        |n: usize| format!(", q{} AS (SELECT a.id FROM q{n} a JOIN q{n} b ON a.id = b.id)", n + 1);
    let links: String = (0..60).map(link).collect();
    assert_eq!(
        errors(&format!("WITH q0 AS (SELECT id FROM customers){links} SELECT * FROM q60;")),
        [""; 0]
    );
}

#[test]
fn deeply_nested_correlated_not_in_is_refused_before_it_explodes() {
    let nest = |inner: String, level: usize| {
        let outer = level + 1;
        format!("SELECT id FROM customers c{level} WHERE id > c{outer}.id AND id NOT IN ({inner})")
    };
    let nested = (0..30).fold("SELECT 1".to_owned(), nest);
    let sql = format!(
        "SET 'sql.semantics' = 'standard'; SELECT * FROM customers c30 WHERE id IN ({nested});"
    );
    assert_eq!(errors(&sql), ["query-too-large"]);
}

#[test]
fn only_the_nexmark_queries_that_join_all_of_history_are_unbounded() {
    let read = |name: String| {
        let path = format!("{}/../examples/nexmark/{name}.sql", env!("CARGO_MANIFEST_DIR"));
        SqlFile { name, text: std::fs::read_to_string(path).unwrap() }
    };
    for number in 0..24 {
        let files = [read("sources".to_owned()), read(format!("q{number}"))];
        let compiled = crate::compile(&files, &Default::default(), &World);
        let mut codes: Vec<_> = compiled.diagnostics.iter().map(|found| found.code).collect();
        codes.dedup();
        let expected: &[&str] =
            if [3, 20, 23].contains(&number) { &["unbounded-state"] } else { &[] };
        assert_eq!(codes, expected, "q{number}");
    }
}
