//! Statements.

use millrace_plans::{ColumnRole, SourceKind};

use super::{Duration, Expr, Literal, Name, Query, Span, Type, TypedName};

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    /// Without the semicolon.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Query(Box<Query>),
    CreateSource(CreateSource),
    CreateAs(CreateAs),
    InsertInto(InsertInto),
    InsertValues(InsertValues),
    DropSource {
        kind: SourceKind,
        name: Name,
        if_exists: bool,
        delete_topic: bool,
    },
    AlterSource {
        kind: SourceKind,
        name: Name,
        added: Vec<TypedName>,
    },
    CreateType {
        name: Name,
        ty: Type,
        if_not_exists: bool,
    },
    DropType {
        name: Name,
        if_exists: bool,
    },
    CreateFunction(CreateFunction),
    DropFunction {
        name: Name,
        if_exists: bool,
    },
    Set {
        property: Text,
        value: Text,
    },
    Unset {
        property: Text,
    },
    Define {
        name: Name,
        value: Text,
    },
    Undefine {
        name: Name,
    },
    RunScript {
        path: Text,
    },
    /// A statement that only a running server can answer.
    Command(Command),
    /// A statement that only a test can check.
    Assert(Assert),
}

/// A string literal.
#[derive(Clone, Debug)]
pub struct Text {
    pub text: String,
    pub span: Span,
}

/// What every CREATE STREAM and CREATE TABLE starts with.
#[derive(Clone, Debug)]
pub struct CreateHead {
    pub kind: SourceKind,
    pub name: Name,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

#[derive(Clone, Debug)]
pub struct CreateSource {
    pub head: CreateHead,
    /// CREATE SOURCE STREAM or CREATE SOURCE TABLE.
    pub read_only: bool,
    pub columns: Vec<ColumnDefinition>,
    pub properties: Vec<Property>,
}

#[derive(Clone, Debug)]
pub struct ColumnDefinition {
    pub name: Name,
    pub ty: Type,
    pub role: ColumnRole,
    /// The key was spelt PRIMARY KEY.
    pub primary: bool,
    pub span: Span,
}

/// One entry of `WITH (...)`.
#[derive(Clone, Debug)]
pub struct Property {
    /// A name in single quotes, as connectors have them, keeps its case.
    pub name: Name,
    pub value: Literal,
    pub value_span: Span,
}

#[derive(Clone, Debug)]
pub struct CreateAs {
    pub head: CreateHead,
    pub properties: Vec<Property>,
    pub query: Box<Query>,
}

#[derive(Clone, Debug)]
pub struct InsertInto {
    pub sink: Name,
    pub properties: Vec<Property>,
    pub query: Box<Query>,
}

#[derive(Clone, Debug)]
pub struct InsertValues {
    pub target: Name,
    /// Empty for all of the target's columns.
    pub columns: Vec<Name>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub values: Vec<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct CreateFunction {
    /// In upper case even if it was quoted.
    pub name: Name,
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub params: Vec<TypedName>,
    pub returns: Type,
    pub body: Expr,
}

#[derive(Clone, Debug)]
pub enum Command {
    /// SHOW or LIST.
    Show {
        listing: Listing,
        extended: bool,
    },
    Describe {
        subject: Described,
        extended: bool,
    },
    ExplainQuery {
        id: Name,
    },
    ExplainStatement(Box<Statement>),
    Print {
        topic: Text,
        from_beginning: bool,
        interval: Option<u64>,
        limit: Option<u64>,
    },
    /// No id stands for ALL.
    Control {
        action: QueryAction,
        id: Option<Name>,
    },
    AlterSystem {
        property: Text,
        value: Text,
    },
    CreateConnector {
        name: Name,
        is_source: bool,
        if_not_exists: bool,
        properties: Vec<Property>,
    },
    DropConnector {
        name: Name,
        if_exists: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Streams,
    Tables,
    Topics,
    AllTopics,
    Queries,
    Functions,
    Types,
    Variables,
    Properties,
    Connectors,
    SourceConnectors,
    SinkConnectors,
    ConnectorPlugins,
}

#[derive(Clone, Debug)]
pub enum Described {
    Source(Name),
    Function(Name),
    Connector(Name),
    Streams,
    Tables,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueryAction {
    Terminate,
    Pause,
    Resume,
}

impl QueryAction {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Terminate => "TERMINATE",
            Self::Pause => "PAUSE",
            Self::Resume => "RESUME",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Assert {
    /// ASSERT VALUES.
    Values(InsertValues),
    /// ASSERT NULL VALUES: the row holds the key of a tombstone.
    Tombstone(InsertValues),
    /// ASSERT STREAM or ASSERT TABLE.
    Source(CreateSource),
    Topic {
        name: Text,
        exists: bool,
        properties: Vec<Property>,
        timeout: Option<Duration>,
    },
    Schema {
        subject: Option<Text>,
        id: Option<u64>,
        exists: bool,
        timeout: Option<Duration>,
    },
}
