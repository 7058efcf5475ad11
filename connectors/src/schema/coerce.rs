//! Moves a datum from one shape to another: from the writer's schema to the columns, and from the
//! columns to the schema that a sink is written with.
//!
//! Fields are matched by name once for each pair of shapes, and not for each record.

use std::mem::take;

use bigdecimal::BigDecimal;
use millrace_columns::Value;
use millrace_columns::text::write_double;
use millrace_plans::SqlType;

use super::shape::{Field, Shape, entry_pair, find_field, in_field, map_value};
use crate::number::parse_decimal;

/// How to make a value of one shape from a value of another. NULL stays NULL.
pub(crate) enum Coercion {
    Same,
    Scalar(SqlType),
    Array(Box<Coercion>),
    /// From a map, or from an array of entries.
    Map(Box<Coercion>, Box<Coercion>),
    Struct {
        fields: Vec<FieldCoercion>,
        /// For each of the old fields, the new one that takes it, unless some old field feeds two.
        targets: Option<Vec<Option<usize>>>,
    },
    /// Only NULL gets through.
    Impossible(String),
}

pub(crate) struct FieldCoercion {
    name: String,
    /// The field that supplies the value, if there is one.
    from: Option<(usize, Coercion)>,
    /// A later field takes the same value.
    shared: bool,
    default: Value,
}

impl Coercion {
    pub(super) fn new(from: &Shape, to: &Shape) -> Self {
        let entry = match from {
            Shape::Map { key, value, .. } => Some((&**key, &**value)),
            Shape::Array(element) => element.as_entry(),
            _ => None,
        };
        match (from, to, entry) {
            (Shape::Unsupported(cause), ..) | (_, Shape::Unsupported(cause), _) => {
                Self::Impossible(cause.clone())
            }
            // A Protobuf decimal brings its own scale, whatever its schema says.
            (Shape::Scalar(_), Shape::Scalar(to @ SqlType::Decimal { .. }), _) => {
                Self::Scalar(to.clone())
            }
            (Shape::Scalar(from), Shape::Scalar(to), _) if from == to => Self::Same,
            (Shape::Scalar(_), Shape::Scalar(to), _) => Self::Scalar(to.clone()),
            (Shape::Array(from), Shape::Array(to), _) => match Self::new(from, to) {
                Self::Same => Self::Same,
                element => Self::Array(Box::new(element)),
            },
            (_, Shape::Map { key, value, .. }, Some(entry)) => {
                match (Self::new(entry.0, key), Self::new(entry.1, value)) {
                    (Self::Same, Self::Same) if matches!(from, Shape::Map { .. }) => Self::Same,
                    (key, value) => Self::Map(Box::new(key), Box::new(value)),
                }
            }
            (Shape::Struct(from) | Shape::Union(from), Shape::Struct(to) | Shape::Union(to), _) => {
                Self::of_fields(from, to)
            }
            _ => Self::Impossible(format!("expected {}, found {}", to.describe(), from.describe())),
        }
    }

    fn of_fields(from: &[Field], to: &[Field]) -> Self {
        let sources: Vec<_> = to.iter().map(|field| find_field(from, &field.name)).collect();
        let fields: Vec<_> = (to.iter().zip(&sources).enumerate())
            .map(|(index, (field, source))| FieldCoercion {
                name: field.name.clone(),
                from: source.map(|source| (source, Self::new(&from[source].shape, &field.shape))),
                shared: sources[index + 1..].contains(source),
                default: field.default.clone(),
            })
            .collect();
        let unchanged = |(index, field): (usize, &FieldCoercion)| {
            field.default.is_null() && matches!(field.from, Some((it, Self::Same)) if it == index)
        };
        if from.len() == to.len() && fields.iter().enumerate().all(unchanged) {
            return Self::Same;
        }
        let target = |index| sources.iter().position(|source| *source == Some(index));
        let one_to_one = fields.iter().all(|field| !field.shared && field.default.is_null());
        Self::Struct { fields, targets: one_to_one.then(|| (0..from.len()).map(target).collect()) }
    }

    pub(crate) fn apply(&self, value: Value) -> Result<Value, String> {
        match (self, value) {
            (Self::Same, value) | (_, value @ Value::Null) => Ok(value),
            (Self::Scalar(to), value) => coerce_scalar(value, to),
            (Self::Array(element), Value::Array(values)) => {
                let values = values.into_iter().map(|value| element.apply(value));
                values.collect::<Result<_, _>>().map(Value::Array)
            }
            (Self::Map(..), Value::Array(entries)) => {
                let entries = entries.into_iter().map(entry_pair).collect::<Result<_, _>>()?;
                self.apply(Value::Map(entries))
            }
            (Self::Map(keys, values), Value::Map(entries)) => {
                let entry = |(key, value)| Ok((keys.apply(key)?, values.apply(value)?));
                entries.into_iter().map(entry).collect::<Result<_, String>>().map(map_value)
            }
            (Self::Struct { fields, .. }, Value::Struct(mut values)) => {
                let fields = fields.iter().map(|field| field.apply(&mut values));
                fields.collect::<Result<_, _>>().map(Value::Struct)
            }
            (Self::Impossible(cause), _) => Err(cause.clone()),
            (_, value) => unreachable!("{value:?} does not have the shape of its schema"),
        }
    }
}

impl FieldCoercion {
    /// What happens to the value that the field takes.
    pub(crate) fn coercion(&self) -> &Coercion {
        self.from.as_ref().map_or(&Coercion::Same, |(_, coercion)| coercion)
    }

    fn apply(&self, values: &mut [Value]) -> Result<Value, String> {
        let Some((index, coercion)) = &self.from else { return Ok(self.default.clone()) };
        match if self.shared { values[*index].clone() } else { take(&mut values[*index]) } {
            Value::Null => Ok(self.default.clone()),
            value => coercion.apply(value).map_err(|cause| in_field(&self.name, &cause)),
        }
    }
}

/// A scalar as a `to`. Numbers change type if they fit, dates and times count as their numbers,
/// and anything but bytes can be a string.
pub(super) fn coerce_scalar(value: Value, to: &SqlType) -> Result<Value, String> {
    let whole = match value {
        Value::Integer(it) | Value::Date(it) | Value::Time(it) => Some(i64::from(it)),
        Value::Bigint(it) | Value::Timestamp(it) => Some(it),
        _ => None,
    };
    let narrow = whole.and_then(|whole| i32::try_from(whole).ok());
    let coerced = match (&value, to) {
        (Value::Boolean(_), SqlType::Boolean)
        | (Value::Double(_), SqlType::Double)
        | (Value::String(_), SqlType::String)
        | (Value::Bytes(_), SqlType::Bytes) => return Ok(value),
        (_, SqlType::Integer) => narrow.map(Value::Integer),
        (_, SqlType::Date) => narrow.map(Value::Date),
        (_, SqlType::Time) => narrow.map(Value::Time),
        (_, SqlType::Bigint) => whole.map(Value::Bigint),
        (_, SqlType::Timestamp) => whole.map(Value::Timestamp),
        (Value::Decimal(it), SqlType::Double) => it.to_string().parse().ok().map(Value::Double),
        (_, SqlType::Double) => whole.map(|whole| Value::Double(whole as f64)),
        (_, SqlType::Decimal { precision, scale }) => match &value {
            Value::Decimal(number) => Some(number.clone()),
            Value::Double(number) => parse_decimal(&format!("{number:?}")).ok(),
            _ => whole.map(BigDecimal::from),
        }
        .and_then(|number| {
            let scaled = number.with_scale(i64::from(*scale));
            (scaled == number && scaled.digits() <= u64::from(*precision)).then_some(scaled)
        })
        .map(Value::Decimal),
        (_, SqlType::String) => scalar_text(&value).map(Value::String),
        _ => None,
    };
    coerced.ok_or_else(|| match (&value, scalar_text(&value)) {
        (Value::String(_), _) => format!("expected {to}, found STRING"),
        (_, Some(text)) => format!("expected {to}, found {text}"),
        (_, None) => format!("expected {to}, found BYTES"),
    })
}

/// Java's text for a scalar other than bytes.
pub(super) fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::Boolean(it) => Some(it.to_string()),
        Value::Integer(it) | Value::Date(it) | Value::Time(it) => Some(it.to_string()),
        Value::Bigint(it) | Value::Timestamp(it) => Some(it.to_string()),
        Value::Double(it) => {
            let mut text = String::new();
            write_double(*it, &mut text);
            Some(text)
        }
        Value::Decimal(it) => Some(it.to_plain_string()),
        Value::String(it) => Some(it.clone()),
        Value::Null | Value::Bytes(_) | Value::Array(_) | Value::Map(_) | Value::Struct(_) => None,
    }
}
