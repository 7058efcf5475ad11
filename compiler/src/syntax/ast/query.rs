//! Queries.

use super::{Duration, Expr, Name, Span};

#[derive(Clone, Debug)]
pub struct Query {
    pub with: Option<With>,
    pub body: QueryBody,
    pub order_by: Vec<SortItem>,
    pub emit: Option<Emit>,
    pub limit: Option<RowCount>,
    pub offset: Option<RowCount>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct With {
    pub recursive: bool,
    pub queries: Vec<NamedQuery>,
    pub span: Span,
}

/// One query of a WITH.
#[derive(Clone, Debug)]
pub struct NamedQuery {
    pub name: Name,
    /// Empty when the query's own names stand.
    pub columns: Vec<Name>,
    pub query: Query,
}

#[derive(Clone, Debug)]
pub enum QueryBody {
    Select(Box<Select>),
    SetOperation(Box<SetOperation>),
    /// A query in parentheses that has a WITH, ORDER BY, LIMIT or OFFSET of its own.
    Nested(Box<Query>),
}

impl QueryBody {
    pub fn span(&self) -> Span {
        match self {
            Self::Select(select) => select.span,
            Self::SetOperation(operation) => operation.span,
            Self::Nested(query) => query.span,
        }
    }
}

#[derive(Clone, Debug)]
pub struct SetOperation {
    pub op: SetOperator,
    pub all: bool,
    pub left: QueryBody,
    pub right: QueryBody,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

impl SetOperator {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Union => "UNION",
            Self::Intersect => "INTERSECT",
            Self::Except => "EXCEPT",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Select {
    pub distinct: bool,
    pub items: Vec<SelectItem>,
    pub from: Option<Relation>,
    pub window: Option<Window>,
    /// WHERE.
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    pub partition_by: Vec<Expr>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum SelectItem {
    Expr {
        expr: Expr,
        alias: Option<Name>,
    },
    /// `*` or `qualifier.*`.
    AllColumns {
        qualifier: Option<Name>,
        span: Span,
    },
    /// `value->*`.
    AllFields {
        value: Expr,
        span: Span,
    },
}

impl SelectItem {
    pub fn span(&self) -> Span {
        match self {
            Self::Expr { expr, alias: Some(alias) } => expr.span.to(alias.span),
            Self::Expr { expr, alias: None } => expr.span,
            Self::AllColumns { span, .. } | Self::AllFields { span, .. } => *span,
        }
    }
}

/// What FROM reads.
#[derive(Clone, Debug)]
pub enum Relation {
    /// A stream, a table or a query of a WITH.
    Named { name: Name, alias: Option<Name> },
    /// `(query) alias (columns)`.
    Subquery { query: Box<Query>, alias: Option<Name>, columns: Vec<Name>, span: Span },
    /// Joins nest from the left, unless parentheses or commas say otherwise.
    Join(Box<Join>),
}

impl Relation {
    pub fn span(&self) -> Span {
        match self {
            Self::Named { name, alias: Some(alias) } => name.span.to(alias.span),
            Self::Named { name, alias: None } => name.span,
            Self::Subquery { span, .. } => *span,
            Self::Join(join) => join.left.span().to(join.span),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Join {
    pub kind: JoinKind,
    pub left: Relation,
    pub right: Relation,
    pub within: Option<Within>,
    /// GRACE PERIOD, with or without WITHIN.
    pub grace: Option<Duration>,
    pub condition: JoinCondition,
    /// From the join's first keyword to the end of its condition.
    pub span: Span,
}

/// A comma or a CROSS JOIN is an inner join with [`JoinCondition::None`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Debug)]
pub enum JoinCondition {
    On(Expr),
    Using(Vec<Name>),
    None,
}

/// `WITHIN (before, after)`. A single duration stands for both.
#[derive(Clone, Copy, Debug)]
pub struct Within {
    pub before: Duration,
    pub after: Duration,
    pub span: Span,
}

/// The WINDOW clause. Its optional name means nothing, and is not kept.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub shape: WindowShape,
    pub retention: Option<Duration>,
    pub grace: Option<Duration>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum WindowShape {
    Tumbling { size: Duration },
    Hopping { size: Duration, advance: Duration },
    Session { gap: Duration },
}

#[derive(Clone, Debug)]
pub struct SortItem {
    pub expr: Expr,
    pub descending: bool,
    /// `None` without NULLS FIRST or NULLS LAST.
    pub nulls_first: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
pub struct Emit {
    pub kind: EmitKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EmitKind {
    Changes,
    Final,
}

/// The number after LIMIT or OFFSET.
#[derive(Clone, Copy, Debug)]
pub struct RowCount {
    pub count: u64,
    pub span: Span,
}
