//! The functions that SQL spells with symbols or keywords. A plan calls them by name, like any
//! other; this enum lets the code that builds, rewrites and prints plans recognise them.

use crate::{Expr, OnNull, SqlType};

macro_rules! operators {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// An operator. Unless its comment says otherwise, its operands have one type, except that
        /// decimals may differ in precision and scale.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Operator {
            $(#[doc = concat!("`", $name, "`.")] $(#[$doc])* $variant,)*
        }

        impl Operator {
            /// Its name in a plan.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The operator called `name`, if it is one.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

operators! {
    Add = "+",
    Subtract = "-",
    Multiply = "*",
    Divide = "/",
    Remainder = "%",
    Negate = "NEGATE",
    Concat = "||",
    Equal = "=",
    NotEqual = "<>",
    Less = "<",
    LessOrEqual = "<=",
    Greater = ">",
    GreaterOrEqual = ">=",
    IsDistinctFrom = "IS DISTINCT FROM",
    IsNull = "IS NULL",
    Not = "NOT",
    /// The value, then the list.
    In = "IN",
    /// The text, the pattern and, optionally, the escape character.
    Like = "LIKE",
    /// An array and an INTEGER, or a map and a key.
    Subscript = "[]",
    /// The elements.
    Array = "ARRAY",
    /// Keys and values in turn.
    Map = "MAP",
}

impl Operator {
    /// True for `=`, `<>`, `<`, `<=`, `>` and `>=`.
    pub fn is_comparison(self) -> bool {
        use Operator::*;
        matches!(self, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
    }

    /// A call of the operator that gives a `ty`.
    pub fn call(self, args: Vec<Expr>, ty: SqlType, on_null: OnNull) -> Expr {
        Expr::Call { function: self.name().to_owned(), args, ty, on_null }
    }
}

impl Expr {
    /// The operator and operands of a call of an operator.
    pub fn as_operator(&self) -> Option<(Operator, &[Expr])> {
        let Self::Call { function, args, .. } = self else { return None };
        Some((Operator::from_name(function)?, args))
    }
}
