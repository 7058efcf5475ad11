//! What every format with schemas must do, and the helpers for each format's own tests.

use millrace_columns::Value;
use millrace_plans::{Column, Format, FormatName, RegisteredSchema, SqlType};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::codec::SchemaCodec;
use super::coerce::Coercion;
use super::wire::Header;
use super::{StoredSchema, infer_columns};
use crate::builder::builders;
use crate::codec::{Codec, Part, Place, Presence, check_format};
use crate::topics::Topics;

const FORMATS: [FormatName; 4] =
    [FormatName::Avro, FormatName::JsonSr, FormatName::Protobuf, FormatName::ProtobufNosr];

/// A codec that takes and gives one row of values.
pub(crate) struct Rows {
    codec: SchemaCodec,
    columns: Vec<Column>,
}

impl Rows {
    pub(crate) fn decode(&self, bytes: &[u8]) -> Result<Option<Vec<Value>>, String> {
        let mut builders = builders(&self.columns, std::iter::repeat(true), 1, None);
        let presence = self.codec.decoder()(bytes, 0, &mut builders)?;
        let typed = builders.into_iter().zip(&self.columns);
        let values = typed.map(|(builder, column)| Value::at(&builder.finish(1), &column.ty, 0));
        Ok((presence == Presence::Present).then(|| values.collect()))
    }

    pub(crate) fn encode(&self, row: &[Value]) -> Result<Option<Vec<u8>>, String> {
        let typed = row.iter().zip(&self.columns);
        let arrays: Vec<_> = typed.map(|(value, it)| Value::column(&it.ty, [value])).collect();
        let mut bytes = Vec::new();
        let presence = self.codec.encoder(&arrays)(0, &mut bytes)?;
        Ok((presence == Presence::Present).then_some(bytes))
    }

    pub(crate) fn bytes_of_envelope(&self, json: &str) -> Result<Vec<u8>, String> {
        self.codec.bytes_of_envelope(json)
    }
}

/// Columns from text such as `'A' INTEGER, 'B' STRING`.
pub(crate) fn columns(text: &str) -> Vec<Column> {
    match format!("STRUCT<{}>", text.replace('\'', "`")).parse().unwrap() {
        SqlType::Struct(columns) => columns,
        _ => unreachable!(),
    }
}

/// The format `name`, pinned to a schema with id 1.
pub(crate) fn pinned(name: FormatName, text: &str) -> Format {
    let schema = RegisteredSchema { id: Some(1), text: text.into(), references: Vec::new() };
    Format { schema: Some(schema), ..Format::new(name) }
}

pub(crate) fn codec(format: &Format, columns: &[Column]) -> Rows {
    codec_in(&Topics::default(), format, columns)
}

fn codec_in(topics: &Topics, format: &Format, columns: &[Column]) -> Rows {
    let place = Place { source: "S", topic: "t", part: Part::Value };
    let codec = SchemaCodec::new(format, columns, &place, topics.schemas()).unwrap();
    Rows { codec, columns: columns.to_vec() }
}

/// A codec of the columns that the format's schema describes.
pub(crate) fn inferred(format: &Format) -> Rows {
    codec(format, &infer_columns(format).unwrap())
}

/// Takes an envelope to bytes, to a row, to bytes and to an envelope.
pub(crate) fn pass_through(codec: &Rows, json: &str) -> Result<String, String> {
    let row = codec.decode(&codec.bytes_of_envelope(json)?)?.unwrap();
    let mut out = Vec::new();
    codec.codec.envelope_of_bytes(&codec.encode(&row)?.unwrap(), &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

const EVERY_TYPE: &str = "'B' BOOLEAN, 'I' INTEGER, 'L' BIGINT, 'D' DOUBLE, 'N' DECIMAL(42, 3), \
    'S' STRING, 'Y' BYTES, 'DA' DATE, 'TI' TIME, 'TS' TIMESTAMP, 'A' ARRAY<STRUCT<'X' DECIMAL(3, 1)>>, \
    'M' MAP<STRING, ARRAY<INTEGER>>, 'R' STRUCT<'M' MAP<STRING, STRUCT<'Z' STRING>>>";

const EVERY_VALUE: &str = concat!(
    r#"{"B":true,"I":-2147483648,"L":9223372036854775807,"D":"-Infinity","#,
    r#""N":-123456789012345678901234567890123456789.120,"S":"é\"","Y":"AP8=","DA":-719162,"#,
    r#""TI":86399999,"TS":-1,"A":[{"X":0.5},{"X":null}],"M":{"z":[1],"a":[]},"#,
    r#""R":{"M":{"k":{"Z":""}}}}"#
);

#[test]
fn every_type_survives_every_format() {
    for name in FORMATS {
        let codec = codec(&Format::new(name), &columns(EVERY_TYPE));
        assert_eq!(pass_through(&codec, EVERY_VALUE).as_deref(), Ok(EVERY_VALUE), "{name:?}");
    }
}

#[test]
fn the_implied_schema_gives_the_columns_back() {
    let columns = columns(EVERY_TYPE);
    for name in FORMATS {
        let schema = super::implied_schema(&Format::new(name), &columns, "S", false).unwrap();
        assert_eq!(infer_columns(&pinned(name, &schema.text)).as_ref(), Ok(&columns), "{name:?}");
    }
}

#[test]
fn an_envelope_is_read_leniently() {
    for name in FORMATS {
        let codec = codec(&Format::new(name), &columns("'ID' BIGINT, 'TAG' STRING"));
        let output = pass_through(&codec, r#"{"other": [{}], "tag": 5, "Id": "12"}"#);
        assert_eq!(output.as_deref(), Ok(r#"{"ID":12,"TAG":"5"}"#), "{name:?}");
        let error = pass_through(&codec, r#"{"id": "twelve"}"#).unwrap_err();
        assert_eq!(error, "field `ID`: expected BIGINT, found `twelve`");
    }
}

#[test]
fn a_bare_column_is_null_as_a_whole() {
    for name in [FormatName::Avro, FormatName::JsonSr] {
        let format = Format { unwrapped: true, ..Format::new(name) };
        let codec = codec(&format, &columns("'A' ARRAY<INTEGER>"));
        assert_eq!(pass_through(&codec, "[1, null]").as_deref(), Ok("[1,null]"));
        assert_eq!(codec.encode(&[Value::Null]), Ok(None));
    }
}

#[test]
fn each_record_is_read_under_the_schema_that_it_names() {
    let topics = Topics::default();
    let reader =
        codec_in(&topics, &Format::new(FormatName::Avro), &columns("'N' BIGINT, 'S' STRING"));
    let version = |fields: &str| {
        let text = format!(r#"{{"type": "record", "name": "r", "fields": [{fields}]}}"#);
        let schema = RegisteredSchema { id: None, text, references: Vec::new() };
        let schema = StoredSchema { format: FormatName::Avro, schema };
        let id = topics.schemas().register("t-value", &schema).unwrap();
        move |datum: &[u8]| [&[0], &id.to_be_bytes()[..], datum].concat()
    };
    let first = version(r#"{"name": "n", "type": "int"}"#);
    let second = version(r#"{"name": "s", "type": "boolean"}, {"name": "N", "type": "long"}"#);
    let wrong = version(r#"{"name": "n", "type": "string"}"#);
    assert_eq!(reader.decode(&first(&[6])), Ok(Some(vec![Value::Bigint(3), Value::Null])));
    let coerced = vec![Value::Bigint(-1), Value::String("true".into())];
    assert_eq!(reader.decode(&second(&[1, 1])), Ok(Some(coerced)));
    let error = |bytes: &[u8]| reader.decode(bytes).unwrap_err();
    assert_eq!(error(&wrong(b"\x027")), "field `n`: expected BIGINT, found STRING");
    assert_eq!(error(&[0, 0, 0, 0, 9]), "there is no schema with id 9");
    assert_eq!(error(b"{\"n\": 1}"), "AVRO data must start with a zero byte and a schema id");
}

#[test]
fn a_pinned_schema_must_start_with_the_columns() {
    let format = pinned(
        FormatName::Protobuf,
        r#"syntax = "proto3"; message M { int32 a = 1; string b = 2; }"#,
    );
    let check = |text| check_format(&format, &columns(text));
    assert_eq!(check("'a' INTEGER"), Ok(()));
    let reordered = "column `b` STRING does not match field 1 of the schema, `a` INTEGER";
    assert_eq!(check("'b' STRING, 'a' INTEGER"), Err(reordered.into()));
    let extra = check("'a' INTEGER, 'b' STRING, 'c' DATE");
    assert_eq!(extra, Err("the schema has no field for `c`".into()));
}

#[test]
fn what_a_format_cannot_hold_is_named() {
    for (name, text, message) in [
        (
            FormatName::Avro,
            "'S' STRUCT<'9LIVES' INTEGER>",
            "field `S`: AVRO does not allow the name `9",
        ),
        (FormatName::Avro, "'a.b' DATE, 'a_b' DATE", "field `a_b`: AVRO would have two fields"),
        (FormatName::Avro, "'M' MAP<DATE, DATE>", "field `M`: AVRO needs the keys of a MAP to be"),
        (FormatName::JsonSr, "'M' MAP<DATE, DATE>", "field `M`: JSON_SR needs the keys of a MAP"),
        (FormatName::Protobuf, "'a b' DATE", "PROTOBUF does not allow the name `a b`"),
        (FormatName::Protobuf, "'A' ARRAY<ARRAY<DATE>>", "field `A`: PROTOBUF cannot hold ARRAY<"),
    ] {
        let error = check_format(&Format::new(name), &columns(text)).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}

/// Avro's path into columns is checked here against its path through values.
#[test]
fn damaged_bytes_are_rejected_or_read_the_same_by_every_path() {
    let columns = columns(EVERY_TYPE);
    for name in FORMATS {
        let format = Format::new(name);
        let codec = codec(&format, &columns);
        let schema = super::implied_schema(&format, &columns, "S", false).unwrap();
        let layout = super::named_layout(&format, &schema).unwrap();
        let coercion = Coercion::new(layout.shape(), layout.shape());
        let intact = codec.bytes_of_envelope(EVERY_VALUE).unwrap();
        let mut datum = &intact[..];
        Header::read(name, &mut datum).unwrap();
        let header = &intact[..intact.len() - datum.len()];

        let damage = prop::collection::vec((0..datum.len(), any::<u8>()), 1..4);
        let config = Config { rng_seed: RngSeed::Fixed(1), cases: 1000, ..Config::default() };
        proptest!(config, |(damage in damage, length in 0..datum.len() * 3)| {
            let mut datum = datum.to_vec();
            damage.into_iter().for_each(|(place, byte)| datum[place] = byte);
            datum.truncate(length);
            let row = codec.decode(&[header, &datum].concat()).ok().flatten().map(Value::Struct);
            let expected = layout.read(&datum).and_then(|datum| coercion.apply(datum)).ok();
            // As text, so that NaN equals itself.
            prop_assert_eq!(format!("{row:?}"), format!("{expected:?}"));
        });
    }
}
