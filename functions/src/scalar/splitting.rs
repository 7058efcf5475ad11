//! Cutting text and bytes at a delimiter.

use std::ops::Range;

use indexmap::IndexMap;
use memchr::memmem::Finder;

use crate::declare::*;

scalar_functions! {
    /// The parts between the delimiters, empty ones too. An empty delimiter gives each character,
    /// or each byte.
    #[example("SPLIT('a,b,,c', ',')" => "ARRAY['a', 'b', '', 'c']")]
    #[example("SPLIT('où', '')" => "ARRAY['o', 'ù']")]
    fn split<'a>(text: &'a str, delimiter: &Needle) -> Vec<&'a str> {
        let mut parts = Vec::with_capacity(USUAL_PARTS);
        parts.extend(delimiter.split(text));
        parts
    }
    fn split<'a>(bytes: &'a [u8], delimiter: &[u8]) -> Vec<&'a [u8]> {
        if delimiter.is_empty() && !bytes.is_empty() {
            return bytes.chunks(1).collect();
        }
        let starts = memchr::memmem::find_iter(bytes, delimiter).filter(|_| !bytes.is_empty());
        let found = starts.map(|start| start..start + delimiter.len());
        between(found, bytes.len()).map(|part| &bytes[part]).collect()
    }

    /// Part number `n` of `SPLIT`, from 1, or from the end if `n` is negative. It is empty if there
    /// is no such part.
    #[example("SPLIT_PART('usr/local/bin', '/', 2)" => "'local'")]
    #[example("SPLIT_PART('usr/local/bin', '/', -1)" => "'bin'")]
    #[example("SPLIT_PART('usr', '/', 2)" => "''")]
    fn split_part<'a>(text: &'a str, delimiter: &Needle, n: i32) -> Result<&'a str, String> {
        let distance = n.unsigned_abs() as usize;
        let index = match n {
            0 => return Err("parts are numbered from 1".into()),
            1.. => Some(distance - 1),
            _ => delimiter.split(text).count().checked_sub(distance),
        };
        Ok(index.and_then(|index| delimiter.split(text).nth(index)).unwrap_or_default())
    }

    /// The part of `SPLIT` at `index`, from 0 as in Flink, or NULL if there is none.
    #[example("SPLIT_INDEX('usr/local/bin', '/', 2)" => "'bin'")]
    #[infallible]
    fn split_index<'a>(text: &'a str, delimiter: &Needle, index: i32) -> Option<&'a str> {
        delimiter.split(text).nth(index.try_into().ok()?)
    }

    /// Cuts the text into entries, and each entry into a key and a value. An entry without a value
    /// is dropped, and the last value of a key wins. NULL if a delimiter is empty.
    #[example("SPLIT_TO_MAP('a=1;b=2;c;a=3', ';', '=')" => "MAP('a' := '3', 'b' := '2')")]
    fn split_to_map<'a>(
        text: &'a str, entry_delimiter: &str, key_delimiter: &str
    ) -> Option<Map<&'a str, &'a str>> {
        if entry_delimiter.is_empty() || key_delimiter.is_empty() {
            return None;
        }
        let entries = text.split(entry_delimiter).filter_map(|entry| {
            let mut parts = entry.split(key_delimiter);
            parts.next().zip(parts.next())
        });
        Some(Map(entries.collect::<IndexMap<_, _>>().into_iter().collect()))
    }
}

/// Enough for most texts, so that their list of parts need not grow.
const USUAL_PARTS: usize = 16;

/// A text to search for, with its search tables built once.
pub(super) struct Needle(Finder<'static>);

impl Prepare for Needle {
    fn prepare(text: &str) -> Result<Self, String> {
        Ok(Self(Finder::new(text).into_owned()))
    }
}

impl Needle {
    /// Where it occurs, without overlaps. An empty needle occurs around every character.
    #[inline]
    pub(super) fn occurrences(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let needle = self.0.needle();
        let mut from = 0;
        std::iter::from_fn(move || {
            let rest = text.as_bytes().get(from..)?;
            let start = match *needle {
                [] => (from..=text.len()).find(|&index| text.is_char_boundary(index))?,
                [byte] => from + memchr::memchr(byte, rest)?,
                _ => from + self.0.find(rest)?,
            };
            from = start + needle.len().max(1);
            Some(start..start + needle.len())
        })
    }

    #[inline]
    fn split<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        let divides = |found: &Range<usize>| found.end > 0 && found.start < text.len();
        between(self.occurrences(text).filter(divides), text.len()).map(|part| &text[part])
    }
}

/// What `delimiters` leave of `0..len`.
#[inline]
fn between(
    mut delimiters: impl Iterator<Item = Range<usize>>,
    len: usize,
) -> impl Iterator<Item = Range<usize>> {
    let mut next_start = Some(0);
    std::iter::from_fn(move || {
        let (start, delimiter) = (next_start?, delimiters.next());
        next_start = delimiter.as_ref().map(|delimiter| delimiter.end);
        Some(start..delimiter.map_or(len, |delimiter| delimiter.start))
    })
}
