//! The window at the end of a key's bytes, as Kafka Streams writes it.
//!
//! A time window is its start, and its end follows from the size. A session is its end and then
//! its start. Each is 8 bytes, big-endian.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use millrace_plans::{KeyWindow, WindowKind};

/// A window's start and end.
pub(crate) type Bounds = [i64; 2];

/// Takes the window off the end of `key`.
pub(crate) fn split(key: &[u8], window: KeyWindow) -> Result<(&[u8], Bounds), String> {
    let last = |bytes| match <[u8]>::split_last_chunk(bytes) {
        Some((rest, last)) => Ok((rest, i64::from_be_bytes(*last))),
        None => Err(format!("{} bytes are too few for a key with a window", key.len())),
    };
    let (rest, start) = last(key)?;
    let (rest, end) = match window.kind {
        WindowKind::Session => last(rest)?,
        WindowKind::Tumbling | WindowKind::Hopping => {
            (rest, start.saturating_add(window.size_ms.unwrap_or_default()))
        }
    };
    Ok((rest, [start, end]))
}

/// Puts the window on the end of `key`.
pub(crate) fn append([start, end]: Bounds, window: KeyWindow, key: &mut Vec<u8>) {
    if window.kind == WindowKind::Session {
        key.extend(end.to_be_bytes());
    }
    key.extend(start.to_be_bytes());
}

/// The columns WINDOWSTART and WINDOWEND.
pub(crate) fn columns(windows: &[Option<Bounds>]) -> [ArrayRef; 2] {
    [0, 1].map(|side| -> ArrayRef {
        Arc::new(windows.iter().map(|bounds| Some((*bounds)?[side])).collect::<Int64Array>())
    })
}

/// The window at `row` of the columns WINDOWSTART and WINDOWEND.
pub(crate) fn at(columns: &[ArrayRef], row: usize) -> Option<Bounds> {
    let bound = |column: &ArrayRef| {
        column.is_valid(row).then(|| column.as_primitive::<Int64Type>().value(row))
    };
    Some([bound(&columns[0])?, bound(&columns[1])?])
}
