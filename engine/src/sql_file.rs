//! Reads a SQL file as whichever editor saved it: PowerShell and SQL Server's tools write UTF-16.
//!
//! The same script gives the same text on every system, and so the same plans.

use std::fs;
use std::path::Path;

use millrace_compiler::SqlFile;

/// The file at `path`, with LF line ends, or a line that says what is wrong.
pub fn read_sql_file(path: &Path) -> Result<SqlFile, String> {
    let name = path.display().to_string();
    let bytes = fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
    let text = decode(&bytes).map_err(|readable| {
        let line = readable.matches('\n').count() + 1;
        format!("{name}:{line}: this is neither UTF-8 nor UTF-16 text")
    })?;
    Ok(SqlFile { name, text })
}

/// On failure, gives the text before the fault.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        // Without a byte order mark, the zero half of the first character gives UTF-16 away.
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            String::from_utf8_lossy(&bytes[..error.utf8_error().valid_up_to()]).into_owned()
        })?,
    };
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).replace("\r\n", "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::new();
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(character) = character else { return Err(text) };
        text.push(character);
    }
    if odd_byte.is_empty() { Ok(text) } else { Err(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for mark in ["", "\u{feff}"] {
            let saved = format!("{mark}SELECT\r\n'é𝄞';");
            let utf16 = |bytes: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(bytes).collect();
            for bytes in
                [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), saved.clone().into_bytes()]
            {
                assert_eq!(decode(&bytes).unwrap(), "SELECT\n'é𝄞';");
            }
        }
    }

    #[test]
    fn a_fault_is_located() {
        assert_eq!(decode(b"a\ncaf\xe9;"), Err("a\ncaf".to_owned()));
        assert_eq!(decode(b"a\0b"), Err("a".to_owned()));
    }
}
