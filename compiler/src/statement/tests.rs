//! Scripts in, and out what they define and what the compiler says of each statement.

use millrace_plans::{Column, ColumnRole, Format, FormatName, Plan, RegisteredSchema, SqlType};

use crate::*;

/// A broker with the topic `people`, whose schemas are written as SQL types.
pub(crate) struct World;

impl Environment for World {
    fn topic(&self, name: &str) -> Option<TopicInfo> {
        (name == "people").then_some(TopicInfo { partitions: Some(6), replicas: None })
    }

    fn knows_all_topics(&self) -> bool {
        true
    }

    fn latest_schema(&self, topic: &str, part: RecordPart) -> Option<TopicSchema> {
        let mut found = self.schema_by_id(if part == RecordPart::Key { 1 } else { 2 })?;
        found.schema.id = None;
        (topic == "people").then_some(found)
    }

    fn schema_by_id(&self, id: i32) -> Option<TopicSchema> {
        let text = match id {
            1 => "BIGINT",
            2 => "STRUCT<`name` STRING, `home` STRUCT<`city` STRING>>",
            _ => return None,
        };
        let schema =
            RegisteredSchema { id: Some(id), text: text.to_owned(), references: Vec::new() };
        Some(TopicSchema { format: FormatName::Avro, schema })
    }

    fn infer_columns(&self, format: &Format, _: RecordPart) -> Result<Vec<Column>, String> {
        match format.schema.as_ref().unwrap().text.parse()? {
            SqlType::Struct(fields) if !format.unwrapped => Ok(fields),
            whole => Ok(vec![Column::new("", whole)]),
        }
    }

    fn check_format(
        &self,
        format: &Format,
        _: RecordPart,
        columns: &[Column],
    ) -> Result<(), String> {
        match (format.name, columns.len()) {
            (FormatName::Kafka, 2..) | (FormatName::None, 1..) => {
                Err("too many columns".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn read_script(&self, path: &str, _: &str) -> Result<SqlFile, String> {
        let text = match path {
            "types.sql" => "CREATE TYPE money AS DECIMAL(9, 2);",
            "loop.sql" => "RUN SCRIPT 'loop.sql';",
            _ => return Err("there is no such file".to_owned()),
        };
        Ok(SqlFile { name: path.to_owned(), text: text.to_owned() })
    }
}

fn compile_sql(sql: &str) -> Compilation {
    let file = SqlFile { name: "test.sql".to_owned(), text: sql.to_owned() };
    compile(&[file], &Options::default(), &World)
}

/// The script with each diagnostic under its line, and then what exists at the end.
fn transcript(sql: &str) -> String {
    let compiled = compile_sql(sql);
    compiled.application.validate().unwrap();
    let say = |diagnostic: &Diagnostic| {
        let Diagnostic { severity, code, message, help, .. } = diagnostic;
        let help = help.as_ref().map(|help| format!("\n    help: {help}")).unwrap_or_default();
        format!("    {}[{code}]: {message}{help}", severity.as_str())
    };
    let at = |file: usize, line: Option<usize>| {
        let is_here = move |span: Span| {
            span.file.min(1) == file
                && line.is_none_or(|line| sql[..span.start].matches('\n').count() == line)
        };
        compiled.diagnostics.iter().filter(move |d| is_here(d.span.unwrap())).map(say)
    };
    let mut lines = Vec::new();
    for (index, line) in sql.lines().enumerate() {
        lines.push(line.to_owned());
        lines.extend(at(0, Some(index)));
    }
    lines.extend(at(1, None));
    lines.push("----".to_owned());
    lines.extend(compiled.application.plans.iter().map(describe));
    lines.extend(compiled.application.rows.iter().map(|row| {
        let values = row.values.iter().map(|value| format!(" {}={}", value.name, value.expr));
        let time = row.timestamp.iter().map(|time| format!(" at {time}"));
        format!("row of {}:{}", row.source, values.chain(time).collect::<String>())
    }));
    lines.join("\n")
}

fn describe(plan: &Plan) -> String {
    let mut lines = Vec::new();
    if let Some(source) = &plan.create {
        let columns = source.columns.iter().map(|column| match &column.role {
            ColumnRole::Value => column.column().to_string(),
            role => format!("{} {role:?}", column.column()),
        });
        let columns = columns.collect::<Vec<_>>().join(", ");
        lines.push(format!("{:?} {} ({columns})", source.kind, source.name));
        let mut rest = serde_json::to_value(source).unwrap();
        rest.as_object_mut()
            .unwrap()
            .retain(|key, _| !["name", "kind", "columns"].contains(&key.as_str()));
        lines.push(format!("    {}", rest.to_string().replace('"', "").replace(',', ", ")));
    }
    if let Some(query) = &plan.query {
        let last = query.steps.last().map(|step| step.name.as_str());
        let ending = last.filter(|name| ["stamp", "fit", "upsert"].contains(name));
        let ending = ending.map(|name| format!(", ending in {name}")).unwrap_or_default();
        let settings: String = query.settings.iter().map(|(k, v)| format!(", {k}={v}")).collect();
        lines.push(format!("query {}{ending}{settings}", query.id));
    }
    lines.join("\n")
}

/// One test for each file of `scripts/`, whose transcript is in `snapshots/`.
macro_rules! scripts {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            let sql = include_str!(concat!("scripts/", stringify!($name), ".sql"));
            insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
                insta::assert_snapshot!(transcript(sql));
            });
        }
    )*};
}

scripts!(
    sources,
    bad_sources,
    inference,
    sinks,
    inserts,
    lifecycle,
    definitions,
    settings,
    recovery
);

#[test]
fn layout_case_and_history_leave_no_trace_in_the_plans() {
    let plain = "CREATE STREAM s (a INTEGER, b STRING) WITH (FORMAT = 'JSON', PARTITIONS = 1);
                 CREATE STREAM t AS SELECT a + 1 AS n FROM s WHERE b <> '';";
    let roundabout = "create stream s (a int) with (partitions=1, format='JSON'); -- b comes later
                      create stream gone as select a from s; drop stream gone;
                      alter stream s add b varchar;
                      create or replace stream `T` as select (a+1) n /* next */ from s where b != ''";
    let (plain, roundabout) = (compile_sql(plain), compile_sql(roundabout));
    assert_eq!(plain.application.plans.len(), 2);
    assert_eq!(plain.application, roundabout.application);
}

#[test]
fn statements_are_numbered_across_files_and_options_come_first() {
    let file = |text: &str| SqlFile { name: String::new(), text: text.to_owned() };
    let files = [file("CREATE STREAM ${name} (a INT);"), file("SELECT a FROM s;\n  DROP TABLE s")];
    let options = Options {
        properties: vec![("sql.semantic".to_owned(), "standard".to_owned())],
        variables: vec![("name".to_owned(), "s".to_owned())],
        runs_selects: true,
    };
    let compiled = compile(&files, &options, &World);
    let place = |span: Span| (span.file, compiled.files[span.file].line_and_column(span.start));
    let errors = compiled.diagnostics.iter().map(|d| (d.code, d.statement, d.span.map(place)));
    assert_eq!(
        errors.collect::<Vec<_>>(),
        [("unknown-setting", 0, None), ("wrong-kind", 3, Some((1, (2, 14))))]
    );
    assert_eq!(compiled.selects[0].shown, ["A"]);
}

#[test]
fn a_cloned_session_is_a_sandbox() {
    let run =
        |session: &mut Session, sql| session.execute(&split(0, sql)[0], &World, &mut Vec::new());
    let mut session = Session::default();
    run(&mut session, "CREATE STREAM s (a INT)").unwrap();
    let mut sandbox = session.clone();
    assert!(matches!(run(&mut sandbox, "DROP STREAM s"), Some(Outcome::Dropped(_))));
    assert!(run(&mut session, "ALTER STREAM s ADD b INT, ADD a INT").is_none());
    assert!(sandbox.catalog().source("S").is_none());
    assert_eq!(session.catalog().source("S").unwrap().columns.len(), 1);
}

#[test]
fn the_tallest_statements_compile_on_a_small_stack() {
    let sql = format!(
        "CREATE STREAM s (a INT); CREATE STREAM t AS SELECT {}a{} AS b, a{} AS c FROM s",
        "ABS(".repeat(100),
        ")".repeat(100),
        " + 1".repeat(390),
    );
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    let compiled = thread.spawn(move || compile_sql(&sql)).unwrap().join().unwrap();
    assert_eq!(compiled.diagnostics, []);
}
