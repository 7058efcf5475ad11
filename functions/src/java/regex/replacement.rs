//! Java's replacement texts, in which `$1` and `${name}` are groups and `\` escapes.

use super::{Groups, Regex};
use crate::declare::{Prepare, check_built};

/// A replacement, cut into its parts.
pub(crate) struct Replacement(Vec<Part>);

enum Part {
    Text(String),
    /// The digits after a `$`. As many count as still number a group, and the rest are text.
    Numbered(String),
    Named(String),
    /// Like Java, we object only when there is a match to replace.
    Malformed(&'static str),
}

impl Prepare for Replacement {
    fn prepare(mut text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        while !text.is_empty() {
            let (part, rest) = next_part(text).unwrap_or_else(|cause| (Part::Malformed(cause), ""));
            parts.push(part);
            text = rest;
        }
        Ok(Self(parts))
    }
}

fn next_part(text: &str) -> Result<(Part, &str), &'static str> {
    if let Some(rest) = text.strip_prefix("${") {
        let (name, rest) = rest.split_once('}').ok_or("a `${` is not closed")?;
        Ok((Part::Named(name.into()), rest))
    } else if let Some(rest) = text.strip_prefix('$') {
        let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        match &rest[..rest.len() - after.len()] {
            "" => Err("a `$` names no group; write `\\$` for a dollar sign"),
            digits => Ok((Part::Numbered(digits.into()), after)),
        }
    } else if let Some(rest) = text.strip_prefix('\\') {
        let escaped = rest.chars().next().ok_or("a `\\` escapes nothing")?;
        Ok((Part::Text(escaped.into()), &rest[escaped.len_utf8()..]))
    } else {
        let (plain, rest) = text.split_at(text.find(['$', '\\']).unwrap_or(text.len()));
        Ok((Part::Text(plain.into()), rest))
    }
}

impl Regex {
    /// Appends `text` with every match replaced.
    pub(crate) fn replace_all(
        &self,
        text: &str,
        replacement: &Replacement,
        out: &mut String,
    ) -> Result<(), String> {
        let is_plain = replacement.0.iter().all(|part| matches!(part, Part::Text(_)));
        let mut copied = 0;
        for groups in self.matches(text, if is_plain { 0 } else { self.last_group() }) {
            let groups = groups?;
            out.push_str(text.get(copied..groups.whole().start).unwrap_or_default());
            copied = groups.whole().end;
            for part in &replacement.0 {
                self.write_part(part, &groups, text, out)?;
                check_built(out.len())?;
            }
        }
        out.push_str(&text[copied..]);
        Ok(())
    }

    fn write_part(
        &self,
        part: &Part,
        groups: &Groups,
        text: &str,
        out: &mut String,
    ) -> Result<(), String> {
        let (group, after) = match part {
            Part::Text(plain) => (None, plain.as_str()),
            Part::Malformed(cause) => return Err(format!("in the replacement, {cause}")),
            Part::Named(name) => {
                (Some(self.group_named(name).ok_or_else(|| no_such_group(name))?), "")
            }
            Part::Numbered(digits) => {
                let numbered = |len| Some((digits[..len].parse().ok()?, &digits[len..]));
                let candidates = (1..=digits.len()).map_while(numbered);
                let longest =
                    candidates.take_while(|&(group, _)| group <= self.last_group()).last();
                let (group, after) = longest.ok_or_else(|| no_such_group(&digits[..1]))?;
                (Some(group), after)
            }
        };
        out.extend([group.and_then(|group| groups.get(group, text)).unwrap_or_default(), after]);
        Ok(())
    }
}

fn no_such_group(name: &str) -> String {
    format!("the replacement names the group `{name}`, which the pattern does not have")
}
