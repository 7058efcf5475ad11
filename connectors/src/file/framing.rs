//! Where one record of a file ends and the next begins.

use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};

use crate::separated::closing_quote;

/// How a file's records are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// One JSON object a line.
    Lines,
    /// JSON objects over any number of lines, alone or in an array.
    Objects,
    /// CSV, where a quoted field may hold line breaks.
    Csv { delimiter: u8 },
}

/// The place of one record.
pub(super) struct Frame {
    pub record: Range<usize>,
    /// Where to look for the next.
    pub next: usize,
}

/// Files that were joined end to end have a byte-order mark in the middle.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// DOS ended a text file with this byte.
const END_OF_FILE: u8 = 0x1a;

impl Framing {
    /// The first whole record from `at` on. `ended` says that no bytes will follow.
    pub(super) fn next(self, bytes: &[u8], mut at: usize, ended: bool) -> Option<Frame> {
        loop {
            if bytes[at..].starts_with(BYTE_ORDER_MARK) {
                at += BYTE_ORDER_MARK.len();
            }
            let (end, filler) = match self {
                Self::Objects => return next_object(bytes, at, ended),
                Self::Lines => (line_end(bytes, at, ended)?, b' '),
                Self::Csv { delimiter } => (csv_end(bytes, at, delimiter, ended)?, delimiter),
            };
            let (line, next) = (&bytes[at..end], bytes.len().min(end + 1));
            let is_blank =
                |&byte: &u8| byte.is_ascii_whitespace() || [filler, END_OF_FILE].contains(&byte);
            if !line.iter().all(is_blank) {
                let returns = line.iter().rev().take_while(|&&byte| byte == b'\r').count();
                return Some(Frame { record: at..end - returns, next });
            }
            at = next;
        }
    }

    /// Each whole record in `bytes`.
    pub(super) fn frames(self, bytes: &[u8], ended: bool) -> impl Iterator<Item = Frame> {
        let first = self.next(bytes, 0, ended);
        std::iter::successors(first, move |frame| self.next(bytes, frame.next, ended))
    }

    /// The length of the whole records at the start of `bytes`, which more will follow.
    pub(super) fn whole_len(self, bytes: &[u8]) -> usize {
        let is_lines = match self {
            Self::Lines => true,
            Self::Objects => false,
            Self::Csv { .. } => memchr(b'"', bytes).is_none(),
        };
        match is_lines {
            true => memrchr(b'\n', bytes).map_or(0, |last| last + 1),
            false => self.frames(bytes, false).last().map_or(0, |frame| frame.next),
        }
    }

    /// The layout of a file that starts with the JSON `head`, unless more must be read to tell.
    pub(super) fn of_json(head: &[u8], ended: bool) -> Option<Self> {
        let Some(first) = Self::Lines.next(head, 0, ended) else {
            return ended.then_some(Self::Lines);
        };
        let line = head[first.record].trim_ascii();
        let spans_lines = match (line.first(), object_end(line, 0)) {
            (Some(b'['), _) => starts_json(line),
            (Some(b'{'), Some(end)) => matches!(line[end..].trim_ascii(), [b',' | b'{', ..]),
            // The line is either a record that was cut short, or the start of an indented one.
            (Some(b'{'), None) => match Self::Lines.next(head, first.next, ended) {
                Some(second) => head[second.record].trim_ascii().starts_with(b"\""),
                None if ended => false,
                None => return None,
            },
            _ => false,
        };
        Some(if spans_lines { Self::Objects } else { Self::Lines })
    }
}

/// True if `line` opens an object, or an array of them.
pub(super) fn starts_json(line: &[u8]) -> bool {
    match line.trim_ascii() {
        [b'[', rest @ ..] => matches!(rest.trim_ascii(), [] | [b'{' | b']', ..]),
        other => other.starts_with(b"{"),
    }
}

fn line_end(bytes: &[u8], at: usize, ended: bool) -> Option<usize> {
    let line_break = memchr(b'\n', &bytes[at..]).map(|len| at + len);
    line_break.or((ended && at < bytes.len()).then_some(bytes.len()))
}

fn csv_end(bytes: &[u8], start: usize, delimiter: u8, ended: bool) -> Option<usize> {
    let mut at = start;
    while let Some(found) = memchr2(b'"', b'\n', &bytes[at..]).map(|len| at + len) {
        if bytes[found] == b'\n' {
            return Some(found);
        }
        at = found + 1;
        let before = bytes[start..found].iter().rfind(|&&byte| byte != b' ');
        if before.is_some_and(|&byte| byte != delimiter) {
            continue;
        }
        let close = closing_quote(&bytes[at..]).map(|len| at + len);
        match close.map(|close| (close, bytes[close + 1..].iter().find(|&&byte| byte != b' '))) {
            None | Some((_, None)) if !ended => return None,
            Some((close, None | Some(b'\r' | b'\n'))) => at = close + 1,
            Some((close, Some(&next))) if next == delimiter => at = close + 1,
            // A stray quote spoils its own line, and not all those up to the next quote.
            _ => break,
        }
    }
    line_end(bytes, at, ended).or((ended && at > start).then_some(bytes.len()))
}

fn next_object(bytes: &[u8], at: usize, ended: bool) -> Option<Frame> {
    let is_between = |byte: &u8| byte.is_ascii_whitespace() || b",[]\x1a".contains(byte);
    let start = at + bytes[at..].iter().position(|byte| !is_between(byte))?;
    let end = match bytes[start] {
        b'{' => object_end(bytes, start),
        _ => memchr2(b'\n', b'{', &bytes[start..]).map(|len| start + len),
    };
    let end = end.or(ended.then_some(bytes.len()))?;
    Some(Frame { record: start..start + bytes[start..end].trim_ascii_end().len(), next: end })
}

/// The end of the object that opens at `start`.
fn object_end(bytes: &[u8], start: usize) -> Option<usize> {
    let (mut depth, mut at) = (0_usize, start);
    loop {
        at += memchr::memchr3(b'{', b'}', b'"', bytes.get(at..)?)? + 1;
        match bytes[at - 1] {
            b'{' => depth += 1,
            b'}' if depth <= 1 => return Some(at),
            b'}' => depth -= 1,
            // A line break ends a string too, so that a lost quote spoils only its own object.
            _ => loop {
                at += memchr::memchr3(b'"', b'\\', b'\n', bytes.get(at..)?)? + 1;
                if bytes[at - 1] != b'\\' {
                    break;
                }
                at += 1;
            },
        }
    }
}
