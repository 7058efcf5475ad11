//! `||` and LIKE.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use memchr::memmem::Finder;

use crate::budget;
use crate::declare::{Reader, text_column};
use crate::eval::{Call, Rows};

pub(super) fn concat(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let [left, right] = [0, 1].map(|index| Reader::<&str>::new(&call.operands[index]));
    text_column(rows, |row, out| {
        let Some((left, right)) = left.get(row).zip(right.get(row)) else { return false };
        out.extend([left, right]);
        true
    })
}

pub(super) fn like(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let readers: Vec<_> = call.operands.iter().map(Reader::<&str>::new).collect();
    let is_constant = call.operands[1..].iter().all(|operand| operand.vector.is_scalar);
    let mut last: Option<((&str, &str), LikePattern)> = None;
    let results = (0..rows.len()).map(|row| {
        let text = readers[0].get(row).filter(|_| rows.is_live(row))?;
        if last.is_none() || !is_constant {
            let escape = readers.get(2).map_or(Some(""), |escape| escape.get(row))?;
            let source = (readers[1].get(row)?, escape);
            if last.as_ref().is_none_or(|(known, _)| *known != source) {
                last = Some((source, LikePattern::new(source.0, escape.chars().next())));
            }
        }
        let pattern = &last.as_ref()?.1;
        if let steps @ 1.. = pattern.steps(text)
            && let Err(cause) = budget::spend(steps)
        {
            rows.fail(row, format!("LIKE: {cause}"));
            return None;
        }
        Some(pattern.matches(text))
    });
    Arc::new(results.collect::<BooleanArray>())
}

/// The stretches between a pattern's `%` signs. Each has a fixed number of characters, so taking
/// the earliest match of each is right, and nothing backtracks.
struct LikePattern(Vec<Stretch>);

struct Stretch {
    /// `None` for `_`.
    characters: Vec<Option<char>>,
    /// Finds the stretch, if it has no `_`.
    finder: Option<Finder<'static>>,
}

impl LikePattern {
    fn new(pattern: &str, escape: Option<char>) -> Self {
        let (mut stretches, mut current, mut rest) = (Vec::new(), Vec::new(), pattern.chars());
        while let Some(character) = rest.next() {
            match character {
                _ if Some(character) == escape => current.push(rest.next().or(escape)),
                '%' => stretches.push(Stretch::new(std::mem::take(&mut current))),
                '_' => current.push(None),
                _ => current.push(Some(character)),
            }
        }
        stretches.push(Stretch::new(current));
        Self(stretches)
    }

    /// The worst that matching can cost, if that is far more than reading `text`: a long stretch
    /// with a `_` in it is tried at every place.
    fn steps(&self, text: &str) -> usize {
        const SHORT: usize = 64;
        let [_, middle @ .., _] = &self.0[..] else { return 0 };
        let slow = middle.iter().filter(|stretch| stretch.finder.is_none());
        let longest = slow.map(|stretch| stretch.characters.len()).max().unwrap_or(0);
        text.len() * (longest / SHORT)
    }

    fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else {
            return self.0[0].strip_from_start(text) == Some("");
        };
        (first.strip_from_start(text).and_then(|rest| last.strip_from_end(rest)))
            .and_then(|rest| middle.iter().try_fold(rest, |rest, stretch| stretch.skip_past(rest)))
            .is_some()
    }
}

impl Stretch {
    fn new(characters: Vec<Option<char>>) -> Self {
        let text: Option<String> = characters.iter().copied().collect();
        Self { characters, finder: text.map(|text| Finder::new(&text).into_owned()) }
    }

    fn strip_from_start<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut rest = text.chars();
        self.characters.iter().all(|wanted| agrees(*wanted, rest.next())).then_some(rest.as_str())
    }

    fn strip_from_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        let mut rest = text.chars();
        let mut wanted = self.characters.iter().rev();
        wanted.all(|wanted| agrees(*wanted, rest.next_back())).then_some(rest.as_str())
    }

    fn skip_past<'a>(&self, text: &'a str) -> Option<&'a str> {
        match &self.finder {
            Some(finder) => text.get(finder.find(text.as_bytes())? + finder.needle().len()..),
            None => {
                text.char_indices().find_map(|(start, _)| self.strip_from_start(&text[start..]))
            }
        }
    }
}

fn agrees(wanted: Option<char>, found: Option<char>) -> bool {
    found.is_some() && (wanted.is_none() || wanted == found)
}
