//! Streams and tables as the catalog knows them: columns, topic and formats.

use serde::{Deserialize, Serialize};

use crate::{Column, SqlType, is_default};

/// The record's event time, a BIGINT.
pub const ROWTIME: &str = "ROWTIME";
/// The record's partition, an INTEGER.
pub const ROWPARTITION: &str = "ROWPARTITION";
/// The record's offset in its partition or file, a BIGINT counted from 0.
pub const ROWOFFSET: &str = "ROWOFFSET";
/// The start of the key's window, a BIGINT.
pub const WINDOWSTART: &str = "WINDOWSTART";
/// The end of the key's window, a BIGINT.
pub const WINDOWEND: &str = "WINDOWEND";

/// A named stream or table. A query's sink is one too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// Its name in SQL.
    pub name: String,
    /// Stream or table.
    pub kind: SourceKind,
    /// The declared columns, in order.
    pub columns: Vec<SourceColumn>,
    /// The topic that holds its records.
    pub topic: String,
    /// The topic's partition count, if the SQL or the topics file gave one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partitions: Option<u32>,
    /// The topic's replication factor, likewise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas: Option<u32>,
    /// How long the topic keeps a record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention_ms: Option<i64>,
    /// A query forgets a row of this table once it has not been written for this long.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ttl_ms: Option<i64>,
    /// How key columns are encoded.
    pub key_format: Format,
    /// How value columns are encoded.
    pub value_format: Format,
    /// Present when each key carries a window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub window: Option<KeyWindow>,
    /// The column that replaces the record's timestamp when the source is read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timestamp: Option<TimestampColumn>,
    /// Declared with CREATE SOURCE: nothing may write to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

/// Whether records add to a source or replace one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
pub enum SourceKind {
    /// Each record is a new row.
    Stream,
    /// A record replaces the row with its key, and a null value deletes it.
    Table,
}

/// A column of a source, and the part of the record that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct SourceColumn {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub ty: SqlType,
    /// Where it is stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: ColumnRole,
}

/// The part of a record that holds a column.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ColumnRole {
    /// The value.
    #[default]
    Value,
    /// The key.
    Key,
    /// The key, made up by [`crate::Op::Identify`] for rows that have none. Plain rows and `*`
    /// leave it out.
    RowId,
    /// All the headers.
    Headers,
    /// The last header with this key.
    Header(String),
}

impl SourceColumn {
    /// True if the record's key holds the column.
    pub fn is_key(&self) -> bool {
        matches!(self.role, ColumnRole::Key | ColumnRole::RowId)
    }

    /// The name and type alone.
    pub fn column(&self) -> Column {
        Column::new(&self.name, self.ty.clone())
    }
}

/// The encoding of a key or a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Format {
    /// Which format.
    pub name: FormatName,
    /// The only column is written bare, and not as a field of an object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unwrapped: bool,
    /// DELIMITED's separator, if not a comma.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delimiter: Option<char>,
    /// The name of the Avro record or Protobuf message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub full_name: Option<String>,
    /// How Protobuf tells NULL from a default; without it, it does not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nullable: Option<ProtobufNulls>,
    /// The registered schema that records are written with. Without one, the columns imply it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schema: Option<RegisteredSchema>,
}

impl Format {
    /// The format `name` with no options.
    pub fn new(name: FormatName) -> Self {
        Self {
            name,
            unwrapped: false,
            delimiter: None,
            full_name: None,
            nullable: None,
            schema: None,
        }
    }
}

/// ksqlDB's formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum FormatName {
    /// JSON text.
    Json,
    /// One line of separated fields.
    Delimited,
    /// One value, as Kafka's own serializers write it.
    Kafka,
    /// No bytes.
    None,
    /// Avro, after a schema id.
    Avro,
    /// JSON text, after a schema id.
    JsonSr,
    /// Protobuf, after a schema id and message indexes.
    Protobuf,
    /// Protobuf alone.
    ProtobufNosr,
}

impl FormatName {
    /// Every format.
    pub const ALL: [Self; 8] = {
        use FormatName::*;
        [Json, Delimited, Kafka, None, Avro, JsonSr, Protobuf, ProtobufNosr]
    };

    /// Its name in SQL.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Json => "JSON",
            Self::Delimited => "DELIMITED",
            Self::Kafka => "KAFKA",
            Self::None => "NONE",
            Self::Avro => "AVRO",
            Self::JsonSr => "JSON_SR",
            Self::Protobuf => "PROTOBUF",
            Self::ProtobufNosr => "PROTOBUF_NOSR",
        }
    }
}

/// The ways to give a Protobuf scalar a null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
pub enum ProtobufNulls {
    /// Fields are `optional`.
    Optional,
    /// Fields are `google.protobuf` wrapper messages.
    Wrapper,
}

/// A schema from a registry, pinned so that the plan means the same without it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RegisteredSchema {
    /// Its id in the registry, if known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<i32>,
    /// The schema, in the format's own language.
    pub text: String,
    /// The schemas that it refers to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub references: Vec<SchemaReference>,
}

/// A schema that another imports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct SchemaReference {
    /// The name that it is imported by.
    pub name: String,
    /// The schema.
    pub text: String,
}

/// The window that a source's keys carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct KeyWindow {
    /// Its kind.
    pub kind: WindowKind,
    /// Its length; sessions have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size_ms: Option<i64>,
    /// The query selects a bound, so plain rows do not repeat the bounds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bounds_selected: bool,
}

/// The kinds of window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "UPPERCASE")]
pub enum WindowKind {
    /// Fixed size, no overlap.
    Tumbling,
    /// Fixed size, overlapping.
    Hopping,
    /// Bounded by pauses.
    Session,
}

/// A column that gives a record its event time. A NULL or negative time rejects the record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct TimestampColumn {
    /// A BIGINT or TIMESTAMP column, or a STRING one with `format`.
    pub column: String,
    /// A Java date pattern.
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: Option<String>,
    /// Text that does not parse stops the query.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fail_on_invalid: bool,
}

impl Source {
    /// The columns of a record that is written to the source: the declared ones, then the window
    /// bounds if it has them.
    pub fn record_columns(&self) -> Vec<Column> {
        let bounds = self.window.iter().flat_map(|_| [WINDOWSTART, WINDOWEND]);
        let declared = self.columns.iter().map(SourceColumn::column);
        declared.chain(bounds.map(|name| Column::new(name, SqlType::Bigint))).collect()
    }

    /// The columns of a record that is read from the source: [`Self::record_columns`], then
    /// ROWPARTITION and ROWOFFSET.
    pub fn read_columns(&self) -> Vec<Column> {
        let mut columns = self.record_columns();
        columns.push(Column::new(ROWPARTITION, SqlType::Integer));
        columns.push(Column::new(ROWOFFSET, SqlType::Bigint));
        columns
    }

    /// The indexes in [`Self::record_columns`] that identify a table's row: the key columns and
    /// the window bounds.
    pub fn key_indexes(&self) -> Vec<usize> {
        let count = self.columns.len();
        let bounds = self.window.iter().flat_map(|_| [count, count + 1]);
        (0..count).filter(|&index| self.columns[index].is_key()).chain(bounds).collect()
    }
}
