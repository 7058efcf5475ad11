//! Checks every accumulator against a model that recomputes each result from the group's rows.

use bigdecimal::BigDecimal;
use fastrand::Rng;
use millrace_plans::SqlType::{Bigint, Boolean, Double, Integer};

use super::*;

const SLOTS: u32 = 3;
const X: &str = "X";

/// Values are made from small ranks, and sort as their ranks do.
fn value(ty: &SqlType, rank: Option<i32>) -> Value {
    let Some(rank) = rank else { return Value::Null };
    match ty {
        Boolean => Value::Boolean(rank > 0),
        Integer => Value::Integer(rank),
        Bigint => Value::Bigint(rank.into()),
        Double => Value::Double(rank.into()),
        SqlType::Decimal { .. } => Value::Decimal(rank.into()),
        SqlType::String => Value::String("x".repeat((rank + 3) as usize * 7)),
        SqlType::Bytes => Value::Bytes(vec![(rank * 40 + 128) as u8]),
        SqlType::Array(element) => Value::Array(vec![Value::Null, value(element, Some(rank))]),
        other => panic!("the tests have no values of {other}"),
    }
}

fn decimal(precision: u32) -> SqlType {
    SqlType::Decimal { precision, scale: 1 }
}

fn call(function: &str, ty: &SqlType, more: &[Expr]) -> AggregateCall {
    let args = [&[Expr::column(X)], more].concat();
    let input = [Column::new(X, ty.clone())];
    let types: Vec<_> = args.iter().map(|arg| arg.sql_type(&input).ok()).collect();
    AggregateCall {
        name: "RESULT".into(),
        function: function.into(),
        args,
        ty: resolve_aggregate(function, &types).unwrap().result,
        distinct: false,
        filter: None,
        null_if_empty: false,
        limit: None,
    }
}

/// The arguments of `call` for rows in which its column has these values.
fn arguments(call: &AggregateCall, ty: &SqlType, values: &[Value]) -> Vec<ArrayRef> {
    let column = |arg: &Expr| match arg {
        Expr::Literal(literal) => {
            Value::column(&literal.ty, &vec![Value::from_literal(literal).unwrap(); values.len()])
        }
        _ => Value::column(ty, values),
    };
    call.args.iter().map(column).collect()
}

fn unique(ranks: &[Option<i32>]) -> Vec<Option<i32>> {
    let is_first = |&index: &usize| !ranks[..index].contains(&ranks[index]);
    (0..ranks.len()).filter(is_first).map(|index| ranks[index]).collect()
}

/// The result of `call` over the ranks of a group's rows. Every literal count is 2.
fn model(call: &AggregateCall, ty: &SqlType, ranks: &[Option<i32>]) -> Value {
    let all = if call.distinct { unique(ranks) } else { ranks.to_vec() };
    let present: Vec<_> = all.iter().copied().filter(Option::is_some).collect();
    if call.null_if_empty && present.is_empty() {
        return Value::Null;
    }
    let array = |ranks: &[Option<i32>], limit: usize| {
        Value::Array(ranks.iter().take(limit).map(|&rank| value(ty, rank)).collect())
    };
    let mut descending = present.clone();
    descending.sort_by(|a, b| b.cmp(a));
    let (count, sum) = (present.len() as f64, present.iter().flatten().sum::<i32>());
    let mean = f64::from(sum) / count.max(1.0);
    let deviations: f64 = present.iter().flatten().map(|&n| (f64::from(n) - mean).powi(2)).sum();
    let limit = call.limit.map_or(usize::MAX, |limit| limit as usize);
    let kept = if call.args.len() == 3 { &all } else { &present };
    match (call.function.as_str(), call.args.len()) {
        ("COUNT", _) => Value::Bigint(present.len() as i64),
        ("COUNT_DISTINCT", _) => Value::Bigint(unique(&present).len() as i64),
        ("SUM" | "SUM_LIST", _) => value(&call.ty, Some(sum)),
        ("AVG", _) => Value::Double(mean),
        ("MAX", _) => value(ty, descending.first().copied().flatten()),
        ("MIN", _) => value(ty, descending.last().copied().flatten()),
        ("VAR_POP", _) => Value::Double(deviations / count.max(1.0)),
        ("VAR_SAMP", _) => Value::Double(deviations / (count - 1.0).max(1.0)),
        ("CORRELATION", _) => Value::Double(if deviations > 0.0 { 1.0 } else { f64::NAN }),
        ("COLLECT_LIST", _) => array(&all, limit),
        ("COLLECT_SET", _) => array(&unique(&all), limit),
        ("ATTR", _) => value(ty, if let [only] = unique(&all)[..] { only } else { None }),
        ("HISTOGRAM", _) => {
            let copies = |rank| all.iter().filter(|&&other| other == rank).count() as i64;
            let entry = |rank| (value(ty, rank), Value::Bigint(copies(rank)));
            Value::Map(unique(&all).into_iter().map(entry).collect())
        }
        ("TOPK", 2) => array(&descending, 2),
        ("TOPK", _) => {
            let pair = |&rank: &Option<i32>| Value::Struct(vec![value(ty, rank); 2]);
            Value::Array(descending.iter().take(2).map(pair).collect())
        }
        ("TOPKDISTINCT", _) => array(&unique(&descending), 2),
        ("EARLIEST_BY_OFFSET", 1) => value(ty, present.first().copied().flatten()),
        ("EARLIEST_BY_OFFSET", _) => array(kept, 2),
        ("LATEST_BY_OFFSET", 1) => value(ty, present.last().copied().flatten()),
        ("LATEST_BY_OFFSET", _) => array(&kept[kept.len().saturating_sub(2)..], 2),
        ("LAG", _) => value(ty, *all.iter().nth_back(2).or(all.last()).unwrap_or(&None)),
        (other, _) => panic!("{other} has no model"),
    }
}

/// One batch of random actions, with the results that the model expects.
#[derive(Default)]
struct Script {
    actions: Vec<Action>,
    ranks: Vec<Option<i32>>,
    passes_filter: Vec<bool>,
    positions: Vec<u64>,
    expected: Vec<Value>,
}

impl Script {
    fn push_row(&mut self, position: u64, rank: Option<i32>, passes_filter: bool) -> u32 {
        self.positions.push(position);
        self.ranks.push(rank);
        self.passes_filter.push(passes_filter);
        self.ranks.len() as u32 - 1
    }
}

/// The position and rank of each row of each group.
type Groups = [Vec<(u64, Option<i32>)>; SLOTS as usize];

fn script(
    call: &AggregateCall,
    ty: &SqlType,
    retract: bool,
    groups: &mut Groups,
    batch: u64,
) -> Script {
    let (mut script, mut random) = (Script::default(), Rng::with_seed(batch));
    for position in batch * 40..(batch + 1) * 40 {
        let slot = random.u32(..SLOTS);
        let from = (slot + 1) % SLOTS;
        let [rows, other] = groups.get_disjoint_mut([slot as usize, from as usize]).unwrap();
        let action = match random.u8(..20) {
            0 => {
                rows.clear();
                Action::Clear { slot }
            }
            1 | 2 => {
                rows.append(other);
                if !call.function.starts_with("COLLECT") {
                    rows.sort_unstable();
                }
                Action::Merge { into: slot, from }
            }
            3..9 if retract && !rows.is_empty() => {
                let rank = rows[random.usize(..rows.len())].1;
                rows.remove(rows.iter().rposition(|row| row.1 == rank).unwrap());
                Action::Remove { slot, row: script.push_row(position, rank, true) }
            }
            _ => {
                let ranks = if *ty == Boolean { 0..2 } else { -3..4 };
                let (rank, passes) =
                    ((random.u8(..5) > 0).then(|| random.i32(ranks)), random.u8(..6) > 0);
                rows.extend(passes.then_some((position, rank)));
                Action::Add { slot, row: script.push_row(position, rank, passes) }
            }
        };
        script.actions.extend([action, Action::Emit { slot }]);
        script.expected.push(model(call, ty, &rows.iter().map(|row| row.1).collect::<Vec<_>>()));
    }
    script
}

/// Runs random batches, and moves the state into a new accumulator after each.
fn check(call: &AggregateCall, ty: &SqlType, retract: bool) {
    let new = || accumulator(call, &[Column::new(X, ty.clone())], retract).unwrap();
    let (mut state, mut groups) = (new(), Groups::default());
    for batch in 0..3 {
        let Script { actions, ranks, passes_filter, positions, expected } =
            script(call, ty, retract, &mut groups, batch);
        let values: Vec<_> = ranks.iter().map(|&rank| value(ty, rank)).collect();
        let (args, filter) = (arguments(call, ty, &values), passes_filter.into());
        let results =
            state.apply(SLOTS as usize, &actions, &args, Some(&filter), &positions).unwrap();
        assert_eq!(results.len(), expected.len());
        for (index, expected) in expected.iter().enumerate() {
            let actual = Value::at(&results, &call.ty, index);
            let agree = match (&actual, expected) {
                (Value::Double(a), Value::Double(b)) => {
                    (a - b).abs() < 1e-9 || a.is_nan() && b.is_nan()
                }
                (Value::Map(a), Value::Map(b)) => {
                    a.len() == b.len() && a.iter().all(|entry| b.contains(entry))
                }
                _ => actual == *expected,
            };
            assert!(agree, "{call:?} of {ty}, retract {retract}: {actual:?} is not {expected:?}");
        }

        let mut saved = Vec::new();
        (0..SLOTS).for_each(|slot| state.save(slot, &mut saved));
        state = new();
        let mut unread = &saved[..];
        (0..SLOTS).for_each(|slot| state.load(slot, &mut unread).unwrap());
        assert!(unread.is_empty());
    }
}

/// Checks a call on streams and on tables, with and without DISTINCT and `null_if_empty`.
fn check_all_ways(function: &str, types: &[SqlType], more: &[Expr]) {
    for ty in types {
        for (distinct, null_if_empty) in [(false, false), (false, true), (true, false)] {
            let call = AggregateCall { distinct, null_if_empty, ..call(function, ty, more) };
            check(&call, ty, false);
            if can_retract(&call) {
                check(&call, ty, true);
            }
        }
    }
}

fn numbers() -> Vec<SqlType> {
    vec![Integer, Bigint, Double, decimal(10), decimal(30), decimal(50)]
}

fn scalars() -> Vec<SqlType> {
    [numbers(), vec![Boolean, SqlType::String, SqlType::Bytes]].concat()
}

fn any_types() -> Vec<SqlType> {
    [scalars(), vec![SqlType::array(SqlType::String)]].concat()
}

#[test]
fn counts_and_sums_agree_with_the_model() {
    check_all_ways("COUNT", &any_types(), &[]);
    check_all_ways("COUNT_DISTINCT", &any_types(), &[]);
    check_all_ways("SUM", &numbers(), &[]);
    check_all_ways("SUM_LIST", &numbers().into_iter().map(SqlType::array).collect::<Vec<_>>(), &[]);
    check_all_ways("AVG", &[Integer, Bigint, Double], &[]);
}

#[test]
fn statistics_agree_with_the_model() {
    check_all_ways("VAR_POP", &[Double], &[]);
    check_all_ways("VAR_SAMP", &[Double], &[]);
    check_all_ways("CORRELATION", &[Double], &[Expr::column(X)]);
}

#[test]
fn extremes_agree_with_the_model() {
    let two = Expr::literal(Integer, 2);
    check_all_ways("MIN", &scalars(), &[]);
    check_all_ways("MAX", &scalars(), &[]);
    check_all_ways("TOPK", &scalars(), std::slice::from_ref(&two));
    check_all_ways("TOPKDISTINCT", &scalars(), std::slice::from_ref(&two));
    check_all_ways("TOPK", &scalars(), &[Expr::column(X), two]);
}

#[test]
fn collections_agree_with_the_model() {
    check_all_ways("COLLECT_LIST", &any_types(), &[]);
    check_all_ways("COLLECT_SET", &any_types(), &[]);
    check_all_ways("ATTR", &any_types(), &[]);
    check_all_ways("HISTOGRAM", &[SqlType::String], &[]);
    for function in ["COLLECT_LIST", "COLLECT_SET"] {
        check(&AggregateCall { limit: Some(2), ..call(function, &Integer, &[]) }, &Integer, false);
    }
}

#[test]
fn functions_of_arrival_agree_with_the_model() {
    let (two, keep_nulls) = (Expr::literal(Integer, 2), Expr::literal(Boolean, false));
    for ty in any_types() {
        for function in ["EARLIEST_BY_OFFSET", "LATEST_BY_OFFSET"] {
            for more in [vec![], vec![two.clone()], vec![two.clone(), keep_nulls.clone()]] {
                check(&call(function, &ty, &more), &ty, false);
            }
        }
        check(&call("LAG", &ty, &[two.clone(), Expr::column(X)]), &ty, false);
    }
}

fn result_of(call: &AggregateCall, ty: &SqlType, values: &[Value]) -> Result<Value, String> {
    let adds = (0..values.len() as u32).map(|row| Action::Add { slot: 0, row });
    let actions: Vec<_> = adds.chain([Action::Emit { slot: 0 }]).collect();
    let mut state = accumulator(call, &[Column::new(X, ty.clone())], false)?;
    let results =
        state.apply(1, &actions, &arguments(call, ty, values), None, &vec![0; values.len()]);
    Ok(Value::at(&results?, &call.ty, 0))
}

#[test]
fn an_average_of_integers_wraps_only_in_ksqldb() {
    for (ty, greatest, mean) in [
        (Integer, Value::Integer(i32::MAX), f64::from(i32::MAX)),
        (Bigint, Value::Bigint(i64::MAX), i64::MAX as f64),
    ] {
        let (ksqldb, values) = (call("AVG", &ty, &[]), vec![greatest; 2]);
        let standard = AggregateCall { null_if_empty: true, ..ksqldb.clone() };
        assert_eq!(result_of(&ksqldb, &ty, &values), Ok(Value::Double(-1.0)));
        assert_eq!(result_of(&standard, &ty, &values), Ok(Value::Double(mean)));
    }
}

#[test]
fn a_decimal_sum_that_outgrows_its_type_is_an_error() {
    for precision in [3, 38, 60] {
        let (ty, nines) = (decimal(precision), "9".repeat(precision as usize - 1));
        let values = vec![Value::Decimal(nines.parse::<BigDecimal>().unwrap()); 4];
        let sum = call("SUM", &ty, &[]);
        assert_eq!(result_of(&sum, &ty, &values[..1]).as_ref(), Ok(&values[0]));
        assert!(result_of(&sum, &ty, &values).unwrap_err().contains("outgrown"));
    }
}

#[test]
fn a_count_must_be_a_positive_literal() {
    let refusal = |k| result_of(&call("TOPK", &Integer, &[k]), &Integer, &[]).unwrap_err();
    assert_eq!(refusal(Expr::column(X)), "argument 2 of TOPK must be a literal");
    assert!(refusal(Expr::literal(Integer, 0)).ends_with("a whole number of at least 1"));
}

#[test]
fn maps_are_the_same_whatever_the_order_of_their_entries() {
    let ty = SqlType::array(SqlType::map(Integer, Integer));
    let map =
        |keys: [i32; 2]| Value::Map(keys.map(|key| (Value::Integer(key), Value::Null)).into());
    let values = [[2, 1], [1, 2]].map(|keys| Value::Array(vec![map(keys)]));
    let result = |function| result_of(&call(function, &ty, &[]), &ty, &values).unwrap();
    assert_eq!(result("COUNT_DISTINCT"), Value::Bigint(1));
    assert_eq!(result("COLLECT_SET"), Value::Array(values[..1].to_vec()));
    assert_eq!(result("ATTR"), values[0]);
}
