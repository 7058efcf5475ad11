//! Declares a function once, for the type checker, the evaluator and the reference page.
//!
//! A declaration is a Rust function for one row. Its name gives the SQL name, and several of one
//! name are overloads. Its types give the signature:
//!
//! | Rust | SQL |
//! |---|---|
//! | `bool`, `i32`, `i64`, `f64` | BOOLEAN, INTEGER, BIGINT, DOUBLE |
//! | `&str`, `&[u8]`; as a result also `String`, `Cow<str>`, `Vec<u8>` | STRING, BYTES |
//! | [`Date`], [`Time`], [`Timestamp`] | DATE, TIME, TIMESTAMP |
//! | `BigDecimal` | any DECIMAL; as a result, the first argument's type unless there is a rule |
//! | `Vec<Option<X>>`; as a result also `Vec<X>` | `ARRAY<X>` |
//! | [`Map<Option<K>, Option<V>>`](Map); as a result `Option` is optional | `MAP<K, V>` |
//! | [`T`], [`U`], [`K`], [`V`] | a type variable, holding a `Value` |
//! | [`Any`] | any type, with the `SqlType` beside the `Value` |
//! | [`Variadic<X>`] | the remaining arguments, as a small vector of `Option<X>` |
//! | `&P` where `P:` [`Prepare`] | a STRING that is compiled once, such as a pattern |
//! | `&mut String`, `&mut Vec<u8>` | nothing: an empty buffer, reused for each row |
//!
//! A NULL argument gives NULL without reaching the function, unless its type is an `Option`. A
//! result may be an `Option`, for NULL, or a `Result<_, String>`, to fail the row.
//!
//! | Attribute | Meaning |
//! |---|---|
//! | `#[example("CHR(77)" => "'M'")]` | Shown in the reference, and run as a test. |
//! | `#[returns(rule)]` | A [`ResultRule`] computes the result's type. |
//! | `#[alias("NAME")]` | Another name. |
//! | `#[volatile]` | The same arguments may give another result, so it is never folded. |
//! | `#[infallible]` | It fails no row, so the optimiser may move it freely. |

mod arguments;
mod results;

use std::any::Any as Erased;

pub(crate) use arguments::*;
use millrace_columns::Value;
use millrace_plans::SqlType;
pub(crate) use results::*;

use crate::signature::Pattern;
#[cfg(doc)]
use crate::signature::ResultRule;

/// The longest STRING or BYTES that a function may give. One that can make a longer value from
/// short arguments checks this before it allocates.
pub(crate) const MAX_VALUE_BYTES: usize = 64 << 20;

/// A Rust type that stands for SQL types.
pub(crate) trait Declared {
    fn pattern() -> Pattern;
}

/// Days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date(pub i32);

/// Milliseconds since midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Time(pub i32);

/// Milliseconds since 1970, UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timestamp(pub i64);

/// A map's entries in order. The keys of a result must be distinct.
pub(crate) struct Map<Key, Item>(pub Vec<(Key, Item)>);

/// A value whose type is the same wherever `NAME` appears in a signature.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Generic<const NAME: char>(pub Value);

pub(crate) type T = Generic<'T'>;
pub(crate) type U = Generic<'U'>;
pub(crate) type K = Generic<'K'>;
pub(crate) type V = Generic<'V'>;

/// A value of any type.
pub(crate) struct Any<'a> {
    pub value: Value,
    pub ty: &'a SqlType,
}

/// Something costly that is made from a STRING argument: a regular expression, a time zone.
///
/// A constant is prepared when the plan is loaded, and anything else whenever it differs from the
/// row before. Text that cannot be prepared fails the rows that use it.
pub(crate) trait Prepare: Erased + Send + Sync + Sized {
    fn prepare(text: &str) -> Result<Self, String>;

    fn pattern() -> Pattern {
        Pattern::Exact(SqlType::String)
    }
}

/// A unit such as `MINUTES`, which SQL spells as a bare word and a plan as a STRING.
pub(crate) struct TimeUnit {
    pub millis: i64,
}

impl Prepare for TimeUnit {
    fn prepare(text: &str) -> Result<Self, String> {
        let millis = match text {
            "MILLISECONDS" => 1,
            "SECONDS" => 1_000,
            "MINUTES" => 60_000,
            "HOURS" => 3_600_000,
            "DAYS" => 86_400_000,
            _ => return Err(format!("`{text}` is not a unit of time")),
        };
        Ok(Self { millis })
    }

    fn pattern() -> Pattern {
        Pattern::TimeUnit
    }
}

/// Why a row has no result.
pub(crate) enum Miss {
    Null,
    Failed(String),
}

/// Defines `declarations()`, which lists the functions written inside. See the module's header.
///
/// `=> kernel;` in place of a body names a [`Kernel`](crate::registry::Kernel) that works on whole
/// columns and deals with NULL itself.
macro_rules! scalar_functions {
    ($(
        $(#[$($attribute:tt)*])*
        fn $name:ident $(<$lifetime:lifetime>)? ($($arg:ident: $ty:ty),* $(,)?) -> $result:ty
        $(=> $kernel:path;)? $({ $($body:tt)* })?
    )*) => {
        pub(crate) fn declarations() -> Vec<$crate::registry::Overload> {
            vec![$({
                #[allow(clippy::extra_unused_lifetimes, reason = "it is the declaration's")]
                fn declare $(<$lifetime>)? () -> $crate::registry::Overload {
                    $crate::registry::Overload::new(
                        stringify!($name),
                        vec![$(<$ty as $crate::declare::Parameters>::declare(stringify!($arg))),*],
                        <$result as $crate::declare::Declared>::pattern(),
                        $crate::declare::kernel!(
                            [$($lifetime)?] ($($arg: $ty),*) [$result] $($kernel)? $({ $($body)* })?
                        ),
                    )
                }
                #[allow(unused_mut, reason = "there may be no attributes")]
                let mut overload = declare();
                $($crate::declare::attribute!(overload, $($attribute)*);)*
                overload
            }),*]
        }
    };
}

/// Lifts a function of one row to columns.
macro_rules! kernel {
    ($lifetime:tt $args:tt $result:tt $kernel:path) => {
        $kernel
    };
    ([$($lifetime:lifetime)?] ($($arg:ident: $ty:ty),*) [$result:ty] $body:block) => {
        |call, rows| {
            use $crate::declare::{Builder, Miss, Output};
            #[inline]
            #[allow(clippy::too_many_arguments, reason = "SQL decides how many there are")]
            fn one_row $(<$lifetime>)? ($($arg: $ty),*) -> $result $body

            #[allow(unused_mut, unused_variables, reason = "a function may have no arguments")]
            let mut operands = call.operands;
            $(let mut $arg = <$ty as $crate::declare::Argument>::reader(&mut operands);)*
            let mut results = <<$result as Output>::Builder>::start(call.result, rows.len());
            for row in 0..rows.len() {
                let outcome = 'row: {
                    if !rows.is_live(row) {
                        break 'row Err(Miss::Null);
                    }
                    $(let $arg = match <$ty as $crate::declare::Argument>::read(&mut $arg, row) {
                        Ok(value) => value,
                        Err(miss) => break 'row Err(miss),
                    };)*
                    Output::append_to(one_row($($arg),*), &mut results).map_err(Miss::Failed)
                };
                if let Err(miss) = outcome {
                    results.push_null();
                    if let Miss::Failed(cause) = miss {
                        rows.fail(row, format!("{}: {cause}", call.name));
                    }
                }
            }
            results.build()
        }
    };
}

macro_rules! attribute {
    ($overload:ident, doc = $line:literal) => {
        $overload.doc.extend([$line.trim(), "\n"])
    };
    ($overload:ident, example($sql:literal => $result:literal)) => {
        $overload.examples.push($crate::Example { sql: $sql, result: $result })
    };
    ($overload:ident, returns($rule:expr)) => {
        $overload.signature.rule = Some($rule)
    };
    ($overload:ident, alias($name:literal)) => {
        $overload.aliases.push($name)
    };
    ($overload:ident, volatile) => {
        $overload.is_volatile = true
    };
    ($overload:ident, infallible) => {
        $overload.can_fail = false
    };
}

pub(crate) use {attribute, kernel, scalar_functions};
