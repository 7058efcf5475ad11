//! The built-in stream of rejected records, which every catalog has and no plan declares.

use crate::{Column, ColumnRole, Format, FormatName, Source, SourceColumn, SourceKind, SqlType};

/// The name of the processing log in SQL.
pub const PROCESSING_LOG: &str = "KSQL_PROCESSING_LOG";

/// The processing log. `LOGGER`, `LEVEL`, `TIME` and `MESSAGE` are ksqlDB's; `QUERY`, `CAUSE` and
/// `POSITION` say who rejected the record, why, and where it is in the input.
pub fn processing_log() -> Source {
    let text = |name: &str| Column::new(name, SqlType::String);
    let record = |name: &str, fields: Vec<Column>| Column::new(name, SqlType::Struct(fields));
    let error = || text("ERRORMESSAGE");
    let cause = || Column::new("CAUSE", SqlType::array(SqlType::String));
    let format_error = |bytes| vec![text("TARGET"), error(), text(bytes), cause(), text("topic")];
    let message = vec![
        Column::new("TYPE", SqlType::Integer),
        record("DESERIALIZATIONERROR", format_error("RECORDB64")),
        record("RECORDPROCESSINGERROR", vec![error(), text("RECORD"), cause()]),
        record("PRODUCTIONERROR", vec![error()]),
        record("SERIALIZATIONERROR", format_error("RECORD")),
        record("KAFKASTREAMSTHREADERROR", vec![error(), text("THREADNAME"), cause()]),
    ];
    let columns = [
        text("LOGGER"),
        text("LEVEL"),
        Column::new("TIME", SqlType::Bigint),
        record("MESSAGE", message),
        text("QUERY"),
        text("CAUSE"),
        record("POSITION", vec![text("INPUT"), Column::new("LINE", SqlType::Bigint)]),
    ];
    let columns =
        columns.map(|Column { name, ty }| SourceColumn { name, ty, role: ColumnRole::Value });
    Source {
        name: PROCESSING_LOG.to_owned(),
        kind: SourceKind::Stream,
        columns: columns.into(),
        topic: "default_ksql_processing_log".to_owned(),
        partitions: Some(1),
        replicas: None,
        retention_ms: None,
        ttl_ms: None,
        key_format: Format::new(FormatName::Kafka),
        value_format: Format::new(FormatName::Json),
        window: None,
        timestamp: None,
        read_only: true,
    }
}
