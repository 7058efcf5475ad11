//! Expressions.

use super::{Duration, Name, Query, SortItem, Span, Type};

/// An expression. `Display` prints it canonically, so equal text means an equal tree.
#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Literal(Literal),
    /// `name` or `qualifier.name`. Lambda parameters and bare time units look like this too.
    Column {
        qualifier: Option<Name>,
        name: Name,
    },
    /// A sign in front of a number is part of the literal instead.
    Unary {
        op: UnaryOp,
        operand: Box<Expr>,
    },
    Binary {
        op: BinaryOp,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    /// Two or more terms.
    And(Vec<Expr>),
    /// Two or more terms.
    Or(Vec<Expr>),
    IsNull {
        value: Box<Expr>,
        negated: bool,
    },
    Between {
        value: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
        negated: bool,
    },
    Like {
        value: Box<Expr>,
        pattern: Box<Expr>,
        escape: Option<char>,
        negated: bool,
    },
    InList {
        value: Box<Expr>,
        list: Vec<Expr>,
        negated: bool,
    },
    /// `value` may be a [`ExprKind::Tuple`].
    InQuery {
        value: Box<Expr>,
        query: Box<Query>,
        negated: bool,
    },
    /// NOT EXISTS is a [`UnaryOp::Not`] of this.
    Exists(Box<Query>),
    /// A scalar subquery.
    Subquery(Box<Query>),
    Case {
        operand: Option<Box<Expr>>,
        branches: Vec<When>,
        otherwise: Option<Box<Expr>>,
    },
    Cast {
        value: Box<Expr>,
        to: Type,
    },
    /// `value->name`.
    Field {
        value: Box<Expr>,
        name: Name,
    },
    /// `value[index]`.
    Subscript {
        value: Box<Expr>,
        index: Box<Expr>,
    },
    AtTimeZone {
        value: Box<Expr>,
        zone: Box<Expr>,
    },
    /// A scalar, aggregate, table or window function.
    Call(Box<Call>),
    /// Only ever an argument of a call.
    Lambda {
        params: Vec<Name>,
        body: Box<Expr>,
    },
    Array(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    Struct(Vec<(Name, Expr)>),
    /// `(a, b)`: two or more. GROUP BY and PARTITION BY have theirs unwrapped already.
    Tuple(Vec<Expr>),
    /// `INTERVAL '10' SECOND`.
    Interval(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// An INTEGER if it fits, or else a BIGINT.
    Integer(i64),
    /// An optional `-`, digits without spare leading zeros, a point, and any digits: `-0.50`, `1.`.
    Decimal(String),
    /// A finite number that was written with an exponent.
    Double(f64),
    String(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Not,
    Plus,
    Minus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Concat,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    IsDistinctFrom,
    IsNotDistinctFrom,
}

impl BinaryOp {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulo => "%",
            Self::Concat => "||",
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::IsDistinctFrom => "IS DISTINCT FROM",
            Self::IsNotDistinctFrom => "IS NOT DISTINCT FROM",
        }
    }
}

#[derive(Clone, Debug)]
pub struct When {
    pub when: Expr,
    pub then: Expr,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// In upper case even if it was quoted.
    pub name: Name,
    /// Empty for `f(*)`.
    pub args: Vec<Expr>,
    /// `f(*)`.
    pub star: bool,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
}

#[derive(Clone, Debug)]
pub struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortItem>,
    pub frame: Option<Frame>,
    pub span: Span,
}

/// A frame written without BETWEEN ends at the current row.
#[derive(Clone, Debug)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    pub end: FrameBound,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnits {
    Rows,
    Range,
}

#[derive(Clone, Debug)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}

impl Expr {
    /// The expressions directly inside this one, in the order written. Subqueries are not entered.
    pub fn operands(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Literal(_) | Column { .. } | Exists(_) | Subquery(_) | Interval(_) => Vec::new(),
            Unary { operand: value, .. }
            | IsNull { value, .. }
            | InQuery { value, .. }
            | Cast { value, .. }
            | Field { value, .. }
            | Lambda { body: value, .. } => vec![value],
            Binary { left, right, .. }
            | Like { value: left, pattern: right, .. }
            | Subscript { value: left, index: right }
            | AtTimeZone { value: left, zone: right } => vec![left, right],
            And(terms) | Or(terms) | Array(terms) | Tuple(terms) => terms.iter().collect(),
            Between { value, low, high, .. } => vec![value, low, high],
            InList { value, list, .. } => [&**value].into_iter().chain(list).collect(),
            Case { operand, branches, otherwise } => {
                let branches = branches.iter().flat_map(|When { when, then }| [when, then]);
                operand.as_deref().into_iter().chain(branches).chain(otherwise.as_deref()).collect()
            }
            Call(call) => {
                let over = call.over.iter().flat_map(|over| {
                    over.partition_by.iter().chain(over.order_by.iter().map(|item| &item.expr))
                });
                call.args.iter().chain(&call.filter).chain(over).collect()
            }
            Map(entries) => entries.iter().flat_map(|(key, value)| [key, value]).collect(),
            Struct(fields) => fields.iter().map(|(_, value)| value).collect(),
        }
    }
}

/// How tightly operators bind, loosest first. The parser and the printer share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    Or,
    And,
    Not,
    Comparison,
    Concat,
    Sum,
    Product,
    Sign,
    TimeZone,
    Access,
}

impl Precedence {
    /// The next level up, which a left-associative operator asks of its right operand.
    pub(crate) fn tighter(self) -> Self {
        match self {
            Self::Or => Self::And,
            Self::And => Self::Not,
            Self::Not => Self::Comparison,
            Self::Comparison => Self::Concat,
            Self::Concat => Self::Sum,
            Self::Sum => Self::Product,
            Self::Product => Self::Sign,
            Self::Sign => Self::TimeZone,
            Self::TimeZone | Self::Access => Self::Access,
        }
    }
}

impl UnaryOp {
    pub(crate) fn precedence(self) -> Precedence {
        match self {
            Self::Not => Precedence::Not,
            Self::Plus | Self::Minus => Precedence::Sign,
        }
    }
}

impl BinaryOp {
    pub(crate) fn precedence(self) -> Precedence {
        match self {
            Self::Add | Self::Subtract => Precedence::Sum,
            Self::Multiply | Self::Divide | Self::Modulo => Precedence::Product,
            Self::Concat => Precedence::Concat,
            _ => Precedence::Comparison,
        }
    }
}
