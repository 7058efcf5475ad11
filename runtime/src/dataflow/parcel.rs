//! A batch as a timely container. Threads pass it by reference; processes pass Arrow IPC.

use std::cell::OnceCell;
use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt8Type, UInt64Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt8Array, UInt64Array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use millrace_columns::Batch;
use timely::dataflow::Stream;
use timely::dataflow::channels::ContainerBytes;

use crate::network;

/// A timely stream of batches. A message's time is the start of the epoch that holds its rows.
pub(crate) type Batches<'s> = Stream<'s, u64, Parcel>;

#[derive(Clone, Default)]
pub(crate) struct Parcel {
    batch: Option<Batch>,
    /// The number of workers that will take its rows.
    takers: usize,
    /// Timely asks for the length before it asks for the bytes.
    frame: OnceCell<Vec<u8>>,
}

impl Parcel {
    pub(crate) fn new(batch: Batch) -> Self {
        Self::for_workers(batch, 1)
    }

    /// A parcel that an exchange will copy to so many workers.
    ///
    /// Timely takes a time to be complete when as many records are received as were sent, and it
    /// counts those that are sent before the exchange. So each row must count once for each copy.
    pub(super) fn for_workers(batch: Batch, takers: usize) -> Self {
        Self { batch: Some(batch), takers, frame: OnceCell::new() }
    }

    pub(crate) fn take(&mut self) -> Batch {
        std::mem::take(self).batch.unwrap_or_default()
    }

    fn frame(&self) -> &[u8] {
        self.frame.get_or_init(|| {
            let mut frame = to_frame(self.batch.clone().unwrap_or_default());
            frame.resize(frame.len().next_multiple_of(8), 0);
            frame
        })
    }
}

impl timely::Accountable for Parcel {
    fn record_count(&self) -> i64 {
        self.batch.as_ref().map_or(0, |batch| (batch.len() * self.takers) as i64)
    }
}

impl ContainerBytes for Parcel {
    fn from_bytes(bytes: timely::bytes::arc::Bytes) -> Self {
        from_frame(&bytes).map_err(network::fault).map(Self::new).unwrap_or_default()
    }

    fn length_in_bytes(&self) -> usize {
        self.frame().len()
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        writer.write_all(self.frame()).expect("timely has reserved the length");
    }
}

/// `batch` as bytes for another process.
pub fn to_frame(batch: Batch) -> Vec<u8> {
    encode(batch).expect("a batch's columns have one length")
}

/// The batch in `frame`, whose every buffer, offset and string is checked.
pub fn from_frame(frame: &[u8]) -> Result<Batch, String> {
    let record = || StreamReader::try_new(frame, None)?.next().transpose();
    let record = record().map_err(|error| error.to_string())?;
    record.as_ref().and_then(batch_of).ok_or_else(|| "its columns are not a batch's".to_owned())
}

fn encode(batch: Batch) -> Result<Vec<u8>, ArrowError> {
    let Batch { columns, timestamps, positions, paths, flags, headers } = batch;
    let mut parts: Vec<(&str, ArrayRef)> = vec![
        ("timestamps", Arc::new(Int64Array::new(timestamps, None))),
        ("positions", Arc::new(UInt64Array::new(positions, None))),
    ];
    parts.extend(paths.map(|paths| ("paths", Arc::new(paths) as ArrayRef)));
    parts.extend(flags.map(|flags| ("flags", Arc::new(UInt8Array::new(flags, None)) as ArrayRef)));
    parts.extend(headers.map(|headers| ("headers", headers)));
    // A view may point into a whole chunk of input, of which only its own text should travel.
    parts.extend(columns.into_iter().map(|column| match column.as_string_view_opt() {
        Some(text) => ("", Arc::new(text.gc()) as ArrayRef),
        None => ("", column),
    }));
    let parts = parts.into_iter().map(|(name, part)| (name, part, true));
    let record = RecordBatch::try_from_iter_with_nullable(parts)?;
    let mut writer = StreamWriter::try_new(Vec::new(), record.schema_ref())?;
    writer.write(&record)?;
    writer.into_inner()
}

fn batch_of(record: &RecordBatch) -> Option<Batch> {
    let mut batch = Batch::default();
    for (field, part) in record.schema_ref().fields().iter().zip(record.columns()) {
        match field.name().as_str() {
            "timestamps" => {
                batch.timestamps = part.as_primitive_opt::<Int64Type>()?.values().clone()
            }
            "positions" => {
                batch.positions = part.as_primitive_opt::<UInt64Type>()?.values().clone()
            }
            "paths" => batch.paths = Some(part.as_binary_view_opt()?.clone()),
            "flags" => batch.flags = Some(part.as_primitive_opt::<UInt8Type>()?.values().clone()),
            "headers" => batch.headers = Some(part.clone()),
            _ => batch.columns.push(part.clone()),
        }
    }
    // These two take room for each row, so the number of rows is bounded by the frame's size.
    ([batch.timestamps.len(), batch.positions.len()] == [record.num_rows(); 2]).then_some(batch)
}

#[cfg(test)]
mod tests {
    use millrace_columns::{Flags, Value};
    use millrace_plans::SqlType;

    use super::*;
    use crate::dataflow::prefix_paths;

    fn sample() -> Batch {
        let words = [Value::String("longer than a view's twelve bytes".into()), Value::Null];
        let lists = [Value::Null, Value::Array(words.to_vec())];
        let columns = vec![
            Value::column(&SqlType::String, &words),
            Value::column(&SqlType::array(SqlType::String), &lists),
        ];
        let flags = Flags::column([Flags::RETRACT, Flags::NONE]);
        prefix_paths(Batch { flags, ..Batch::new(columns, vec![7, 5]) }, 3)
    }

    #[test]
    fn a_batch_survives_its_frame() {
        let got = from_frame(Parcel::new(sample()).frame()).unwrap();

        assert_eq!(format!("{got:?}"), format!("{:?}", sample()));
    }

    #[test]
    fn a_damaged_frame_is_an_error_or_a_batch_that_can_be_used() {
        let frame = to_frame(sample());
        for at in 0..frame.len() {
            assert!(at >= frame.len() - 8 || from_frame(&frame[..at]).is_err(), "cut at {at}");
            for byte in [0, 1, 0x7f, 0xff] {
                let mut damaged = frame.clone();
                damaged[at] = byte;
                if let Ok(batch) = from_frame(&damaged) {
                    assert!(batch.columns.iter().all(|column| column.len() == batch.len()));
                }
            }
        }
    }
}
