//! Records on their way to a [`Writer`](super::Writer), packed one after another into bytes.
//!
//! Many threads can pack them, and their runs can be joined and kept with no allocation for each
//! record. Frames never leave the process, so this is not a stored format.

use millrace_connectors::RecordRef;

/// The length that stands for null.
const NULL: u32 = u32::MAX;

/// Appends `record`, for `topic`, to `frames`. The last `window_bytes` of its key do not count
/// towards its partition.
pub fn append_frame(frames: &mut Vec<u8>, topic: &str, record: RecordRef, window_bytes: u8) {
    frames.extend(record.timestamp.to_le_bytes());
    frames.push(window_bytes);
    append_field(frames, Some(topic.as_bytes()));
    append_field(frames, record.key);
    append_field(frames, record.value);
    frames.extend((record.headers.len() as u32).to_le_bytes());
    for header in record.headers {
        append_field(frames, Some(header.key.as_bytes()));
        append_field(frames, header.value.as_deref());
    }
}

fn append_field(frames: &mut Vec<u8>, field: Option<&[u8]>) {
    frames.extend(field.map_or(NULL, |bytes| bytes.len() as u32).to_le_bytes());
    frames.extend_from_slice(field.unwrap_or_default());
}

/// One record, unpacked.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Frame<'a> {
    pub timestamp: i64,
    window_bytes: u8,
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<(&'a str, Option<&'a [u8]>)>,
}

impl<'a> Frame<'a> {
    /// The records that [`append_frame`] put in `frames`.
    pub(super) fn all(mut frames: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            (!frames.is_empty()).then(|| Self::take(&mut frames).expect("frames are whole"))
        })
    }

    /// The bytes that choose the record's partition.
    pub(super) fn placing_key(&self) -> Option<&'a [u8]> {
        self.key.map(|key| &key[..key.len().saturating_sub(self.window_bytes.into())])
    }

    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        Some(Self {
            timestamp: i64::from_le_bytes(take_array(rest)?),
            window_bytes: u8::from_le_bytes(take_array(rest)?),
            topic: take_text(rest)?,
            key: take_field(rest)?,
            value: take_field(rest)?,
            headers: (0..u32::from_le_bytes(take_array(rest)?))
                .map(|_| Some((take_text(rest)?, take_field(rest)?)))
                .collect::<Option<_>>()?,
        })
    }
}

fn take_array<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_le_bytes(take_array(rest)?) {
        NULL => Some(None),
        length => rest.split_off(..length as usize).map(Some),
    }
}

fn take_text<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take_field(rest)??).ok()
}

#[cfg(test)]
mod tests {
    use millrace_connectors::{Header, Record};

    use super::*;

    #[test]
    fn null_and_empty_stay_apart_and_the_window_does_not_place() {
        let headers = vec![Header { key: "trace".into(), value: None }];
        let full =
            Record { key: Some(b"k12345678".into()), headers, timestamp: 7, ..Record::default() };
        let mut frames = Vec::new();
        append_frame(&mut frames, "a", (&full).into(), 8);
        append_frame(&mut frames, "b", RecordRef { value: Some(&[]), ..RecordRef::default() }, 0);
        let [first, second] = Frame::all(&frames).collect::<Vec<_>>().try_into().unwrap();
        assert_eq!((first.topic, first.timestamp, first.value), ("a", 7, None));
        assert_eq!((first.placing_key(), first.headers), (Some(&b"k"[..]), vec![("trace", None)]));
        assert_eq!((second.topic, second.key, second.value), ("b", None, Some(&[][..])));
    }
}
