//! An Avro schema reduced to what reading and writing need, with its names resolved to indexes.

use std::collections::HashMap;

use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, Name, RecordSchema, UuidSchema};
use millrace_plans::{RegisteredSchema, SqlType};

use crate::schema::datum::{Dialect, read_json};
use crate::schema::shape::{Field, Shape, Unfolding};

/// A whole schema.
pub(super) struct Nodes {
    pub root: Node,
    pub records: Vec<Record>,
}

/// One type. Logical types that SQL lacks, such as microseconds, are their base types.
pub(super) enum Node {
    Null,
    Boolean,
    Int,
    Date,
    Time,
    Long,
    Timestamp,
    Float,
    Double,
    String,
    /// `fixed` is the length, if the schema sets it.
    Bytes {
        fixed: Option<usize>,
    },
    Decimal {
        precision: u64,
        scale: u64,
        fixed: Option<usize>,
    },
    Enum(Vec<String>),
    Array(Box<Node>),
    Map(Box<Node>),
    /// An array of the record with this index, which Connect marked as a map's entries.
    Entries(usize),
    Record(usize),
    Union(Union),
}

pub(super) struct Union {
    /// The position of `null` among the branches on the wire.
    pub null: Option<usize>,
    /// The other branches, each with the name of its field in SQL.
    pub branches: Vec<(String, Node)>,
}

pub(super) struct Record {
    name: String,
    pub fields: Vec<RecordField>,
}

pub(super) struct RecordField {
    pub name: String,
    pub node: Node,
    default: Option<String>,
}

impl Nodes {
    pub(super) fn parse(schema: &RegisteredSchema) -> Result<Self, apache_avro::Error> {
        let references = schema.references.iter().map(|reference| &reference.text);
        let (root, references) = Schema::parse_str_with_list(&schema.text, references)?;
        let mut builder = Builder::default();
        references.iter().chain([&root]).for_each(|schema| builder.define(schema));
        let root = builder.node(&root);
        let mut records = Vec::new();
        while let Some(&record) = builder.records.get(records.len()) {
            let fields = record.fields.iter().map(|field| RecordField {
                name: field.name.clone(),
                node: builder.node(&field.schema),
                default: field.default.as_ref().map(ToString::to_string),
            });
            records.push(Record { name: record.name.fullname(None), fields: fields.collect() });
        }
        Ok(Self { root, records })
    }

    pub(super) fn shape(&self) -> Shape {
        self.shape_of(&self.root, &mut Unfolding::default())
    }

    fn shape_of(&self, node: &Node, unfolding: &mut Unfolding) -> Shape {
        Shape::Scalar(match node {
            Node::Boolean => SqlType::Boolean,
            Node::Int => SqlType::Integer,
            Node::Date => SqlType::Date,
            Node::Time => SqlType::Time,
            Node::Long => SqlType::Bigint,
            Node::Timestamp => SqlType::Timestamp,
            Node::Float | Node::Double => SqlType::Double,
            Node::String | Node::Enum(_) => SqlType::String,
            Node::Bytes { .. } => SqlType::Bytes,
            Node::Decimal { precision, scale, .. } => return Shape::decimal(*precision, *scale),
            Node::Null => return Shape::Unsupported("Avro's `null` has no SQL type".into()),
            Node::Array(element) => return Shape::Array(Box::new(self.part(element, unfolding))),
            Node::Map(value) => {
                return Shape::map(Shape::Scalar(SqlType::String), self.part(value, unfolding));
            }
            Node::Entries(index) => {
                let entry = self.record_shape(*index, unfolding);
                let map = entry.as_entry().map(|it| Shape::map(it.0.clone(), it.1.clone()));
                return map.unwrap_or(entry);
            }
            Node::Record(index) => return self.record_shape(*index, unfolding),
            Node::Union(union) => return self.union_shape(union, unfolding),
        })
    }

    fn part(&self, node: &Node, unfolding: &mut Unfolding) -> Shape {
        unfolding.part(None, |unfolding| self.shape_of(node, unfolding))
    }

    fn record_shape(&self, index: usize, unfolding: &mut Unfolding) -> Shape {
        let record = &self.records[index];
        unfolding.part(Some(&record.name), |unfolding| {
            unfolding.count(record.fields.len());
            let fields = record.fields.iter().map(|RecordField { name, node, default }| {
                let shape = self.shape_of(node, unfolding);
                let default = (default.as_ref())
                    .and_then(|json| read_json(json.as_bytes(), &shape, Dialect::AvroDefault).ok());
                Field { default: default.unwrap_or_default(), ..Field::new(name, shape) }
            });
            Shape::Struct(fields.collect())
        })
    }

    fn union_shape(&self, union: &Union, unfolding: &mut Unfolding) -> Shape {
        match &union.branches[..] {
            [] => self.shape_of(&Node::Null, unfolding),
            [(_, only)] => self.shape_of(only, unfolding),
            branches => Shape::Union(
                (branches.iter())
                    .map(|(name, node)| Field::new(name, self.part(node, unfolding)))
                    .collect(),
            ),
        }
    }
}

#[derive(Default)]
struct Builder<'a> {
    definitions: HashMap<&'a Name, &'a Schema>,
    /// The records met so far. Their fields are built afterwards, which ends any recursion.
    records: Vec<&'a RecordSchema>,
    indexes: HashMap<&'a Name, usize>,
}

impl<'a> Builder<'a> {
    fn define(&mut self, schema: &'a Schema) {
        match schema {
            Schema::Ref { .. } => return,
            Schema::Array(array) => self.define(&array.items),
            Schema::Map(map) => self.define(&map.types),
            Schema::Union(union) => union.variants().iter().for_each(|it| self.define(it)),
            Schema::Record(record) => record.fields.iter().for_each(|it| self.define(&it.schema)),
            _ => {}
        }
        self.definitions.extend(schema.name().map(|name| (name, schema)));
    }

    fn resolve(&self, schema: &'a Schema) -> &'a Schema {
        match schema {
            Schema::Ref { name } => self.definitions.get(name).copied().unwrap_or(schema),
            _ => schema,
        }
    }

    fn node(&mut self, schema: &'a Schema) -> Node {
        match self.resolve(schema) {
            // The parser has refused any name that is not defined.
            Schema::Null | Schema::Ref { .. } => Node::Null,
            Schema::Boolean => Node::Boolean,
            Schema::Int => Node::Int,
            Schema::Date => Node::Date,
            Schema::TimeMillis => Node::Time,
            Schema::TimestampMillis => Node::Timestamp,
            Schema::Long
            | Schema::TimeMicros
            | Schema::TimestampMicros
            | Schema::TimestampNanos
            | Schema::LocalTimestampMillis
            | Schema::LocalTimestampMicros
            | Schema::LocalTimestampNanos => Node::Long,
            Schema::Float => Node::Float,
            Schema::Double => Node::Double,
            Schema::String | Schema::Uuid(UuidSchema::String) => Node::String,
            Schema::Bytes | Schema::BigDecimal | Schema::Uuid(UuidSchema::Bytes) => {
                Node::Bytes { fixed: None }
            }
            Schema::Fixed(it) | Schema::Duration(it) | Schema::Uuid(UuidSchema::Fixed(it)) => {
                Node::Bytes { fixed: Some(it.size) }
            }
            Schema::Decimal(decimal) => Node::Decimal {
                precision: decimal.precision.get() as u64,
                scale: decimal.scale as u64,
                fixed: match &decimal.inner {
                    InnerDecimalSchema::Bytes => None,
                    InnerDecimalSchema::Fixed(fixed) => Some(fixed.size),
                },
            },
            Schema::Enum(it) => Node::Enum(it.symbols.clone()),
            Schema::Array(array) => match self.resolve(&array.items) {
                Schema::Record(entry) if is_map_entry(entry) => Node::Entries(self.index(entry)),
                items => Node::Array(Box::new(self.node(items))),
            },
            Schema::Map(map) => Node::Map(Box::new(self.node(&map.types))),
            Schema::Record(record) => Node::Record(self.index(record)),
            Schema::Union(union) => self.union(union.variants()),
        }
    }

    fn index(&mut self, record: &'a RecordSchema) -> usize {
        *self.indexes.entry(&record.name).or_insert_with(|| {
            self.records.push(record);
            self.records.len() - 1
        })
    }

    fn union(&mut self, variants: &'a [Schema]) -> Node {
        let is_null = |variant: &Schema| matches!(variant, Schema::Null);
        let names = || variants.iter().filter_map(Schema::name);
        let branches = variants.iter().filter(|variant| !is_null(variant)).map(|variant| {
            let node = self.node(variant);
            let name = match variant.name() {
                Some(name) if names().filter(|it| it.name() == name.name()).count() > 1 => {
                    name.fullname(None)
                }
                Some(name) => name.name().to_owned(),
                None => base_type(&node).to_owned(),
            };
            (name, node)
        });
        Node::Union(Union { branches: branches.collect(), null: variants.iter().position(is_null) })
    }
}

fn is_map_entry(record: &RecordSchema) -> bool {
    let marked = record.attributes.get("connect.internal.type").is_some_and(|it| it == "MapEntry")
        || record.name.fullname(None) == "io.confluent.connect.avro.MapEntry";
    marked && record.fields.iter().map(|field| &field.name).eq(["key", "value"])
}

/// Avro's name for the type under any logical type.
pub(super) fn base_type(node: &Node) -> &'static str {
    match node {
        Node::Null => "null",
        Node::Boolean => "boolean",
        Node::Int | Node::Date | Node::Time => "int",
        Node::Long | Node::Timestamp => "long",
        Node::Float => "float",
        Node::Double => "double",
        Node::String => "string",
        Node::Bytes { .. } | Node::Decimal { .. } => "bytes",
        Node::Enum(_) => "enum",
        Node::Array(_) | Node::Entries(_) => "array",
        Node::Map(_) => "map",
        Node::Record(_) => "record",
        Node::Union(_) => "union",
    }
}
