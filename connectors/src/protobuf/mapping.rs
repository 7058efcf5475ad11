//! What each part of a message is in SQL, decided once so that no record needs a name compared.

use millrace_plans::SqlType;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, OneofDescriptor};

use crate::schema::shape::{DEFAULT_PRECISION, Field, Shape, Unfolding};

/// What one value of a field stands for.
pub(super) enum Mapping {
    /// A number, a string, bytes, a boolean or an enum.
    Scalar,
    /// A message such as `Int32Value`, which makes its one field nullable.
    Wrapper,
    Decimal,
    Date,
    Time,
    Timestamp,
    Struct(Vec<Member>),
    /// Has no SQL type.
    Unsupported,
}

/// A field of a struct.
pub(super) enum Member {
    Field(FieldMapping),
    /// A struct of the alternatives, which is NULL if none is set.
    Oneof(Vec<FieldMapping>),
}

pub(super) struct FieldMapping {
    pub field: FieldDescriptor,
    /// For a repeated field, that of its elements.
    pub mapping: Mapping,
    /// Its elements are a map's entries, whether or not it is declared with `map<>`.
    pub is_map: bool,
}

pub(super) fn map_message(message: &MessageDescriptor) -> (Mapping, Shape) {
    map_struct(message, &mut Unfolding::default())
}

/// Connect puts the oneofs first, and numbers them.
fn map_struct(message: &MessageDescriptor, unfolding: &mut Unfolding) -> (Mapping, Shape) {
    let mut mapping = Mapping::Unsupported;
    let shape = unfolding.part(Some(message.full_name()), |unfolding| {
        let is_declared = |oneof: &OneofDescriptor| !oneof.is_synthetic();
        let (mut members, mut fields) = (Vec::new(), Vec::new());
        for (index, oneof) in message.oneofs().filter(is_declared).enumerate() {
            let (mappings, branches) = oneof.fields().map(|it| map_field(it, unfolding)).unzip();
            members.push(Member::Oneof(mappings));
            fields.push(Field::new(format!("{}_{index}", oneof.name()), Shape::Struct(branches)));
        }
        let in_text_order = message.descriptor_proto().field.iter();
        for field in in_text_order.filter_map(|it| message.get_field_by_name(it.name())) {
            if field.containing_oneof().filter(is_declared).is_none() {
                let (mapping, field) = map_field(field, unfolding);
                members.push(Member::Field(mapping));
                fields.push(field);
            }
        }
        mapping = Mapping::Struct(members);
        Shape::Struct(fields)
    });
    (mapping, shape)
}

fn map_field(field: FieldDescriptor, unfolding: &mut Unfolding) -> (FieldMapping, Field) {
    unfolding.count(1);
    let (mapping, element) = map_element(&field, unfolding);
    let is_repeated = field.is_list() || field.is_map();
    let named_entry = field.kind().as_message().is_some_and(|it| it.name().ends_with("Entry"));
    let entry = element.as_entry().filter(|_| is_repeated && named_entry);
    let is_map = entry.is_some();
    let shape = match entry {
        Some((key, value)) => Shape::map(key.clone(), value.clone()),
        None if is_repeated && !matches!(mapping, Mapping::Unsupported) => {
            Shape::Array(Box::new(element))
        }
        None => element,
    };
    let sql_field = Field::new(field.name(), shape);
    (FieldMapping { field, mapping, is_map }, sql_field)
}

fn map_element(field: &FieldDescriptor, unfolding: &mut Unfolding) -> (Mapping, Shape) {
    let message = match field.kind() {
        Kind::Message(message) => message,
        scalar => return (Mapping::Scalar, Shape::Scalar(scalar_type(&scalar))),
    };
    match message.full_name() {
        "confluent.type.Decimal" => {
            let precision = parameter(field, "precision").unwrap_or(DEFAULT_PRECISION);
            (Mapping::Decimal, Shape::decimal(precision, parameter(field, "scale").unwrap_or(0)))
        }
        "google.type.Date" => (Mapping::Date, Shape::Scalar(SqlType::Date)),
        "google.type.TimeOfDay" => (Mapping::Time, Shape::Scalar(SqlType::Time)),
        "google.protobuf.Timestamp" => (Mapping::Timestamp, Shape::Scalar(SqlType::Timestamp)),
        _ if message.parent_file().name() == "google/protobuf/wrappers.proto"
            && let Some(inner) = message.get_field(1).filter(|it| !it.supports_presence()) =>
        {
            (Mapping::Wrapper, Shape::Scalar(scalar_type(&inner.kind())))
        }
        _ => map_struct(&message, unfolding),
    }
}

fn scalar_type(kind: &Kind) -> SqlType {
    match kind {
        Kind::Bool => SqlType::Boolean,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => SqlType::Integer,
        Kind::Uint32 | Kind::Fixed32 => SqlType::Bigint,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint64 | Kind::Fixed64 => {
            SqlType::Bigint
        }
        Kind::Float | Kind::Double => SqlType::Double,
        Kind::String | Kind::Enum(_) => SqlType::String,
        Kind::Bytes | Kind::Message(_) => SqlType::Bytes,
    }
}

/// A number in the field's `(confluent.field_meta).params`.
fn parameter(field: &FieldDescriptor, name: &str) -> Option<u64> {
    let extension = field.parent_pool().get_extension_by_name("confluent.field_meta")?;
    let options = field.options();
    let (_, meta) = options.extensions().find(|(it, _)| it.number() == extension.number())?;
    let parameters = meta.as_message()?.get_field_by_name("params")?;
    let key = prost_reflect::MapKey::String(name.to_owned());
    parameters.as_map()?.get(&key)?.as_str()?.parse().ok()
}
