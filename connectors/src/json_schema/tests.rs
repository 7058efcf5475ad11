use millrace_plans::{Format, FormatName, SchemaReference};
use serde_json::json;

use super::*;
use crate::schema::infer_columns;
use crate::schema::tests::{Rows, codec, columns, inferred, pass_through, pinned};

fn format(schema: serde_json::Value) -> Format {
    pinned(FormatName::JsonSr, &schema.to_string())
}

#[test]
fn inference_follows_references_and_combinations() {
    let mut format = format(json!({
        "allOf": [{"$ref": "base.json"}],
        "properties": {
            "either": {"oneOf": [{"type": "null"}, {"type": "integer"}, {"$ref": "#/$defs/size"}]},
            "maybe": {"type": ["number", "null"]},
            "counts": {"type": "object", "additionalProperties": {"type": "integer"}},
        },
        "$defs": {"size": {"enum": ["S", "L"]}},
    }));
    assert_eq!(infer_columns(&format), Err("the schema `base.json` is not defined".into()));
    let text = json!({"type": "object", "properties": {"id": {"type": "string"}}}).to_string();
    let references = &mut format.schema.as_mut().unwrap().references;
    references.push(SchemaReference { name: "base.json".into(), text });
    let expected = "'id' STRING, \
        'either' STRUCT<'connect_union_field_0' BIGINT, 'connect_union_field_1' STRING>, \
        'maybe' DOUBLE, 'counts' MAP<STRING, BIGINT>";
    assert_eq!(infer_columns(&format), Ok(columns(expected)));
    let json = r#"{"id":null,"either":"L","maybe":0.5,"counts":{"a":1}}"#;
    assert_eq!(pass_through(&inferred(&format), json).as_deref(), Ok(json));
}

#[test]
fn a_recursive_or_untyped_property_is_refused() {
    let error = |it| infer_columns(&format(json!({"properties": {"p": it}}))).unwrap_err();
    assert_eq!(error(json!({"$ref": "#"})), "field `p`: `#` is recursive, and no SQL type is");
    assert_eq!(error(json!({})), "field `p`: the schema does not give it one type");
}

#[test]
fn what_is_written_is_valid_under_the_schema() {
    let body = |codec: &Rows, row: &[Value]| {
        String::from_utf8(codec.encode(row).unwrap().unwrap().split_off(5)).unwrap()
    };
    let implied = codec(&Format::new(FormatName::JsonSr), &columns("'M' MAP<STRING, INTEGER>"));
    let map = Value::Map(vec![(Value::Null, Value::Integer(1))]);
    assert_eq!(body(&implied, &[map]), r#"{"M":[{"key":null,"value":1}]}"#);

    let format = format(json!({"properties": {
        "a": {"type": "string"},
        "b": {"type": ["string", "null"]},
        "c": {"type": "integer", "default": 3},
    }}));
    let pinned = codec(&format, &columns("'a' STRING"));
    assert_eq!(body(&pinned, &[Value::Null]), r#"{"b":null,"c":3}"#);
}
