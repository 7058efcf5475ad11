use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::builder::builders;
use crate::fixtures::{everything, show, source};
use crate::{Record, TopicCodec, Topics};

/// What a column of type `ty` makes of `json`.
fn read(ty: &str, json: &str) -> String {
    read_record(&format!("A {ty}"), &format!(r#"{{"a":{json}}}"#))
}

fn read_record(columns: &str, json: &str) -> String {
    let source = source(columns);
    let codec = TopicCodec::new(&source, &Topics::default()).unwrap();
    let records = [Record { value: Some(json.into()), ..Record::default() }];
    let shown = show(&source, &codec.decode(&records, &everything(&source))).remove(0);
    let unread = codec.decode(&records, &vec![false; everything(&source).len()]);
    assert_eq!(unread.rejects.len(), usize::from(shown.starts_with('!')), "unread: {json}");
    shown
}

#[test]
fn values_are_coerced_as_in_ksqldb() {
    for (ty, json, expected) in [
        ("INTEGER", r#""-12""#, "-12"),
        ("INTEGER", "-7.9", "-7"),
        ("INTEGER", "1.5e2", "150"),
        ("INTEGER", "4294967297", "1"),
        ("BIGINT", "-9223372036854775808", "-9223372036854775808"),
        ("DOUBLE", r#""-Infinity""#, "-Infinity"),
        ("DOUBLE", "0.1", "0.1"),
        ("DECIMAL(5, 3)", "1.5", "1.500"),
        ("DECIMAL(5, 1)", "1.500", "1.5"),
        ("DECIMAL(5, 1)", r#""-12e1""#, "-120.0"),
        (
            "DECIMAL(42, 1)",
            "12345678901234567890123456789012345678901",
            "12345678901234567890123456789012345678901.0",
        ),
        ("STRING", "1.50", "1.50"),
        ("STRING", r#"{ "k" : [1, "a b"] }"#, r#"{"k":[1,"a b"]}"#),
        ("STRING", r#"["x",[true,null]]"#, "[x, [true, null]]"),
        ("STRING", r#""\u00e9\ud83d\ude00\"""#, "\u{e9}\u{1f600}\""),
        ("DATE", "1", "1970-01-02"),
        ("ARRAY<INTEGER>", r#"[1,null,"3"]"#, "[1, null, 3]"),
        ("MAP<STRING, INTEGER>", r#"{"b":1,"a":2,"b":3}"#, "{b=3, a=2}"),
        ("STRUCT<`X` INTEGER, `Y` STRING>", r#"{"z":[],"y":"s"}"#, "Struct{Y=s}"),
    ] {
        assert_eq!(read(ty, json), expected, "{json} as {ty}");
    }
}

#[test]
fn a_bad_value_names_its_column_and_the_cause() {
    for (ty, json, cause) in [
        ("INTEGER", r#""1.5""#, r#"`A`: "1.5" is not a valid INTEGER"#),
        ("BOOLEAN", r#""true""#, r#"`A`: the string "true" is not a valid BOOLEAN"#),
        ("TIME", "86400000", r#"`A`: "86400000" is out of range for TIME"#),
        ("DECIMAL(3, 1)", "1.25", r#"`A`: "1.25" has more decimal places than DECIMAL(3, 1)"#),
        ("DECIMAL(3, 1)", "100", r#"`A`: "100" is too large for DECIMAL(3, 1)"#),
        ("DECIMAL(3, 1)", "1e999999999", r#"`A`: "1e999999999" has more than 20000 digits"#),
        ("BYTES", r#""*""#, r#"`A`: "*" is not base64, which BYTES needs"#),
        ("STRUCT<`B` DOUBLE>", r#"{"b":[]}"#, "`A`->`B`: an array is not a valid DOUBLE"),
    ] {
        assert_eq!(read(ty, json), format!("! value: column {cause}"));
    }
}

#[test]
fn an_exact_name_beats_a_folded_one() {
    assert_eq!(read_record("A INTEGER", r#"{"A":1,"a":2}"#), "1");
    assert_eq!(read_record("A INTEGER", r#"{"a":2,"A":1}"#), "1");
    assert_eq!(read_record("A INTEGER", r#"{"a":1,"a":2}"#), "2");
    assert_eq!(read_record("a INTEGER; A INTEGER", r#"{"a":1}"#), "1|null");
}

#[test]
fn only_an_object_or_null_is_a_record() {
    assert_eq!(read_record("A INTEGER", "{}"), "null");
    assert_eq!(read_record("A INTEGER", "null"), "null|no value");
    assert_eq!(read_record("A INTEGER", "[1]"), "! value: the record is an array, not an object");
}

#[test]
fn a_map_needs_string_keys_at_any_depth() {
    let check = |ty: &str| JsonCodec::check(&source(&format!("A {ty}")).record_columns());
    assert!(check("MAP<STRING, MAP<STRING, DATE>>").is_ok());
    assert!(check("MAP<BIGINT, STRING>").unwrap_err().contains("STRING keys"));
    assert!(check("ARRAY<STRUCT<`B` MAP<STRING, MAP<DATE, DATE>>>>").is_err());
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(!read("STRING", &nested(150)).starts_with('!'));
    assert!(read("STRING", &nested(100_000)).contains("recursion limit"));
    assert!(read_record("B INTEGER", &format!(r#"{{"a":{}}}"#, nested(100_000))).starts_with('!'));
}

fn field() -> impl Strategy<Value = String> {
    let pick = |choices: &'static [&str]| select(choices).prop_map(str::to_owned);
    let number = || "-?(0|[1-9][0-9]{0,19})(\\.[0-9]{1,4})?";
    let odd = pick(&[
        "null", "01", "-", "1.", "1e2", "-0", "NaN", "nul", "truer", "\"7\"", "\"\t\"", "[1,\n2]",
        "{}", "",
    ]);
    let name = pick(&["i", "L", "d", "m", "s", "S", "b", "t", "a", "r", "other", "\\u0069"]);
    let pair = prop_oneof![
        8 => (pick(&["i", "l", "L", "d", "s", "other"]), number()),
        2 => (pick(&["m", "t"]), "[1-9][0-9]{0,7}(\\.[0-9]{1,3})?"),
        6 => (pick(&["s", "other", "a_name_that_is_longer_than_any_gap"]), "\"([a-z\u{e9} {},:]|\\\\n){0,40}\""),
        2 => (pick(&["b", "other"]), pick(&["true", "false"])),
        2 => (pick(&["a"]), pick(&["[]", "[1, 2]", "[3, {}]"])),
        2 => (pick(&["r"]), pick(&[r#"{"x": "a string of some length"}"#, "{}"])),
        2 => (name, odd),
    ];
    let gap = pick(&[":", ":", ":", ":", ": ", " :\t"]);
    (pair, gap).prop_map(|((name, value), gap)| format!("\"{name}\"{gap}{value}"))
}

fn record() -> impl Strategy<Value = String> {
    let fields = prop::collection::vec(field(), 0..6);
    (fields, select(&[",", ", "][..]), select(&["}", "}", "}", "}", " } \r", "}x", ",}", ""][..]))
        .prop_map(|(fields, comma, end)| format!("{{{}{end}", fields.join(comma)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..Default::default() })]

    #[test]
    fn the_fast_path_agrees_with_the_general_one(
        records in prop::collection::vec(record(), 1..12),
        choices in any::<[u16; 2]>(),
    ) {
        // Each record comes twice, so that the second is read on the strength of the first.
        let text: String = records.iter().map(|record| format!("{record}\n{record}\n")).collect();
        // Most columns are wanted.
        let choices = choices[0] | choices[1] >> 1;
        agreement::fuzz_json(&[&choices.to_le_bytes(), text.as_bytes()].concat());
    }

    #[test]
    fn any_string_is_written_as_valid_json(text in "(.|[\\x00-\\x1f\"\\\\]){0,70}") {
        let mut json = Vec::new();
        write_string(&text, &mut json);
        prop_assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), text);
    }
}

#[test]
fn the_fast_path_takes_ordinary_records() {
    let columns = agreement::columns();
    let reader = ObjectReader::new(&columns, Dialect::Topic);
    let mut columns = builders(&columns, std::iter::repeat(true), 0, None);
    let mut shapes = Shapes::new(&reader);
    let lines =
        [r#"{"i":1,"s":"a","m":1.5}"#, r#"{ "s": "\n", "x": [], "i": null }"#, r#"{"a":[1]}"#];
    for (row, line) in lines.into_iter().enumerate() {
        assert_eq!(shapes.read_line(line, 0, row, &mut columns), Some(line.len()), "{line}");
    }
}
