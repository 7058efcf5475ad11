//! The WITH clause: which properties each statement takes, and of what type their values are.

use millrace_plans::FormatName;

use super::all_or_errors;
use crate::ast::{self, Literal};
use crate::settings::format_named;
use crate::syntax::parse_duration;
use crate::{Diagnostic, RecordPart, Span};

/// The statements that have a WITH clause.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clause {
    Source,
    Sink,
    Insert,
}

#[derive(Clone, Copy)]
enum ValueType {
    Text,
    Flag,
    Number { least: i64, most: i64 },
    Format,
    OneOf(&'static [&'static str]),
}

const COUNT: ValueType = ValueType::Number { least: 1, most: i32::MAX as i64 };
const ID: ValueType = ValueType::Number { least: 0, most: i32::MAX as i64 };
const NULLS: ValueType = ValueType::OneOf(&["OPTIONAL", "WRAPPER"]);
const POLICIES: ValueType =
    ValueType::OneOf(&["delete", "compact", "compact,delete", "delete,compact"]);
const CREATE: &[Clause] = &[Clause::Source, Clause::Sink];

const KNOWN: &[(&str, ValueType, &[Clause])] = &[
    ("KAFKA_TOPIC", ValueType::Text, CREATE),
    ("PARTITIONS", COUNT, CREATE),
    ("REPLICAS", COUNT, CREATE),
    ("RETENTION_MS", ValueType::Number { least: -1, most: i64::MAX }, CREATE),
    ("TTL", ValueType::Text, CREATE),
    ("CLEANUP_POLICY", POLICIES, CREATE),
    ("FORMAT", ValueType::Format, CREATE),
    ("KEY_FORMAT", ValueType::Format, CREATE),
    ("VALUE_FORMAT", ValueType::Format, CREATE),
    ("KEY_DELIMITER", ValueType::Text, CREATE),
    ("VALUE_DELIMITER", ValueType::Text, CREATE),
    ("KEY_SCHEMA_ID", ID, CREATE),
    ("VALUE_SCHEMA_ID", ID, CREATE),
    ("KEY_SCHEMA_FULL_NAME", ValueType::Text, CREATE),
    ("VALUE_SCHEMA_FULL_NAME", ValueType::Text, CREATE),
    ("VALUE_AVRO_SCHEMA_FULL_NAME", ValueType::Text, CREATE),
    ("KEY_PROTOBUF_NULLABLE_REPRESENTATION", NULLS, CREATE),
    ("VALUE_PROTOBUF_NULLABLE_REPRESENTATION", NULLS, CREATE),
    ("WRAP_SINGLE_VALUE", ValueType::Flag, CREATE),
    ("TIMESTAMP", ValueType::Text, CREATE),
    ("TIMESTAMP_FORMAT", ValueType::Text, CREATE),
    ("WINDOW_TYPE", ValueType::OneOf(&["TUMBLING", "HOPPING", "SESSION"]), &[Clause::Source]),
    ("WINDOW_SIZE", ValueType::Text, &[Clause::Source]),
    ("SOURCE_CONNECTOR", ValueType::Text, &[Clause::Source]),
    ("QUERY_ID", ValueType::Text, &[Clause::Insert]),
];

/// A WITH clause whose names are known and whose values are of their types.
pub(super) struct Properties(Vec<Property>);

pub(super) struct Property {
    pub name: &'static str,
    /// The value. One of a fixed set of words is spelt as that set spells it.
    pub text: String,
    pub span: Span,
}

impl Properties {
    pub(super) fn read(written: &[ast::Property], clause: Clause) -> Result<Self, Vec<Diagnostic>> {
        let mut seen = Vec::new();
        let read = |property| {
            let property = Property::read(property, clause)?;
            if seen.contains(&property.name) {
                return Err(property.error("is given twice"));
            }
            seen.push(property.name);
            Ok(property)
        };
        all_or_errors(written.iter().map(read)).map(Self)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Property> {
        self.0.iter().find(|property| property.name == name)
    }

    /// `KEY_<suffix>` or `VALUE_<suffix>`.
    pub(super) fn of(&self, part: RecordPart, suffix: &str) -> Option<&Property> {
        self.get(&format!("{}_{suffix}", part.as_str().to_uppercase()))
    }

    /// The value of a number or a flag.
    pub(super) fn value<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name).and_then(|property| property.text.parse().ok())
    }

    /// Whichever of two properties for the same thing is given.
    pub(super) fn either<'a>(
        first: Option<&'a Property>,
        second: Option<&'a Property>,
    ) -> Result<Option<&'a Property>, Diagnostic> {
        match (first, second) {
            (Some(first), Some(second)) => {
                Err(first.error(format!("cannot be given together with {}", second.name)))
            }
            _ => Ok(first.or(second)),
        }
    }

    /// The format that is given for one part of the record.
    pub(super) fn format(&self, part: RecordPart) -> Result<Option<FormatName>, Diagnostic> {
        let given = Self::either(self.of(part, "FORMAT"), self.get("FORMAT"))?;
        Ok(given.and_then(|property| format_named(&property.text)))
    }
}

impl Property {
    /// The value as a positive length of time.
    pub(super) fn duration_ms(&self) -> Result<i64, Diagnostic> {
        let millis = parse_duration(&self.text).map(|length| length.millis()).filter(|ms| *ms > 0);
        millis.ok_or_else(|| self.error("must be a length of time, such as '30 SECONDS'"))
    }

    /// An error whose message is the property's name and then `predicate`.
    pub(super) fn error(&self, predicate: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::error("invalid-property", self.span, format!("{} {predicate}", self.name))
    }

    fn read(written: &ast::Property, clause: Clause) -> Result<Self, Diagnostic> {
        let (name, value_type) = find(&written.name, clause)?;
        let span = written.name.span.to(written.value_span);
        let text = match &written.value {
            Literal::String(text) => text.clone(),
            other => other.to_string(),
        };
        let mut property = Self { name, text, span };
        let (text, value) = (property.text.trim(), &written.value);
        let word = |words: &[&str]| match words.iter().find(|word| word.eq_ignore_ascii_case(text))
        {
            Some(word) => Ok((*word).to_owned()),
            None => Err(property.error(format!("must be {}, not {value}", words.join(" or ")))),
        };
        property.text = match value_type {
            ValueType::Text if matches!(value, Literal::String(_)) => return Ok(property),
            ValueType::Text => return Err(property.error("takes text in single quotes")),
            ValueType::Flag => word(&["true", "false"])?,
            ValueType::OneOf(words) => word(words)?,
            ValueType::Number { least, most } => match text.parse::<i64>() {
                Ok(number) if (least..=most).contains(&number) => number.to_string(),
                _ => return Err(property.error(format!("must be a number from {least} to {most}"))),
            },
            ValueType::Format => {
                let names = FormatName::ALL.map(FormatName::as_str);
                word(&names).map_err(|_| {
                    let message = format!("there is no format {value}");
                    Diagnostic::error("unknown-format", written.value_span, message)
                        .with_help(format!("the formats are {}", names.join(", ")))
                        .with_suggestion(text, names)
                })?
            }
        };
        Ok(property)
    }
}

fn find(name: &ast::Name, clause: Clause) -> Result<(&'static str, ValueType), Diagnostic> {
    let upper = name.text.to_uppercase();
    let mut allowed = KNOWN.iter().filter(|(.., clauses)| clauses.contains(&clause));
    let names: Vec<_> = allowed.clone().map(|(name, ..)| *name).collect();
    if let Some((name, value_type, _)) = allowed.find(|(known, ..)| *known == upper) {
        return Ok((name, *value_type));
    }
    let statement = match clause {
        Clause::Source => "a declared stream or table",
        Clause::Sink => "CREATE ... AS SELECT",
        Clause::Insert => "INSERT INTO",
    };
    let message = format!("{upper} is not a property of {statement}");
    let error = Diagnostic::error("unknown-property", name.span, message);
    Err(match upper.as_str() {
        "KEY" => error.with_help("write KEY or PRIMARY KEY after the key column's type"),
        "TOPIC" => error.with_help("did you mean `KAFKA_TOPIC`?"),
        _ => error.with_suggestion(&upper, names),
    })
}
