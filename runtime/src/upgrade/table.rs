//! Whole tables as packed rows, and the records that turn one into another.

use std::collections::BTreeMap;

use millrace_columns::packed::{Rows, unpack};
use millrace_columns::{Batch, Flags, arrow_type, null_column};
use millrace_plans::upgrade::has_same_keys;
use millrace_plans::{Column, Source};

use crate::MAX_EPOCH_RECORDS;

/// A timestamp and a packed row.
pub(super) type TimedRow = (i64, Vec<u8>);

/// The records that take a table from the rows that `old` has written to those that `new` has:
/// first the deletions, and then the rows that differ, or all rows if `writes_all`.
///
/// Each side is a sink and its changelog. Rows are deleted only if the two have the same keys.
pub fn corrections(
    old: (&Source, &[Batch]),
    new: (&Source, &[Batch]),
    writes_all: bool,
) -> Vec<Batch> {
    let (columns, key) = (new.0.record_columns(), new.0.key_indexes());
    let mut had = if has_same_keys(old.0, new.0) { contents(old) } else { BTreeMap::new() };
    let differs = |(key, (_, row)): &(Vec<u8>, TimedRow)| {
        had.remove(key).is_none_or(|(_, earlier)| writes_all || earlier != *row)
    };
    let rows: Vec<_> = contents(new).into_iter().filter(differs).map(|(_, row)| row).collect();

    let key_columns: Vec<_> = key.iter().map(|&at| columns[at].clone()).collect();
    let gone = had.into_iter().map(|(key, (timestamp, _))| (timestamp, key)).collect();
    let deletion = |keys: Batch| {
        let mut all = Vec::from_iter(columns.iter().map(|it| null_column(&it.ty, keys.len())));
        key.iter().zip(&keys.columns).for_each(|(&at, column)| all[at] = column.clone());
        let flags = Flags::column(std::iter::repeat_n(Flags::NULL_VALUE, keys.len()));
        Batch { flags, ..keys.with_columns(all) }
    };
    let deletions = batches(&key_columns, gone).into_iter().map(deletion);
    deletions.chain(batches(&columns, rows)).collect()
}

/// The rows that a changelog leaves, by packed key.
fn contents((sink, changelog): (&Source, &[Batch])) -> BTreeMap<Vec<u8>, TimedRow> {
    let (mut table, key) = (BTreeMap::new(), sink.key_indexes());
    for batch in changelog {
        let keys = Rows::pack(key.iter().map(|&at| &batch.columns[at]), batch.len());
        let rows = Rows::pack(&batch.columns, batch.len());
        for (at, (key, row)) in keys.iter().zip(rows.iter()).enumerate() {
            match batch.flags_at(at).weight() {
                1.. => table.insert(key.to_vec(), (batch.timestamps[at], row.to_vec())),
                _ => table.remove(key),
            };
        }
    }
    table
}

/// `rows` in batches that each fit an epoch.
pub(super) fn batches(columns: &[Column], rows: Vec<TimedRow>) -> Vec<Batch> {
    let types: Vec<_> = columns.iter().map(|column| arrow_type(&column.ty)).collect();
    let batch = |rows: &[TimedRow]| {
        let timestamps: Vec<_> = rows.iter().map(|(timestamp, _)| *timestamp).collect();
        Batch::new(unpack(&types, rows.iter().map(|(_, row)| &row[..])), timestamps)
    };
    rows.chunks(MAX_EPOCH_RECORDS).map(batch).collect()
}
