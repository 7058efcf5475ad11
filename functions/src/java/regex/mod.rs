//! Java's regular expressions.
//!
//! A pattern is translated, and runs in linear time unless it has look-around, back-references or
//! possessive parts. Those need backtracking, which has a limit and fails the row beyond it.

mod replacement;
mod rereading;
#[cfg(test)]
mod tests;
mod translate;

use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, PatternID, meta};
use smallvec::{SmallVec, smallvec};

pub(crate) use self::replacement::Replacement;
use self::rereading::{Gauge, Searches};
use self::translate::{LINE_ENDS, translate};
use crate::budget::{self, BYTES_PER_STEP};
use crate::declare::Prepare;

/// A search does not tell how many steps it took. So it is tried under each of these limits in turn,
/// and the budget pays for those that it exceeds.
const BACKTRACK_LIMITS: [usize; 3] = [4_000, 64_000, 1_000_000];

/// For each byte of a pattern, and for each element's worth of what it compiles to.
const COMPILE_STEPS_PER_BYTE: usize = 4;

/// A compiled pattern.
pub(crate) struct Regex {
    source: String,
    engine: Engine,
    /// Java's `$` also matches before a line end that closes the text, which takes look-ahead.
    /// If the pattern has one, this engine serves the few texts that close so.
    for_final_line_end: Option<OnceLock<Result<Engine, String>>>,
}

enum Engine {
    Linear(meta::Regex, Box<Gauge>),
    /// Compiled with the first of the limits, and with each of the others once that is needed.
    Backtracking(fancy_regex::Regex, Box<[OnceLock<fancy_regex::Regex>; 2]>),
}

impl Prepare for Regex {
    fn prepare(text: &str) -> Result<Self, String> {
        let (engine, has_dollar) = Engine::compile(text, false)?;
        let for_final_line_end = has_dollar.then(OnceLock::new);
        Ok(Self { source: text.to_owned(), engine, for_final_line_end })
    }
}

/// Where the first groups of a match are: a start and an end for each.
pub(crate) struct Groups(SmallVec<[Option<NonMaxUsize>; 8]>);

impl Groups {
    fn range(&self, group: usize) -> Option<Range<usize>> {
        Some(self.0[2 * group]?.get()..self.0[2 * group + 1]?.get())
    }

    /// What the group matched in `text`, unless it took no part.
    pub(crate) fn get<'t>(&self, group: usize, text: &'t str) -> Option<&'t str> {
        text.get(self.range(group)?)
    }

    fn whole(&self) -> Range<usize> {
        self.range(0).unwrap_or_default()
    }
}

impl Regex {
    /// The number of the last group. Group 0 is the whole match.
    pub(crate) fn last_group(&self) -> usize {
        match &self.engine {
            Engine::Linear(regex, _) => regex.captures_len() - 1,
            Engine::Backtracking(regex, _) => regex.captures_len() - 1,
        }
    }

    fn group_named(&self, name: &str) -> Option<usize> {
        match &self.engine {
            Engine::Linear(regex, _) => regex.group_info().to_index(PatternID::ZERO, name),
            Engine::Backtracking(regex, _) => regex.capture_names().position(|n| n == Some(name)),
        }
    }

    /// The matches in `text`, with their groups up to `last_group`. Unlike in Rust, an empty match
    /// may come directly after another match.
    pub(crate) fn matches(
        &self,
        text: &str,
        last_group: usize,
    ) -> impl Iterator<Item = Result<Groups, String>> {
        let (mut next_start, mut searches) = (Some(0), Searches::default());
        std::iter::from_fn(move || {
            let start = next_start.take()?;
            if let Engine::Linear(_, gauge) = &self.engine
                && let Err(spent) = gauge.charge(&mut searches, text, start)
            {
                return Some(Err(spent));
            }
            let found = self.find(text, start, last_group).transpose()?;
            next_start = found.as_ref().ok().map(Groups::whole).and_then(|whole| {
                let skipped = || text[whole.end..].chars().next().map(char::len_utf8);
                Some(whole.end + if whole.is_empty() { skipped()? } else { 0 })
            });
            Some(found)
        })
    }

    /// The parts of `text` between matches. An empty match at either end divides nothing. As in
    /// ksqlDB, empty parts at the end are dropped only if the pattern matches the empty text.
    pub(crate) fn split<'t>(&self, text: &'t str) -> Result<Vec<&'t str>, String> {
        let (mut parts, mut start) = (Vec::new(), 0);
        for found in self.matches(text, 0) {
            let separator = found?.whole();
            if separator.end > 0 && separator.start < text.len() {
                parts.push(&text[start..separator.start]);
                start = separator.end;
            }
        }
        parts.push(&text[start..]);
        if start > 0 && start == text.len() && self.find("", 0, 0)?.is_some() {
            parts.truncate(parts.iter().rposition(|part| !part.is_empty()).map_or(0, |i| i + 1));
        }
        Ok(parts)
    }

    fn find(&self, text: &str, start: usize, last_group: usize) -> Result<Option<Groups>, String> {
        let engine = match &self.for_final_line_end {
            Some(exact) if text.ends_with(LINE_ENDS) => {
                exact.get_or_init(|| Ok(Engine::compile(&self.source, true)?.0)).as_ref()?
            }
            _ => &self.engine,
        };
        let mut groups = Groups(smallvec![None; 2 * (last_group + 1)]);
        match engine {
            Engine::Linear(regex, _) => {
                let input = Input::new(text).range(start..);
                Ok(regex.search_slots(&input, &mut groups.0).map(|_| groups))
            }
            Engine::Backtracking(regex, patient) => {
                let mut captures = regex.captures_from_pos(text, start);
                for (next, limits) in patient.iter().zip(BACKTRACK_LIMITS.windows(2)) {
                    if captures.is_err() {
                        budget::spend(limits[0])?;
                        let compile =
                            || backtracking(regex.as_str(), limits[1]).expect("it compiled before");
                        captures = next.get_or_init(compile).captures_from_pos(text, start);
                    }
                }
                let captures = captures.map_err(|_| {
                    budget::charge(BACKTRACK_LIMITS[2]);
                    format!("the regular expression `{}` backtracks too much", self.source)
                })?;
                let Some(captures) = captures else { return Ok(None) };
                for (slots, group) in groups.0.chunks_mut(2).zip(captures.iter()) {
                    slots[0] = group.and_then(|group| NonMaxUsize::new(group.start()));
                    slots[1] = group.and_then(|group| NonMaxUsize::new(group.end()));
                }
                Ok(Some(groups))
            }
        }
    }
}

impl Engine {
    /// Also tells whether the pattern has a `$` that `exact_dollar` would change.
    fn compile(source: &str, exact_dollar: bool) -> Result<(Self, bool), String> {
        let invalid = |cause: String| format!("`{source}` is not a regular expression: {cause}");
        let translation = translate(source, exact_dollar).map_err(invalid)?;
        // A pattern that comes from a column is compiled for each row.
        budget::spend(source.len() * COMPILE_STEPS_PER_BYTE)?;
        let engine = if translation.backtracks {
            let built = backtracking(&translation.pattern, BACKTRACK_LIMITS[0]);
            Self::Backtracking(built.map_err(invalid)?, Box::default())
        } else {
            let built = meta::Regex::new(&translation.pattern);
            let bytes = built
                .as_ref()
                .map_or_else(|it| it.size_limit().unwrap_or(0), meta::Regex::memory_usage);
            budget::charge(bytes * COMPILE_STEPS_PER_BYTE / BYTES_PER_STEP);
            let regex = built.map_err(|error| {
                // The lines before the last quote the translation, which the user never wrote.
                let cause =
                    error.syntax_error().map_or("it is too big".into(), ToString::to_string);
                invalid(cause.rsplit("error: ").next().unwrap_or_default().to_owned())
            })?;
            Self::Linear(regex, Box::new(Gauge::new(translation.pattern)))
        };
        Ok((engine, translation.has_dollar))
    }
}

fn backtracking(pattern: &str, limit: usize) -> Result<fancy_regex::Regex, String> {
    let built = fancy_regex::RegexBuilder::new(pattern).backtrack_limit(limit).build();
    built.map_err(|error| error.to_string())
}
