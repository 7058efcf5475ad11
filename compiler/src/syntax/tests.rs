//! SQL in, canonical SQL or an error out.

use super::ast::{QueryBody, SelectItem, Statement, StatementKind};
use super::*;
use crate::Diagnostic;

fn parse_with(sql: &str, variables: &Variables) -> Result<Statement, Diagnostic> {
    let text = split(0, sql).into_iter().next().expect("a statement");
    crate::session::on_deep_stack(|| parse(&text, variables, &mut Vec::new()))
}

fn print(statement: &Statement) -> String {
    round_trip::print(statement).expect("a plan can hold it")
}

/// The canonical text, which is also checked to be its own canonical text.
#[track_caller]
fn canonical(sql: &str) -> String {
    round_trip::fuzz_printer(sql);
    print(&parse_with(sql, &Variables::default()).expect(sql))
}

#[track_caller]
fn refusal(sql: &str) -> Diagnostic {
    parse_with(sql, &Variables::default()).expect_err(sql)
}

#[test]
fn expressions_keep_only_the_parentheses_they_need() {
    for (written, printed) in [
        ("(a + (b * c))", "A + B * C"),
        ("(a + b) * c", "(A + B) * C"),
        ("(a - b) - (c - d)", "A - B - (C - D)"),
        ("a || (b + c)", "A || B + C"),
        ("a + (b->c)[1]", "A + B->C[1]"),
        ("(not (a = 1)) or (b and c)", "NOT A = 1 OR B AND C"),
        ("(a or b) and not (c and d)", "(A OR B) AND NOT (C AND D)"),
        ("(a = b) is not null", "(A = B) IS NOT NULL"),
        ("a not between (1 + 1) and 3 and b", "A NOT BETWEEN 1 + 1 AND 3 AND B"),
        ("a != -1 or a is distinct from - -b", "A <> -1 OR A IS DISTINCT FROM -(-B)"),
        ("a not like 'it''s%' escape '!'", "A NOT LIKE 'it''s%' ESCAPE '!'"),
        ("007.50 + .5 + 15e-1 + decimal '2'", "7.50 + 0.5 + 1.5E0 + 2."),
        ("-9223372036854775808", "-9223372036854775808"),
        ("1r + 1ea + 0x1f + \"q\"\"\" + `END`", "`1R` + `1EA` + `0X1F` + `q\"` + `END`"),
        ("interval + key + emit + over", "INTERVAL + KEY + EMIT + OVER"),
        ("reduce(m, 0, (s, k, v) => s + v)", "REDUCE(M, 0, (S, K, V) => S + V)"),
        ("struct(a := array[], b := map(1 := 2))", "STRUCT(A := ARRAY[], B := MAP(1 := 2))"),
        (
            "cast(a as map<varchar(string), array<int array>>)",
            "CAST(A AS MAP<STRING, ARRAY<ARRAY<INTEGER>>>)",
        ),
        ("cast(a as array<struct<>>)", "CAST(A AS ARRAY<STRUCT<>>)"),
        ("date '2024-02-29'", "CAST('2024-02-29' AS DATE)"),
        ("case a when 1 then 2 else 3 end", "CASE A WHEN 1 THEN 2 ELSE 3 END"),
        (
            "((select 1) + 2) in ((select 1) union (select 2))",
            "(SELECT 1) + 2 IN (SELECT 1 UNION SELECT 2)",
        ),
        ("count(distinct a) filter (where b)", "COUNT(DISTINCT A) FILTER (WHERE B)"),
        (
            "sum(a) over (order by b asc, c desc nulls last rows 9 preceding)",
            "SUM(A) OVER (ORDER BY B, C DESC NULLS LAST ROWS BETWEEN 9 PRECEDING AND CURRENT ROW)",
        ),
    ] {
        assert_eq!(canonical(&format!("select {written}")), format!("SELECT {printed}"));
    }
}

#[test]
fn statements_print_a_clause_to_a_line() {
    let statements = [
        "create or replace table t (id int primary key, h bytes header('k'), `v` struct<a int>)
         with (value_format='json', /* first */ kafka_topic='t', partitions=2)",
        "create table busy with (format='avro') as select o.*, s->*, count(*) n from orders o
         left outer join pays p within (1 second, 2 hours) grace period 0 days on o.id = p.id and x
         window w hopping (size 2 minutes, advance by 1 minute, retention 1 day, grace period 5 seconds)
         where a and (b or c) group by (a, (b > 1)) having count() > 1 emit final",
        "insert into s with recursive r (n) as (select 1 union all select n + 1 from r), q as (select 2)
         select distinct n from r, (select * from q) x (m) join y grace period 1 hour using (m)
         qualify f() over () = 1 except (select 1 union select 2 intersect (select 3 limit 1))
         order by n desc limit 3 offset 1 emit changes",
        "create stream s as (select * from a cross join b partition by k emit changes)",
    ];
    insta::assert_snapshot!(statements.map(canonical).join("\n\n"));
}

#[test]
fn server_and_test_statements_parse() {
    let script = "show all topics extended; list source connectors; describe extended s; describe function f;
        describe streams extended; explain csas_s; explain select 1; print 'a-b' from beginning interval 2 limit 3;
        terminate all; pause q; resume all; alter system 'a' = 'b'; drop connector if exists c;
        create sink connector if not exists c with ('connector.class' = 'x', topics = 't');
        assert values s (a) values (1); assert null values t (id) key (1); assert stream s (a int);
        assert not exists topic t timeout 5 seconds; assert schema subject 't-value' id 3";
    for text in split(0, script) {
        let statement = parse(&text, &Variables::default(), &mut Vec::new()).unwrap();
        assert!(matches!(statement.kind, StatementKind::Command(_) | StatementKind::Assert(_)));
    }
}

#[test]
fn errors_point_at_the_token_and_say_what_was_expected() {
    let transcript = [
        "creat stream s (a int)",
        "create stream s (a int b int)",
        "create stream s (a int, end int)",
        "create stream s (a int) with (kafka_topic=‘s’)",
        "create stream s (a int) create stream t (b int)",
        "create stream s (a int) as select 1",
        "select 'é', from s",
        "select a form s",
        "select a from s wher a > 1",
        "select a from s grup by a",
        "select a from s emit chnges",
        "select a from s group by a where b",
        "select a from s group by a and b",
        "select a.b.c from s",
        "select case when a then b from s",
        "select a from s where a == 1",
        "select a from s join t where a",
        "select a from s window tumbling (size 5 weeks)",
        "select a from s window session (9223372036854775807 days)",
        "select * from table(tumble(s))",
        "select 9223372036854775808",
        "select 1e999",
        "select 'open",
        "select 1 /* open",
        "select ${missing}",
        "select (1",
    ]
    .map(|sql| {
        let Diagnostic { code, message, span, help, .. } = refusal(sql);
        let span = span.unwrap();
        let width = |text: &str| text.chars().count();
        let carets = "^".repeat(width(&sql[span.start..span.end]).max(1));
        let help = help.map(|help| format!("help: {help}\n")).unwrap_or_default();
        format!(
            "{sql}\n{}{carets}\n{code}: {message}\n{help}",
            " ".repeat(width(&sql[..span.start]))
        )
    });
    insta::assert_snapshot!(transcript.join("\n"));
}

#[test]
fn a_span_covers_the_whole_of_its_expression() {
    let items = ["CAST(é AS INT)", "-a", "a IS NOT NULL", "f(x => x)", "ARRAY[]", "(a + b)\r\n* c"];
    let sql = format!("\u{feff}SELECT /* ü */ {}", items.join(", "));
    let StatementKind::Query(query) = parse_with(&sql, &Variables::default()).unwrap().kind else {
        panic!("not a query")
    };
    let QueryBody::Select(select) = query.body else { panic!("not a SELECT") };
    let spans = select.items.iter().map(SelectItem::span);
    assert_eq!(spans.map(|span| &sql[span.start..span.end]).collect::<Vec<_>>(), items);
}

#[test]
fn semicolons_split_only_outside_quotes_and_comments() {
    let sql = ";select ';' -- ;\n; /* ; */ ;select `;`";
    let spans = split(0, sql).into_iter().map(|text| text.span());
    let texts: Vec<_> = spans.map(|span| &sql[span.start..span.end]).collect();
    assert_eq!(texts, ["select ';'", "select `;`"]);
}

#[test]
fn a_variable_is_one_name_or_literal_or_part_of_a_string() {
    let mut variables = Variables::default();
    for (name, value) in [("col", "price"), ("low", "-5"), ("quoted", "'x'"), ("odd", "a' or 'b")] {
        variables.define(name, value);
    }
    let sql = "select ${COL}, `${col}`, ${low}, ${quoted}, '<${odd}> $${col} ${other} ${'";
    assert_eq!(
        print(&parse_with(sql, &variables).unwrap()),
        "SELECT PRICE, `price`, -5, 'x', '<a'' or ''b> ${col} ${other} ${'"
    );
    assert_eq!(parse_with("select ${odd}", &variables).unwrap_err().code, "invalid-variable");
}

#[test]
fn tall_trees_are_refused_and_long_conditions_are_not() {
    let many = |part: &str| part.repeat(5_000);
    for sql in [
        format!("select {}1{}", many("("), many(")")),
        format!("select 1{}", many(" + 1")),
        format!("select a{}", many("->b")),
        format!("select {}a", many("not ")),
        format!("select cast(a as int{})", many(" array")),
        format!("select cast(a as {}", many("array<")),
        format!("select 1{}", many(" union select 1")),
        format!("select 1 from a{}", many(" join b on c")),
        format!("select 1 from {}", many("(")),
        format!("{}select 1", many("explain ")),
        format!("select {}1{}", "(".repeat(30), format!("{})", " + 1".repeat(30)).repeat(30)),
    ] {
        assert_eq!(refusal(&sql).code, "too-complex");
    }
    let sql = format!("SELECT A{}", many(" OR A"));
    assert_eq!(canonical(&sql), sql);
}
