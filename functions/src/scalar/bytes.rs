//! Conversions between bytes, their spellings as text, and numbers.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::declare::*;

scalar_functions! {
    /// The bytes that a text spells in `encoding`: `'hex'`, `'utf8'`, `'ascii'` or `'base64'`.
    #[example("TO_BYTES('4869', 'hex')" => "TO_BYTES('Hi', 'utf8')")]
    fn to_bytes(text: &str, encoding: &Encoding) -> Result<Vec<u8>, String> { encoding.read(text) }

    /// Spells bytes in one of the encodings of `TO_BYTES`. Bytes that are not valid in it become
    /// U+FFFD.
    #[example("FROM_BYTES(TO_BYTES('é', 'utf8'), 'hex')" => "'C3A9'")]
    fn from_bytes<'a>(bytes: &[u8], encoding: &Encoding, out: &'a mut String) -> &'a str {
        encoding.write(bytes, UPPER_HEX, out)
    }

    /// Reads a text in one of the encodings of `TO_BYTES`, and spells it in another. Hexadecimal
    /// may also be given as `0x…` or `X'…'`.
    #[example("ENCODE('mill', 'utf8', 'base64')" => "'bWlsbA=='")]
    #[example("ENCODE('0x6d696c6c', 'hex', 'ascii')" => "'mill'")]
    fn encode<'a>(text: &str, from: &Encoding, to: &Encoding, out: &'a mut String) -> Result<&'a str, String> {
        let bytes = match from {
            Encoding::Hex => from.read(&bare_hex(text))?,
            _ => from.read(text)?,
        };
        Ok(to.write(&bytes, LOWER_HEX, out))
    }

    /// The INTEGER that 4 bytes hold, or NULL for any other number of bytes. `order` is
    /// `'BIG_ENDIAN'`, the default, or `'LITTLE_ENDIAN'`.
    #[example("INT_FROM_BYTES(TO_BYTES('00000102', 'hex'))" => "258")]
    #[example("INT_FROM_BYTES(TO_BYTES('FEFFFFFF', 'hex'), 'LITTLE_ENDIAN')" => "-2")]
    fn int_from_bytes(bytes: &[u8]) -> Option<i32> { ByteOrder::Big.word(bytes).map(i32::from_be_bytes) }
    fn int_from_bytes(bytes: &[u8], order: &ByteOrder) -> Option<i32> {
        order.word(bytes).map(i32::from_be_bytes)
    }

    /// Like `INT_FROM_BYTES`, for the BIGINT that 8 bytes hold.
    #[example("BIGINT_FROM_BYTES(TO_BYTES('0000000100000000', 'hex'))" => "4294967296")]
    fn bigint_from_bytes(bytes: &[u8]) -> Option<i64> { ByteOrder::Big.word(bytes).map(i64::from_be_bytes) }
    fn bigint_from_bytes(bytes: &[u8], order: &ByteOrder) -> Option<i64> {
        order.word(bytes).map(i64::from_be_bytes)
    }

    /// Like `INT_FROM_BYTES`, for the DOUBLE that 8 bytes hold.
    #[example("DOUBLE_FROM_BYTES(TO_BYTES('3FF8000000000000', 'hex'))" => "1.5E0")]
    fn double_from_bytes(bytes: &[u8]) -> Option<f64> { ByteOrder::Big.word(bytes).map(f64::from_be_bytes) }
    fn double_from_bytes(bytes: &[u8], order: &ByteOrder) -> Option<f64> {
        order.word(bytes).map(f64::from_be_bytes)
    }
}

pub(super) const LOWER_HEX: &[u8; 16] = b"0123456789abcdef";
pub(super) const UPPER_HEX: &[u8; 16] = b"0123456789ABCDEF";

pub(super) fn write_hex(bytes: &[u8], digits: &[u8; 16], out: &mut String) {
    let halves = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0x0F]);
    out.extend(halves.map(|half| char::from(digits[usize::from(half)])));
}

/// The digits inside `0x…` or `X'…'`. The first form may leave out a leading zero.
fn bare_hex(text: &str) -> String {
    if let Some(digits) = text.strip_prefix("0x") {
        return "0".repeat(digits.len() % 2) + digits;
    }
    let quoted = text.strip_prefix(['x', 'X']).and_then(|rest| rest.strip_prefix('\''));
    quoted.and_then(|rest| rest.strip_suffix('\'')).unwrap_or(text).to_owned()
}

enum Encoding {
    Hex,
    Utf8,
    Ascii,
    Base64,
}

impl Prepare for Encoding {
    fn prepare(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "hex" => Ok(Self::Hex),
            "utf8" => Ok(Self::Utf8),
            "ascii" => Ok(Self::Ascii),
            "base64" => Ok(Self::Base64),
            _ => Err(format!("`{name}` is not an encoding; use hex, utf8, ascii or base64")),
        }
    }
}

impl Encoding {
    fn read(&self, text: &str) -> Result<Vec<u8>, String> {
        match self {
            Self::Hex => {
                let digit = |byte: &u8| char::from(*byte).to_digit(16);
                let byte = |pair: &[u8]| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8);
                let bytes: Option<_> = text.as_bytes().chunks(2).map(byte).collect();
                bytes.ok_or_else(|| format!("`{text}` is not pairs of hexadecimal digits"))
            }
            Self::Utf8 => Ok(text.into()),
            Self::Ascii => {
                Ok(text.chars().map(|c| if c.is_ascii() { c as u8 } else { b'?' }).collect())
            }
            Self::Base64 => {
                use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
                const LENIENT: GeneralPurpose = GeneralPurpose::new(
                    &base64::alphabet::STANDARD,
                    NO_PAD.with_decode_allow_trailing_bits(true),
                );
                // Like Java's MIME decoder, this skips line breaks and whatever else is no digit.
                let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
                let digits = text.bytes().take_while(|&byte| byte != b'=').filter(is_digit);
                LENIENT
                    .decode(digits.collect::<Vec<_>>())
                    .map_err(|_| format!("`{text}` is not base64"))
            }
        }
    }

    fn write<'a>(&self, bytes: &[u8], hex_digits: &[u8; 16], out: &'a mut String) -> &'a str {
        match self {
            Self::Hex => write_hex(bytes, hex_digits, out),
            Self::Utf8 => out.push_str(&String::from_utf8_lossy(bytes)),
            Self::Ascii => out.extend(bytes.iter().map(|&byte| match byte {
                ..0x80 => char::from(byte),
                _ => char::REPLACEMENT_CHARACTER,
            })),
            Self::Base64 => BASE64_STANDARD.encode_string(bytes, out),
        }
        out
    }
}

enum ByteOrder {
    Big,
    Little,
}

impl Prepare for ByteOrder {
    fn prepare(name: &str) -> Result<Self, String> {
        match name.to_ascii_uppercase().as_str() {
            "BIG_ENDIAN" => Ok(Self::Big),
            "LITTLE_ENDIAN" => Ok(Self::Little),
            _ => Err(format!("`{name}` is not a byte order; use BIG_ENDIAN or LITTLE_ENDIAN")),
        }
    }
}

impl ByteOrder {
    /// The bytes with the most significant first, if there are `N`.
    fn word<const N: usize>(&self, bytes: &[u8]) -> Option<[u8; N]> {
        let mut word: [u8; N] = bytes.try_into().ok()?;
        if let Self::Little = self {
            word.reverse();
        }
        Some(word)
    }
}
