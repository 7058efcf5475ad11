//! `millrace infer`: what it prints compiles, and reads its sample with no record rejected.

use std::fs::File;
use std::io::Write;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::harness::{Outcome, Sandbox, repository};

/// The statement for a sample, once it is shown to read it.
#[track_caller]
fn infer(file: &str, contents: impl AsRef<[u8]>) -> String {
    let sandbox = Sandbox::new();
    sandbox.write(file, &contents);
    let shown = String::from_utf8_lossy(contents.as_ref());
    let inferred = sandbox.run(&format!("infer {file} --name s"));
    assert_eq!(inferred.status, 0, "{shown}\n{}", inferred.stderr);
    let sql = inferred.stdout;
    sandbox.write("app.sql", format!("{sql}CREATE STREAM copy AS SELECT * FROM s;"));
    let run =
        sandbox.run(&format!("run app.sql -i s={file} --discard --on-error fail --workers 1"));
    let count = sql.split(' ').nth(3).unwrap();
    let is_clean =
        run.stderr.starts_with(&format!("note: rows: {count} in, {count} out, 0 rejected"));
    assert!(is_clean, "{shown}\n{sql}\n{}", run.stderr);
    sql
}

/// The type of the column `v`, which has these values in a CSV file.
#[track_caller]
fn csv_type(values: &[&str]) -> String {
    let rows: String = values.iter().map(|value| format!("1;{value}\n")).collect();
    let sql = infer("s.csv", format!("k;v\n{rows}"));
    sql.lines().find_map(|line| line.strip_prefix("  v ")).unwrap().to_owned()
}

#[test]
fn json_becomes_structs_arrays_and_maps() {
    let sample = r#"{"id":1,"at":"2024-03-25T13:05:00Z","zip":"01234","price":12.50,"tags":[],"end":true,"code":7}
{"id":3000000000,"price":3,"tags":["a"],"byDay":{"2024-01-01":1.5},"code":"soon","first name":null}
{"customer":{"name":"Ann","born":"1990-01-31","orders":[{"sku":"x","quantity":2},{"gift":true}]}}
"#;
    let expected = r#"-- Inferred from 3 records of s.jsonl.
CREATE STREAM s (
  id BIGINT,
  at TIMESTAMP,
  zip STRING,
  price DECIMAL(18, 2),
  tags ARRAY<STRING>,
  `end` BOOLEAN,
  -- code is a STRING: it mixes 1 number ("7", line 1) and 1 text ("soon", line 2)
  code STRING,
  byDay MAP<STRING, DOUBLE>,
  -- first name is a STRING: no record has a value for it
  `first name` STRING,
  customer STRUCT<
    name STRING,
    born DATE,
    orders ARRAY<STRUCT<sku STRING, quantity BIGINT, gift BOOLEAN>>
  >
);
"#;
    assert_eq!(infer("s.jsonl", sample), expected);
}

#[test]
fn csv_types_widen_to_hold_every_value() {
    for (values, ty) in [
        (&["1", "-2", "", "NULL"][..], "BIGINT"),
        (&["1", "9223372036854775808"], "DECIMAL(38, 0)"),
        (&["1", "2.50", "1,234.99"], "DECIMAL(18, 2)"),
        (&["1.234", "2,50"], "DECIMAL(18, 2)"),
        (&["1", "2.5", "0.125"], "DOUBLE"),
        (&["1.50", "2e3", "NaN"], "DOUBLE"),
        (&["0.1", "0.12345678901234567890"], "DECIMAL(38, 20)"),
        (&["1,234"], "STRING"),
        (&["12", "007"], "STRING"),
        (&["+4712345678"], "STRING"),
        (&["yes", "FALSE"], "BOOLEAN"),
        (&["01/02/2024", "25/03/2024"], "DATE"),
        (&["01/02/2024"], "STRING"),
        (&["2024-03-25", "2024-03-25 1:05 PM"], "TIMESTAMP"),
        (&["13:05", "1:05:09 AM"], "TIME"),
        (&["10.0.0.1"], "STRING"),
        (&["[1, 2]", "NULL"], "ARRAY<BIGINT>"),
    ] {
        assert_eq!(csv_type(values), ty, "{values:?}");
    }
}

#[test]
fn every_form_of_file_gives_the_same_columns() {
    let csv = "Order ID,price\n1,2.50\n2,3.75\n";
    let json = r#"[{"Order_ID": 1, "price": 2.50}, {"Order_ID": 2, "price": 3.75}]"#;
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(csv.as_bytes()).unwrap();
    let forms: [Vec<u8>; _] = [
        csv.into(),
        json.into(),
        gzip.finish().unwrap(),
        format!("\u{feff}{csv}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("Sales, by order\r\n\r\n{}", csv.replace(',', ";").replace('.', ",")).into(),
        format!("Sales\t\n{}", csv.replace(',', "\t")).into(),
    ];
    for form in forms {
        let columns = "CREATE STREAM s (\n  Order_ID BIGINT,\n  price DECIMAL(18, 2)\n);\n";
        assert_eq!(infer("s", form), format!("-- Inferred from 2 records of s.\n{columns}"));
    }
}

#[test]
fn standard_input_is_read_up_to_a_limit() {
    let sandbox = Sandbox::new();
    sandbox.write("rows", "{\"n\":1}\n{\"n\":\n{\"n\":\"x\"}\n");
    let mut command = sandbox.command("infer - --limit 2");
    let outcome = Outcome::of(command.stdin(File::open(sandbox.path("rows")).unwrap()));
    assert!(outcome.stderr.contains("1 record cannot be read; on line 2"), "{outcome:?}");
    assert!(outcome.success().ends_with("CREATE STREAM input (\n  n BIGINT\n);\n"));
}

#[test]
fn a_sample_that_shows_nothing_is_refused() {
    for (contents, cause) in
        [("", "no record with a field"), ("1,2\n3,4\n", "no header"), ("{oops\n", "on line 1")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("s", contents);
        let error = sandbox.run("infer s").failure(1);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_examples_data_is_read() {
    for file in ["clickstream/data/requests.jsonl", "cold-chain/data/readings.csv"] {
        infer("s", std::fs::read(repository("examples").join(file)).unwrap());
    }
}

const NAMES: [&str; 20] = [
    "id",
    "ID",
    "Id",
    "order id",
    "order_id",
    "orderId",
    "select",
    "array",
    "key",
    "ROWTIME",
    "windowstart",
    "_deleted",
    "größe",
    "a`b",
    "${x}",
    "a.b",
    "-",
    "x\ny",
    "it's",
    "2nd",
];

/// Values that may share a column, and values that would like to.
const CELLS: [&[&str]; 9] = [
    &["1", "-20", "3000000000", "0", "12.", "99999999999999999999"],
    &["1.50", "-0.25", "7", "1.234", ".5", "1e3", "NaN", "0.12345678901234567890123"],
    &["1,5", "1.234", "1.234,56", "1,234", "1,234.56", "1 234", "12", "1.234.567"],
    &["true", "No", "YES"],
    &["2024-03-25", "01/02/2024", "25/03/2024", "3/25/2024", "25.03.2024", "5 Mar 2024"],
    &["2024-03-25T13:05:00Z", "2024-03-25", "01/02/2024 1:05 PM", "13/02/2024 00:00"],
    &["13:05", "1:05:09.5 PM"],
    &["007", "+1", "a \"b\"", "x\ny", " 1 ", "2024-02-30", "1/2/24", "45376", "é", "{", "1d"],
    &["[1, 2.5]", "[]", "[\"2024-03-25\", null]", "{\"a\": {\"1\": true}}", "{}"],
];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn cell(random: &mut Rng, family: usize) -> &'static str {
    match random.u8(..16) {
        0 => pick(random, &["", "NULL", "\\N"]),
        1 => {
            let other = pick(random, &CELLS);
            pick(random, other)
        }
        _ => pick(random, CELLS[family]),
    }
}

fn random_csv(random: &mut Rng) -> String {
    let delimiter = pick(random, &[",", ";", "\t", "|"]);
    let mut names = NAMES.to_vec();
    random.shuffle(&mut names);
    names.truncate(random.usize(2..9));
    let families: Vec<_> = names.iter().map(|_| random.usize(..CELLS.len())).collect();
    let line = |fields: Vec<&str>| {
        let quote = |field: &str| match field.contains(['"', '\n', '{', '['])
            || field.contains(delimiter)
        {
            true => format!("\"{}\"", field.replace('"', "\"\"")),
            false => field.to_owned(),
        };
        fields.into_iter().map(quote).collect::<Vec<_>>().join(delimiter) + "\n"
    };
    let rows = (0..random.usize(1..5))
        .map(|_| line(families.iter().map(|family| cell(random, *family)).collect()));
    line(names) + &rows.collect::<String>()
}

/// The seed `shape` decides what is at each place, so that records mostly agree.
fn random_json(random: &mut Rng, shape: u64, depth: u8) -> Value {
    let mut shape =
        Rng::with_seed(if depth > 0 && random.u8(..12) == 0 { random.u64(..) } else { shape });
    match if depth == 0 { 0 } else { shape.u8(depth / 3 * 2..6) } {
        0 => {
            let mut object = Map::from_iter((depth == 0).then(|| ("n".to_owned(), json!(1))));
            let names =
                if shape.u8(..4) == 0 && depth > 0 { &["1", "2", "3", ""] } else { &NAMES[..] };
            for _ in 0..shape.usize(..8) {
                let (name, inner) = (pick(&mut shape, names), shape.u64(..));
                if random.u8(..5) > 0 {
                    object.insert(name.to_owned(), random_json(random, inner, depth + 1));
                }
            }
            object.into()
        }
        1 => {
            let inner = shape.u64(..);
            (0..random.usize(..3)).map(|_| random_json(random, inner, depth + 1)).collect()
        }
        2 | 3 => {
            let text = cell(random, shape.usize(..CELLS.len()));
            text.parse().unwrap_or(text.into())
        }
        _ => cell(random, shape.usize(..CELLS.len())).into(),
    }
}

/// `INFER_SAMPLES=2000` makes the search longer.
#[test]
fn any_sample_is_read_by_its_statement() {
    let samples = std::env::var("INFER_SAMPLES").map_or(40, |count| count.parse().unwrap());
    for seed in 0..samples {
        let random = &mut Rng::with_seed(seed);
        infer("s.csv", random_csv(random));
        let records = (0..random.usize(1..6)).map(|_| random_json(random, seed, 0));
        let records: Vec<_> = records.collect();
        match seed % 2 {
            0 => infer("s", records.iter().map(|record| format!("{record}\n")).collect::<String>()),
            _ => infer("s", format!("{:#}", Value::Array(records))),
        };
    }
}
