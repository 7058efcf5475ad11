//! Checks the evaluator against plain models. The compiler's tests cover what SQL means.

use bigdecimal::BigDecimal;
use millrace_plans::{Branch, Operator};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Each row's value, or `None` if it failed. The columns are called `0`, `1` and so on.
fn run(expr: &Expr, columns: &[(SqlType, Vec<Value>)]) -> Vec<Option<Value>> {
    let named =
        |(index, (ty, _)): (usize, &(SqlType, _))| Column::new(index.to_string(), ty.clone());
    let input: Vec<_> = columns.iter().enumerate().map(named).collect();
    // Slicing gives every column an offset, as batches often have.
    let sliced = |(ty, values): &(_, Vec<_>)| {
        Value::column(ty, [&Value::Null].into_iter().chain(values)).slice(1, values.len())
    };
    let arrays: Vec<_> = columns.iter().map(sliced).collect();
    let (evaluator, mut failures) = (Evaluator::new(expr, &input).unwrap(), Vec::new());
    let result = evaluator.evaluate(&arrays, arrays[0].len(), &mut failures);
    let outcome = |row| {
        let has_failed = failures.iter().any(|failure| failure.row == row);
        (!has_failed).then(|| Value::at(&result, evaluator.sql_type(), row))
    };
    (0..result.len()).map(outcome).collect()
}

fn call(operator: Operator, args: Vec<Expr>, input: &[SqlType]) -> Expr {
    let input: Vec<_> =
        (0..).zip(input).map(|(n, ty)| Column::new(format!("{n}"), ty.clone())).collect();
    let types: Vec<_> = args.iter().map(|arg| arg.sql_type(&input).unwrap()).collect();
    operator.call(args, crate::operator_type(operator, &types).unwrap(), OnNull::Declared)
}

fn decimal(precision: u32, scale: u32) -> SqlType {
    SqlType::Decimal { precision, scale }
}

fn cast(value: Expr, to: &SqlType) -> Expr {
    Expr::Cast { value: Box::new(value), to: to.clone() }
}

fn decimals() -> impl Strategy<Value = (SqlType, Vec<Value>)> {
    let numbers = prop::collection::vec(prop::option::of(prop_oneof![any::<i64>(), -9..9i64]), 8);
    (1..=18u32, 0..=18u32, numbers).prop_map(|(precision, scale, numbers)| {
        let scale = scale.min(precision);
        let number = |n: i64| BigDecimal::new((n % 10i64.pow(precision)).into(), scale.into());
        let values =
            numbers.into_iter().map(|n| n.map_or(Value::Null, |n| Value::Decimal(number(n))));
        (decimal(precision, scale), values.collect())
    })
}

/// Conditions over two INTEGER columns, some of which divide by zero.
fn conditions() -> impl Strategy<Value = Expr> {
    const INPUT: &[SqlType] = &[SqlType::Integer, SqlType::Integer];
    let column = || (0..2).prop_map(|index: i32| Expr::column(index.to_string()));
    let number = prop_oneof![
        column(),
        (0..3).prop_map(|n| Expr::literal(SqlType::Integer, n)),
        (column(), column()).prop_map(|(a, b)| call(Operator::Divide, vec![a, b], INPUT)),
    ];
    let comparison =
        (number.clone(), number).prop_map(|(a, b)| call(Operator::Less, vec![a, b], INPUT));
    comparison.prop_recursive(4, 24, 3, |inner| {
        let terms = || prop::collection::vec(inner.clone(), 2..4);
        prop_oneof![
            terms().prop_map(|terms| Expr::And { terms, on_null: OnNull::Declared }),
            terms().prop_map(|terms| Expr::Or { terms, on_null: OnNull::Declared }),
            (inner.clone(), inner.clone(), inner.clone()).prop_map(|(when, then, otherwise)| {
                Expr::Case { branches: vec![Branch { when, then }], otherwise: Box::new(otherwise) }
            }),
        ]
    })
}

/// One row at a time, with truth values as 0 and 1. The outer `None` is a failure.
fn model(expr: &Expr, row: [Option<i32>; 2]) -> Option<Option<i32>> {
    Some(match expr {
        Expr::Column(name) => row[usize::from(name == "1")],
        Expr::Literal(literal) => literal.value.as_ref().map(|text| text.parse().unwrap()),
        Expr::Call { function, args, .. } => match model(&args[0], row)?.zip(model(&args[1], row)?)
        {
            Some((a, b)) if function == "/" => Some(a.checked_div(b)?),
            operands => operands.map(|(a, b)| i32::from(a < b)),
        },
        Expr::And { terms, .. } | Expr::Or { terms, .. } => {
            let decisive = i32::from(matches!(expr, Expr::Or { .. }));
            let mut result = Some(1 - decisive);
            for term in terms {
                match model(term, row)? {
                    Some(value) if value == decisive => return Some(Some(decisive)),
                    value => result = result.and(value),
                }
            }
            result
        }
        Expr::Case { branches, otherwise } => match model(&branches[0].when, row)? {
            Some(1) => model(&branches[0].then, row)?,
            _ => model(otherwise, row)?,
        },
        other => unreachable!("{other}"),
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn logic_fails_only_the_rows_that_reach_a_failure(
        expr in conditions(),
        rows in prop::collection::vec([prop::option::of(0..3), prop::option::of(0..3)], 0..150),
    ) {
        let column = |index: usize| {
            let values = rows.iter().map(|row| row[index].map_or(Value::Null, Value::Integer));
            (SqlType::Integer, values.collect())
        };
        let truth = |value: Option<i32>| value.map_or(Value::Null, |n| Value::Boolean(n == 1));
        let expected: Vec<_> = rows.iter().map(|row| model(&expr, *row).map(truth)).collect();
        prop_assert_eq!(run(&expr, &[column(0), column(1)]), expected);
    }

    #[test]
    fn narrow_decimals_agree_with_wide_ones(left in decimals(), right in decimals(), to in decimals()) {
        use Operator::*;
        let input = [left.0.clone(), right.0.clone()];
        let (columns, a, b) = ([left, right], Expr::column("0"), Expr::column("1"));
        let SqlType::Decimal { scale, .. } = input[0] else { unreachable!() };
        let wide = cast(a.clone(), &decimal(60, scale));
        for operator in [Add, Subtract, Multiply, Divide, Remainder, Less, Equal] {
            let [narrow, wide] = [&a, &wide].map(|a| call(operator, vec![a.clone(), b.clone()], &input));
            prop_assert_eq!(run(&narrow, &columns), run(&wide, &columns));
        }
        for to in [to.0, SqlType::Integer, SqlType::Double, SqlType::String] {
            prop_assert_eq!(run(&cast(a.clone(), &to), &columns), run(&cast(wide.clone(), &to), &columns));
        }
    }

    #[test]
    fn like_agrees_with_a_regular_expression(pairs in prop::collection::vec(("[aé]{0,5}", "[aé%_]{0,5}"), 20)) {
        let (texts, patterns) = pairs.iter().cloned().map(|(a, b)| (Value::String(a), Value::String(b))).unzip();
        let like = call(Operator::Like, vec![Expr::column("0"), Expr::column("1")], &[SqlType::String, SqlType::String]);
        let results = run(&like, &[(SqlType::String, texts), (SqlType::String, patterns)]);
        for ((text, pattern), result) in pairs.iter().zip(results).take(4) {
            let regex = regex::Regex::new(&format!("^{}$", pattern.replace('%', ".*").replace('_', "."))).unwrap();
            prop_assert_eq!(result, Some(Value::Boolean(regex.is_match(text))));
        }
    }
}

#[test]
fn a_plan_that_lies_about_its_types_is_refused() {
    let (number, text) = (Expr::column("N"), Expr::literal(SqlType::String, "x"));
    let function = |name: &str, args, ty| Expr::Call {
        function: name.into(),
        args,
        ty,
        on_null: OnNull::Declared,
    };
    let lambda =
        |ty| Expr::Lambda { params: vec![Column::new("X", ty)], body: Box::new(number.clone()) };
    let numbers = SqlType::array(SqlType::Integer);
    let array = function("ARRAY", vec![number.clone()], numbers.clone());
    let deep = (0..600).fold(number.clone(), |inner, _| Expr::Try(Box::new(inner)));
    for expr in [
        Expr::column("M"),
        Expr::literal(SqlType::Integer, "x"),
        Expr::Param(Column::new("N", SqlType::Integer)),
        function("+", vec![number.clone(), text.clone()], SqlType::Integer),
        function("+", vec![number.clone(), number.clone()], SqlType::Bigint),
        function("+", vec![number.clone()], SqlType::Integer),
        function("MAP", vec![text.clone()], SqlType::map(SqlType::String, SqlType::String)),
        function("COALESCE", vec![number.clone(), Expr::null(SqlType::Bigint)], SqlType::Bigint),
        function("NO_SUCH_THING", vec![], SqlType::Integer),
        function("EXPLODE", vec![array.clone()], SqlType::Integer),
        function("TRANSFORM", vec![array, lambda(SqlType::String)], numbers.clone()),
        lambda(SqlType::Integer),
        cast(number.clone(), &numbers),
        Expr::And { terms: vec![number.clone()], on_null: OnNull::Declared },
        Expr::Field { value: Box::new(text), name: "F".into() },
        deep,
    ] {
        assert!(Evaluator::new(&expr, &[Column::new("N", SqlType::Integer)]).is_err());
    }
}

#[test]
fn the_tallest_expression_runs_on_a_small_stack() {
    let input = [SqlType::Integer];
    let add = |sum, _| call(Operator::Add, vec![sum, Expr::column("0")], &input);
    let sum = (1..millrace_plans::MAX_EXPR_HEIGHT).fold(Expr::column("0"), add);
    assert_eq!(
        run(&sum, &[(SqlType::Integer, vec![Value::Integer(2)])]),
        [Some(Value::Integer(1000))]
    );
}
