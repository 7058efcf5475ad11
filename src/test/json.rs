//! Compares JSON that was written with JSON that was expected.
//!
//! Both stay text until the leaves, so that no digit is lost and a difference has a place.

use std::collections::BTreeMap;

use bigdecimal::BigDecimal;
use millrace_plans::{SqlType, find_column};
use serde_json::value::RawValue;

use super::excerpt;

pub(super) type Fields<'a> = BTreeMap<String, &'a RawValue>;

pub(super) struct Difference<'a> {
    /// A slice of the expected text.
    pub at: &'a str,
    pub message: String,
}

/// The first part of the value at `path` that is not as expected. `ty` is its type, if known.
pub(super) fn difference<'a>(
    path: &str,
    actual: &str,
    expected: &'a str,
    ty: Option<&SqlType>,
) -> Option<Difference<'a>> {
    if let (Some(has), Some(wants)) = (fields(actual), fields(expected)) {
        return object_difference(path, has, wants, expected, ty);
    }
    if let (Some(has), Some(wants)) = (elements(actual), elements(expected))
        && has.len() == wants.len()
    {
        return has.iter().zip(wants).enumerate().find_map(|(at, (has, wants))| {
            difference(&format!("{path}[{at}]"), has.get(), wants.get(), member_type(ty, ""))
        });
    }
    if is_same_scalar(actual, expected, ty) {
        return None;
    }
    let one_line: Vec<_> = expected.lines().map(str::trim).collect();
    let message =
        format!("{path} is {}, expected {}", excerpt(actual), excerpt(&one_line.join(" ")));
    Some(Difference { at: expected, message })
}

/// The fields of `json`, if it is an object.
pub(super) fn fields(json: &str) -> Option<Fields<'_>> {
    serde_json::from_str(json).ok()
}

fn elements(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

/// As in SQL, the name of a column or of a struct's field may be written in lower case.
fn object_difference<'a>(
    path: &str,
    mut has: Fields,
    wants: Fields<'a>,
    expected: &'a str,
    ty: Option<&SqlType>,
) -> Option<Difference<'a>> {
    let folds_case = !matches!(ty, Some(SqlType::Map(..)));
    let mut wants = Vec::from_iter(wants);
    wants.sort_by_key(|(_, wanted)| wanted.get().as_ptr());
    for (name, wanted) in wants {
        let folded = if folds_case { name.to_uppercase() } else { name.clone() };
        let Some((name, found)) = has.remove_entry(&name).or_else(|| has.remove_entry(&folded))
        else {
            let message = format!("{path} has no field {name:?}");
            return Some(Difference { at: wanted.get(), message });
        };
        let (path, ty) = (format!("{path}.{name}"), member_type(ty, &name));
        if let Some(difference) = difference(&path, found.get(), wanted.get(), ty) {
            return Some(difference);
        }
    }
    let (name, found) = has.pop_first()?;
    let message = format!("{path}.{name} is {}, expected no such field", excerpt(found.get()));
    Some(Difference { at: expected, message })
}

fn member_type<'a>(ty: Option<&'a SqlType>, name: &str) -> Option<&'a SqlType> {
    match ty? {
        SqlType::Array(member) | SqlType::Map(_, member) => Some(member),
        SqlType::Struct(fields) => find_column(fields, name).ok().map(|(_, field)| &field.ty),
        _ => None,
    }
}

/// Numbers are compared by value. A DECIMAL or a DOUBLE may be expected as a string.
fn is_same_scalar(actual: &str, expected: &str, ty: Option<&SqlType>) -> bool {
    let string = |json| serde_json::from_str::<String>(json).ok();
    if let Some(has) = string(actual) {
        return string(expected) == Some(has);
    }
    let digits = expected.trim_matches('"');
    let exact =
        |text: &str| Some(text.parse::<BigDecimal>().ok()?.normalized().into_bigint_and_scale());
    actual == expected
        || match ty {
            Some(SqlType::Double) => actual.parse().is_ok_and(|has: f64| digits.parse() == Ok(has)),
            Some(SqlType::Decimal { .. }) => {
                exact(actual).is_some_and(|has| exact(digits) == Some(has))
            }
            _ => exact(actual).is_some_and(|has| exact(expected) == Some(has)),
        }
}
