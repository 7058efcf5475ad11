//! The syntax tree: what the user wrote, with a span on every node and no name resolved.
//!
//! Parentheses and optional keywords leave no trace, so two spellings of one statement print alike.
#![allow(missing_docs, reason = "nodes mirror the grammar, and comments say what it does not")]

mod expr;
mod query;
mod statement;

pub use expr::*;
pub use query::*;
pub use statement::*;

pub use crate::diagnostic::Span;

/// An identifier.
#[derive(Clone, Debug)]
pub struct Name {
    /// In upper case, unless the user quoted it.
    pub text: String,
    pub span: Span,
}

/// A type as written. [`crate::Catalog::resolve_type`] gives its meaning.
#[derive(Clone, Debug)]
pub struct Type {
    pub kind: TypeKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum TypeKind {
    /// A primitive type, or one from CREATE TYPE.
    Named(Name),
    Decimal {
        precision: u32,
        scale: u32,
    },
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Vec<TypedName>),
}

/// A struct's field, or a function's parameter.
#[derive(Clone, Debug)]
pub struct TypedName {
    pub name: Name,
    pub ty: Type,
}

/// A length of time, such as `5 MINUTES`. The parser has checked that it fits in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Duration {
    pub amount: i64,
    pub unit: TimeUnit,
    pub span: Span,
}

impl Duration {
    pub fn millis(self) -> i64 {
        self.amount * self.unit.millis()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Milliseconds,
    Seconds,
    Minutes,
    Hours,
    Days,
}

impl TimeUnit {
    /// The unit that an upper-case word names, in the singular or the plural.
    pub fn from_word(word: &str) -> Option<Self> {
        let all = [Self::Milliseconds, Self::Seconds, Self::Minutes, Self::Hours, Self::Days];
        let singular = word.strip_suffix('S').unwrap_or(word);
        all.into_iter().find(|unit| unit.as_str().strip_suffix('S') == Some(singular))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Milliseconds => "MILLISECONDS",
            Self::Seconds => "SECONDS",
            Self::Minutes => "MINUTES",
            Self::Hours => "HOURS",
            Self::Days => "DAYS",
        }
    }

    pub fn millis(self) -> i64 {
        match self {
            Self::Milliseconds => 1,
            Self::Seconds => 1_000,
            Self::Minutes => 60_000,
            Self::Hours => 3_600_000,
            Self::Days => 86_400_000,
        }
    }
}
