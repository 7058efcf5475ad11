//! Charges the budget for text that the searches for one match after another read again.
//!
//! One search is linear, but it may read far beyond the match that it gives: `.*b|a` looks through
//! all the rest of a text for each `a`. The engine does not tell how far it went. So on a long text
//! some searches are repeated with a lazy DFA, which does.

use std::sync::OnceLock;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};

use crate::budget;

/// Less text than this is cheap even at the square of its length.
const LONG: usize = 4_096;

/// One search in so many is repeated, and stands for the others.
const SAMPLE: usize = 32;

/// A search reads a byte at a time, so it gets through far fewer in a step than a copy does.
const BYTES_PER_STEP: usize = 2;

/// A pattern, and its DFA once that is needed.
pub(super) struct Gauge {
    pattern: String,
    dfa: OnceLock<Option<DFA>>,
}

/// The searches so far in one text.
#[derive(Default)]
pub(super) struct Searches {
    count: usize,
    cache: Option<Box<Cache>>,
}

impl Gauge {
    pub(super) fn new(pattern: String) -> Self {
        Self { pattern, dfa: OnceLock::new() }
    }

    /// Accounts for a search of `text` from `start`.
    #[inline]
    pub(super) fn charge(
        &self,
        searches: &mut Searches,
        text: &str,
        start: usize,
    ) -> Result<(), String> {
        searches.count += 1;
        if !searches.count.is_multiple_of(SAMPLE) || text.len() - start < LONG {
            return Ok(());
        }
        let beyond = self.read_beyond_match(searches, Input::new(text).range(start..));
        budget::spend(beyond.unwrap_or(0) * SAMPLE / BYTES_PER_STEP)
    }

    fn read_beyond_match(&self, searches: &mut Searches, input: Input) -> Option<usize> {
        let config = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
        let dfa =
            self.dfa.get_or_init(|| DFA::builder().configure(config).build(&self.pattern).ok());
        let dfa = dfa.as_ref()?;
        let cache = searches.cache.get_or_insert_with(|| Box::new(dfa.create_cache()));
        let before = cache.search_total_len();
        let end = dfa.try_search_fwd(cache, &input).ok()??.offset();
        cache.search_total_len().checked_sub(before + end - input.start())
    }
}
