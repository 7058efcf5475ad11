//! Every aggregate function, declared once for the type checker, the runtime and the reference.

use millrace_plans::{Column, SqlType};

use super::arrival::{self, Keep};
use super::extreme::extreme;
use super::statistics::{correlation, spread};
use super::tally::{Report, tally};
use super::top_k::top_k;
use super::{Built, Request, distinct, sum};

/// The declaration of an aggregate function.
#[derive(Debug)]
pub struct AggregateFunction {
    /// The name in plans.
    pub name: &'static str,
    /// Other names that SQL may use.
    pub aliases: &'static [&'static str],
    /// The ways to call it, for people to read.
    pub signatures: &'static [&'static str],
    /// What it computes.
    pub doc: &'static str,
    /// Calls with their results, which run as tests.
    pub examples: &'static [AggregateExample],
    /// True if it can summarise a table.
    pub can_retract: bool,
    /// True if it has a meaning only with OVER.
    pub needs_over: bool,
    /// True if calls get `null_if_empty` under standard semantics.
    pub standard_null_if_empty: bool,
    /// The property that gives calls their `limit`.
    pub limit_property: Option<&'static str>,
    /// What the compiler warns of when it meets a call.
    pub warning: Option<&'static str>,
    pub(super) resolve: fn(&[Option<SqlType>]) -> Signature,
    pub(super) depends_on_order: fn(&[SqlType]) -> bool,
    pub(super) build: fn(&Request) -> Built,
    /// A better way to honour DISTINCT than to wrap `build`.
    pub(super) build_distinct: Option<fn(&Request) -> Built>,
}

/// A call over one group, and its result.
#[derive(Debug)]
pub struct AggregateExample {
    /// A call that reads the columns `x` and `y`.
    pub call: &'static str,
    /// The values of `x` and then of `y`, each as a list of SQL constants.
    pub columns: &'static [&'static str],
    /// The result, as a SQL constant.
    pub result: &'static str,
}

/// The types of the parameters and of the result, if the arguments fit.
type Signature = Option<(Vec<SqlType>, SqlType)>;

macro_rules! examples {
    ($($call:literal of $($column:literal),+ => $result:literal;)+) => {
        &[$(AggregateExample { call: $call, columns: &[$($column),+], result: $result }),+]
    };
}

/// The most common choices. Each declaration overrides what differs.
const USUAL: AggregateFunction = AggregateFunction {
    name: "",
    aliases: &[],
    signatures: &[],
    doc: "",
    examples: &[],
    can_retract: true,
    needs_over: false,
    standard_null_if_empty: false,
    limit_property: None,
    warning: None,
    resolve: |args| of_one(args, Some),
    depends_on_order: |_| true,
    build: sum::count,
    build_distinct: None,
};

const SPREAD: AggregateFunction = AggregateFunction {
    standard_null_if_empty: true,
    resolve: |args| of_doubles(args, 1),
    ..USUAL
};

/// All aggregate functions, in the order of their names.
pub static AGGREGATES: &[AggregateFunction] = &[
    AggregateFunction {
        name: "ATTR",
        signatures: &["ATTR(value T) -> T"],
        doc: "The value that all rows of the group share, or NULL if they differ.",
        examples: examples! {
            "ATTR(x)" of "'oak', 'oak'" => "'oak'";
            "ATTR(x)" of "'oak', 'elm'" => "NULL";
        },
        depends_on_order: |_| false,
        build: |request| tally(Report::OnlyValue, request),
        ..USUAL
    },
    AggregateFunction {
        name: "AVG",
        signatures: &["AVG(value number) -> DOUBLE"],
        doc: "The mean of the values that are not NULL, or 0 if there are none. Integers are added \
              in their own type, and wrap. Under standard semantics they do not wrap, and the mean \
              of no values is NULL.",
        examples: examples! { "AVG(x)" of "1, NULL, 4" => "2.5E0"; },
        standard_null_if_empty: true,
        resolve: |args| match args {
            [Some(ty @ (SqlType::Integer | SqlType::Bigint))] => {
                Some((vec![ty.clone()], SqlType::Double))
            }
            _ => of_doubles(args, 1),
        },
        depends_on_order: adds_doubles,
        build: sum::average,
        ..USUAL
    },
    AggregateFunction {
        name: "COLLECT_LIST",
        aliases: &["ARRAY_AGG"],
        signatures: &["COLLECT_LIST(value T) -> ARRAY<T>"],
        doc: "The values in their order of arrival, NULLs too. Values beyond the property \
              `ksql.functions.collect_list.limit` are left out.",
        examples: examples! { "COLLECT_LIST(x)" of "3, 1, NULL, 3" => "ARRAY[3, 1, NULL, 3]"; },
        limit_property: Some("ksql.functions.collect_list.limit"),
        resolve: |args| of_one(args, |ty| Some(SqlType::array(ty))),
        build: arrival::collect_list,
        build_distinct: Some(|request| tally(Report::Values, request)),
        ..USUAL
    },
    AggregateFunction {
        name: "COLLECT_SET",
        signatures: &["COLLECT_SET(value T) -> ARRAY<T>"],
        doc: "The different values in their order of arrival, NULL too. Values beyond the property \
              `ksql.functions.collect_set.limit` are left out.",
        examples: examples! { "COLLECT_SET(x)" of "3, 1, 3" => "ARRAY[3, 1]"; },
        limit_property: Some("ksql.functions.collect_set.limit"),
        resolve: |args| of_one(args, |ty| Some(SqlType::array(ty))),
        build: |request| tally(Report::Values, request),
        build_distinct: Some(|request| tally(Report::Values, request)),
        ..USUAL
    },
    AggregateFunction {
        name: "CORRELATION",
        aliases: &["CORR"],
        signatures: &["CORRELATION(x number, y number) -> DOUBLE"],
        doc: "Pearson's correlation over the rows in which neither value is NULL. It is NaN for \
              fewer than two rows, and if `x` or `y` is constant.",
        examples: examples! { "CORRELATION(x, y)" of "1, 2, 3", "9, 7, 5" => "-1E0"; },
        resolve: |args| of_doubles(args, 2),
        build: correlation,
        ..SPREAD
    },
    AggregateFunction {
        name: "COUNT",
        signatures: &["COUNT(*) -> BIGINT", "COUNT(value T) -> BIGINT"],
        doc: "The number of rows, or of values that are not NULL.",
        examples: examples! { "COUNT(x)" of "7, NULL, 7" => "2"; },
        resolve: |args| match args {
            [] => Some((Vec::new(), SqlType::Bigint)),
            _ => of_one(args, |_| Some(SqlType::Bigint)),
        },
        depends_on_order: |_| false,
        build: sum::count,
        build_distinct: Some(distinct::count_distinct),
        ..USUAL
    },
    AggregateFunction {
        name: "COUNT_DISTINCT",
        signatures: &["COUNT_DISTINCT(value T) -> BIGINT"],
        doc: "The number of different values that are not NULL, like `COUNT(DISTINCT value)`. It \
              is exact, where ksqlDB estimates, and holds each of the values.",
        examples: examples! { "COUNT_DISTINCT(x)" of "7, NULL, 7, 8" => "2"; },
        resolve: |args| of_one(args, |_| Some(SqlType::Bigint)),
        depends_on_order: |_| false,
        build: distinct::count_distinct,
        build_distinct: Some(distinct::count_distinct),
        ..USUAL
    },
    AggregateFunction {
        name: "EARLIEST_BY_OFFSET",
        signatures: &[
            "EARLIEST_BY_OFFSET(value T [, ignore_nulls BOOLEAN]) -> T",
            "EARLIEST_BY_OFFSET(value T, n INTEGER [, ignore_nulls BOOLEAN]) -> ARRAY<T>",
        ],
        doc: "The first value to arrive, or the first `n`. NULLs are skipped unless `ignore_nulls` \
              is FALSE.",
        examples: examples! {
            "EARLIEST_BY_OFFSET(x)" of "NULL, 5, 6" => "5";
            "EARLIEST_BY_OFFSET(x, 2, FALSE)" of "NULL, 5, 6" => "ARRAY[NULL, 5]";
        },
        can_retract: false,
        resolve: by_offset,
        build: |request| arrival::by_offset(Keep::Earliest, request),
        ..USUAL
    },
    AggregateFunction {
        name: "HISTOGRAM",
        signatures: &["HISTOGRAM(value STRING) -> MAP<STRING, BIGINT>"],
        doc: "How often each value occurs. Only the first 1,000 different values are counted.",
        examples: examples! { "HISTOGRAM(x)" of "'a', 'b', 'a'" => "MAP('a' := 2, 'b' := 1)"; },
        resolve: |args| {
            matches!(args, [None | Some(SqlType::String)])
                .then(|| (vec![SqlType::String], SqlType::map(SqlType::String, SqlType::Bigint)))
        },
        build: |request| tally(Report::Counts, request),
        ..USUAL
    },
    AggregateFunction {
        name: "LAG",
        signatures: &["LAG(value T [, n INTEGER [, default T]]) -> T"],
        doc: "With OVER, the value `n` rows earlier in the partition, or `default` if there is no \
              such row. Unless given, `n` is 1 and `default` is NULL.",
        examples: examples! {
            "LAG(x)" of "10, 20, 30" => "20";
            "LAG(x, 3, 0)" of "10, 20, 30" => "0";
        },
        can_retract: false,
        needs_over: true,
        resolve: |args| match args {
            [value] | [value, Some(SqlType::Integer)] | [value, Some(SqlType::Integer), _] => {
                let ty = or_integer(value);
                let params = [ty.clone(), SqlType::Integer, ty.clone()];
                Some((params[..args.len()].to_vec(), ty))
            }
            _ => None,
        },
        build: arrival::lag,
        ..USUAL
    },
    AggregateFunction {
        name: "LATEST_BY_OFFSET",
        signatures: &[
            "LATEST_BY_OFFSET(value T [, ignore_nulls BOOLEAN]) -> T",
            "LATEST_BY_OFFSET(value T, n INTEGER [, ignore_nulls BOOLEAN]) -> ARRAY<T>",
        ],
        doc: "The last value to arrive, or the last `n`, oldest first. NULLs are skipped unless \
              `ignore_nulls` is FALSE.",
        examples: examples! {
            "LATEST_BY_OFFSET(x)" of "5, 6, NULL" => "6";
            "LATEST_BY_OFFSET(x, 2)" of "5, 6, 7" => "ARRAY[6, 7]";
        },
        can_retract: false,
        resolve: by_offset,
        build: |request| arrival::by_offset(Keep::Latest, request),
        ..USUAL
    },
    AggregateFunction {
        name: "MAX",
        signatures: &["MAX(value T) -> T"],
        doc: "The greatest value, or NULL if there is none. `T` is not an array, a map or a struct.",
        examples: examples! { "MAX(x)" of "'fir', NULL, 'yew'" => "'yew'"; },
        resolve: |args| of_one(args, ordered),
        depends_on_order: |_| false,
        build: extreme::<true>,
        build_distinct: Some(extreme::<true>),
        ..USUAL
    },
    AggregateFunction {
        name: "MIN",
        signatures: &["MIN(value T) -> T"],
        doc: "The least value, or NULL if there is none. `T` is not an array, a map or a struct.",
        examples: examples! { "MIN(x)" of "4, NULL, -2" => "-2"; },
        resolve: |args| of_one(args, ordered),
        depends_on_order: |_| false,
        build: extreme::<false>,
        build_distinct: Some(extreme::<false>),
        ..USUAL
    },
    AggregateFunction {
        name: "STDDEV_POP",
        signatures: &["STDDEV_POP(value number) -> DOUBLE"],
        doc: "The standard deviation of a whole population.",
        examples: examples! { "STDDEV_POP(x)" of "1, 5" => "2E0"; },
        build: |request| spread(|deviations, count| (deviations / count).sqrt(), request),
        ..SPREAD
    },
    AggregateFunction {
        name: "STDDEV_SAMP",
        signatures: &["STDDEV_SAMP(value number) -> DOUBLE"],
        doc: "The **variance** of a sample, because that is what ksqlDB returns. For the standard \
              deviation, use `STDDEV_SAMPLE`.",
        examples: examples! { "STDDEV_SAMP(x)" of "1, 4, 7" => "9E0"; },
        warning: Some(
            "STDDEV_SAMP gives the variance, as in ksqlDB; STDDEV_SAMPLE gives the standard deviation",
        ),
        build: sample_variance,
        ..SPREAD
    },
    AggregateFunction {
        name: "STDDEV_SAMPLE",
        aliases: &["STDDEV"],
        signatures: &["STDDEV_SAMPLE(value number) -> DOUBLE"],
        doc: "The standard deviation of a sample. It is 0 for one value.",
        examples: examples! { "STDDEV_SAMPLE(x)" of "1, 4, 7" => "3E0"; },
        build: |request| spread(|deviations, count| (deviations / (count - 1.0)).sqrt(), request),
        ..SPREAD
    },
    AggregateFunction {
        name: "SUM",
        signatures: &["SUM(value number) -> number"],
        doc: "The sum of the values that are not NULL, in their own type. Integers wrap, and a \
              DECIMAL that outgrows its precision stops the query. The sum of no values is 0, or \
              NULL under standard semantics.",
        examples: examples! { "SUM(x)" of "2, NULL, 40" => "42"; },
        standard_null_if_empty: true,
        resolve: |args| of_one(args, |ty| ty.is_numeric().then_some(ty)),
        depends_on_order: adds_doubles,
        build: sum::sum,
        ..USUAL
    },
    AggregateFunction {
        name: "SUM_LIST",
        signatures: &["SUM_LIST(values ARRAY<number>) -> number"],
        doc: "The `SUM` of the elements of all the arrays.",
        examples: examples! { "SUM_LIST(x)" of "ARRAY[1, 2], ARRAY[NULL, 4]" => "7"; },
        standard_null_if_empty: true,
        resolve: |args| {
            of_one(args, |ty| match ty {
                SqlType::Array(element) if element.is_numeric() => Some(*element),
                _ => None,
            })
        },
        depends_on_order: adds_doubles,
        build: sum::sum,
        ..USUAL
    },
    AggregateFunction {
        name: "TOPK",
        signatures: &[
            "TOPK(value T, k INTEGER) -> ARRAY<T>",
            "TOPK(value T, other, ..., k INTEGER) -> ARRAY<STRUCT>",
        ],
        doc: "The `k` greatest values that are not NULL, greatest first. With other columns, each \
              element is a struct of `sort_col`, `col0`, `col1` and so on, and the earlier row wins \
              a tie.",
        examples: examples! {
            "TOPK(x, 3)" of "5, 9, 1, 9" => "ARRAY[9, 9, 5]";
            "TOPK(x, y, 1)" of "5, 9", "'ash', 'fir'"
                => "ARRAY[STRUCT(`sort_col` := 9, `col0` := 'fir')]";
        },
        resolve: top_k_signature,
        depends_on_order: |types| types.len() > 2,
        build: |request| top_k(false, request),
        ..USUAL
    },
    AggregateFunction {
        name: "TOPKDISTINCT",
        signatures: &["TOPKDISTINCT(value T, k INTEGER) -> ARRAY<T>"],
        doc: "The `k` greatest different values that are not NULL, greatest first.",
        examples: examples! { "TOPKDISTINCT(x, 3)" of "5, 9, 1, 9" => "ARRAY[9, 5, 1]"; },
        resolve: |args| top_k_signature(args).filter(|_| args.len() == 2),
        depends_on_order: |_| false,
        build: |request| top_k(true, request),
        ..USUAL
    },
    AggregateFunction {
        name: "VAR_POP",
        signatures: &["VAR_POP(value number) -> DOUBLE"],
        doc: "The variance of a whole population.",
        examples: examples! { "VAR_POP(x)" of "1, 5" => "4E0"; },
        build: |request| spread(|deviations, count| deviations / count, request),
        ..SPREAD
    },
    AggregateFunction {
        name: "VAR_SAMP",
        aliases: &["VARIANCE"],
        signatures: &["VAR_SAMP(value number) -> DOUBLE"],
        doc: "The variance of a sample. It is 0 for one value.",
        examples: examples! { "VAR_SAMP(x)" of "1, 5" => "8E0"; },
        build: sample_variance,
        ..SPREAD
    },
];

fn sample_variance(request: &Request) -> Built {
    spread(|deviations, count| deviations / (count - 1.0), request)
}

/// Rounding makes a sum of doubles depend on the order of its terms.
fn adds_doubles(types: &[SqlType]) -> bool {
    types.contains(&SqlType::Double) || types.contains(&SqlType::array(SqlType::Double))
}

/// Any type will do for an untyped NULL.
fn or_integer(arg: &Option<SqlType>) -> SqlType {
    arg.clone().unwrap_or(SqlType::Integer)
}

fn ordered(ty: SqlType) -> Option<SqlType> {
    (!ty.is_nested()).then_some(ty)
}

fn of_one(args: &[Option<SqlType>], result: fn(SqlType) -> Option<SqlType>) -> Signature {
    let [arg] = args else { return None };
    Some((vec![or_integer(arg)], result(or_integer(arg))?))
}

fn of_doubles(args: &[Option<SqlType>], count: usize) -> Signature {
    let fits = args.len() == count && args.iter().flatten().all(SqlType::is_numeric);
    fits.then(|| (vec![SqlType::Double; count], SqlType::Double))
}

fn by_offset(args: &[Option<SqlType>]) -> Signature {
    use SqlType::{Boolean, Integer};
    let result = match args {
        [value] | [value, Some(Boolean)] => or_integer(value),
        [value, Some(Integer)] | [value, Some(Integer), Some(Boolean)] => {
            SqlType::array(or_integer(value))
        }
        _ => return None,
    };
    Some((args.iter().map(or_integer).collect(), result))
}

fn top_k_signature(args: &[Option<SqlType>]) -> Signature {
    let [value, others @ .., Some(SqlType::Integer)] = args else { return None };
    let mut element = ordered(or_integer(value))?;
    if !others.is_empty() {
        let others = (others.iter().enumerate())
            .map(|(index, other)| Column::new(format!("col{index}"), or_integer(other)));
        let fields = [Column::new("sort_col", element)].into_iter().chain(others);
        element = SqlType::Struct(fields.collect());
    }
    Some((args.iter().map(or_integer).collect(), SqlType::array(element)))
}
