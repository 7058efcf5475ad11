//! ASSERT VALUES and ASSERT NULL VALUES: each takes the next record of a topic, decodes it as a
//! query would, and compares the columns that it names.

use std::collections::{HashMap, VecDeque};

use millrace_columns::{Flags, Value, text};
use millrace_compiler::ast::InsertValues;
use millrace_compiler::{Diagnostic, ExpectedValue, Session};
use millrace_connectors::{Record, TopicCodec, Topics};
use millrace_engine::live::{self, Engine};
use millrace_plans::{Source, SqlType, explain, find_column};

use super::{ASSERTION, excerpt};

/// How far the assertions have read each topic.
#[derive(Default)]
pub(super) struct Unread(HashMap<String, Cursor>);

#[derive(Default)]
struct Cursor {
    taken: usize,
    fetched: VecDeque<Record>,
}

impl Unread {
    pub(super) fn check(
        &mut self,
        engine: &Engine,
        session: &Session,
        assert: &InsertValues,
        is_tombstone: bool,
    ) -> Result<(), Vec<Diagnostic>> {
        let expected = session.expected_values(assert, is_tombstone)?;
        let (source, span) =
            (session.catalog().resolve_source(&assert.target)?, assert.target.span);
        let cursor = self.0.entry(source.topic.clone()).or_default();
        let record = cursor.next(engine, &source.topic);
        let record = record.map_err(|error| Diagnostic::error("failed", span, error.message))?;
        let (name, number) = (explain::name(&source.name), cursor.taken);
        let Some(record) = record else {
            let message = match number {
                0 => format!("{name} has no records"),
                _ => format!("{name} has no record after record {number}"),
            };
            return Err(Diagnostic {
                help: rejections(engine),
                ..Diagnostic::error(ASSERTION, span, message)
            }
            .into());
        };
        let fail = |span, problem: &str| {
            Diagnostic::error(ASSERTION, span, format!("record {number} of {name}{problem}"))
        };
        let row = Row::decode(record, source, engine)
            .map_err(|cause| fail(span, &format!(" cannot be read: {cause}")))?;
        let error = match (row.is_tombstone, is_tombstone) {
            (true, false) => fail(span, " is a tombstone, expected a row"),
            (false, true) => fail(span, " is a row, expected a tombstone"),
            _ => match expected.iter().find_map(|value| Some((value.span, row.differs(value)?))) {
                Some((span, difference)) => fail(span, &format!(": {difference}")),
                None => return Ok(()),
            },
        };
        Err(error.with_help(format!("the record has {}", excerpt(&row.show()))).into())
    }

    /// A topic that is made again after DELETE TOPIC is read from its start.
    pub(super) fn forget_deleted(&mut self, engine: &Engine) {
        let topics = engine.topics();
        self.0.retain(|name, _| topics.iter().any(|topic| topic.name == *name));
    }
}

impl Cursor {
    fn next(&mut self, engine: &Engine, topic: &str) -> Result<Option<Record>, live::Error> {
        if self.fetched.is_empty() {
            let mut seen = 0;
            engine.read(topic, &mut |record| {
                seen += 1;
                self.fetched.extend((seen > self.taken).then_some(record));
                true
            })?;
        }
        Ok(self.fetched.pop_front().inspect(|_| self.taken += 1))
    }
}

/// A record that is missing has often been rejected.
fn rejections(engine: &Engine) -> Option<String> {
    let mut last = None;
    let topic = millrace_plans::processing_log().topic;
    let mut keep = |record: Record| {
        last = record.value;
        true
    };
    engine.read(&topic, &mut keep).ok()?;
    let entry: serde_json::Value = serde_json::from_slice(&last?).ok()?;
    let mut details = entry["MESSAGE"].as_object()?.values();
    let message = details.find_map(|detail| detail["ERRORMESSAGE"].as_str())?;
    Some(format!("query {} rejected a record: {message}", entry["QUERY"].as_str()?))
}

struct Row<'a> {
    source: &'a Source,
    /// One for each of the source's read columns.
    values: Vec<Value>,
    timestamp: i64,
    is_tombstone: bool,
}

impl<'a> Row<'a> {
    fn decode(record: Record, source: &'a Source, engine: &Engine) -> Result<Self, String> {
        let (columns, timestamp) = (source.read_columns(), record.timestamp);
        let codec = TopicCodec::new(source, &Topics::with_schemas(engine.schemas()))?;
        let mut decoded = codec.decode(&[record], &vec![true; columns.len()]);
        if let Some(bad) = decoded.rejects.pop() {
            return Err(bad.cause);
        }
        let arrays = decoded.batch.columns.iter().zip(&columns);
        let values = arrays.map(|(array, column)| Value::at(array, &column.ty, 0)).collect();
        let is_tombstone = decoded.batch.flags_at(0).has(Flags::NULL_VALUE);
        Ok(Self { source, values, timestamp, is_tombstone })
    }

    fn differs(&self, ExpectedValue { column, value, .. }: &ExpectedValue) -> Option<String> {
        let rowtime = Value::Bigint(self.timestamp);
        let columns = self.source.read_columns();
        let actual =
            find_column(&columns, &column.name).map_or(&rowtime, |(at, _)| &self.values[at]);
        difference(&explain::name(&column.name), actual, value, &column.ty)
    }

    fn show(&self) -> String {
        let (columns, keys) = (self.source.record_columns(), self.source.key_indexes());
        let shown = columns.iter().zip(&self.values).enumerate();
        let shown = shown.filter(|(at, _)| !self.is_tombstone || keys.contains(at));
        let shown = shown.map(|(_, (column, value))| {
            format!("{} = {}, ", explain::name(&column.name), show(value, &column.ty))
        });
        format!("{}ROWTIME = {}", shown.collect::<String>(), self.timestamp)
    }
}

/// The innermost part of the value at `path` that is not as expected. Maps have no order.
fn difference(path: &str, actual: &Value, expected: &Value, ty: &SqlType) -> Option<String> {
    match (actual, expected, ty) {
        (Value::Double(a), Value::Double(b), _) if a.is_nan() && b.is_nan() => None,
        (Value::Array(has), Value::Array(wants), SqlType::Array(ty))
            if has.len() == wants.len() =>
        {
            let mut pairs = (1..).zip(has.iter().zip(wants));
            pairs
                .find_map(|(at, (has, wants))| difference(&format!("{path}[{at}]"), has, wants, ty))
        }
        (Value::Struct(has), Value::Struct(wants), SqlType::Struct(fields)) => {
            fields.iter().zip(has.iter().zip(wants)).find_map(|(field, (has, wants))| {
                let path = format!("{path}->{}", explain::name(&field.name));
                difference(&path, has, wants, &field.ty)
            })
        }
        (Value::Map(has), Value::Map(wants), SqlType::Map(key_type, ty))
            if has.len() == wants.len() =>
        {
            wants.iter().find_map(|(key, wanted)| {
                let key_text = show(key, key_type);
                match has.iter().find(|(other, _)| other == key) {
                    Some((_, found)) => {
                        difference(&format!("{path}[{key_text}]"), found, wanted, ty)
                    }
                    None => Some(format!("{path} has no key {key_text}")),
                }
            })
        }
        _ if actual == expected => None,
        _ => {
            let [actual, expected] = [actual, expected].map(|value| excerpt(&show(value, ty)));
            Some(format!("{path} is {actual}, expected {expected}"))
        }
    }
}

/// `value` as SQL, so that it can be pasted into the assertion.
fn show(value: &Value, ty: &SqlType) -> String {
    let list = |items: Vec<String>| items.join(", ");
    match (value, ty) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Array(elements), SqlType::Array(ty)) => {
            format!("ARRAY[{}]", list(elements.iter().map(|value| show(value, ty)).collect()))
        }
        (Value::Map(entries), SqlType::Map(key_type, ty)) => {
            let entry =
                |(key, value): &_| format!("{} := {}", show(key, key_type), show(value, ty));
            format!("MAP({})", list(entries.iter().map(entry).collect()))
        }
        (Value::Struct(values), SqlType::Struct(fields)) => {
            let fields = fields.iter().zip(values).map(|(field, value)| {
                format!("{} := {}", explain::name(&field.name), show(value, &field.ty))
            });
            format!("STRUCT({})", list(fields.collect()))
        }
        _ => {
            let mut plain = String::new();
            match value {
                Value::Time(millis) => text::write_exact_time(*millis, &mut plain),
                _ => text::write_value(value, ty, &mut plain),
            }
            match ty {
                SqlType::Bytes => format!("TO_BYTES('{plain}', 'base64')"),
                _ if ty.is_numeric() || *ty == SqlType::Boolean => plain,
                _ => format!("'{}'", plain.replace('\'', "''")),
            }
        }
    }
}
