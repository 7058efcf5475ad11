use std::io::{Read, Write};

use millrace_plans::{ColumnRole, KeyWindow, Source, SourceKind, WindowKind};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::fixtures::{everything, show, source};
use crate::{Decoded, MAX_RECORD_BYTES};

fn open(source: &Source, bytes: &[u8]) -> Result<(FileReader, RowDecoder), FileError> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    FileReader::rows(Input::open(file.path())?, source, &everything(source))
}

/// Each record as its line, its ROWOFFSET and its row.
fn drain(source: &Source, mut reader: FileReader, decoder: &RowDecoder) -> Vec<(u64, i64, String)> {
    let (mut rows, mut end) = (Vec::new(), None);
    while let Some(chunk) = reader.next_chunk().unwrap() {
        assert!(
            end.replace(chunk.byte_range().end).is_none_or(|end| end == chunk.byte_range().start)
        );
        let decoded = decoder.decode(&chunk);
        assert_eq!(chunk.record_count(), decoded.batch.len());
        assert!(decoded.rejects.iter().all(|reject| reject.raw == chunk.raw(reject.row)));
        let offsets = decoded.batch.columns.last().unwrap().to_data();
        let shown = show(source, &decoded).into_iter().enumerate();
        rows.extend(
            shown.map(|(row, shown)| (chunk.line(row), offsets.buffer::<i64>(0)[row], shown)),
        );
    }
    rows
}

/// The records of a file, which must not depend on how it is cut.
fn located(source: &Source, bytes: &[u8]) -> Vec<(u64, i64, String)> {
    let [whole, cut @ ..] = [1 << 20, 1, 7, 40].map(|size| {
        let (reader, decoder) = open(source, bytes).unwrap();
        drain(source, reader.with_chunk_size(size), &decoder)
    });
    cut.iter().for_each(|rows| assert_eq!(*rows, whole));
    assert!(whole.iter().map(|row| row.1).eq(0..whole.len() as i64));
    whole
}

fn rows(columns: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    located(&source(columns), bytes.as_ref()).into_iter().map(|row| row.2).collect()
}

fn failure(columns: &str, bytes: &[u8]) -> String {
    let read = open(&source(columns), bytes).and_then(|(mut reader, _)| reader.next_chunk());
    read.unwrap_err().cause
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

const ITEMS: &str = "ITEM_ID INTEGER; NAME STRING; PRICE DOUBLE";
const EXPECTED: [&str; 2] = ["1|caf\u{e9} \u{1f600}|1.5", "2|a,b|null"];
const JSON: &str = "{\"item_id\":1,\"name\":\"caf\u{e9} \u{1f600}\",\"price\":1.5}\n{\"item_id\":2,\"name\":\"a,b\"}\n";
const CSV: &str = "item_id,name,price\n1,caf\u{e9} \u{1f600},1.5\n2,\"a,b\",\n";

#[test]
fn encodings_and_line_endings_change_nothing() {
    for text in [JSON, CSV] {
        let marked = format!("\u{feff}{text}");
        let utf16 =
            |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        let forms: [Vec<u8>; _] = [
            text.into(),
            text.trim_end().into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            format!("\n{}", text.replace('\n', "\n \n")).into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            utf16(text, u16::to_le_bytes),
            gzip(marked.as_bytes()),
            marked.into(),
        ];
        for (index, form) in forms.iter().enumerate() {
            assert_eq!(rows(ITEMS, form), EXPECTED, "form {index} of {text}");
        }
    }
}

#[test]
fn json_may_be_an_array_or_indented() {
    let objects: Vec<serde_json::Value> = JSON.lines().map(|line| line.parse().unwrap()).collect();
    let indented: String = objects.iter().map(|object| format!("{object:#}\n")).collect();
    let array = serde_json::Value::Array(objects);
    for text in [array.to_string(), format!("{array:#}"), indented, JSON.replace('\n', "")] {
        assert_eq!(rows(ITEMS, &text), EXPECTED, "{text}");
    }
}

#[test]
fn csv_may_come_from_a_spreadsheet() {
    for text in [
        "Price;Item ID;NAME\n1,5;1;caf\u{e9} \u{1f600}\n;;\n;2;a,b\n",
        "itemId\tname\tprice\tnote\n1\tcaf\u{e9} \u{1f600}\t1.5\tx\n2\ta,b\t\t\n",
        "Price\nby item, 2024\n\nitem_id,name,price,\n1,caf\u{e9} \u{1f600},1.5\n2,\"a,b\",,\n",
        "item_id, name, price\n1, caf\u{e9} \u{1f600}, 1.5\n2, \"a,b\", \n",
        "\"item_id\",\"name\",\"price\"\n\"1.0\",\"caf\u{e9} \u{1f600}\",\"1,5\"\n\"2\",\"a,b\",\"\"",
    ] {
        assert_eq!(rows(ITEMS, text), EXPECTED, "{text}");
    }
}

#[test]
fn separators_in_numbers_are_settled_by_the_file_or_refused() {
    let columns = "N BIGINT; D DECIMAL(8, 3)";
    assert_eq!(rows(columns, "n;d\n1.234;1.234\n1;2.000,5"), ["1234|1234.000", "1|2000.500"]);
    assert_eq!(rows(columns, "n;d\n1,234;1.234\n1;2,000.5"), ["1234|1.234", "1|2000.500"]);
    assert_eq!(rows(columns, "n;d\nNULL;\\N\nNA;#N/A"), ["null|null"; 2]);
    assert!(rows(columns, "n;d\n1;1,234")[0].contains("ambiguous"));
    assert!(rows(columns, "n;d\n1.5;1")[0].contains("not a valid BIGINT"));
    assert!(rows(columns, "n;d\n1.23457E+12;1")[0].contains("not a valid BIGINT"));
}

#[test]
fn dates_and_times_have_many_spellings() {
    let read = |ty: &str, text: &str| rows(&format!("A {ty}"), format!("a\n\"{text}\"")).remove(0);
    for text in [
        "2024-03-25",
        "2024/3/25",
        "25.03.2024",
        "3/25/2024",
        "25 Mar 2024",
        "March 25th, 2024",
        "20240325",
    ] {
        assert_eq!(read("DATE", text), "2024-03-25", "{text}");
    }
    for text in [
        "2024-03-25T13:05:00Z",
        "2024-03-25 15:05:00.0001+02:00",
        "3/25/2024 1:05 PM",
        "Mon, 25 Mar 2024 13:05:00 GMT",
        "20240325T130500Z",
        "1711371900000",
    ] {
        assert_eq!(read("TIMESTAMP", text), "2024-03-25T13:05:00.000", "{text}");
    }
    assert!(read("DATE", "01/02/2024").contains("ambiguous"));
    assert!(read("DATE", "25/03/24").contains("ambiguous"));
    assert!(read("DATE", "2023-02-29").contains("not a valid DATE"));
    assert_eq!(rows("A DATE", "a\n01/02/2024\n13/02/2024"), ["2024-02-01", "2024-02-13"]);
}

#[test]
fn a_bad_record_keeps_its_place_and_spoils_no_other() {
    let source = source("A INTEGER; B STRING");
    let lines = |bytes: &[u8]| -> Vec<_> {
        let rows = located(&source, bytes).into_iter();
        rows.map(|(line, _, row)| {
            format!("{line} {}", if row.starts_with('!') { "!" } else { &row })
        })
        .collect()
    };
    let json = b"{\"b\":\"cut\",\"a\":\n\n{\"a\":2}\n{\"b\":\"\xff\"}\n{\"a\":3000000000}\nnull\n{\"b\":\"x\"}";
    assert_eq!(lines(json), ["1 !", "3 2|null", "4 !", "5 !", "6 !", "7 null|x"]);
    let csv = b"a,b\n1,\"two\nlines\"\n2,\"stray\n3,\"\"\"\"x\n4\n5,5\" nail\n6,\"open";
    assert_eq!(lines(csv), ["2 1|two\nlines", "4 !", "5 !", "6 !", "7 5|5\" nail", "8 !"]);
}

#[test]
fn unreadable_files_say_why() {
    assert!(failure(ITEMS, b"1,tea,2.5\n").contains("no CSV header that names any of `ITEM_ID`"));
    assert!(failure(ITEMS, b"name,price,Name\n").contains("`NAME` twice"));
    assert!(failure(ITEMS, b"PK\x03\x04").contains("workbook"));
    assert!(failure(ITEMS, &gzip(JSON.as_bytes())[..40]).contains("gzip data is damaged"));
    assert!(rows(ITEMS, "").is_empty());
}

#[test]
fn an_endless_record_is_refused() {
    let source = source(ITEMS);
    let endless = JSON.as_bytes().chain(std::io::repeat(b'x'));
    let input = Input::from_reader("pipe", endless).unwrap();
    let (mut reader, _) = FileReader::rows(input, &source, &everything(&source)).unwrap();
    assert_eq!(reader.next_chunk().unwrap().unwrap().record_count(), 2);
    let limit = format!("the record at line 3 is over the limit of {} MiB", MAX_RECORD_BYTES >> 20);
    assert_eq!(reader.next_chunk().unwrap_err().cause, limit);
}

#[test]
fn a_live_input_hands_over_the_lines_that_have_arrived() {
    let source = source(ITEMS);
    for text in [JSON, CSV] {
        let (pipe, mut writer) = std::io::pipe().unwrap();
        let (early, late) = text.as_bytes().split_at(text.len() - 4);
        writer.write_all(early).unwrap();
        let input = Input::from_reader("pipe", pipe).unwrap();
        let (mut reader, decoder) = FileReader::rows(input, &source, &everything(&source)).unwrap();
        let mut next = || show(&source, &decoder.decode(&reader.next_chunk().unwrap().unwrap()));
        assert_eq!(next(), EXPECTED[..1]);
        writer.write_all(late).unwrap();
        assert_eq!(next(), EXPECTED[1..]);
    }
}

#[test]
fn a_column_that_no_record_has_is_reported() {
    let source = source(ITEMS);
    for text in ["{\"item_id\":1}\n{\"price\":null,\"nmae\":2}", "item_id,price,nmae\n1,,2"] {
        let (reader, decoder) = open(&source, text.as_bytes()).unwrap();
        drain(&source, reader, &decoder);
        assert_eq!(decoder.absent_columns(), ["NAME"]);
    }
}

fn decode(source: &Source, text: &str) -> Decoded {
    let (mut reader, decoder) = open(source, text.as_bytes()).unwrap();
    decoder.decode(&reader.next_chunk().unwrap().unwrap())
}

/// The JSON Lines `text` in `format`.
fn rewrite(source: &Source, text: &str, format: FileFormat) -> String {
    let writer = RowWriter::new(source, format, true);
    let rows = writer.encode(&decode(source, text).batch);
    assert_eq!(rows.ends.len(), text.lines().count());
    String::from_utf8([writer.header(), rows.bytes].concat()).unwrap()
}

#[test]
fn what_is_written_reads_back() {
    let columns = "K STRING KEY; S STRING; D DOUBLE; M DECIMAL(3, 2); Y BYTES; T TIME; Z TIMESTAMP; A ARRAY<DATE>";
    let table = Source { kind: SourceKind::Table, ..source(columns) };
    let json = concat!(
        r#"{"K":"a","S":" \"x\",\n","D":"NaN","M":0.50,"Y":"AA==","T":"01:02:03.004","Z":"1969-12-31T23:59:59.999","A":["2024-02-29",null]}"#,
        "\n",
        r#"{"K":"","S":null,"D":0.1,"M":null,"Y":"","T":null,"Z":"9223372036854775807","A":[]}"#,
        "\n",
        r#"{"K":"a","_deleted":true}"#,
        "\n",
    );
    assert_eq!(rewrite(&table, json, FileFormat::JsonLines), json);
    let csv = rewrite(&table, json, FileFormat::Csv);
    assert!(csv.starts_with("K,S,D,M,Y,T,Z,A,_deleted\n") && csv.ends_with("\na,,,,,,,,true\n"));
    assert_eq!(show(&table, &decode(&table, &csv)), show(&table, &decode(&table, json)));

    let stream = source("S STRING; N INTEGER");
    assert_eq!(rows("S STRING; N INTEGER", rewrite(&stream, "{}", FileFormat::Csv)), ["null|null"]);
}

#[test]
fn a_deletion_shows_what_identifies_its_row() {
    let mut table = Source { kind: SourceKind::Table, ..source("K INTEGER KEY; V INTEGER") };
    let window = KeyWindow { kind: WindowKind::Session, size_ms: None, bounds_selected: true };
    let windowed = Source { window: Some(window), ..table.clone() };
    let json =
        "{\"k\":1,\"v\":2}\n{\"k\":1,\"v\":2,\"windowstart\":3,\"windowend\":4,\"_deleted\":true}";
    assert_eq!(
        rewrite(&windowed, json, FileFormat::JsonLines),
        "{\"K\":1,\"V\":2}\n{\"K\":1,\"WINDOWSTART\":3,\"WINDOWEND\":4,\"_deleted\":true}\n"
    );
    table.columns[0].role = ColumnRole::RowId;
    assert_eq!(rewrite(&table, json, FileFormat::Csv), "V,_deleted\n2,false\n2,true\n");
}

#[test]
fn text_stays_text_in_a_spreadsheet() {
    let json = "{\"s\":\"=1+2\",\"n\":-1}\n{\"s\":\"007\",\"n\":7}\n{\"s\":\"7 dwarfs\"}";
    assert_eq!(
        rewrite(&source("S STRING; N INTEGER"), json, FileFormat::SpreadsheetCsv),
        "\u{feff}S,N\n'=1+2,-1\n'007,7\n7 dwarfs,\n"
    );
}

#[test]
fn data_files_are_known_by_their_extension() {
    let stem = |name: &str| data_file_stem(name.as_ref());
    assert_eq!(stem("in/v1.orders.CSV.gz").as_deref(), Some("v1.orders"));
    assert_eq!([stem("README.md"), stem("orders.gz"), stem("orders")], [None, None, None]);
}

const DAMAGE: [&[u8]; 18] = [
    b"\"",
    b"\"\"",
    b"\n",
    b"\r",
    b",",
    b";",
    b" ",
    b"{",
    b"}",
    b"[",
    b"]",
    b"\\",
    b"\xff",
    b"\xef\xbb\xbf",
    b"-",
    b".",
    b"9e99",
    b"99999999999999999999",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 150, ..Default::default() })]

    #[test]
    fn a_damaged_file_reads_alike_however_it_is_cut(
        text in select(vec![
            "n,s,t,m\n1,\"a\nb\",2024-03-25 1:05 PM,\"1,5\"\n2,\"\"\"\",3/25/2024,2\n3,c,,\n",
            "{\"n\":1,\"s\":\"a\\n\"}\n{\"n\":2,\"t\":\"20240325T130500+01\"}\n{\"m\":1.5,\"x\":[{}]}\n",
            "[\n {\n  \"n\": 1,\n  \"s\": \"}\\\"\"\n },\n {\"n\": 2, \"x\": {}},\n {}\n]\n",
        ]),
        edits in prop::collection::vec((any::<Index>(), 0..2_usize, select(&DAMAGE[..])), 1..5),
    ) {
        let mut bytes = text.as_bytes().to_vec();
        for (place, removed, added) in edits {
            let at = place.index(bytes.len());
            bytes.splice(at..at + removed, added.iter().copied());
        }
        let source = source("N INTEGER; S STRING; T TIMESTAMP; M DECIMAL(4, 2)");
        if open(&source, &bytes).is_ok() {
            located(&source, &bytes);
        }
    }
}

#[test]
fn a_reader_resumes_at_any_chunk_of_any_kind_of_file() {
    let source = source("A INTEGER; B STRING");
    let csv: String = (0..20).map(|row| format!("{row},\"x\n{row}\"\r\n\r\n")).collect();
    let csv = format!("A,B\r\n{csv}");
    let lines: String = (0..20).map(|row| format!("{{\"A\":{row}}}\n")).collect();
    let files = [
        gzip(csv.as_bytes()),
        format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{csv}").into_bytes(),
        csv.into_bytes(),
        format!("[\n{}]", lines.replace('\n', ",\n")).into_bytes(),
        lines.replace('\n', "\r").into_bytes(),
        lines.into_bytes(),
    ];
    for (bytes, counts_records) in files.iter().flat_map(|bytes| [(bytes, true), (bytes, false)]) {
        let whole = located(&source, bytes);
        let mut reader = open(&source, bytes).unwrap().0.with_chunk_size(40);
        let mut taken = 0;
        while let Some(chunk) = reader.next_chunk().unwrap() {
            let mut position = chunk.position();
            position.start.records = position.start.records.filter(|_| counts_records);
            let (mut resumed, decoder) = open(&source, bytes).unwrap();
            resumed.resume(&position).unwrap();
            assert_eq!(drain(&source, resumed, &decoder), whole[taken..]);
            taken += chunk.record_count();
        }
        assert_eq!(taken, 20);
    }
}
