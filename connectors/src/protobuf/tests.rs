use millrace_plans::{Format, FormatName, ProtobufNulls, SchemaReference};

use super::*;
use crate::schema::infer_columns;
use crate::schema::tests::{codec, columns, inferred, pass_through, pinned};

fn proto3(text: &str) -> Format {
    pinned(FormatName::Protobuf, &format!("syntax = \"proto3\"; {text}"))
}

#[test]
fn the_bytes_are_those_of_the_specification() {
    let text = "package p; message A { sint32 n = 1; } \
        message B { map<string, bool> m = 1; message C { repeated int32 r = 2; } }";
    let bytes = |name: Option<&str>, json| {
        let format = Format { full_name: name.map(str::to_owned), ..proto3(text) };
        inferred(&format).bytes_of_envelope(json).unwrap()
    };
    // The path of the first message is written as a single zero.
    assert_eq!(bytes(None, r#"{"n": -2}"#), [0, 0, 0, 0, 1, 0, 0x08, 3]);
    let nested = bytes(Some("p.B.C"), r#"{"r": [300, 1]}"#);
    assert_eq!(nested, [0, 0, 0, 0, 1, 4, 2, 0, 0x12, 3, 0xac, 2, 1]);

    // A reader follows the path, whichever message it would write itself.
    let row = codec(&proto3(text), &columns("'R' ARRAY<BIGINT>")).decode(&nested);
    assert_eq!(row, Ok(Some(vec![Value::Array(vec![Value::Bigint(300), Value::Bigint(1)])])));

    let bare = codec(&Format::new(FormatName::ProtobufNosr), &columns("'S' STRING"));
    assert_eq!(bare.encode(&[Value::String("hi".into())]), Ok(Some(b"\x0a\x02hi".to_vec())));
}

#[test]
fn null_survives_only_where_the_schema_can_say_it() {
    let json = r#"{"N":null,"Z":0,"A":null,"T":null}"#;
    for (nullable, n) in [
        (None, "0"),
        (Some(ProtobufNulls::Optional), "null"),
        (Some(ProtobufNulls::Wrapper), "null"),
    ] {
        let format = Format { nullable, ..Format::new(FormatName::Protobuf) };
        let codec =
            codec(&format, &columns("'N' INTEGER, 'Z' BIGINT, 'A' ARRAY<STRING>, 'T' TIME"));
        assert_eq!(pass_through(&codec, json), Ok(format!(r#"{{"N":{n},"Z":0,"A":[],"T":null}}"#)));
    }
}

#[test]
fn inference_follows_connect() {
    let mut format = proto3(
        r#"import "size.proto"; import "google/protobuf/wrappers.proto";
        message M {
          Size size = 9;
          fixed32 big = 2;
          oneof pay { string card = 3; int64 cash = 4; }
          map<int32, google.protobuf.FloatValue> rates = 5;
        }"#,
    );
    let text = r#"syntax = "proto3"; enum Size { S = 0; L = 1; }"#.into();
    assert!(infer_columns(&format).unwrap_err().contains("size.proto"));
    let references = &mut format.schema.as_mut().unwrap().references;
    references.push(SchemaReference { name: "size.proto".into(), text });
    let expected = "'pay_0' STRUCT<'card' STRING, 'cash' BIGINT>, 'size' STRING, 'big' BIGINT, \
        'rates' MAP<INTEGER, DOUBLE>";
    assert_eq!(infer_columns(&format), Ok(columns(expected)));
    let json =
        r#"{"pay_0":{"card":null,"cash":0},"size":"L","big":4294967295,"rates":{"1":0.5,"2":1.5}}"#;
    assert_eq!(pass_through(&inferred(&format), json).as_deref(), Ok(json));
}

#[test]
fn unusable_schemas_are_refused() {
    let error = |format: &Format| infer_columns(format).unwrap_err();
    let tree = proto3("message Tree { repeated Tree children = 1; }");
    assert_eq!(error(&tree), "field `children`: `Tree` is recursive, and no SQL type is");
    let misnamed = Format { full_name: Some("Three".into()), ..tree };
    assert_eq!(error(&misnamed), "the schema has no message `Three`, only Tree");
    assert!(error(&proto3(&"message M {".repeat(100_000))).contains("nested more than"));
    assert!(error(&proto3("\nmessage {")).starts_with("invalid Protobuf schema: schema:2:9"));
}

#[test]
fn nested_messages_are_numbered_in_order() {
    let format =
        Format { full_name: Some("shop.Order".into()), ..Format::new(FormatName::Protobuf) };
    let columns = columns("'AT' STRUCT<'DAY' DATE>, 'COUNTS' MAP<STRING, BIGINT>");
    let expected = r#"syntax = "proto3";
package shop;

import "google/type/date.proto";

message Order {
  ConnectDefault1 AT = 1;
  repeated ConnectDefault2Entry COUNTS = 2;

  message ConnectDefault1 {
    google.type.Date DAY = 1;
  }
  message ConnectDefault2Entry {
    string key = 1;
    int64 value = 2;
  }
}
"#;
    assert_eq!(implied_schema(&columns, &format).as_deref(), Ok(expected));
}
