//! The batches that the processes of a cluster exchange, behind their checksum.

use millrace_columns::{Batch, Flags, Value};
use millrace_plans::SqlType;
use millrace_runtime::{from_frame, to_frame};

/// Whatever is accepted is a sound batch, and survives being sent on.
pub(crate) fn run(input: &[u8]) {
    let Ok(batch) = from_frame(input) else { return };
    for column in &batch.columns {
        assert_eq!(column.len(), batch.len());
        column.to_data().validate_full().unwrap();
    }
    let again = from_frame(&to_frame(batch.clone())).expect("a frame of ours is sound");
    assert_eq!((&again.timestamps, &again.positions), (&batch.timestamps, &batch.positions));
    assert_eq!(again.columns.len(), batch.columns.len());
}

/// A batch for each layout of column.
pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let text = Value::String("longer than a view's twelve bytes".to_owned());
    let values = [
        ("BOOLEAN", Value::Boolean(true)),
        ("INTEGER", Value::Integer(7)),
        ("DOUBLE", Value::Double(0.5)),
        ("DECIMAL(9, 2)", Value::Decimal(7.into())),
        ("DECIMAL(50, 2)", Value::Decimal(7.into())),
        ("STRING", text.clone()),
        ("ARRAY<STRING>", Value::Array(vec![text.clone(), Value::Null])),
        ("MAP<STRING, BIGINT>", Value::Map(vec![(text.clone(), Value::Bigint(1))])),
        ("STRUCT<`A` STRING>", Value::Struct(vec![text])),
    ];
    let seed = |(ty, value): (&str, Value)| {
        let column = Value::column(&ty.parse::<SqlType>().unwrap(), &[value, Value::Null]);
        let flags = Flags::column([Flags::RETRACT, Flags::NONE]);
        to_frame(Batch { flags, ..Batch::new(vec![column], vec![7, 5]) })
    };
    values.map(seed).into()
}
