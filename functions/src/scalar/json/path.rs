//! The paths of EXTRACTJSONFIELD.

use super::document::Json;
use crate::declare::Prepare;

/// The steps from the root. Each is a key in an object, or an index in an array.
pub(super) struct JsonPath(Vec<String>);

impl Prepare for JsonPath {
    fn prepare(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a JSON path such as `$.items[0].name`");
        let mut rest = text.strip_prefix('$').ok_or_else(invalid)?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step;
            (step, rest) = next_step(rest).ok_or_else(invalid)?;
            steps.push(step);
        }
        Ok(Self(steps))
    }
}

impl JsonPath {
    pub(super) fn find<'a>(&self, root: Json<'a>) -> Option<Json<'a>> {
        self.0.iter().try_fold(root, |json, step| match json.elements() {
            Some(elements) => elements.get(step.parse::<usize>().ok()?).copied(),
            None => json.member(step),
        })
    }
}

fn next_step(text: &str) -> Option<(String, &str)> {
    if let Some(quoted) = text.strip_prefix("[\"") {
        let (mut key, mut rest) = (String::new(), quoted.chars());
        loop {
            match rest.next()? {
                '"' => return Some((key, rest.as_str().strip_prefix(']')?)),
                '\\' => key.push(rest.next()?),
                other => key.push(other),
            }
        }
    }
    let (step, rest) = match text.strip_prefix('.') {
        Some(rest) => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        None => text.strip_prefix('[')?.split_once(']')?,
    };
    let is_plain = !step.is_empty() && !step.contains(['*', '?', '\'', ']']);
    is_plain.then(|| (step.to_owned(), rest))
}
