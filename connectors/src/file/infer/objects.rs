//! The fields of JSON objects, and whether they are a STRUCT's or a MAP's.

use foldhash::HashMap;
use jiter::{Jiter, JiterError, JiterResult, Peek};
use millrace_plans::{Column, SqlType};

use super::values::Seen;
use super::{InferredColumn, MAX_PARTS};
use crate::json::loose;
use crate::spelling::Spelling;

/// Objects with more different keys than this are maps.
const MAX_STRUCT_FIELDS: usize = 500;

/// With this many keys, they are maps too if each object has few of them.
const MANY_KEYS: u64 = 20;

#[derive(Clone, Default)]
pub(super) struct Fields {
    fields: Vec<Field>,
    indexes: HashMap<String, usize>,
    /// The values under all further keys, once there are too many to keep apart.
    others: Option<Seen>,
    objects: u64,
    members: u64,
}

#[derive(Clone)]
struct Field {
    name: String,
    seen: Seen,
    /// The first and the last object that had it.
    objects: (u64, u64),
}

/// Fails unless `text` is one JSON document, so that a bad record has no say in any type.
pub(super) fn check_json(text: &str) -> Result<(), String> {
    let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    parser.next_skip().and_then(|()| parser.finish()).map_err(invalid)
}

fn invalid(error: JiterError) -> String {
    format!("invalid JSON at byte {}: {}", error.index + 1, error.error_type)
}

impl Fields {
    pub(super) fn see_record(&mut self, text: &str, line: u64) -> Result<(), String> {
        check_json(text)?;
        let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
        if parser.peek().map_err(invalid)? != Peek::Object {
            return Err("the record is not an object".to_owned());
        }
        self.see_object(&mut parser, line, 0).map_err(invalid)
    }

    pub(super) fn see_object(
        &mut self,
        parser: &mut Jiter,
        line: u64,
        depth: usize,
    ) -> JiterResult<()> {
        let room = if depth == 0 { MAX_PARTS + 1 } else { MAX_STRUCT_FIELDS };
        self.objects += 1;
        let mut next = parser.known_object()?;
        while let Some(name) = next {
            self.members += 1;
            let seen = self.place(name, room);
            let peek = parser.peek()?;
            seen.see_json(parser, peek, line, depth)?;
            next = parser.next_key()?;
        }
        Ok(())
    }

    fn place(&mut self, name: &str, room: usize) -> &mut Seen {
        let (next, object) = (self.fields.len(), self.objects);
        let index = match self.indexes.get(name) {
            Some(&index) => index,
            None if next >= room => return self.others.get_or_insert_default(),
            None => {
                self.indexes.insert(name.to_owned(), next);
                let (name, seen) = (name.to_owned(), Seen::default());
                self.fields.push(Field { name, seen, objects: (object, object) });
                next
            }
        };
        self.fields[index].objects.1 = object;
        &mut self.fields[index].seen
    }

    pub(super) fn absorb(&mut self, other: Self) {
        for Field { name, seen, .. } in other.fields {
            self.place(&name, MAX_STRUCT_FIELDS).absorb(seen);
        }
        if let Some(others) = other.others {
            self.others.get_or_insert_default().absorb(others);
        }
        self.objects += other.objects;
        self.members += other.members;
    }

    pub(super) fn into_columns(self) -> Vec<InferredColumn> {
        let named = self.named().into_iter();
        named.map(|(name, seen)| seen.column(name, Some(Spelling::default()))).collect()
    }

    pub(super) fn sql_type(&self, path: &str, notes: &mut Vec<String>) -> SqlType {
        let spelling = Some(Spelling::default());
        if self.is_map() {
            let mut values = self.others.clone().unwrap_or_default();
            self.fields.iter().for_each(|field| values.absorb(field.seen.clone()));
            return SqlType::map(
                SqlType::String,
                values.sql_type(&format!("{path}[]"), spelling, notes),
            );
        }
        let field = |(name, seen): (&str, Seen)| {
            let path = format!("{path}->{}", name.escape_debug());
            Column::new(name, seen.sql_type(&path, spelling, notes))
        };
        SqlType::Struct(self.named().into_iter().map(field).collect())
    }

    /// True if the keys are data, and not names.
    fn is_map(&self) -> bool {
        let keys = self.fields.len() as u64;
        let is_data = |field: &Field| field.name.chars().next().is_none_or(|c| c.is_ascii_digit());
        self.others.is_some()
            || 2 * self.fields.iter().filter(|field| is_data(field)).count() as u64 >= keys
            || (keys >= MANY_KEYS && 8 * self.members < keys * self.objects)
    }

    /// The fields that can be declared. One that a file spells in two ways, first one and then the
    /// other, is one field, as it is to a run.
    fn named(&self) -> Vec<(&str, Seen)> {
        let mut alike = HashMap::<String, Vec<&Field>>::default();
        self.fields
            .iter()
            .for_each(|field| alike.entry(loose(&field.name)).or_default().push(field));
        let mut named = Vec::new();
        for field in self.fields.iter().filter(|field| !field.name.is_empty()) {
            let key = loose(&field.name);
            let group = &alike[&key];
            let take_turns = group.windows(2).all(|pair| pair[0].objects.1 < pair[1].objects.0);
            if key.is_empty() || !take_turns {
                named.push((field.name.as_str(), field.seen.clone()));
            } else if group[0].name == field.name {
                let mut seen = Seen::default();
                group.iter().for_each(|spelling| seen.absorb(spelling.seen.clone()));
                named.push((field.name.as_str(), seen));
            }
        }
        named
    }
}
