//! Confluent's wire format: a zero byte, the schema's id, and for Protobuf the path of indexes to
//! the message within its schema. Avro's own integers are the same as the path's.

use millrace_plans::FormatName;

const MAGIC: u8 = 0;

/// What comes before the datum.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Header {
    pub id: i32,
    /// Empty for the schema's first message, and for the formats that have no messages.
    pub message: Vec<usize>,
}

impl Header {
    /// Takes the header from the front of `bytes`. PROTOBUF_NOSR has none.
    pub(super) fn read(format: FormatName, bytes: &mut &[u8]) -> Result<Self, String> {
        if format == FormatName::ProtobufNosr {
            return Ok(Self::default());
        }
        let Some(([MAGIC, id @ ..], rest)) = bytes.split_first_chunk::<5>() else {
            let format = format.as_str();
            return Err(format!("{format} data must start with a zero byte and a schema id"));
        };
        *bytes = rest;
        let mut message = Vec::new();
        if format == FormatName::Protobuf {
            for _ in 0..read_length(bytes)? {
                message.push(read_length(bytes)?);
            }
        }
        Ok(Self { id: i32::from_be_bytes(*id), message })
    }

    pub(super) fn write(&self, format: FormatName, out: &mut Vec<u8>) {
        if format == FormatName::ProtobufNosr {
            return;
        }
        out.push(MAGIC);
        out.extend_from_slice(&self.id.to_be_bytes());
        if format == FormatName::Protobuf {
            write_long(self.message.len() as i64, out);
            self.message.iter().for_each(|&index| write_long(index as i64, out));
        }
    }
}

/// The cause given for bytes that stop short.
pub(crate) const TRUNCATED: &str = "the data ends too soon";

/// Takes a zigzag varint from the front of `bytes`.
#[inline]
pub(crate) fn read_long(bytes: &mut &[u8]) -> Result<i64, String> {
    let mut zigzag = 0_u64;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(TRUNCATED)?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    Err("an integer is longer than ten bytes".into())
}

/// Takes a length or an index, which cannot be negative.
#[inline]
pub(crate) fn read_length(bytes: &mut &[u8]) -> Result<usize, String> {
    let number = read_long(bytes)?;
    usize::try_from(number).map_err(|_| format!("{number} is not a valid length or index"))
}

/// Appends a zigzag varint.
pub(crate) fn write_long(number: i64, out: &mut Vec<u8>) {
    let mut zigzag = ((number << 1) ^ (number >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
