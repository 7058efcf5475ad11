use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::writer::datum::GenericDatumWriter;
use millrace_plans::{Format, FormatName, SchemaReference};
use serde_json::json;

use super::*;
use crate::schema::infer_columns;
use crate::schema::tests::{codec, columns, inferred, pass_through, pinned};

const HEADER: [u8; 5] = [0, 0, 0, 0, 1];

fn record(fields: serde_json::Value) -> Format {
    let schema = json!({"type": "record", "name": "Row", "namespace": "shop", "fields": fields});
    pinned(FormatName::Avro, &schema.to_string())
}

fn assorted() -> Format {
    record(json!([
        {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "L"]}},
        {"name": "again", "type": ["Size", "null"]},
        {"name": "either", "type": ["int", "null", "string",
            {"type": "record", "name": "Point", "fields": [{"name": "x", "type": "float"}]}]},
        {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "long"}}},
        {"name": "price", "type": {"type": "fixed", "name": "Money", "size": 4,
            "logicalType": "decimal", "precision": 6, "scale": 2}},
        {"name": "micros", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    ]))
}

const ASSORTED: &str = r#"{"size":"L","again":null,"either":{"x":1.5},"tags":{"a":[1,-300]},"price":-1.50,"micros":7}"#;

#[test]
fn the_bytes_are_those_of_the_specification() {
    let format = record(json!([
        {"name": "n", "type": "long"},
        {"name": "s", "type": ["null", "string"]},
        {"name": "a", "type": {"type": "array", "items": "int"}},
    ]));
    let codec = inferred(&format);
    let bytes = codec.bytes_of_envelope(r#"{"n": 64, "s": "hi", "a": [-1, 2]}"#).unwrap();
    assert_eq!(bytes, [&HEADER[..], &[0x80, 1, 2, 4, b'h', b'i', 4, 1, 4, 0]].concat());

    // Another writer may split the array into blocks, and give a block's size in bytes.
    let split = [&HEADER[..], &[0x80, 1, 2, 4, b'h', b'i', 1, 2, 1, 2, 4, 0]].concat();
    assert_eq!(codec.decode(&split), codec.decode(&bytes));
}

#[test]
fn apache_avro_reads_our_bytes_and_writes_the_same() {
    let format = assorted();
    let bytes = inferred(&format).bytes_of_envelope(ASSORTED).unwrap();
    let schema = apache_avro::Schema::parse_str(&format.schema.unwrap().text).unwrap();
    let reader = GenericDatumReader::builder(&schema).build().unwrap();
    let value = reader.read_value(&mut &bytes[HEADER.len()..]).unwrap();
    let writer = GenericDatumWriter::builder(&schema).build().unwrap();
    assert_eq!(writer.write_value_to_vec(value).unwrap(), bytes[HEADER.len()..]);
}

#[test]
fn inference_follows_connect() {
    let expected = "'size' STRING, 'again' STRING, \
        'either' STRUCT<'int' INTEGER, 'string' STRING, 'Point' STRUCT<'x' DOUBLE>>, \
        'tags' MAP<STRING, ARRAY<BIGINT>>, 'price' DECIMAL(6, 2), 'micros' BIGINT";
    assert_eq!(infer_columns(&assorted()), Ok(columns(expected)));
    let codec = inferred(&assorted());
    for either in [r#"{"x":1.5}"#, "3", r#""3""#, "null"] {
        let json = ASSORTED.replace(r#"{"x":1.5}"#, either);
        assert_eq!(pass_through(&codec, &json), Ok(json));
    }
}

#[test]
fn a_referenced_schema_is_resolved() {
    let mut format = record(json!([{"name": "at", "type": "geo.Place"}]));
    let text =
        r#"{"type": "record", "name": "geo.Place", "fields": [{"name": "x", "type": "int"}]}"#;
    assert!(infer_columns(&format).unwrap_err().starts_with("invalid Avro schema"));
    let reference = SchemaReference { name: "geo.Place".into(), text: text.into() };
    format.schema.as_mut().unwrap().references.push(reference);
    assert_eq!(infer_columns(&format), Ok(columns("'at' STRUCT<'x' INTEGER>")));
}

#[test]
fn defaults_fill_what_a_row_lacks() {
    let format = record(json!([
        {"name": "a", "type": "int", "default": 5},
        {"name": "b", "type": "string"},
        {"name": "c", "type": "bytes", "default": "\u{ff}"},
    ]));
    let codec = codec(&format, &columns("'a' INTEGER, 'b' STRING"));
    let bytes = codec.encode(&[Value::Null, Value::String("x".into())]).unwrap().unwrap();
    assert_eq!(bytes[HEADER.len()..], [10, 2, b'x', 2, 0xff]);
    let error = codec.encode(&[Value::Null, Value::Null]).unwrap_err();
    assert_eq!(error, "field `b`: the schema needs a value here and has no default");
}

#[test]
fn a_recursive_field_is_refused_only_where_it_is_needed() {
    let format = record(json!([
        {"name": "next", "type": ["null", "Row"]},
        {"name": "id", "type": "int"},
    ]));
    let refusal = "field `next`: `shop.Row` is recursive, and no SQL type is";
    assert_eq!(infer_columns(&format), Err(refusal.into()));
    let codec = codec(&format, &columns("'ID' INTEGER"));
    let row = codec.decode(&[&HEADER[..], &[2, 0, 2, 4]].concat());
    assert_eq!(row, Ok(Some(vec![Value::Integer(2)])));
    let endless = [&HEADER[..], &[2; 100_000]].concat();
    assert!(codec.decode(&endless).unwrap_err().contains("nested too deeply"));
}

#[test]
fn a_huge_length_allocates_nothing() {
    let huge = [&HEADER[..], &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f]].concat();
    let error = |ty| {
        let codec = codec(&record(json!([{"name": "f", "type": ty}])), &columns("'G' DATE"));
        codec.decode(&huge).unwrap_err()
    };
    assert_eq!(error(json!("bytes")), "field `f`: the data ends too soon");
    assert!(error(json!({"type": "array", "items": "null"})).contains("too many values"));
}

#[test]
fn records_are_named_after_their_source_and_path() {
    let ty = millrace_plans::SqlType::Struct(columns("'at.home' STRUCT<>"));
    let schema = implied_schema(&ty, &default_name("PAGE_VIEWS", true)).unwrap();
    assert_eq!(schema["name"], "PageViewsKey");
    assert_eq!(schema["fields"][0]["name"], "at_home");
    assert_eq!(schema["fields"][0]["type"][1]["name"], "PageViewsKey_at_home");
}
