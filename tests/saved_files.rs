//! Files as people save them give what clean ones give, or a message that names the cause.

use crate::harness::{Outcome, Sandbox};

const SQL: &str = "-- Sales, as they come.
CREATE STREAM sales (order_id INT, item STRING, price DECIMAL(8, 2), at TIMESTAMP);
CREATE STREAM copy AS SELECT * FROM sales WHERE item <> 'thé';
";

const CSV: &str = "order_id,item,price,at
1,café,1234.50,2024-03-25T13:05:00Z
2,=jam,2.25,2024-04-02T00:00:00Z
";

const JSON: &str = r#"{"order_id":1,"item":"café","price":1234.50,"at":"2024-03-25T13:05:00Z"}
{"order_id":2,"item":"=jam","price":2.25,"at":"2024-04-02T00:00:00Z"}
"#;

const EXPECTED: &str = r#"{"ORDER_ID":1,"ITEM":"café","PRICE":1234.50,"AT":"2024-03-25T13:05:00.000"}
{"ORDER_ID":2,"ITEM":"=jam","PRICE":2.25,"AT":"2024-04-02T00:00:00.000"}
"#;

/// `text` in each encoding and with each kind of line end.
fn as_editors_save(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    vec![
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        marked.into(),
        text.replace('\n', "\r").into(),
        format!("\n{}\n", text.replace('\n', "\n\n")).into(),
        text.trim_end().into(),
    ]
}

fn run(sql: impl AsRef<[u8]>, data: impl AsRef<[u8]>, options: &str) -> (Outcome, String) {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", sql);
    sandbox.write("data", data);
    let outcome = sandbox.run(&format!("run app.sql -i sales=data -o out --workers 1 {options}"));
    (outcome, sandbox.files("out").into_values().collect())
}

#[track_caller]
fn assert_is_read(sql: impl AsRef<[u8]>, data: impl AsRef<[u8]>) {
    let (outcome, written) = run(&sql, &data, "");
    let shown = [sql.as_ref(), data.as_ref()].map(String::from_utf8_lossy).concat();
    assert_eq!(written, EXPECTED, "{shown}\n{}", outcome.stderr);
    assert!(!outcome.stderr.contains("warning"), "{shown}\n{}", outcome.stderr);
}

#[track_caller]
fn assert_says(sql: impl AsRef<[u8]>, data: impl AsRef<[u8]>, cause: &str) {
    let said = run(sql, data, "").0.stderr;
    assert!(said.contains(cause), "no {cause:?} in {said}");
}

#[test]
fn data_in_any_encoding() {
    [CSV, JSON].into_iter().flat_map(as_editors_save).for_each(|data| assert_is_read(SQL, data));
}

#[test]
fn json_as_an_array_or_indented() {
    let array = format!("[{}]", JSON.trim().replace('\n', ","));
    let indent =
        |json: &str| json.replace("{\"", "{\n  \"").replace(",\"", ",\n  \"").replace('}', "\n}");
    [indent(JSON), indent(&array), array].iter().for_each(|data| assert_is_read(SQL, data));
}

#[test]
fn csv_from_a_spreadsheet() {
    for data in [
        CSV.replace(',', "\t"),
        format!("sep=,\nSales,,,\nExported 2024-05-01,,,\n,,,\n{CSV}"),
        "At ; Price ; Order ID ; ITEM\n25.03.2024 13:05;1.234,50;1;café\n2.4.2024;2,25;2;=jam\n".into(),
        "orderId,item,price,at\n1,café,\"1,234.50\",3/25/2024 1:05 PM\n2,=jam,2.25,4/2/2024\n".into(),
        "order_id,item,price,at\n1,café,1234.5,25 Mar 2024 14:05 +01:00\n2,=jam,2.25,1712016000000\n".into(),
    ] {
        assert_is_read(SQL, data);
    }
}

#[test]
fn what_can_be_read_in_two_ways_is_named() {
    let dates = SQL.replace("TIMESTAMP", "DATE");
    for (sql, row, cause) in [
        (SQL, "1;a;1;01/02/2024", "the day or the month may come first"),
        (SQL, "1;a;1,234;", "its comma may group thousands"),
        (SQL, "1;a;1;45376", "spreadsheet's serial date"),
        (SQL, "1;a;1;45376,545", "spreadsheet's serial date"),
        (SQL, "1;a;1;1711371900", "seconds and not milliseconds"),
        (&dates, "1;a;1;45376", "spreadsheet's serial date"),
        (&dates, "1;a;1;19807", "FROM_DAYS"),
    ] {
        assert_says(sql, format!("order_id;item;price;at\n{row}\n"), cause);
    }
    let (_, written) = run(SQL, "order_id,item,price,at\n1,a,1,1000\n2,a,1,45376\n", "");
    assert!(written.contains("1970-01-01T00:00:45.376"), "{written}");
}

#[test]
fn data_that_does_not_fit_is_not_passed_in_silence() {
    assert_says(SQL, CSV.replace("price", "cost"), "no record of data has column `PRICE`");
    assert_says(SQL, JSON.replace("price", "cost"), "no record of data has column `PRICE`");
    assert_says(SQL, CSV.replace("2024", "x"), "every record of data was rejected");
    assert_says(SQL, CSV.repeat(2), "line 4: undecodable: the header is repeated");
    assert_says(SQL, b"order_id,item\n1,caf\xe9\n", "save the file as UTF-8");
}

#[test]
fn a_spreadsheet_runs_no_text_as_a_formula() {
    let (_, written) = run(SQL, CSV, "--output-format spreadsheet-csv");
    assert!(written.starts_with('\u{feff}') && written.contains("\n2,'=jam,2.25,"), "{written}");
}

#[test]
fn sql_in_any_encoding_and_without_its_last_semicolon() {
    as_editors_save(SQL).iter().for_each(|sql| assert_is_read(sql, CSV));
    assert_is_read(SQL.trim_end().trim_end_matches(';'), CSV);
    assert_is_read(SQL.replace(' ', "\u{a0}"), CSV);
}

#[test]
fn what_a_word_processor_does_to_sql_is_explained() {
    assert_says(SQL.replace("'thé'", "‘thé’"), CSV, "this is a curly quote");
    assert_says(SQL.replace("'thé'", "“thé”"), CSV, "this is a curly quote");
    assert_says(SQL.replace("--", "—"), CSV, "this is a typographic dash");
    assert_says(b"\n-- caf\xe9", CSV, "line 2 is neither UTF-8 nor UTF-16");
}

#[test]
fn plans_and_topics_in_any_encoding() {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", SQL);
    sandbox.write("sales.csv", CSV);
    sandbox.run("compile app.sql --out plans").success();
    let mut files = sandbox.files("plans");
    files.insert("../topics.json".to_owned(), "[\n{\"name\": \"SALES\"}\n]\n".to_owned());
    for form in 0..as_editors_save("").len() {
        for (name, text) in &files {
            sandbox.write(&format!("plans/{name}"), &as_editors_save(text)[form]);
        }
        sandbox.run("run plans --topics topics.json -i sales.csv -o out").success();
        assert_eq!(sandbox.read("out/copy.jsonl"), EXPECTED);
    }
}
