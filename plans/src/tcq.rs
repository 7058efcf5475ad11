//! The dynamic catalog: built-in streams and tables in which the engine describes itself. The
//! streams' names, columns and letters are TelegraphCQ's.

use std::sync::LazyLock;

use crate::{
    ColumnRole, Format, FormatName, Source, SourceColumn, SourceKind, SqlType, TimestampColumn,
};

/// A stream or table of the dynamic catalog. Every catalog has them, and none lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tcq {
    /// The stream of queries that enter and exit.
    Queries,
    /// The stream of operators that are created, shared, unshared and removed.
    Operators,
    /// The stream of batches that enter and leave the operators' queues.
    Queues,
    /// The table of live queries.
    QueryState,
    /// The table of live operators.
    OperatorState,
}

const TIME: &str = "TCQTIME";

impl Tcq {
    const ALL: [Self; 5] =
        [Self::Queries, Self::Operators, Self::Queues, Self::QueryState, Self::OperatorState];

    /// The one that SQL calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tcq| tcq.source().name == name)
    }

    /// The one whose topic is `topic`. That is only a name, and one that Kafka does not allow.
    pub fn on_topic(topic: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tcq| tcq.source().topic == topic)
    }

    /// Its definition.
    pub fn source(self) -> &'static Source {
        static SOURCES: LazyLock<[Source; 5]> = LazyLock::new(|| Tcq::ALL.map(Tcq::define));
        &SOURCES[self as usize]
    }

    /// A table's key is its first column.
    fn define(self) -> Source {
        let (name, kind) = match self {
            Self::Queries => ("queries", SourceKind::Stream),
            Self::Operators => ("operators", SourceKind::Stream),
            Self::Queues => ("queues", SourceKind::Stream),
            Self::QueryState => ("query_state", SourceKind::Table),
            Self::OperatorState => ("operator_state", SourceKind::Table),
        };
        let is_table = kind == SourceKind::Table;
        let column = |(index, (name, ty)): (usize, (&str, SqlType))| {
            let role = if is_table && index == 0 { ColumnRole::Key } else { ColumnRole::Value };
            SourceColumn { name: name.to_owned(), ty, role }
        };
        let time = TimestampColumn { column: TIME.into(), format: None, fail_on_invalid: false };
        Source {
            name: format!("TCQ_{}", name.to_uppercase()),
            kind,
            columns: self.columns().into_iter().enumerate().map(column).collect(),
            topic: format!("tcq:{name}"),
            partitions: Some(1),
            replicas: None,
            retention_ms: None,
            ttl_ms: None,
            key_format: Format { unwrapped: is_table, ..Format::new(FormatName::Json) },
            value_format: Format::new(FormatName::Json),
            window: None,
            timestamp: Some(time),
            read_only: true,
        }
    }

    fn columns(self) -> Vec<(&'static str, SqlType)> {
        use SqlType::{Bigint, Double, Integer, String, Timestamp};
        match self {
            Self::Queries => vec![
                (TIME, Timestamp),
                ("QRYNUM", Integer),
                ("QID", Integer),
                ("KIND", String),
                ("QRYSTR", String),
                ("QUERY_ID", String),
            ],
            Self::Operators => vec![
                (TIME, Timestamp),
                ("OPNUM", Integer),
                ("OPID", Integer),
                ("NUMQRS", Integer),
                ("KIND", String),
                ("QID", Integer),
                ("OPSTR", String),
                ("OPKIND", String),
                ("OPDESC", String),
            ],
            Self::Queues => vec![
                (TIME, Timestamp),
                ("OPID", Integer),
                ("QKIND", String),
                ("KIND", String),
                ("RECORDS", Bigint),
            ],
            Self::QueryState => vec![
                ("QUERY_ID", String),
                ("QID", Integer),
                ("QUERY_TYPE", String),
                ("STATUS", String),
                ("REASON", String),
                ("SINK", String),
                ("QRYSTR", String),
                ("LAG", Bigint),
                ("ROWS_IN", Bigint),
                ("ROWS_OUT", Bigint),
                ("ROWS_REJECTED", Bigint),
                (TIME, Timestamp),
            ],
            Self::OperatorState => vec![
                ("OPID", Integer),
                ("OPKIND", String),
                ("OPDESC", String),
                ("STEP", String),
                ("NUMQRS", Integer),
                ("QUERIES", SqlType::array(String)),
                ("INPUTS", SqlType::array(Integer)),
                ("SOURCE", String),
                ("ROWS_IN", Bigint),
                ("ROWS_OUT", Bigint),
                ("STATE_ROWS", Bigint),
                ("STATE_BYTES", Bigint),
                ("CPU_MS", Double),
                (TIME, Timestamp),
            ],
        }
    }
}
