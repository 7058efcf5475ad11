//! Reads a file that people edit, as whichever editor saved it: PowerShell and SQL Server's tools
//! write UTF-16. SQL, plans and settings all come through here.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Such a file is held whole, so a data file or a device that is named by mistake must be refused.
const MAX_BYTES: u64 = 256 << 20;

/// The text of the file at `path`, with LF line ends. It is the same on every system.
pub fn read_text(path: &Path) -> io::Result<String> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.len() > MAX_BYTES
        || file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES
    {
        let cause = format!("it is over the limit of {} MiB", MAX_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    decode(bytes).map_err(|readable| {
        let line = readable.matches('\n').count() + 1;
        let cause = format!("line {line} is neither UTF-8 nor UTF-16 text; save the file as UTF-8");
        io::Error::new(io::ErrorKind::InvalidData, cause)
    })
}

/// On failure, gives the text before the fault.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let text = match bytes[..] {
        // Without a byte order mark, the zero half of the first character gives UTF-16 away.
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let readable = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            String::from_utf8_lossy(readable).into_owned()
        })?,
    };
    // DOS ended a text file with Control-Z, and `copy a+b` still does.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
    Ok(if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") })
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
        for (mark, line_end, end) in [("", "\r\n", ""), ("\u{feff}", "\r", "\x1a")] {
            let saved = format!("{mark}SELECT{line_end}'é𝄞';{end}");
            let utf16 = |bytes: fn(u16) -> [u8; 2]| saved.encode_utf16().flat_map(bytes).collect();
            for bytes in
                [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), saved.clone().into_bytes()]
            {
                assert_eq!(decode(bytes).unwrap(), "SELECT\n'é𝄞';");
            }
        }
    }

    #[test]
    fn a_fault_is_located() {
        assert_eq!(decode(b"a\ncaf\xe9;".into()), Err("a\ncaf".to_owned()));
        assert_eq!(decode(b"a\0b".into()), Err("a".to_owned()));
    }
}
