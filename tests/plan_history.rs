//! Plans that were once committed must run for ever, so `plans/history/` freezes some of each kind.
//!
//! Nothing here records: what differs is a broken promise, and not a stale expectation.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use millrace_plans::{Operator, SqlType};
use serde_json::Value;
use similar::TextDiff;

use crate::harness::{Sandbox, files, repository};
use crate::plan_schema::Schema;

/// Two defaults, which plans leave out, and the kind of query that no plan directory holds.
const NEVER_WRITTEN: [&str; 3] = ["ColumnRole.value", "OnNull.declared", "QueryKind.SELECT"];

fn cases() -> Vec<PathBuf> {
    let folders = |path: PathBuf| {
        let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.is_dir())
    };
    folders(repository("plans/history")).flat_map(folders).collect()
}

fn frozen_files() -> Vec<Value> {
    let texts = cases().into_iter().flat_map(|case| files(&case.join("plans")).into_values());
    texts.map(|text| serde_json::from_str(&text).unwrap()).collect()
}

#[test]
fn frozen_plans_write_what_they_always_did() {
    assert!(!cases().is_empty());
    for case in cases() {
        let (sandbox, plans) = (Sandbox::new(), files(&case.join("plans")));
        plans.iter().for_each(|(name, text)| sandbox.write(&format!("plans/{name}"), text));
        sandbox.write("input.jsonl", fs::read(case.join("input.jsonl")).unwrap());
        let frozen = fs::read_to_string(case.join("output.jsonl")).unwrap().replace("\r\n", "\n");
        for workers in [1, 3] {
            let run = "run plans --records input.jsonl --output - --emit every-change --workers";
            let output = sandbox.run(&format!("{run} {workers}")).success();
            let diff = TextDiff::from_lines(&frozen, &output).unified_diff().to_string();
            assert!(output == frozen, "{} computes something else now\n{diff}", case.display());
        }
        // A query that writes nothing would cover its steps in name only.
        for plan in plans.values().map(|text| serde_json::from_str::<Value>(text).unwrap()) {
            let topic = format!("\"topic\":{}", plan["create"]["topic"]);
            let is_sink = plan["query"]["kind"] == "CREATE_AS";
            assert!(!is_sink || frozen.contains(&topic), "{} has no {topic}", case.display());
        }
    }
}

#[test]
fn history_has_every_variant_and_field_of_the_schema() {
    let schema = Schema::committed();
    let mut missing = schema.features();
    assert!(missing.contains("Op.top_n") && missing.contains("TopN.expiry"), "{missing:?}");
    for file in frozen_files() {
        schema.validate(&file).unwrap().iter().for_each(|used| _ = missing.remove(used));
    }
    assert_eq!(Vec::from_iter(missing), NEVER_WRITTEN, "see plans/history/README.md");
}

/// The schema has only strings for these. A match with no wildcard notices a new one, and then
/// `$variant` puts it on the list.
macro_rules! assert_all_used {
    ($used:expr, $kind:ident: $($variant:ident),*) => {
        let name = |kind: $kind| match kind { $($kind::$variant { .. } => stringify!($variant),)* };
        let used: BTreeSet<_> = $used.map(name).collect();
        assert_eq!(used, BTreeSet::from([$(stringify!($variant)),*]), "see plans/history/README.md");
    };
}

#[test]
fn history_has_every_type_and_operator() {
    let files = Value::Array(frozen_files());
    assert_all_used!(
        strings_at(&files, "type").into_iter().map(|text| text.parse().unwrap()),
        SqlType: Boolean, Integer, Bigint, Double, Decimal, String, Bytes, Date, Time, Timestamp,
        Array, Map, Struct
    );
    assert_all_used!(
        strings_at(&files, "function").into_iter().filter_map(Operator::from_name),
        Operator: Add, Subtract, Multiply, Divide, Remainder, Negate, Concat, Equal, NotEqual, Less,
        LessOrEqual, Greater, GreaterOrEqual, IsDistinctFrom, IsNull, Not, In, Like, Subscript,
        Array, Map
    );
}

/// The strings anywhere in `value` that are a field called `name`.
fn strings_at<'a>(value: &'a Value, name: &str) -> Vec<&'a str> {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    let children = fields.chain(value.as_array().into_iter().flatten());
    children.flat_map(|child| strings_at(child, name)).chain(value[name].as_str()).collect()
}
