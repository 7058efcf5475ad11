//! The shape of the data that a JSON Schema describes.

use millrace_plans::{RegisteredSchema, SqlType};
use serde_json::Value as Json;

use super::CONNECT_TYPES;
use crate::schema::datum::{Dialect, read_json};
use crate::schema::shape::{DEFAULT_PRECISION, Field, Shape, Unfolding};

pub(super) fn shape(schema: &RegisteredSchema) -> Result<Shape, serde_json::Error> {
    let mut documents = vec![("", serde_json::from_str(&schema.text)?)];
    for reference in &schema.references {
        documents.push((&reference.name, serde_json::from_str(&reference.text)?));
    }
    let root = Scope { documents: &documents, current: 0 };
    Ok(root.reference("#", &mut Unfolding::default()))
}

/// The schema and those that it refers to, by name, and the one that `#` stands for.
#[derive(Clone, Copy)]
struct Scope<'a> {
    documents: &'a [(&'a str, Json)],
    current: usize,
}

impl Scope<'_> {
    fn reference(self, target: &str, unfolding: &mut Unfolding) -> Shape {
        let (name, pointer) = target.split_once('#').unwrap_or((target, ""));
        let named = |(known, document): &(&str, Json)| *known == name || document["$id"] == name;
        let current = match name {
            "" => Some(self.current),
            _ => self.documents.iter().position(named),
        };
        let found = current.and_then(|it| Some((it, self.documents[it].1.pointer(pointer)?)));
        let Some((current, schema)) = found else {
            return Shape::Unsupported(format!("the schema `{target}` is not defined"));
        };
        let name = format!("{}#{pointer}", self.documents[current].0);
        unfolding.part(Some(&name), |unfolding| Self { current, ..self }.shape(schema, unfolding))
    }

    fn part(self, schema: &Json, unfolding: &mut Unfolding) -> Shape {
        unfolding.part(None, |unfolding| self.shape(schema, unfolding))
    }

    fn shape(self, schema: &Json, unfolding: &mut Unfolding) -> Shape {
        if let Some(target) = schema["$ref"].as_str() {
            return self.reference(target, unfolding);
        }
        if let Some(parts) = schema["allOf"].as_array() {
            let mut shapes: Vec<_> = parts.iter().map(|it| self.part(it, unfolding)).collect();
            shapes.extend(self.declared(schema, unfolding));
            return intersection(shapes);
        }
        let declared = self.declared(schema, unfolding);
        match alternatives(schema) {
            // Beside a full description, alternatives only constrain the data.
            Some(alternatives) if declared.as_ref().is_none_or(is_empty_struct) => {
                let branches = alternatives.iter().filter(|it| it["type"] != "null");
                union(branches.map(|branch| self.part(branch, unfolding)).collect())
            }
            _ => declared.unwrap_or_else(untyped),
        }
    }

    /// The shape that the schema's `type` gives, or that its other keywords imply.
    fn declared(self, schema: &Json, unfolding: &mut Unfolding) -> Option<Shape> {
        let types: Vec<&str> = match &schema["type"] {
            Json::String(only) => vec![only],
            Json::Array(several) => several.iter().filter_map(Json::as_str).collect(),
            _ => vec![implied_type(schema)?],
        };
        let types = types.into_iter().filter(|ty| *ty != "null");
        Some(union(types.map(|ty| self.typed(ty, schema, unfolding)).collect()))
    }

    fn typed(self, ty: &str, schema: &Json, unfolding: &mut Unfolding) -> Shape {
        unfolding.count(1);
        let logical = schema["title"].as_str().and_then(|title| title.strip_prefix(CONNECT_TYPES));
        Shape::Scalar(match (ty, logical, schema["connect.type"].as_str()) {
            ("number", Some("Decimal"), _) => {
                let parameter = |name| schema["connect.parameters"][name].as_str()?.parse().ok();
                let precision = parameter("connect.decimal.precision").unwrap_or(DEFAULT_PRECISION);
                return Shape::decimal(precision, parameter("scale").unwrap_or(0));
            }
            ("integer" | "number", Some("Date"), _) => SqlType::Date,
            ("integer" | "number", Some("Time"), _) => SqlType::Time,
            ("integer" | "number", Some("Timestamp"), _) => SqlType::Timestamp,
            ("integer" | "number", _, Some("int8" | "int16" | "int32")) => SqlType::Integer,
            ("integer", ..) | ("number", _, Some("int64")) => SqlType::Bigint,
            ("number", ..) => SqlType::Double,
            ("boolean", ..) => SqlType::Boolean,
            ("string", _, Some("bytes")) => SqlType::Bytes,
            ("string", ..) => SqlType::String,
            ("array", _, connect_type) => {
                let element = self.part(&schema["items"], unfolding);
                let entry = element.as_entry().filter(|_| connect_type == Some("map"));
                return match entry.map(|(key, value)| (key.clone().into(), value.clone().into())) {
                    Some((key, value)) => Shape::Map { key, value, as_entries: true },
                    None => Shape::Array(Box::new(element)),
                };
            }
            ("object", ..) => return self.object(schema, unfolding),
            _ => return Shape::Unsupported(format!("`{ty}` is not a type of JSON Schema")),
        })
    }

    fn object(self, schema: &Json, unfolding: &mut Unfolding) -> Shape {
        let mut properties: Vec<_> =
            schema["properties"].as_object().into_iter().flatten().collect();
        let values = &schema["additionalProperties"];
        if properties.is_empty() && values.is_object() {
            return Shape::map(Shape::Scalar(SqlType::String), self.part(values, unfolding));
        }
        properties.sort_by_key(|(_, it)| it["connect.index"].as_u64().unwrap_or(u64::MAX));
        let fields = properties.into_iter().map(|(name, property)| {
            let shape = self.part(property, unfolding);
            let default = property["default"].to_string();
            let default =
                read_json(default.as_bytes(), &shape, Dialect::JsonSr).unwrap_or_default();
            Field { name: name.clone(), shape, default, omits_null: !admits_null(property) }
        });
        Shape::Struct(fields.collect())
    }
}

fn alternatives(schema: &Json) -> Option<&Vec<Json>> {
    schema["oneOf"].as_array().or(schema["anyOf"].as_array())
}

fn implied_type(schema: &Json) -> Option<&'static str> {
    let mut examples = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]);
    match examples.find(|example| !example.is_null()) {
        Some(Json::String(_)) => Some("string"),
        Some(Json::Bool(_)) => Some("boolean"),
        Some(Json::Number(number)) => Some(if number.is_f64() { "number" } else { "integer" }),
        _ if schema["properties"].is_object() => Some("object"),
        _ if schema["items"].is_object() => Some("array"),
        _ => None,
    }
}

fn admits_null(schema: &Json) -> bool {
    let types = &schema["type"];
    types == "null"
        || types.as_array().is_some_and(|types| types.iter().any(|ty| ty == "null"))
        || alternatives(schema).is_some_and(|branches| branches.iter().any(admits_null))
}

fn untyped() -> Shape {
    Shape::Unsupported("the schema does not give it one type".into())
}

fn is_empty_struct(shape: &Shape) -> bool {
    matches!(shape, Shape::Struct(fields) if fields.is_empty())
}

fn union(mut branches: Vec<Shape>) -> Shape {
    branches.dedup();
    if branches.len() <= 1 {
        return branches.pop().unwrap_or_else(untyped);
    }
    let field = |(index, shape)| Field::new(format!("connect_union_field_{index}"), shape);
    Shape::Union(branches.into_iter().enumerate().map(field).collect())
}

/// The fields of all the parts that are objects, or else the first part that has a type.
fn intersection(parts: Vec<Shape>) -> Shape {
    let typed = parts.into_iter().filter(|part| *part != untyped());
    let merged = typed.reduce(|first, second| match (first, second) {
        (Shape::Struct(mut fields), Shape::Struct(more)) => {
            for field in more {
                if fields.iter().all(|known| known.name != field.name) {
                    fields.push(field);
                }
            }
            Shape::Struct(fields)
        }
        (_, unsupported @ Shape::Unsupported(_)) => unsupported,
        (first, _) => first,
    });
    merged.unwrap_or_else(untyped)
}
