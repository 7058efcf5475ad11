//! A source's rows as the records of its topic: key, window, value and headers together.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray, Int32Array, Int64Array};
use millrace_columns::{Batch, Flags, Value, unread_column};
use millrace_plans::{Column, ColumnRole, KeyWindow, Source, SourceColumn, SqlType};

use crate::builder::{ColumnBuilder, builders, roll_back};
use crate::codec::{self, Codec, Decoder, Encoder, Part, Presence};
use crate::topics::Topics;
use crate::window::{self, Bounds};
use crate::{BadRecord, Decoded, Header, Record, RecordRef};

/// Turns the records of a source's topic into rows, and rows into records.
pub struct TopicCodec {
    pub(crate) source: Source,
    pub(crate) key: PartCodec,
    pub(crate) value: PartCodec,
}

/// The columns of a key or a value, and their format.
pub(crate) struct PartCodec {
    /// Where each column is among the source's.
    indexes: Vec<usize>,
    pub columns: Vec<Column>,
    pub codec: Box<dyn Codec>,
}

impl TopicCodec {
    /// The codec of `source`, unless its formats cannot hold its columns.
    pub fn new(source: &Source, topics: &Topics) -> Result<Self, String> {
        let open = |part, format, holds: fn(&SourceColumn) -> bool| {
            let held = source.columns.iter().enumerate().filter(|(_, column)| holds(column));
            let (indexes, columns): (_, Vec<_>) =
                held.map(|(index, column)| (index, column.column())).unzip();
            let place = codec::Place { source: &source.name, topic: &source.topic, part };
            let codec = codec::open(format, &columns, &place, topics)?;
            Ok::<_, String>(PartCodec { indexes, columns, codec })
        };
        Ok(Self {
            source: source.clone(),
            key: open(Part::Key, &source.key_format, SourceColumn::is_key)?,
            value: open(Part::Value, &source.value_format, |c| c.role == ColumnRole::Value)?,
        })
    }

    /// Decodes `records`. `wanted` says which of [`Source::read_columns`] to build; the others
    /// are still checked.
    pub fn decode<'a>(
        &self,
        records: impl IntoIterator<Item: Into<RecordRef<'a>>>,
        wanted: &[bool],
    ) -> Decoded {
        self.decode_all(&Vec::from_iter(records.into_iter().map(Into::into)), wanted)
    }

    fn decode_all(&self, records: &[RecordRef], wanted: &[bool]) -> Decoded {
        let len = records.len();
        let mut keys = PartReader::new(&self.key, wanted, len);
        let mut values = PartReader::new(&self.value, wanted, len);
        let mut windows = Vec::new();
        let (mut flags, mut rejects) = (Vec::with_capacity(len), Vec::new());
        for (row, record) in records.iter().enumerate() {
            let blame = |part, bytes: Option<&[u8]>, cause| BadRecord {
                row,
                cause: format!("{part}: {cause}"),
                raw: bytes.unwrap_or_default().to_vec(),
            };
            let key = self.read_key(&mut keys, record.key, row);
            let read = key.map_err(|cause| blame("key", record.key, cause)).and_then(|key| {
                let value = values.read(record.value, row);
                Ok((key, value.map_err(|cause| blame("value", record.value, cause))?))
            });
            let ((key, bounds), value) = read.unwrap_or_else(|reject| {
                rejects.push(reject);
                roll_back(&mut keys.builders, row);
                roll_back(&mut values.builders, row);
                ((Presence::Present, None), Presence::Present)
            });
            let flag = |presence, flag| if presence == Presence::Null { flag } else { Flags::NONE };
            flags.push(flag(key, Flags::NULL_KEY) | flag(value, Flags::NULL_VALUE));
            windows.extend(self.source.window.map(|_| bounds));
        }

        let headers = headers_column(records);
        let mut columns: Vec<ArrayRef> = (self.source.columns.iter().zip(wanted))
            .map(|(column, wanted)| match &column.role {
                ColumnRole::Headers if *wanted => {
                    headers.clone().unwrap_or_else(|| no_headers(len))
                }
                ColumnRole::Header(key) if *wanted => header_column(records, key),
                _ => unread_column(len),
            })
            .collect();
        keys.finish(&mut columns, len);
        values.finish(&mut columns, len);
        if self.source.window.is_some() {
            columns.extend(window::columns(&windows));
        }
        columns.push(Arc::new(Int32Array::from_iter_values(records.iter().map(|r| r.partition))));
        columns.push(Arc::new(Int64Array::from_iter_values(records.iter().map(|r| r.offset))));
        for (column, _) in columns.iter_mut().zip(wanted).filter(|(_, wanted)| !**wanted) {
            *column = unread_column(len);
        }
        let timestamps: Vec<i64> = records.iter().map(|record| record.timestamp).collect();
        let batch =
            Batch { flags: Flags::column(flags), headers, ..Batch::new(columns, timestamps) };
        Decoded { batch, rejects }
    }

    fn read_key(
        &self,
        keys: &mut PartReader,
        bytes: Option<&[u8]>,
        row: usize,
    ) -> Result<(Presence, Option<Bounds>), String> {
        let (bytes, bounds) = self.split_key(bytes)?;
        // Without key columns a key is not read, and so is neither null nor bad.
        if self.key.columns.is_empty() {
            return Ok((Presence::Present, bounds));
        }
        let presence = keys.read(bytes, row)?;
        Ok((if bounds.is_some() { Presence::Present } else { presence }, bounds))
    }

    /// The bytes of the key columns, and the window that follows them.
    pub(crate) fn split_key<'a>(
        &self,
        key: Option<&'a [u8]>,
    ) -> Result<(Option<&'a [u8]>, Option<Bounds>), String> {
        let (Some(bytes), Some(window)) = (key, self.source.window) else { return Ok((key, None)) };
        let (inner, bounds) = window::split(bytes, window)?;
        // Before a window, null is no bytes. Only a bare string or bytes can be empty otherwise.
        let can_be_empty = self.source.key_format.name == millrace_plans::FormatName::Kafka
            && matches!(
                self.key.columns[..],
                [Column { ty: SqlType::String | SqlType::Bytes, .. }]
            );
        Ok(((can_be_empty || !inner.is_empty()).then_some(inner), Some(bounds)))
    }

    /// Encodes each row of `batch`, which has the columns of [`Source::record_columns`].
    pub fn encode(&self, batch: &Batch) -> Vec<Result<Record, String>> {
        let mut records = Vec::with_capacity(batch.len());
        self.encode_each(batch, &mut |record| records.push(record.map(RecordRef::to_record)));
        records
    }

    /// Like [`Self::encode`], and shows `take` each record without keeping it.
    pub fn encode_each(&self, batch: &Batch, take: &mut dyn FnMut(Result<RecordRef, String>)) {
        let (keys, values) = (self.key.select(batch), self.value.select(batch));
        let mut key_encoder = self.key.codec.encoder(&keys);
        let mut value_encoder = self.value.codec.encoder(&values);
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for row in 0..batch.len() {
            let flags = batch.flags_at(row);
            let write = |part, encoder: &mut Encoder, out: &mut Vec<u8>, is_null: bool| {
                out.clear();
                let presence = if is_null { Ok(Presence::Null) } else { encoder(row, out) };
                if presence != Ok(Presence::Present) {
                    out.clear();
                }
                presence
                    .map(|it| it == Presence::Present)
                    .map_err(|cause| format!("{part}: {cause}"))
            };
            let is_keyless = flags.has(Flags::NULL_KEY) || keys.is_empty();
            let written =
                write("key", &mut key_encoder, &mut key, is_keyless).and_then(|has_key| {
                    let is_null = flags.has(Flags::NULL_VALUE);
                    Ok((has_key, write("value", &mut value_encoder, &mut value, is_null)?))
                });
            let window = self.window_at(batch, row);
            window.inspect(|&(window, bounds)| window::append(bounds, window, &mut key));
            let headers = batch.headers.as_ref().map_or(Vec::new(), |all| headers_at(all, row));
            take(written.map(|(has_key, has_value)| RecordRef {
                key: (has_key || window.is_some()).then_some(&key),
                value: has_value.then_some(&value),
                headers: &headers,
                timestamp: batch.timestamps[row],
                ..RecordRef::default()
            }));
        }
    }

    fn window_at(&self, batch: &Batch, row: usize) -> Option<(KeyWindow, Bounds)> {
        let window = self.source.window?;
        Some((window, window::at(&batch.columns[self.source.columns.len()..], row)?))
    }
}

impl PartCodec {
    fn select(&self, batch: &Batch) -> Vec<ArrayRef> {
        self.indexes.iter().map(|&index| batch.columns[index].clone()).collect()
    }
}

/// Decodes the keys or the values of one batch.
struct PartReader<'a> {
    indexes: &'a [usize],
    decoder: Decoder<'a>,
    builders: Vec<ColumnBuilder<'a>>,
}

impl<'a> PartReader<'a> {
    fn new(part: &'a PartCodec, wanted: &[bool], rows: usize) -> Self {
        let wanted = part.indexes.iter().map(|&index| wanted[index]);
        let builders = builders(&part.columns, wanted, rows, None);
        Self { indexes: &part.indexes, decoder: part.codec.decoder(), builders }
    }

    fn read(&mut self, bytes: Option<&[u8]>, row: usize) -> Result<Presence, String> {
        let Some(bytes) = bytes else { return Ok(Presence::Null) };
        let presence = (self.decoder)(bytes, row, &mut self.builders)?;
        if presence == Presence::Null {
            roll_back(&mut self.builders, row);
        }
        Ok(presence)
    }

    fn finish(self, columns: &mut [ArrayRef], len: usize) {
        for (builder, &index) in self.builders.into_iter().zip(self.indexes) {
            columns[index] = builder.finish(len);
        }
    }
}

/// The headers of each record, unless none has any.
fn headers_column(records: &[RecordRef]) -> Option<ArrayRef> {
    let entry = |header: &Header| {
        let value = header.value.clone().map_or(Value::Null, Value::Bytes);
        Value::Struct(vec![Value::String(header.key.clone()), value])
    };
    records.iter().any(|record| !record.headers.is_empty()).then(|| {
        let lists = records.iter().map(|r| Value::Array(r.headers.iter().map(entry).collect()));
        Value::column(&SqlType::headers(), &lists.collect::<Vec<_>>())
    })
}

fn no_headers(len: usize) -> ArrayRef {
    Value::column(&SqlType::headers(), std::iter::repeat_n(&Value::Array(Vec::new()), len))
}

/// The last header called `key` of each record.
fn header_column(records: &[RecordRef], key: &str) -> ArrayRef {
    let last = records.iter().map(|record| record.headers.iter().rfind(|header| header.key == key));
    Arc::new(BinaryViewArray::from_iter(last.map(|header| header?.value.as_ref())))
}

fn headers_at(column: &ArrayRef, row: usize) -> Vec<Header> {
    let Value::Array(entries) = Value::at(column, &SqlType::headers(), row) else {
        return Vec::new();
    };
    let header = |entry| match entry {
        Value::Struct(fields) => match <[Value; 2]>::try_from(fields).ok()? {
            [Value::String(key), Value::Bytes(value)] => Some(Header { key, value: Some(value) }),
            [Value::String(key), _] => Some(Header { key, value: None }),
            _ => None,
        },
        _ => None,
    };
    entries.into_iter().filter_map(header).collect()
}
