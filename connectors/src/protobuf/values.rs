//! Between Protobuf messages and SQL values.

use std::collections::HashMap;

use millrace_columns::Value;
use millrace_columns::text::{civil_from_days, days_from_civil};
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor, Value as Proto};

use super::mapping::{FieldMapping, Mapping, Member};
use crate::schema::shape::{decimal_value, entry_pair, in_field, map_value};

const NANOS_PER_MILLI: i64 = 1_000_000;
const MILLIS_PER_DAY: i64 = 86_400_000;

/// The SQL value of a message. What is not set is its default, unless Protobuf can tell.
pub(super) fn read_message(mapping: &Mapping, message: &DynamicMessage) -> Result<Value, String> {
    let part = |number| message.get_field_by_number(number);
    let whole = |number| part(number).and_then(|it| it.as_i64().or(it.as_i32().map(i64::from)));
    let whole = |number| whole(number).unwrap_or(0);
    match mapping {
        Mapping::Struct(members) => {
            let members = members.iter().map(|member| read_member(member, message));
            members.collect::<Result<_, _>>().map(Value::Struct)
        }
        Mapping::Wrapper => Ok(part(1).map_or(Value::Null, |inner| read_scalar(&inner))),
        Mapping::Decimal => {
            let bytes = part(1).and_then(|it| it.as_bytes().cloned()).unwrap_or_default();
            decimal_value(&bytes, whole(3))
        }
        Mapping::Date => {
            let (year, month, day) = (whole(1), whole(2), whole(3));
            let days = days_of_date(year, month, day);
            days.map(Value::Date).ok_or_else(|| format!("{year}-{month}-{day} is not a date"))
        }
        Mapping::Time => {
            let [hours, minutes, seconds, nanos] = [1, 2, 3, 4].map(|it| i128::from(whole(it)));
            let millis = ((hours * 60 + minutes) * 60 + seconds) * 1000 + nanos / 1_000_000;
            let in_day = (0..i128::from(MILLIS_PER_DAY)).contains(&millis);
            let time = in_day.then_some(Value::Time(millis as i32));
            time.ok_or_else(|| format!("{hours}:{minutes}:{seconds} is not a time of day"))
        }
        Mapping::Timestamp => {
            let millis = i128::from(whole(1)) * 1000 + i128::from(whole(2) / NANOS_PER_MILLI);
            millis.try_into().map(Value::Timestamp).map_err(|_| "a timestamp is too large".into())
        }
        // Not NULL, so that a column that asks for it is told why it cannot have it.
        Mapping::Scalar | Mapping::Unsupported => Ok(Value::Struct(Vec::new())),
    }
}

fn days_of_date(year: i64, month: i64, day: i64) -> Option<i32> {
    if i32::try_from(year).is_err() || !(1..=12).contains(&month) || !(1..=31).contains(&day) {
        return None;
    }
    let date = (year, month as u32, day as u32);
    let days = days_from_civil(date.0, date.1, date.2);
    i32::try_from(days).ok().filter(|_| civil_from_days(days) == date)
}

fn read_member(member: &Member, message: &DynamicMessage) -> Result<Value, String> {
    let read = |field: &FieldMapping| {
        read_field(field, message).map_err(|cause| in_field(field.field.name(), &cause))
    };
    match member {
        Member::Field(field) => read(field),
        Member::Oneof(fields) if fields.iter().any(|it| message.has_field(&it.field)) => {
            fields.iter().map(read).collect::<Result<_, _>>().map(Value::Struct)
        }
        Member::Oneof(_) => Ok(Value::Null),
    }
}

fn read_field(mapping: &FieldMapping, message: &DynamicMessage) -> Result<Value, String> {
    let FieldMapping { field, is_map, .. } = mapping;
    let has_default = field.field_descriptor_proto().default_value.is_some();
    if field.supports_presence() && !has_default && !message.has_field(field) {
        return Ok(Value::Null);
    }
    match (&*message.get_field(field), &mapping.mapping) {
        (Proto::List(elements), _) => {
            let values = elements.iter().map(|element| read_element(mapping, element));
            if !is_map {
                return values.collect::<Result<_, _>>().map(Value::Array);
            }
            values.map(|entry| entry_pair(entry?)).collect::<Result<_, _>>().map(map_value)
        }
        (Proto::Map(entries), Mapping::Struct(members))
            if let [_, Member::Field(values)] = &members[..] =>
        {
            // The order on the wire is lost by here; sorting keeps the result reproducible.
            let mut entries: Vec<_> = entries.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let entries = entries.into_iter().map(|(key, value)| {
                Ok((read_scalar(&key.clone().into()), read_element(values, value)?))
            });
            entries.collect::<Result<_, String>>().map(Value::Map)
        }
        (single, _) => read_element(mapping, single),
    }
}

fn read_element(mapping: &FieldMapping, element: &Proto) -> Result<Value, String> {
    match element {
        Proto::Message(message) => read_message(&mapping.mapping, message),
        Proto::EnumNumber(number) => {
            let symbol = mapping.field.kind().as_enum().and_then(|it| it.get_value(*number));
            Ok(Value::String(symbol.map_or_else(|| number.to_string(), |it| it.name().to_owned())))
        }
        scalar => Ok(read_scalar(scalar)),
    }
}

fn read_scalar(scalar: &Proto) -> Value {
    match scalar {
        Proto::Bool(it) => Value::Boolean(*it),
        Proto::I32(it) => Value::Integer(*it),
        Proto::U32(it) => Value::Bigint(i64::from(*it)),
        Proto::I64(it) => Value::Bigint(*it),
        // As in Java, the top half of the range comes out negative.
        Proto::U64(it) => Value::Bigint(it.cast_signed()),
        Proto::F32(it) => Value::Double(f64::from(*it)),
        Proto::F64(it) => Value::Double(*it),
        Proto::String(it) => Value::String(it.clone()),
        Proto::Bytes(it) => Value::Bytes(it.to_vec()),
        Proto::EnumNumber(_) | Proto::Message(_) | Proto::List(_) | Proto::Map(_) => Value::Null,
    }
}

/// The message for a SQL value. A NULL field is left unset.
pub(super) fn write_message(
    mapping: &Mapping,
    descriptor: &MessageDescriptor,
    value: &Value,
) -> Result<DynamicMessage, String> {
    let mut message = DynamicMessage::new(descriptor.clone());
    let int = |number: i64| Proto::I32(number as i32);
    let parts = match (mapping, value) {
        (Mapping::Struct(members), Value::Struct(values)) => {
            for (member, value) in members.iter().zip(values) {
                write_member(member, value, &mut message)?;
            }
            Vec::new()
        }
        (Mapping::Wrapper, scalar) if let Some(inner) = descriptor.get_field(1) => {
            vec![write_scalar(&inner.kind(), scalar)?]
        }
        (Mapping::Decimal, Value::Decimal(number)) => {
            let (unscaled, scale) = number.as_bigint_and_scale();
            let bytes = Proto::Bytes(unscaled.to_signed_bytes_be().into());
            vec![bytes, Proto::U32(number.digits() as u32), int(scale)]
        }
        (Mapping::Date, Value::Date(days)) => {
            let (year, month, day) = civil_from_days(i64::from(*days));
            [year, month.into(), day.into()].map(int).into()
        }
        (Mapping::Time, Value::Time(millis)) => {
            let millis = i64::from(*millis);
            let (seconds, nanos) = (millis / 1000, millis % 1000 * NANOS_PER_MILLI);
            [seconds / 3600, seconds / 60 % 60, seconds % 60, nanos].map(int).into()
        }
        (Mapping::Timestamp, Value::Timestamp(millis)) => {
            let nanos = millis.rem_euclid(1000) * NANOS_PER_MILLI;
            vec![Proto::I64(millis.div_euclid(1000)), int(nanos)]
        }
        _ => return Err(format!("the value is no `{}`", descriptor.full_name())),
    };
    for (number, part) in (1..).zip(parts) {
        message.try_set_field_by_number(number, part).map_err(|error| error.to_string())?;
    }
    Ok(message)
}

fn write_member(
    member: &Member,
    value: &Value,
    message: &mut DynamicMessage,
) -> Result<(), String> {
    let mut set = |mapping: &FieldMapping, value: &Value| {
        if value.is_null() {
            return Ok(());
        }
        let FieldMapping { field, .. } = mapping;
        write_field(mapping, value)
            .and_then(|it| message.try_set_field(field, it).map_err(|error| error.to_string()))
            .map_err(|cause| in_field(field.name(), &cause))
    };
    match (member, value) {
        (Member::Field(field), value) => set(field, value),
        (Member::Oneof(fields), Value::Struct(values)) => {
            if values.iter().filter(|value| !value.is_null()).count() > 1 {
                return Err("more than one field of a oneof has a value".into());
            }
            fields.iter().zip(values).try_for_each(|(field, value)| set(field, value))
        }
        (Member::Oneof(_), _) => Ok(()),
    }
}

fn write_field(mapping: &FieldMapping, value: &Value) -> Result<Proto, String> {
    match (value, &mapping.mapping) {
        (Value::Array(values), _) => {
            let elements = values.iter().map(|value| write_element(mapping, value));
            elements.collect::<Result<_, _>>().map(Proto::List)
        }
        (Value::Map(entries), Mapping::Struct(members))
            if mapping.field.is_map()
                && let [Member::Field(keys), Member::Field(values)] = &members[..] =>
        {
            let entries = entries.iter().map(|(key, value)| {
                let key = write_element(keys, key)?.into_map_key().ok_or("not a key of a map")?;
                Ok((key, write_element(values, value)?))
            });
            entries.collect::<Result<HashMap<_, _>, String>>().map(Proto::Map)
        }
        (Value::Map(entries), _) => {
            let entries = entries.iter().map(|(key, value)| {
                write_element(mapping, &Value::Struct(vec![key.clone(), value.clone()]))
            });
            entries.collect::<Result<_, _>>().map(Proto::List)
        }
        (single, _) => write_element(mapping, single),
    }
}

/// A list has no place for a NULL, so it gets its type's default.
fn write_element(mapping: &FieldMapping, value: &Value) -> Result<Proto, String> {
    match (mapping.field.kind(), &mapping.mapping, value) {
        // An empty `google.type.Date` is not a date.
        (_, Mapping::Date, Value::Null) => write_element(mapping, &Value::Date(0)),
        (kind, _, Value::Null) => Ok(Proto::default_value(&kind)),
        (Kind::Message(message), mapping, _) => {
            write_message(mapping, &message, value).map(Proto::Message)
        }
        (kind, ..) => write_scalar(&kind, value),
    }
}

fn write_scalar(kind: &Kind, value: &Value) -> Result<Proto, String> {
    Ok(match (kind, value) {
        (Kind::Uint32 | Kind::Fixed32, Value::Bigint(it)) => {
            Proto::U32(u32::try_from(*it).map_err(|_| format!("{it} does not fit a {kind:?}"))?)
        }
        (Kind::Uint64 | Kind::Fixed64, Value::Bigint(it)) => Proto::U64(it.cast_unsigned()),
        (Kind::Float, Value::Double(it)) => Proto::F32(*it as f32),
        (Kind::Enum(symbols), Value::String(text)) => {
            let number = symbols.get_value_by_name(text).map(|symbol| symbol.number());
            let number = number.or_else(|| text.parse().ok());
            Proto::EnumNumber(
                number.ok_or_else(|| format!("`{text}` is not a symbol of the enum"))?,
            )
        }
        (_, Value::Boolean(it)) => Proto::Bool(*it),
        (_, Value::Integer(it)) => Proto::I32(*it),
        (_, Value::Bigint(it)) => Proto::I64(*it),
        (_, Value::Double(it)) => Proto::F64(*it),
        (_, Value::String(it)) => Proto::String(it.clone()),
        (_, Value::Bytes(it)) => Proto::Bytes(it.clone().into()),
        _ => return Err(format!("the value is no {kind:?}")),
    })
}
