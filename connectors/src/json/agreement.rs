//! Checks the fast path against the general reader, for the tests and for the fuzzer.

use millrace_plans::Column;

use super::{ObjectReader, Shapes};
use crate::builder::{builders, roll_back};
use crate::scalar::{Dialect, utf8};

const COLUMNS: [(&str, &str); 13] = [
    ("I", "INTEGER"),
    ("L", "BIGINT"),
    ("D", "DOUBLE"),
    ("M", "DECIMAL(20, 3)"),
    ("S", "STRING"),
    ("B", "BOOLEAN"),
    ("T", "TIME"),
    ("A", "ARRAY<BIGINT>"),
    ("R", "STRUCT<`X` STRING>"),
    ("P", "MAP<STRING, DOUBLE>"),
    ("Y", "BYTES"),
    ("Z", "TIMESTAMP"),
    ("A_NAME_THAT_IS_LONGER_THAN_ANY_GAP", "STRING"),
];

pub(super) fn columns() -> Vec<Column> {
    COLUMNS.map(|(name, ty)| Column::new(name, ty.parse().expect("it is a type"))).into()
}

/// Panics unless both readers make the same of each line of `input`. The bits of its first two
/// bytes say which columns are wanted, and the last of them whether it is a file or a topic.
pub fn fuzz_json(input: &[u8]) {
    let Some((choices, lines)) = input.split_first_chunk() else { return };
    let is_chosen = |bit: usize| u16::from_le_bytes(*choices) >> bit & 1 == 1;
    let dialect = if is_chosen(15) { Dialect::File(Default::default()) } else { Dialect::Topic };
    let (input, columns) = (arrow_buffer::Buffer::from(lines), columns());
    let Ok(text) = utf8(&input) else { return };

    let reader = ObjectReader::new(&columns, dialect);
    let mut fast = builders(&columns, (0..).map(is_chosen), 0, Some(&input));
    let mut general = builders(&columns, (0..).map(is_chosen), 0, None);
    let (mut shapes, mut at, mut rows) = (Shapes::new(&reader), 0, 0);
    for (row, line) in text.split_inclusive('\n').enumerate() {
        let is_good = reader.read_record(line, row, &mut general).is_ok();
        match shapes.read_line(text, at, row, &mut fast) {
            Some(next) => assert!(is_good && next == at + line.len(), "accepted {line}"),
            None => {
                roll_back(&mut fast, row);
                assert_eq!(shapes.read_record(line, row, &mut fast).is_ok(), is_good, "{line}");
            }
        }
        if !is_good {
            roll_back(&mut fast, row);
            roll_back(&mut general, row);
        }
        (at, rows) = (at + line.len(), row + 1);
    }
    for (fast, general) in fast.into_iter().zip(general) {
        let fast = fast.finish(rows);
        fast.to_data().validate_full().expect("the column is sound");
        assert_eq!(&fast, &general.finish(rows));
    }
}
