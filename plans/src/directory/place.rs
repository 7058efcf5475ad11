//! Finds the file and the line of a fault that shows only once the plans are parsed.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::value::RawValue;

use super::read::read_manifest;
use super::{Error, names};
use crate::{InvalidPlan, read_text};

/// `invalid`, which is about the plans that were read from `directory`, at its place there.
pub fn locate(directory: &Path, invalid: InvalidPlan) -> Error {
    let file = match &invalid {
        InvalidPlan::Plan { index, .. } => {
            read_manifest(directory).ok().and_then(|manifest| manifest.plans.get(*index).cloned())
        }
        InvalidPlan::Row { table, .. } => Some(names::rows_file(table)),
    };
    let Some(path) = file.map(|file| directory.join(file)) else {
        return Error::new(directory, invalid);
    };
    let json = &*read_text(&path).unwrap_or_default();
    let (found, message) = match invalid {
        InvalidPlan::Plan { step, message, .. } => {
            let step = step.and_then(|name| find_step(json, &name));
            (step.or_else(|| field(json, "create").or(field(json, "query"))), message)
        }
        InvalidPlan::Row { number, .. } => {
            (items(json, "rows").into_iter().nth(number - 1), invalid.to_string())
        }
    };
    let before = &json[..found.map_or(0, |part| part.as_ptr().addr() - json.as_ptr().addr())];
    Error::new(&path, message).at_line(before.matches('\n').count() + 1)
}

fn find_step<'a>(plan: &'a str, name: &str) -> Option<&'a str> {
    let steps = items(field(plan, "query")?, "steps");
    let recursions = steps.iter().filter_map(|step| field(field(step, "op")?, "recurse"));
    let mut all = steps.iter().copied().chain(recursions.flat_map(|it| items(it, "body")));
    let name_of = |step| serde_json::from_str::<String>(field(step, "name")?).ok();
    all.find(|step| name_of(step).as_deref() == Some(name))
}

/// The text of a field of `object`, as a slice of it.
fn field<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    fields.get(name).map(|value| value.get())
}

/// Likewise, of each item of a field that is an array.
fn items<'a>(object: &'a str, name: &str) -> Vec<&'a str> {
    let items = field(object, name).and_then(|list| serde_json::from_str(list).ok());
    items.into_iter().flat_map(Vec::<&RawValue>::into_iter).map(RawValue::get).collect()
}
