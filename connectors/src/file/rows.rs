//! The parallel half of reading a file: a chunk's plain rows as a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, Int64Array};
use arrow_buffer::ScalarBuffer;
use millrace_columns::{Batch, Flags, unread_column};
use millrace_plans::{Column, ColumnRole, Source, SqlType};

use super::csv::Header;
use super::framing::Framing;
use super::{Chunk, DELETED};
use crate::builder::{ColumnBuilder, builders, roll_back};
use crate::codec::Presence;
use crate::json::{Names, ObjectReader, Shapes};
use crate::scalar::{Dialect, utf8};
use crate::spelling::Spelling;
use crate::{BadRecord, Decoded};

/// The most rows that columns make room for in advance.
const MAX_RESERVED_ROWS: usize = 1 << 16;

/// Decodes the chunks of one file, on any thread and in any order.
pub struct RowDecoder {
    /// Has the columns of [`file_columns`].
    json: ObjectReader,
    csv: Option<Header>,
    /// Follows [`Source::read_columns`].
    wanted: Vec<bool>,
    keys: Vec<usize>,
    /// For each of [`Source::record_columns`]: it is wanted, and no record has had it so far.
    awaited: Vec<AtomicBool>,
    any_record: AtomicBool,
}

/// The fields that a row may have: [`Source::record_columns`], and then the mark of a deletion
/// unless a column has its name.
pub(super) fn file_columns(source: &Source) -> Vec<Column> {
    let mut columns = source.record_columns();
    if Names::new(&columns, Dialect::Topic).find(DELETED).is_none() {
        columns.push(Column::new(DELETED, SqlType::Boolean));
    }
    columns
}

impl RowDecoder {
    pub(super) fn new(
        source: &Source,
        columns: Vec<Column>,
        wanted: &[bool],
        csv: Option<Header>,
    ) -> Self {
        let role = |index: usize| source.columns.get(index).map(|column| &column.role);
        let expected =
            |index| matches!(role(index), None | Some(ColumnRole::Key | ColumnRole::Value));
        let indexes = 0..source.record_columns().len();
        Self {
            json: ObjectReader::new(&columns, Dialect::File(Spelling::default())),
            csv,
            wanted: wanted.to_vec(),
            keys: indexes.clone().filter(|&index| role(index) == Some(&ColumnRole::Key)).collect(),
            awaited: indexes.map(|index| (wanted[index] && expected(index)).into()).collect(),
            any_record: false.into(),
        }
    }

    /// The rows of `chunk`, each with the timestamp 0.
    pub fn decode(&self, chunk: &Chunk) -> Decoded {
        let declared = self.awaited.len();
        // Keys and the mark of a deletion decide the flags, so they are built whoever reads them.
        let built = (0..)
            .map(|index| index >= declared || self.wanted[index] || self.keys.contains(&index));
        let reserved = MAX_RESERVED_ROWS.min(chunk.line_breaks + 1);
        let mut builders = builders(&self.json.columns, built, reserved, Some(&chunk.bytes));
        let (len, rejects) = self.read_records(chunk, &mut builders);

        if len > rejects.len() {
            self.any_record.store(true, Ordering::Relaxed);
        }
        for (awaited, _) in self.awaited.iter().zip(&builders).filter(|(_, it)| it.len() > 0) {
            awaited.store(false, Ordering::Relaxed);
        }
        let marks = builders.drain(declared..).find(|marks| marks.len() > 0);
        let marks = marks.map(|marks| marks.finish(len));
        let mut columns: Vec<_> = builders.into_iter().map(|builder| builder.finish(len)).collect();
        let flags = self.flags(&columns, marks, &rejects, len);

        let first = chunk.start.records.unwrap_or(0).cast_signed();
        let count = |index: usize| if self.wanted[index] { len } else { 0 };
        columns.push(Arc::new(Int32Array::from_value(0, count(declared))));
        columns.push(Arc::new(Int64Array::from_iter_values(
            first..first + count(declared + 1) as i64,
        )));
        for (column, _) in columns.iter_mut().zip(&self.wanted).filter(|(_, wanted)| !**wanted) {
            *column = unread_column(len);
        }
        Decoded { batch: Batch { flags, ..Batch::new(columns, vec![0; len]) }, rejects }
    }

    /// The wanted columns that no record has had, if any record was decoded. A misspelt name
    /// would otherwise pass for a column of NULLs.
    pub fn absent_columns(&self) -> Vec<String> {
        let any_record = self.any_record.load(Ordering::Relaxed);
        let columns = self.json.columns.iter().zip(&self.awaited);
        let absent = columns.filter(|(_, awaited)| any_record && awaited.load(Ordering::Relaxed));
        absent.map(|(column, _)| column.name.clone()).collect()
    }

    /// Gives the number of records, and the bad ones.
    fn read_records(
        &self,
        chunk: &Chunk,
        builders: &mut [ColumnBuilder],
    ) -> (usize, Vec<BadRecord>) {
        let bytes = chunk.bytes.as_slice();
        let text = simdutf8::basic::from_utf8(bytes).ok();
        let lines = text.filter(|_| chunk.framing == Framing::Lines);
        let (mut shapes, mut fields) = (Shapes::new(&self.json), Vec::new());
        let (mut at, mut row, mut rejects) = (0, 0, Vec::new());
        loop {
            if let Some(lines) = lines {
                while let Some(next) = shapes.read_line(lines, at, row, builders) {
                    (at, row) = (next, row + 1);
                }
                roll_back(builders, row);
            }
            let Some(frame) = chunk.framing.next(bytes, at, true) else { return (row, rejects) };
            let raw = &bytes[frame.record.clone()];
            let record = match text {
                Some(text) => Ok(&text[frame.record]),
                None => utf8(raw).map_err(|cause| format!("{cause}; save the file as UTF-8")),
            };
            let read = record.and_then(|record| match &self.csv {
                Some(header) => header.read_record(record, &mut fields, &self.json, row, builders),
                None => match shapes.read_record(record, row, builders)? {
                    Presence::Present => Ok(()),
                    Presence::Null => Err("the record is null, not an object".to_owned()),
                },
            });
            if let Err(cause) = read {
                roll_back(builders, row);
                rejects.push(BadRecord { row, cause, raw: raw.to_vec() });
            }
            (at, row) = (frame.next, row + 1);
        }
    }

    /// A row whose key columns are all NULL has no key, and one that is marked has no value.
    fn flags(
        &self,
        columns: &[ArrayRef],
        marks: Option<ArrayRef>,
        rejects: &[BadRecord],
        len: usize,
    ) -> Option<ScalarBuffer<u8>> {
        let keys: Vec<_> = self.keys.iter().map(|&index| &columns[index]).collect();
        let may_lack_key = !keys.is_empty() && keys.iter().all(|key| key.null_count() > 0);
        if !may_lack_key && marks.is_none() {
            return None;
        }
        let marks = marks.as_ref().map(|marks| marks.as_boolean());
        let mut flags = vec![Flags::NONE; len];
        for (row, flags) in flags.iter_mut().enumerate() {
            if may_lack_key && keys.iter().all(|key| key.is_null(row)) {
                *flags = Flags::NULL_KEY;
            }
            if marks.is_some_and(|marks| marks.is_valid(row) && marks.value(row)) {
                *flags = *flags | Flags::NULL_VALUE;
            }
        }
        rejects.iter().for_each(|reject| flags[reject.row] = Flags::NONE);
        Flags::column(flags)
    }
}
