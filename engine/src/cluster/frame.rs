//! What goes over a connection between two processes, once they have met.
//!
//! ```text
//! frame = kind, call, length, checksum of the payload, checksum of those four, payload
//! ```
//!
//! Numbers are 64 bits, little-endian. Both ends are one version, so this is not a stored format.

use std::io::{self, Read, Write};

use xxhash_rust::xxh3::xxh3_64;

/// A length decides how much memory is taken only up to this. The rest must arrive first.
const RESERVED_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The first frame: who the sender is, and what it runs.
    Hello,
    /// Says that the sender is alive, when it has nothing else to say.
    Pulse,
    /// Timely's messages.
    Dataflow,
    /// A message of the engine's. It wants a reply unless its call is 0.
    Message,
    Reply,
    /// The last frame: why the cluster has failed, or nothing if it has not.
    Goodbye,
}

const KINDS: [Kind; 6] =
    [Kind::Hello, Kind::Pulse, Kind::Dataflow, Kind::Message, Kind::Reply, Kind::Goodbye];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Frame {
    pub(super) kind: Kind,
    /// Ties a reply to its message.
    pub(super) call: u64,
    pub(super) payload: Vec<u8>,
}

impl Frame {
    pub(super) fn new(kind: Kind, payload: Vec<u8>) -> Self {
        Self { kind, call: 0, payload }
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { kind, call, payload } = self;
        let words = [*kind as u64, *call, payload.len() as u64, xxh3_64(payload)];
        let words = words.map(u64::to_le_bytes);
        out.write_all(words.as_flattened())?;
        out.write_all(&xxh3_64(words.as_flattened()).to_le_bytes())?;
        out.write_all(payload)
    }

    /// Reads a frame whose payload has at most `limit` bytes.
    pub(super) fn read(from: &mut impl Read, limit: u64) -> io::Result<Self> {
        let damaged = || io::Error::new(io::ErrorKind::InvalidData, "it sent a damaged frame");
        let mut header = [[0; 8]; 5];
        from.read_exact(header.as_flattened_mut())?;
        let [kind, call, len, checksum, header_checksum] = header.map(u64::from_le_bytes);
        let kind = KINDS.into_iter().find(|&known| known as u64 == kind).ok_or_else(damaged)?;
        if header_checksum != xxh3_64(header[..4].as_flattened()) || len > limit {
            return Err(damaged());
        }
        let mut payload = Vec::with_capacity(len.min(RESERVED_BYTES) as usize);
        if (from.take(len).read_to_end(&mut payload)? as u64) < len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if xxh3_64(&payload) == checksum {
            Ok(Self { kind, call, payload })
        } else {
            Err(damaged())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_damage_to_a_frame_is_noticed() {
        let frame = Frame { kind: Kind::Reply, call: 9, payload: b"some bytes".to_vec() };
        let mut bytes = Vec::new();
        frame.write(&mut bytes).unwrap();
        assert_eq!(Frame::read(&mut &bytes[..], 10).unwrap(), frame);
        assert!(Frame::read(&mut &bytes[..], 9).is_err());
        for at in 0..bytes.len() {
            assert!(Frame::read(&mut &bytes[..at], u64::MAX).is_err());
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x40;
            assert!(Frame::read(&mut &damaged[..], u64::MAX).is_err());
        }
    }
}
