//! What the tests of the formats and the files share.

use millrace_columns::{Flags, Value, text};
use millrace_plans::{ColumnRole, Format, FormatName, Source, SourceColumn, SourceKind};

use crate::Decoded;

/// A JSON stream with columns such as `ID INTEGER KEY; NAME STRING`.
pub(crate) fn source(columns: &str) -> Source {
    let column = |declaration: &str| {
        let (name, rest) = declaration.split_once(' ').unwrap();
        let (ty, role) = match rest.strip_suffix(" KEY") {
            Some(ty) => (ty, ColumnRole::Key),
            None => (rest, ColumnRole::Value),
        };
        SourceColumn { name: name.to_owned(), ty: ty.parse().unwrap(), role }
    };
    Source {
        name: "S".to_owned(),
        kind: SourceKind::Stream,
        columns: columns.split("; ").map(column).collect(),
        topic: "t".to_owned(),
        partitions: None,
        replicas: None,
        retention_ms: None,
        ttl_ms: None,
        key_format: Format::new(FormatName::Kafka),
        value_format: Format::new(FormatName::Json),
        window: None,
        timestamp: None,
        read_only: false,
    }
}

/// Wants every column of `source`.
pub(crate) fn everything(source: &Source) -> Vec<bool> {
    vec![true; source.read_columns().len()]
}

/// Each row as `1|text|null` with its flags, or as `!` and the cause of its rejection.
pub(crate) fn show(source: &Source, decoded: &Decoded) -> Vec<String> {
    let Decoded { batch, rejects } = decoded;
    batch.columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
    let columns = source.record_columns();
    let show_row = |row| {
        let values = columns.iter().zip(&batch.columns).map(|(column, array)| {
            let mut out = String::new();
            text::write_value(&Value::at(array, &column.ty, row), &column.ty, &mut out);
            out
        });
        let mut values: Vec<_> = values.collect();
        if let Some(reject) = rejects.iter().find(|reject| reject.row == row) {
            assert!(values.iter().all(|value| value == "null"), "a reject left {values:?}");
            return format!("! {}", reject.cause);
        }
        let flags = [(Flags::NULL_KEY, "no key"), (Flags::NULL_VALUE, "no value")];
        let flags = flags.iter().filter(|(flag, _)| batch.flags_at(row).has(*flag));
        values.extend(flags.map(|(_, name)| name.to_string()));
        values.join("|")
    };
    (0..batch.len()).map(show_row).collect()
}
