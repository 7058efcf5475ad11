//! Topic records through their envelopes and their real bytes.

use millrace_plans::{ColumnRole, Format, FormatName, KeyWindow, Source, WindowKind};

use crate::fixtures::{everything, show, source};
use crate::{Envelope, Record, TopicCodec, Topics};

/// The record that an envelope with these `fields` stands for, its row, and the fields of the
/// envelope of that row once it is encoded again.
fn pass(source: &Source, fields: &str) -> (Record, String, String) {
    let codec = TopicCodec::new(source, &Topics::default()).unwrap();
    let envelope = Envelope::parse(format!(r#"{{"topic":"t",{fields}}}"#).as_bytes()).unwrap();
    let record = codec.record_of(&envelope, 0).unwrap();
    let decoded = codec.decode(std::slice::from_ref(&record), &everything(source));
    let mut out = Vec::new();
    codec.write_envelope(&codec.encode(&decoded.batch).remove(0).unwrap(), &mut out).unwrap();
    let out = String::from_utf8(out).unwrap().replace(",\"timestamp\":0", "");
    let fields = out.strip_prefix(r#"{"topic":"t","#).unwrap().strip_suffix("}\n").unwrap();
    (record, show(source, &decoded).remove(0), fields.to_owned())
}

fn delimited(columns: &str, delimiter: Option<char>) -> Source {
    let value_format = Format { delimiter, ..Format::new(FormatName::Delimited) };
    Source { value_format, ..source(columns) }
}

/// The row of a DELIMITED `line`, and the line that it is written as.
fn pass_line(source: &Source, line: &str) -> (String, String) {
    let (_, row, fields) = pass(source, &format!("\"value\":{}", serde_json::json!(line)));
    (row, serde_json::from_str(fields.split_once("\"value\":").unwrap().1).unwrap())
}

#[test]
fn every_type_survives_json() {
    let source = source(
        "K INTEGER KEY; B BOOLEAN; D ARRAY<DOUBLE>; M DECIMAL(4, 3); W DECIMAL(50, 2); Y BYTES; \
         T TIMESTAMP; P MAP<STRING, STRUCT<`X` DATE>>; N STRING",
    );
    let fields = r#""key":-2,"value":{"B":true,"D":[1.0E7,"NaN"],"M":-0.050,"W":-1.00,"Y":"AP8=","T":5,"P":{"a":{"X":3},"b":null},"N":null},"timestamp":9"#;
    let (record, _, written) = pass(&source, fields);
    assert_eq!(record.key.unwrap(), [0xff, 0xff, 0xff, 0xfe]);
    assert_eq!(written, fields);
}

#[test]
fn null_keys_and_values_stay_null() {
    let mut source = source("A INTEGER KEY; B INTEGER KEY; V INTEGER");
    source.key_format = Format::new(FormatName::Json);
    for (fields, expected) in [
        (r#""key":null,"value":null"#, "null|null|null|no key|no value"),
        (r#""key":{"A":null,"B":null},"value":{"V":null}"#, "null|null|null"),
    ] {
        let (_, row, written) = pass(&source, fields);
        assert_eq!((&*row, &*written), (expected, fields));
    }
}

#[test]
fn an_unwrapped_value_is_the_document() {
    let mut source = source("V ARRAY<INTEGER>");
    source.value_format.unwrapped = true;
    let (_, row, written) = pass(&source, r#""key":"unread","value":[1, 2]"#);
    assert_eq!((&*row, &*written), ("[1, 2]", r#""key":null,"value":[1,2]"#));
}

#[test]
fn windows_follow_the_key_as_in_kafka_streams() {
    let mut source = source("K STRING KEY; V INTEGER");
    for (kind, size_ms, name, bytes) in [
        (WindowKind::Hopping, Some(3), "time", &b"k\0\0\0\0\0\0\0\x02"[..]),
        (WindowKind::Session, None, "session", b"k\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\x02"),
    ] {
        source.window = Some(KeyWindow { kind, size_ms, bounds_selected: false });
        let fields =
            format!(r#""key":"k","value":null,"window":{{"start":2,"end":5,"type":"{name}"}}"#);
        let (record, row, written) = pass(&source, &fields);
        assert_eq!((&*record.key.unwrap(), &*row, written), (bytes, "k|null|2|5|no value", fields));
    }
}

#[test]
fn a_header_column_takes_the_last_of_its_key() {
    let mut source = source("V INTEGER; H BYTES");
    source.columns[1].role = ColumnRole::Header("a".to_owned());
    let fields = r#""key":null,"value":{"V":1},"headers":[{"KEY":"a","VALUE":"AQ=="},{"KEY":"a","VALUE":null}]"#;
    let (_, row, written) = pass(&source, fields);
    assert_eq!((&*row, &*written), ("1|null", fields));
}

#[test]
fn a_bad_key_rejects_only_its_record() {
    let source = source("K BIGINT KEY; V INTEGER");
    let record = |key: &[u8]| Record {
        key: Some(key.into()),
        value: Some(b"{\"v\":1}".into()),
        ..Record::default()
    };
    let codec = TopicCodec::new(&source, &Topics::default()).unwrap();
    let decoded =
        codec.decode(&[record(b"abc"), record(&7_i64.to_be_bytes())], &everything(&source));
    assert_eq!(show(&source, &decoded), ["! key: a KAFKA BIGINT has 8 bytes, not 3", "7|1"]);
    assert_eq!(decoded.rejects[0].raw, b"abc");
}

#[test]
fn delimited_lines_follow_ksqldb() {
    let source = delimited("N INTEGER; S STRING; B BOOLEAN", None);
    for (line, row, written) in [
        ("-4,plain,TRUE", "-4|plain|true", r#""-4",plain,true"#),
        (r#"4,"a,""b""",yes"#, r#"4|a,"b"|false"#, r#"4,"a,""b""",false"#),
        (",#tag,", "null|#tag|null", r##","#tag","##),
        (r#"1,"","#, "1|null|null", "1,,"),
        ("1,end ,", "1|end |null", r#"1,"end ","#),
        ("1,a", "! value: the record has 2 fields, not 3", ",,"),
        ("1,\"a,", "! value: a quoted field has no closing quote", ",,"),
    ] {
        assert_eq!(pass_line(&source, line), (row.to_owned(), written.to_owned()));
    }
    let tabs = delimited("S STRING; D DOUBLE", Some('\t'));
    assert_eq!(pass_line(&tabs, "a,b\t1e7").1, "a,b\t1.0E7");
}
