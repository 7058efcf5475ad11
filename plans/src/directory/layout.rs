//! Lays JSON out for a reviewer.
//!
//! serde_json's own printer gives each field a line, which spreads one column over five. Here a
//! node that fits stays on one line, so a line of a diff is a column, a step or an operand.

use serde::Serialize;
use serde_json::Value;

const WIDTH: usize = 100;

/// Lists that statements add to. With an item a line, adding one moves no other.
const LISTS: [&str; 6] = ["statement", "plans", "rows", "steps", "columns", "aggregates"];

/// The text of a file that holds `contents`.
pub(super) fn to_text(contents: &impl Serialize) -> String {
    let value = serde_json::to_value(contents).expect("plans have only string keys");
    let mut text = String::new();
    write_broken(&mut text, &value, 0);
    text + "\n"
}

fn write(text: &mut String, value: &Value, indent: usize) {
    let start = text.len();
    let line_start = text.rfind('\n').map_or(0, |newline| newline + 1);
    // One column is kept for the comma that may follow.
    if !write_flat(text, value, line_start + WIDTH - 1) {
        text.truncate(start);
        write_broken(text, value, indent);
    }
}

/// Writes `value` on the current line, and gives up once `text` is longer than `limit`.
fn write_flat(text: &mut String, value: &Value, limit: usize) -> bool {
    let Some((open, close)) = brackets(value) else {
        text.push_str(&value.to_string());
        return text.len() <= limit;
    };
    text.push(open);
    for (index, (key, item)) in items(value).enumerate() {
        text.push_str(if index == 0 { "" } else { ", " });
        write_key(text, key);
        if text.len() > limit || is_list(key, item) || !write_flat(text, item, limit) {
            return false;
        }
    }
    text.push(close);
    text.len() <= limit
}

fn write_broken(text: &mut String, value: &Value, indent: usize) {
    let Some((open, close)) = brackets(value).filter(|_| items(value).next().is_some()) else {
        return text.push_str(&value.to_string());
    };
    text.push(open);
    if let Some((tag, inner)) = variant(value) {
        // An enum's tag shares the line of its contents, which halves the indentation.
        write_key(text, Some(tag));
        write_broken(text, inner, indent);
        return text.push(close);
    }
    for (index, (key, item)) in items(value).enumerate() {
        text.push_str(if index == 0 { "" } else { "," });
        start_line(text, indent + 2);
        write_key(text, key);
        let write_item = if is_list(key, item) { write_broken } else { write };
        write_item(text, item, indent + 2);
    }
    start_line(text, indent);
    text.push(close);
}

fn brackets(value: &Value) -> Option<(char, char)> {
    match value {
        Value::Array(_) => Some(('[', ']')),
        Value::Object(_) => Some(('{', '}')),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => None,
    }
}

/// The elements of an array, or the fields of an object with their keys.
fn items(value: &Value) -> impl Iterator<Item = (Option<&str>, &Value)> {
    let elements = value.as_array().into_iter().flatten().map(|item| (None, item));
    let fields = value.as_object().into_iter().flatten();
    elements.chain(fields.map(|(key, item)| (Some(key.as_str()), item)))
}

fn variant(value: &Value) -> Option<(&str, &Value)> {
    let fields = value.as_object().filter(|fields| fields.len() == 1)?;
    fields.iter().next().map(|(tag, inner)| (tag.as_str(), inner))
}

fn is_list(key: Option<&str>, item: &Value) -> bool {
    key.is_some_and(|key| LISTS.contains(&key)) && item.as_array().is_some_and(|a| !a.is_empty())
}

fn write_key(text: &mut String, key: Option<&str>) {
    if let Some(key) = key {
        text.push_str(&Value::from(key).to_string());
        text.push_str(": ");
    }
}

fn start_line(text: &mut String, indent: usize) {
    text.push('\n');
    text.push_str(&" ".repeat(indent));
}
