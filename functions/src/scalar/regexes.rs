//! The functions that take one of Java's regular expressions.

use crate::declare::*;
use crate::java::regex::{Regex, Replacement};

scalar_functions! {
    /// The first match of `pattern`, or a group of it. NULL if there is no match or no such group.
    /// The pattern comes first.
    #[example(r"REGEXP_EXTRACT('\d+', 'gate 42b')" => "'42'")]
    #[example(r"REGEXP_EXTRACT('(\w+)@(\w+)', 'to: ann@mill', 2)" => "'mill'")]
    fn regexp_extract<'a>(pattern: &Regex, text: &'a str) -> Result<Option<&'a str>, String> {
        extract(pattern, text, 0).next().unwrap_or(Ok(None))
    }
    fn regexp_extract<'a>(pattern: &Regex, text: &'a str, group: i32) -> Result<Option<&'a str>, String> {
        let first = existing(group, pattern).and_then(|group| extract(pattern, text, group).next());
        first.unwrap_or(Ok(None))
    }

    /// Every match of `pattern`, or a group of each. NULL if the pattern has no such group.
    #[example(r"REGEXP_EXTRACT_ALL('\d+', '3 of 12')" => "ARRAY['3', '12']")]
    #[example(r"REGEXP_EXTRACT_ALL('(\w)=\w', 'a=1 b=2', 1)" => "ARRAY['a', 'b']")]
    fn regexp_extract_all<'a>(pattern: &Regex, text: &'a str) -> Result<Vec<Option<&'a str>>, String> {
        extract(pattern, text, 0).collect()
    }
    fn regexp_extract_all<'a>(
        pattern: &Regex, text: &'a str, group: i32
    ) -> Result<Option<Vec<Option<&'a str>>>, String> {
        existing(group, pattern).map(|group| extract(pattern, text, group).collect()).transpose()
    }

    /// True if `pattern` matches somewhere in the text.
    #[example("REGEXP_LIKE('millrace', '^m.*e$')" => "TRUE")]
    fn regexp_like(text: &str, pattern: &Regex) -> Result<bool, String> {
        Ok(pattern.matches(text, 0).next().transpose()?.is_some())
    }

    /// Replaces every match. In `replacement`, `$1` and `${name}` stand for groups, and a backslash
    /// makes the next character plain.
    #[example(r"REGEXP_REPLACE('2024-06', '(\d+)-(\d+)', '$2/$1')" => "'06/2024'")]
    fn regexp_replace<'a>(
        text: &str, pattern: &Regex, replacement: &Replacement, out: &'a mut String
    ) -> Result<&'a str, String> {
        pattern.replace_all(text, replacement, out).map(|()| out.as_str())
    }

    /// The parts between the matches, empty ones too. An empty pattern gives each character.
    #[example(r"REGEXP_SPLIT_TO_ARRAY('a, b;c', '[,;]\s*')" => "ARRAY['a', 'b', 'c']")]
    fn regexp_split_to_array<'a>(text: &'a str, pattern: &Regex) -> Result<Vec<&'a str>, String> {
        pattern.split(text)
    }
}

fn existing(group: i32, pattern: &Regex) -> Option<usize> {
    usize::try_from(group).ok().filter(|&group| group <= pattern.last_group())
}

/// The group of each match, or NULL where it took no part.
fn extract<'t>(
    pattern: &Regex,
    text: &'t str,
    group: usize,
) -> impl Iterator<Item = Result<Option<&'t str>, String>> {
    pattern.matches(text, group).map(move |groups| Ok(groups?.get(group, text)))
}
