//! Records on their way to a [`Writer`](super::Writer), packed one after another into bytes.
//!
//! Many threads can pack them, and their runs can be joined and kept with no allocation for each
//! record. Frames never leave the process, so this is not a stored format.

use millrace_connectors::RecordRef;

use crate::batch::append_body;
use crate::batch::varint::Cursor;

/// A timestamp, the window's length, and the lengths of the topic and of the body, which follow.
const HEAD: usize = 8 + 1 + 4 + 4;

/// Appends `record`, for `topic`, to `frames`. The last `window_bytes` of its key do not count
/// towards its partition.
pub fn append_frame(frames: &mut Vec<u8>, topic: &str, record: RecordRef, window_bytes: u8) {
    let (start, mut head) = (frames.len(), [0; HEAD]);
    head[..8].copy_from_slice(&record.timestamp.to_le_bytes());
    head[8] = window_bytes;
    head[9..13].copy_from_slice(&(topic.len() as u32).to_le_bytes());
    frames.extend_from_slice(&head);
    frames.extend_from_slice(topic.as_bytes());
    let body = frames.len();
    append_body(frames, record);
    let length = (frames.len() - body) as u32;
    frames[start + 13..start + HEAD].copy_from_slice(&length.to_le_bytes());
}

/// One record, unpacked.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Frame<'a> {
    pub timestamp: i64,
    window_bytes: u8,
    /// It is UTF-8.
    pub topic: &'a [u8],
    /// Its key, value and headers, as a batch holds them.
    pub body: &'a [u8],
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
        let key = &self.body[Cursor { bytes: self.body, at: 0 }.field()??];
        Some(&key[..key.len().saturating_sub(self.window_bytes.into())])
    }

    #[inline]
    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let timestamp = i64::from_le_bytes(take_array(rest)?);
        let window_bytes = u8::from_le_bytes(take_array(rest)?);
        let [topic, body] = [take_array(rest)?, take_array(rest)?].map(u32::from_le_bytes);
        let (topic, body) = (rest.split_off(..topic as usize)?, rest.split_off(..body as usize)?);
        Some(Self { timestamp, window_bytes, topic, body })
    }
}

fn take_array<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

#[test]
fn a_null_key_does_not_place_and_nor_does_a_window() {
    let keyed = RecordRef { key: Some(b"k12345678"), timestamp: 7, ..RecordRef::default() };
    let mut frames = Vec::new();
    append_frame(&mut frames, "a", keyed, 8);
    append_frame(&mut frames, "b", RecordRef { value: Some(&[]), ..RecordRef::default() }, 0);
    let [first, second] = Frame::all(&frames).collect::<Vec<_>>().try_into().unwrap();
    assert_eq!(
        (first.topic, first.timestamp, first.placing_key()),
        (&b"a"[..], 7, Some(&b"k"[..]))
    );
    assert_eq!(
        (second.topic, second.placing_key(), second.body),
        (&b"b"[..], None, &[1, 0, 0][..])
    );
}
