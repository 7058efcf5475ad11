//! SQL in, value out: binds expressions and evaluates them over one small table.

use std::sync::Arc;

use millrace_columns::text::write_value;
use millrace_functions::{Evaluator, FunctionKind, TableEvaluator, functions};
use millrace_plans::{Column, find_column};

use super::*;
use crate::syntax::{Variables, parse, split};
use crate::{Catalog, Settings, SqlFunction};

/// Each column's name, and its values as an array.
const TABLE: [(&str, &str); 7] = [
    ("N", "ARRAY[6, 0, NULL]"),
    ("ROWTIME", "CAST(ARRAY[0, 86400000, 1700000000000] AS ARRAY<BIGINT>)"),
    ("FLAG", "ARRAY[TRUE, FALSE, NULL]"),
    ("WORD", "ARRAY['12', 'a rather long piece of text', NULL]"),
    ("LIST", "ARRAY[ARRAY[1, 2, 3], ARRAY[4, NULL], NULL]"),
    ("DICT", "ARRAY[MAP('a' := 1, 'b' := 2), MAP('b' := 3), NULL]"),
    ("POINT", "ARRAY[STRUCT(X := 1, Y := 'p'), NULL, STRUCT(X := 3, Y := 'q')]"),
];

#[derive(Default)]
struct Session {
    catalog: Catalog,
    settings: Settings,
}

struct Columns(Vec<Column>);

impl Scope for Columns {
    fn column(&mut self, _: Option<&ast::Name>, name: &ast::Name) -> Result<Typed, Diagnostic> {
        let found = find_column(&self.0, &name.text);
        let (_, column) =
            found.map_err(|text| Diagnostic::error("unknown-column", name.span, text))?;
        Ok(Typed::new(Expr::column(&column.name), column.ty.clone()))
    }
}

fn syntax(sql: &str) -> ast::Expr {
    let text = split(0, &format!("INSERT INTO t VALUES ({sql});")).remove(0);
    match parse(&text, &Variables::default(), &mut Vec::new()).map(|statement| statement.kind) {
        Ok(ast::StatementKind::InsertValues(mut insert)) => insert.rows.remove(0).values.remove(0),
        other => panic!("{sql}: {other:?}"),
    }
}

fn spell(value: &Value, ty: &SqlType) -> String {
    let mut text = String::new();
    write_value(value, ty, &mut text);
    text
}

impl Session {
    fn standard() -> Self {
        let mut session = Self::default();
        let text = |text: &str| ast::Text { text: text.to_owned(), span: ast::Span::default() };
        session.settings.set(&text("sql.semantics"), &text("standard")).unwrap();
        session
    }

    fn context(&self) -> Context<'_> {
        Context { catalog: &self.catalog, settings: &self.settings }
    }

    fn constant(&self, sql: &str) -> (Value, SqlType) {
        let typed = bind(&syntax(sql), &mut NoColumns, &self.context());
        let Typed { expr, ty, .. } =
            typed.unwrap_or_else(|error| panic!("{sql}: {}", error.message));
        let column = Evaluator::new(&expr, &[]).unwrap().evaluate(&[], 1, &mut Vec::new());
        (Value::at(&column, &ty, 0), ty)
    }

    /// The result for each row of the table, with `!` if it reported a failure; or the error's code.
    fn rows(&self, sql: &str) -> String {
        let (mut input, mut columns) = (Vec::new(), Vec::new());
        for (name, values) in TABLE {
            let (Value::Array(values), SqlType::Array(ty)) = self.constant(values) else {
                panic!()
            };
            columns.push(Value::column(&ty, &values));
            input.push(Column::new(name, *ty));
        }
        let typed = match bind(&syntax(sql), &mut Columns(input.clone()), &self.context()) {
            Ok(typed) => typed,
            Err(error) => return error.code.to_owned(),
        };
        let (evaluator, mut failures) = (Evaluator::new(&typed.expr, &input).unwrap(), Vec::new());
        assert_eq!(evaluator.sql_type(), &typed.ty, "{sql}");
        let result = evaluator.evaluate(&columns, 3, &mut failures);
        assert!(
            evaluator
                .evaluate(
                    &columns.iter().map(|c| c.slice(1, 0)).collect::<Vec<_>>(),
                    0,
                    &mut failures
                )
                .is_empty()
        );
        let row = |row| {
            let mark = if failures.iter().any(|failure| failure.row == row) { "!" } else { "" };
            spell(&Value::at(&result, &typed.ty, row), &typed.ty) + mark
        };
        [0, 1, 2].map(row).join(" | ")
    }

    /// Runs lines of `expression ==> results`. One result stands for three equal ones.
    #[track_caller]
    fn check(&self, script: &str) {
        let cases = script.lines().filter_map(|line| line.trim().split_once(" ==> "));
        let wrong = cases.filter_map(|(sql, expected)| {
            let found = self.rows(sql);
            let is_right = found == expected || found == [expected; 3].join(" | ");
            (!is_right).then(|| format!("{sql} ==> {found}, not {expected}"))
        });
        let wrong: Vec<_> = wrong.collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    fn define(&mut self, name: &str, params: &[&str], returns: SqlType, body: &str) {
        let params = params.iter().map(|name| Column::new(*name, SqlType::Integer)).collect();
        let function = SqlFunction { name: name.to_owned(), params, returns, body: syntax(body) };
        self.catalog.functions.insert(name.to_owned(), Arc::new(function));
    }
}

#[test]
fn every_example_in_the_reference_is_right() {
    let (session, mut wrong) = (Session::default(), Vec::new());
    for function in functions() {
        let examples: Vec<_> = function.overloads.iter().flat_map(|o| &o.examples).collect();
        assert!(!examples.is_empty(), "{} has no example", function.name);
        for example in examples {
            let (value, ty) = match (function.kind, syntax(example.sql).kind) {
                (FunctionKind::Table, ast::ExprKind::Call(call)) => {
                    let call = bind_table_call(
                        &call,
                        ast::Span::default(),
                        &mut NoColumns,
                        &session.context(),
                    );
                    let call = call.unwrap();
                    let rows =
                        TableEvaluator::new(&call, &[]).unwrap().evaluate(&[], 1, &mut Vec::new());
                    let ty = SqlType::array(call.ty);
                    (Value::at(&rows, &ty, 0), ty)
                }
                _ => session.constant(example.sql),
            };
            let expected = session.constant(example.result);
            let (found, expected) = (spell(&value, &ty), spell(&expected.0, &expected.1));
            if found != expected {
                wrong.push(format!("{} is {found}, not {expected}", example.sql));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn ksqldb_has_two_truth_values() {
    Session::default().check(
        "n = 6 ==> true | false | false
        NOT (n = 6) ==> false | true | true
        n NOT IN (6, NULL) ==> false | true | true
        n NOT BETWEEN 1 AND 9 ==> false | true | true
        n IS DISTINCT FROM 0 ==> true | false | true
        flag OR TRUE ==> true | true | null!
        n IS NOT NULL AND NOT flag ==> false | true | false
        word LIKE '1_' ==> true | false | null!
        word || '.' ==> 12. | a rather long piece of text. | .
        n = NULL ==> type-mismatch",
    );
}

#[test]
fn standard_sql_has_three() {
    Session::standard().check(
        "NOT (n = 6) ==> false | true | null
        n NOT IN (6, NULL) ==> false | null | null
        flag OR TRUE ==> true
        flag AND NULL ==> null | false | null
        n + 1 ==> 7 | 1 | null
        n = NULL ==> null
        word || '.' ==> 12. | a rather long piece of text. | null",
    );
}

#[test]
fn a_failure_spreads_to_the_nearest_place_that_catches_it() {
    Session::default().check(
        "12 / n ==> 2 | null! | null!
        COALESCE(12 / n, -1) ==> 2 | null! | null!
        COALESCE(CAST(12 / n AS INT), -1) ==> 2 | -1! | -1!
        COALESCE(ABS(12 / n), -1) ==> 2 | -1! | -1!
        ARRAY[12 / n, 5] ==> [2, 5] | [null, 5]! | [null, 5]!
        n > 0 AND 12 / n = 2 ==> true | false | false
        CASE WHEN n > 0 THEN 12 / n WHEN n = 0 THEN 0.5 END ==> 2.0 | 0.5 | null
        CASE n WHEN 0 THEN 'none' ELSE 'some' END ==> some | none | some
        CASE WHEN flag THEN 1 ELSE 'x' END ==> type-mismatch",
    );
}

#[test]
fn numbers_widen_and_integers_wrap() {
    Session::default().check(
        "2147483647 + 1 ==> -2147483648
        (-9223372036854775807 - 1) / -1 ==> -9223372036854775808
        -7 / 2 * 10 + -7 % 2 ==> -31
        rowtime * 0.25 ==> 0.00 | 21600000.00 | 425000000000.00
        2.0 / 3.0 ==> 0.666667
        1e0 / n ==> 0.16666666666666666 | Infinity | null!
        rowtime * 100000000000000000000.5 > 1.0 ==> false | true | true
        n * 1.50 = 9 ==> true | false | null!",
    );
    let decimal = |precision, scale| SqlType::Decimal { precision, scale };
    for (sql, ty) in
        [("0.5", decimal(2, 1)), ("1 + 0.25", decimal(13, 2)), ("1.5 * 1.5", decimal(5, 2))]
    {
        assert_eq!(Session::default().constant(sql).1, ty);
    }
}

#[test]
fn casts() {
    Session::default().check(
        "CAST(word AS INT) ==> 12 | null! | null
        CAST(' Ye ' AS BOOLEAN) ==> true
        CAST(-2.5 AS DECIMAL(1, 0)) ==> -3
        CAST(9.96 AS DECIMAL(2, 1)) ==> null!
        CAST(-2.9e0 AS INT) ==> -2
        CAST(1.005e0 AS DECIMAL(3, 2)) ==> 1.01
        CAST('1e999999999' AS DECIMAL(50, 2)) ==> null!
        CAST('1e-999999999' AS DECIMAL(3, 2)) ==> 0.00
        CAST(CAST('1969-12-31T23:00' AS TIMESTAMP) AS DATE) ==> 1969-12-31
        CAST(list AS ARRAY<DECIMAL(1, 1)>) ==> null! | null! | null
        CAST(dict AS MAP<STRING, DOUBLE>) ==> {a=1.0, b=2.0} | {b=3.0} | null
        CAST(point AS STRUCT<z INT, x DOUBLE>) ==> Struct{X=1.0} | null | Struct{X=3.0}
        CAST(ARRAY[] AS ARRAY<INT>) ==> []
        CAST(word AS ARRAY<INT>) ==> type-mismatch",
    );
}

#[test]
fn literals_adapt_in_lists_but_columns_do_not() {
    Session::default().check(
        "n IN ('6.0', 7) ==> true | false | false
        word IN (12, TRUE) ==> true | false | false
        list IN (ARRAY['4', NULL]) ==> false | true | false
        point IN (STRUCT(y := 'q', x := '3')) ==> false | false | true
        ARRAY['5', n] ==> [5, 6] | [5, 0] | [5, null]
        n IN ('six') ==> type-mismatch
        n IN (word) ==> type-mismatch
        ARRAY[NULL] ==> unknown-type-of-null",
    );
    let many: Vec<_> = (5..90).map(|n| n.to_string()).collect();
    Session::standard().check(&format!("n IN ({}) ==> true | false | null", many.join(", ")));
}

#[test]
fn times_compare_with_text_and_move_by_intervals() {
    Session::default().check(
        "rowtime >= '1970-01-02' ==> false | true | true
        rowtime BETWEEN '1969' AND '1971' ==> true | true | false
        rowtime > 'noon' ==> invalid-literal
        n > '1970' ==> type-mismatch
        CAST('2024-02-28' AS DATE) + 2 * INTERVAL '1' DAY ==> 2024-03-01T00:00:00.000
        TIMESTAMPADD(HOUR, 2, '2024') ==> 2024-01-01T02:00:00.000
        TIMESTAMPADD(n, 2, '2024') ==> no-matching-signature
        CAST('2024' AS TIMESTAMP) AT TIME ZONE '+05:30' ==> 2024-01-01T05:30:00.000",
    );
}

#[test]
fn nested_values() {
    Session::default().check(
        "list[-1] ==> 3 | null | null
        list[n - 5] ==> 1 | null | null!
        dict['a'] ==> 1 | null | null
        ARRAY_CONTAINS(ARRAY[ARRAY[4, NULL], NULL], list) ==> false | true | true
        point->y ==> p | null | q
        dict = MAP('b' := 2, 'a' := 1) ==> true | false | false
        MAP('k' := 1, 'k' := n) ==> {k=6} | {k=0} | {k=null}
        CASE WHEN flag THEN STRUCT() END ==> Struct{} | null | null
        '50%' LIKE '__!%' ESCAPE '!' ==> true
        list < list ==> type-mismatch
        point->z ==> unknown-field",
    );
}

#[test]
fn lambdas_see_their_row_and_fail_it() {
    Session::default().check(
        "TRANSFORM(list, x => x + n) ==> [7, 8, 9] | null! | null
        TRANSFORM(list, n => ARRAY_LENGTH(FILTER(list, x => x <= n))) ==> [1, 2, 3] | [1, 0] | null
        REDUCE(list, '.', (text, x) => IFNULL(CAST(x AS STRING), '?') + text) ==> 321. | ?4. | .
        REDUCE(dict, n, (sum, k, v) => sum + v) ==> 9 | 3 | null
        TRANSFORM(dict, (k, v) => 'same', (k, v) => v) ==> null! | {same=3} | null
        ARRAY_MAX(TRANSFORM(GENERATE_SERIES(1, 9000), x => x + list[1])) ==> 9001 | 9004 | null!
        GENERATE_SERIES(0, 2000000000) ==> null!
        TRANSFORM(list, (x, y) => x) ==> no-matching-signature
        FILTER(list, x => x) ==> no-matching-signature",
    );
}

#[test]
fn sql_functions_are_inlined_without_capture_or_explosion() {
    let mut session = Session::default();
    session.define(
        "SHIFTED",
        &["AMOUNT"],
        SqlType::Bigint,
        "TRANSFORM(ARRAY[100], x => x + amount)[1]",
    );
    session.define("F0", &["X"], SqlType::Integer, "x + x");
    for level in 1..8 {
        let body = format!("f{0}(f{0}(x))", level - 1);
        session.define(&format!("F{level}"), &["X"], SqlType::Integer, &body);
    }
    session.check(
        "TRANSFORM(ARRAY[1, 2], x => shifted(x)) ==> [101, 102]
        f2(n) ==> 96 | 0 | null!
        f7(n) ==> too-complex
        f0(word) ==> type-mismatch
        f0() ==> no-matching-signature",
    );
}

#[test]
fn a_value_for_a_column_must_fit_it_exactly() {
    let session = Session::default();
    let fits = |sql, ty: &str| {
        bind_constant(&syntax(sql), &ty.parse().unwrap(), &session.context()).is_ok()
    };
    assert!(
        fits("7", "DECIMAL(2, 1)")
            && fits("'2024-03'", "DATE")
            && fits("MAP()", "MAP<STRING, DATE>")
    );
    assert!(fits("ARRAY[STRUCT(b := NULL)]", "ARRAY<STRUCT<`A` DOUBLE, `B` BYTES>>"));
    assert!(
        !fits("1.25", "DECIMAL(2, 1)") && !fits("10", "DECIMAL(2, 1)") && !fits("'soon'", "DATE")
    );
    assert!(!fits("1.5", "INTEGER") && !fits("1", "STRING"));
}
