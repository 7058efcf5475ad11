//! What a schema says about its data, in whichever language it is written.
//!
//! A datum is held as a [`Value`] of its schema's shape. Inference, coercion and the JSON of
//! envelopes work on shapes, so each is written once for all the formats.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use millrace_columns::Value;
use millrace_plans::{Column, MAX_DECIMAL_PRECISION, MAX_TYPE_DEPTH, SqlType, quote_name};

/// A SQL type, with what SQL cannot say about the data.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// Any type that is not nested.
    Scalar(SqlType),
    Array(Box<Shape>),
    Map {
        key: Box<Shape>,
        value: Box<Shape>,
        /// JSON_SR writes it as an array of `key` and `value` objects.
        as_entries: bool,
    },
    Struct(Vec<Field>),
    /// One of several branches: a struct in which one field is not NULL.
    Union(Vec<Field>),
    /// A part with no SQL type, and why. It matters only if a column asks for it.
    Unsupported(String),
}

/// A field of a struct, or a branch of a union.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub name: String,
    pub shape: Shape,
    /// Written in place of NULL.
    pub default: Value,
    /// JSON_SR leaves the field out where it would write a null that the schema forbids.
    pub omits_null: bool,
}

impl Field {
    pub(crate) fn new(name: impl Into<String>, shape: Shape) -> Self {
        Self { name: name.into(), shape, default: Value::Null, omits_null: false }
    }
}

/// The precision that Connect gives a decimal whose schema states none.
pub(crate) const DEFAULT_PRECISION: u64 = 64;

impl Shape {
    /// The shape of a SQL type, with each field called what `rename` makes of its name.
    pub(crate) fn of(ty: &SqlType, rename: fn(&str) -> String) -> Self {
        match ty {
            SqlType::Array(element) => Self::Array(Box::new(Self::of(element, rename))),
            SqlType::Map(key, value) => Self::map(Self::of(key, rename), Self::of(value, rename)),
            SqlType::Struct(columns) => {
                let field = |it: &Column| Field::new(rename(&it.name), Self::of(&it.ty, rename));
                Self::Struct(columns.iter().map(field).collect())
            }
            scalar => Self::Scalar(scalar.clone()),
        }
    }

    pub(crate) fn map(key: Shape, value: Shape) -> Self {
        Self::Map { key: Box::new(key), value: Box::new(value), as_entries: false }
    }

    pub(crate) fn decimal(precision: u64, scale: u64) -> Self {
        if (1..=u64::from(MAX_DECIMAL_PRECISION)).contains(&precision) && scale <= precision {
            Self::Scalar(SqlType::Decimal { precision: precision as u32, scale: scale as u32 })
        } else {
            Self::Unsupported(format!("DECIMAL({precision}, {scale}) is not a valid type"))
        }
    }

    /// The type that inference gives data of this shape.
    pub(crate) fn sql_type(&self) -> Result<SqlType, String> {
        Ok(match self {
            Self::Scalar(ty) => ty.clone(),
            Self::Array(element) => SqlType::array(element.sql_type()?),
            Self::Map { key, value, .. } => SqlType::map(key.sql_type()?, value.sql_type()?),
            Self::Struct(fields) | Self::Union(fields) => {
                let column = |field: &Field| match field.shape.sql_type() {
                    Ok(ty) => Ok(Column::new(&field.name, ty)),
                    Err(cause) => Err(in_field(&field.name, &cause)),
                };
                SqlType::Struct(fields.iter().map(column).collect::<Result<_, _>>()?)
            }
            Self::Unsupported(cause) => return Err(cause.clone()),
        })
    }

    /// True if its JSON needs no schema to be understood: no union, default or array of entries.
    pub(crate) fn is_plain(&self) -> bool {
        match self {
            Self::Scalar(_) | Self::Unsupported(_) => true,
            Self::Array(element) => element.is_plain(),
            Self::Map { value, as_entries, .. } => !as_entries && value.is_plain(),
            Self::Struct(fields) => {
                fields.iter().all(|field| field.default.is_null() && field.shape.is_plain())
            }
            Self::Union(_) => false,
        }
    }

    /// The shapes of the key and the value, if this is a struct of just those two.
    pub(crate) fn as_entry(&self) -> Option<(&Shape, &Shape)> {
        match self {
            Self::Struct(fields) => match &fields[..] {
                [key, value] if key.name == "key" && value.name == "value" => {
                    Some((&key.shape, &value.shape))
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// What to call it in a message.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Scalar(ty) => ty.to_string(),
            Self::Array(_) => "ARRAY".into(),
            Self::Map { .. } => "MAP".into(),
            Self::Struct(_) | Self::Union(_) => "STRUCT".into(),
            Self::Unsupported(_) => "a value with no SQL type".into(),
        }
    }
}

/// Bounds the unfolding of a schema's named types into a tree, which may otherwise be endless or
/// exponentially large.
#[derive(Default)]
pub(crate) struct Unfolding {
    /// The named types that enclose the current place.
    open: Vec<String>,
    depth: usize,
    parts: usize,
}

const MAX_PARTS: usize = 200_000;

impl Unfolding {
    /// Counts parts that hold no others.
    pub(crate) fn count(&mut self, parts: usize) {
        self.parts += parts;
    }

    /// The shape that `unfold` gives for one part of a schema, if the limits allow it.
    pub(crate) fn part(
        &mut self,
        name: Option<&str>,
        unfold: impl FnOnce(&mut Self) -> Shape,
    ) -> Shape {
        self.parts += 1;
        if let Some(name) = name.filter(|name| self.open.iter().any(|open| open == name)) {
            return Shape::Unsupported(format!("`{name}` is recursive, and no SQL type is"));
        }
        if self.depth > MAX_TYPE_DEPTH {
            return Shape::Unsupported(format!("it is nested more than {MAX_TYPE_DEPTH} deep"));
        }
        if self.parts > MAX_PARTS {
            return Shape::Unsupported(format!("the schema has more than {MAX_PARTS} parts"));
        }
        let enclosing = self.open.len();
        self.open.extend(name.map(str::to_owned));
        self.depth += 1;
        let shape = unfold(self);
        self.depth -= 1;
        self.open.truncate(enclosing);
        shape
    }
}

/// `cause`, placed in the field called `name`.
pub(crate) fn in_field(name: &str, cause: &str) -> String {
    match cause.strip_prefix("field `") {
        Some(inner) => format!("field {}->`{inner}", quote_name(name)),
        None => format!("field {}: {cause}", quote_name(name)),
    }
}

/// The index of the field that is called `name`, or else is so called in another case.
pub(crate) fn find_field(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| field.name == name).or_else(|| {
        let folded = || name.chars().flat_map(char::to_uppercase);
        fields.iter().position(|field| field.name.chars().flat_map(char::to_uppercase).eq(folded()))
    })
}

/// A map of these entries. A key that comes again keeps its place and takes the later value.
pub(crate) fn map_value(entries: Vec<(Value, Value)>) -> Value {
    let mut places = HashMap::with_capacity(entries.len());
    let firsts: Vec<usize> = (entries.iter())
        .map(|(key, _)| {
            let identity = match key {
                Value::String(text) => (true, Cow::Borrowed(text.as_str())),
                other => (false, Cow::Owned(format!("{other:?}"))),
            };
            let next = places.len();
            match places.entry(identity) {
                Entry::Occupied(place) => *place.get(),
                Entry::Vacant(place) => *place.insert(next),
            }
        })
        .collect();
    let mut distinct: Vec<(Value, Value)> = Vec::with_capacity(entries.len());
    for (entry, place) in entries.into_iter().zip(firsts) {
        match distinct.get_mut(place) {
            Some(earlier) => *earlier = entry,
            None => distinct.push(entry),
        }
    }
    Value::Map(distinct)
}

/// The key and the value of a map's entry that was read as a struct.
pub(crate) fn entry_pair(entry: Value) -> Result<(Value, Value), String> {
    match entry {
        Value::Struct(fields) => <[Value; 2]>::try_from(fields).ok().map(Into::into),
        _ => None,
    }
    .ok_or_else(|| "an entry of a map has no key and value".to_owned())
}

/// The decimal whose unscaled value is `bytes`, in big-endian two's complement.
pub(crate) fn decimal_value(bytes: &[u8], scale: i64) -> Result<Value, String> {
    // A byte holds more than two digits, so nothing longer can fit a column.
    let limit = MAX_DECIMAL_PRECISION as usize;
    if bytes.len() > limit / 2 || scale.unsigned_abs() > limit as u64 {
        return Err(format!("a decimal has more than {limit} digits"));
    }
    Ok(Value::Decimal(BigDecimal::new(BigInt::from_signed_bytes_be(bytes), scale)))
}

/// True if `name` is a letter or `_`, followed by those or digits: what Avro and Protobuf allow.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

/// The refusal of a name that is no identifier.
pub(crate) fn bad_name(format: &str, name: &str) -> String {
    format!(
        "{format} does not allow the name {}: a name has only ASCII letters, digits and `_`, and \
         does not start with a digit",
        quote_name(name)
    )
}

/// Splits `a.b.Name` into its namespace, if any, and its name.
pub(crate) fn split_full_name<'a>(
    format: &str,
    full_name: &'a str,
) -> Result<(Option<&'a str>, &'a str), String> {
    if !full_name.split('.').all(is_identifier) {
        return Err(bad_name(format, full_name));
    }
    Ok(match full_name.rsplit_once('.') {
        Some((namespace, name)) => (Some(namespace), name),
        None => (None, full_name),
    })
}
