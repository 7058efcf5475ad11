//! Generates docs/functions.md from the declarations, and runs the examples of the aggregates.
//!
//! The examples of the other functions need no runtime, and are among the compiler's tests.

use std::collections::BTreeMap;

use millrace_functions::aggregate::{AGGREGATES, AggregateExample, AggregateFunction};
use millrace_functions::{Function, functions};

use crate::harness::{Sandbox, assert_recorded, repository};

const INTRODUCTION: &str = "\
# Functions

<!-- Generated from the declarations in functions/src. To update: RECORD=1 cargo test functions -->

- Names ignore case. Numbers widen to fit a signature, and a STRING is read as a DATE, TIME or
  TIMESTAMP where one is wanted. `T`, `U`, `K` and `V` stand for any type.
- A NULL argument gives NULL, unless the description says otherwise.
- A call that fails, such as one given a malformed date, URL or JSON text, gives NULL and is counted
  as a failed expression. So does one whose result would be over [a limit](limits.md).
- Date patterns, time zones and regular expressions are Java's; see [Patterns](patterns.md).
- Aggregates take `DISTINCT` and `FILTER (WHERE …)`. Their counts and flags must be literals.
- Every example runs as a test.

";

const AGGREGATE_FAMILY: &str = "Aggregates";

#[test]
fn the_reference_is_up_to_date() {
    let mut families: BTreeMap<&str, Vec<Entry>> = BTreeMap::new();
    for function in functions().filter(|function| !function.is_alias()) {
        families.entry(function.family).or_default().push(Entry::scalar(function));
    }
    families.insert(AGGREGATE_FAMILY, AGGREGATES.iter().map(Entry::aggregate).collect());

    let mut page = format!("{INTRODUCTION}| Family | Functions |\n|---|---|\n");
    for (family, entries) in &families {
        let link = |entry: &Entry| format!("[{}](#{})", entry.name, entry.name.to_lowercase());
        let links: Vec<_> = entries.iter().map(link).collect();
        page += &format!("| {family} | {} |\n", links.join(", "));
    }
    for (family, entries) in &families {
        page += &format!("\n## {family}\n");
        page.extend(entries.iter().map(Entry::markdown));
    }
    assert_recorded(&repository("docs/functions.md"), &page);
}

#[test]
fn the_examples_of_aggregates_hold() {
    let examples: Vec<_> = (AGGREGATES.iter())
        .flat_map(|function| function.examples.iter().map(move |example| (function, example)))
        .collect();
    let mut sql = "CREATE STREAM seed (n INT); INSERT INTO seed VALUES (1);\n".to_owned();
    for (index, (function, example)) in examples.iter().enumerate() {
        let columns =
            spell_columns(example, |name, values| format!("EXPLODE(ARRAY[{values}]) AS {name}"));
        let (kind, over, group_by) = match function.needs_over {
            true => ("STREAM", "OVER (PARTITION BY k ORDER BY ROWTIME)", ""),
            false => ("TABLE", "", "GROUP BY k"),
        };
        let AggregateExample { call, result, .. } = example;
        sql += &format!(
            "CREATE STREAM rows_{index} AS SELECT n AS k, {} FROM seed;
             CREATE {kind} result_{index} AS SELECT k, {call} {over} AS actual,
                 CAST({result} AS STRING) AS expected FROM rows_{index} {group_by};
             CREATE {kind} check_{index} AS SELECT k, CAST(actual AS STRING) AS actual, expected
                 FROM result_{index};\n",
            columns.join(", ")
        );
    }
    let sandbox = Sandbox::new();
    sandbox.write("examples.sql", sql);
    sandbox.run("run examples.sql --emit final --output out").success();
    for (index, (_, example)) in examples.iter().enumerate() {
        let rows = sandbox.read(&format!("out/check_{index}.jsonl"));
        let last: serde_json::Value = serde_json::from_str(rows.lines().last().unwrap()).unwrap();
        assert_eq!(last.get("ACTUAL").unwrap(), &last["EXPECTED"], "{}", example.call);
    }
}

fn spell_columns(example: &AggregateExample, spell: fn(&str, &str) -> String) -> Vec<String> {
    ["x", "y"].iter().zip(example.columns).map(|(name, values)| spell(name, values)).collect()
}

/// What the reference says of one function.
struct Entry {
    name: &'static str,
    signatures: Vec<String>,
    doc: String,
    aliases: Vec<&'static str>,
    examples: Vec<String>,
}

impl Entry {
    fn scalar(function: &'static Function) -> Self {
        let overloads = function.overloads.iter();
        let mut aliases: Vec<_> = overloads.clone().flat_map(|o| o.aliases.clone()).collect();
        aliases.sort_unstable();
        aliases.dedup();
        Self {
            name: &function.name,
            signatures: function.signatures().collect(),
            doc: overloads.clone().map(|overload| overload.doc.as_str()).collect(),
            aliases,
            examples: (overloads.flat_map(|overload| &overload.examples))
                .map(|example| format!("{}  -- {}", example.sql, example.result))
                .collect(),
        }
    }

    fn aggregate(function: &'static AggregateFunction) -> Self {
        let example = |example: &AggregateExample| {
            let columns = spell_columns(example, |name, values| format!("{name} is {values}"));
            format!("{}  -- {}, where {}", example.call, example.result, columns.join(" and "))
        };
        let restriction = if function.can_retract { "" } else { " Only for streams." };
        Self {
            name: function.name,
            signatures: function.signatures.iter().map(ToString::to_string).collect(),
            doc: format!("{}{restriction}", function.doc),
            aliases: function.aliases.to_vec(),
            examples: function.examples.iter().map(example).collect(),
        }
    }

    fn markdown(&self) -> String {
        let Self { name, signatures, doc, aliases, examples } = self;
        assert!(
            !doc.is_empty() && !examples.is_empty(),
            "{name} needs a description and an example"
        );
        let mut doc = doc.trim_end().to_owned();
        if !aliases.is_empty() {
            doc += &format!("\nAlso called `{}`.", aliases.join("` and `"));
        }
        let (signatures, examples) = (signatures.join("\n"), examples.join("\n"));
        format!("\n### {name}\n\n```text\n{signatures}\n```\n\n{doc}\n\n```sql\n{examples}\n```\n")
    }
}
