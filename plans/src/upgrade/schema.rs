//! How a stream or table changes, and whether its readers can bear that.

use serde::Serialize;

use crate::explain::{duration, name};
use crate::*;

/// A stream or table that both versions have, and that differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SchemaDiff {
    /// Its name.
    pub name: String,
    /// Queries write it. What is only read breaks nobody, for its readers are in the plans.
    pub is_sink: bool,
    /// The changes that do no harm.
    pub changes: Vec<String>,
    /// The changes that break a reader who expects the old records.
    pub breaks: Vec<String>,
    /// The ids of the queries that read its topic.
    pub readers: Vec<String>,
}

impl SchemaDiff {
    /// What differs between two versions of a stream or table.
    pub fn new(old: &Source, new: &Source, is_sink: bool, readers: Vec<String>) -> Self {
        let (mut changes, mut breaks) = (Vec::new(), Vec::new());
        type Spell = fn(&Source) -> String;
        let properties: [(&str, Spell, bool); 10] = [
            ("kind", |it| format!("{:?}", it.kind).to_uppercase(), true),
            ("topic", |it| format!("'{}'", it.topic), true),
            ("key", key, true),
            ("window", window, true),
            ("key format", |it| encoding(&it.key_format), true),
            ("value format", |it| encoding(&it.value_format), true),
            ("TIMESTAMP", timestamp, true),
            ("TTL", |it| or_none(it.ttl_ms.map(duration)), false),
            ("retention", |it| or_none(it.retention_ms.map(duration)), false),
            ("number of partitions", |it| or_none(it.partitions), false),
        ];
        for (what, spell, is_breaking) in properties {
            let (had, has) = (spell(old), spell(new));
            if had != has {
                let list = if is_breaking { &mut breaks } else { &mut changes };
                list.push(format!("its {what} changes from {had} to {has}"));
            }
        }
        compare_columns(old, new, &mut changes, &mut breaks);
        if !is_sink {
            changes.append(&mut breaks);
        }
        Self { name: new.name.clone(), is_sink, changes, breaks, readers }
    }
}

/// Only adding at the end is safe, since some formats know a column by its place.
fn compare_columns(old: &Source, new: &Source, safe: &mut Vec<String>, breaks: &mut Vec<String>) {
    let [had, has] = [old, new].map(|it| Vec::from_iter(it.columns.iter().filter(|c| !c.is_key())));
    let place = |all: &[&SourceColumn], of: &SourceColumn| {
        all.iter().position(|column| column.name == of.name)
    };
    let is_renamed = |at: usize| {
        had.get(at).zip(has.get(at)).is_some_and(|(old, new)| {
            old.ty == new.ty && place(&has, old).is_none() && place(&had, new).is_none()
        })
    };
    for (at, old) in had.iter().enumerate() {
        let change = match place(&has, old) {
            None if is_renamed(at) => format!("is renamed to {}", name(&has[at].name)),
            None => "is removed".to_owned(),
            Some(now) if has[now].ty != old.ty => {
                format!("changes from {} to {}", old.ty, has[now].ty)
            }
            Some(now) if has[now].role != old.role => "moves to or from a header".to_owned(),
            Some(now) if now != at => format!("moves from place {} to {}", at + 1, now + 1),
            Some(_) => continue,
        };
        breaks.push(format!("column {} {change}", name(&old.name)));
    }
    let added =
        has.iter().enumerate().filter(|(at, new)| place(&had, new).is_none() && !is_renamed(*at));
    safe.extend(added.map(|(_, new)| format!("column {} {} is added", name(&new.name), new.ty)));
}

fn key(source: &Source) -> String {
    let keys = source.columns.iter().filter(|column| column.is_key());
    let keys: Vec<_> = keys.map(|key| format!("{} {}", name(&key.name), key.ty)).collect();
    format!("({})", keys.join(", "))
}

fn window(source: &Source) -> String {
    or_none(source.window.map(|KeyWindow { kind, size_ms, .. }| {
        let size = size_ms.map(|size| format!(" of {}", duration(size)));
        format!("{kind:?}").to_uppercase() + &size.unwrap_or_default()
    }))
}

fn encoding(format: &Format) -> String {
    let mut text = format.name.as_str().to_owned();
    text.extend(format.unwrapped.then_some(" unwrapped"));
    text.extend(format.delimiter.map(|delimiter| format!(" by {delimiter:?}")));
    text
}

fn timestamp(source: &Source) -> String {
    or_none(source.timestamp.as_ref().map(|time| {
        let format = time.format.as_ref().map(|format| format!(" as '{format}'"));
        name(&time.column) + &format.unwrap_or_default()
    }))
}

fn or_none(value: Option<impl ToString>) -> String {
    value.map_or("none".to_owned(), |value| value.to_string())
}
