//! Committed plans satisfy the JSON Schema that `millrace plan-schema` prints.
//!
//! The validator is our own because it also says which parts of the schema a file uses. It knows
//! the keywords that the schema has, and panics at any other.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::harness::{Sandbox, files, repository};

pub(crate) struct Schema(Value);

/// Names such as `Op.filter` for a variant, and `Scan.source` for a field.
type Features = BTreeSet<String>;

impl Schema {
    pub(crate) fn committed() -> Self {
        Self(serde_json::from_str(&Sandbox::new().run("plan-schema").success()).unwrap())
    }

    /// Every variant and field.
    pub(crate) fn features(&self) -> Features {
        fn collect(schema: &Value, name: &str, found: &mut Features) {
            let constants = items(&schema["enum"]).iter().chain(schema.get("const"));
            found.extend(constants.map(|word| format!("{name}.{}", word.as_str().unwrap())));
            items(&schema["oneOf"]).iter().for_each(|variant| collect(variant, name, found));
            for (field, schema) in schema["properties"].as_object().into_iter().flatten() {
                found.insert(format!("{name}.{field}"));
                collect(schema, &format!("{name}.{field}"), found);
            }
        }
        let mut found = Features::new();
        let types = self.0["$defs"].as_object().unwrap();
        types.iter().for_each(|(name, schema)| collect(schema, name, &mut found));
        found
    }

    /// The features that `file` uses, if it is valid.
    pub(crate) fn validate(&self, file: &Value) -> Option<Features> {
        self.check(&self.0, "", file)
    }

    fn check(&self, schema: &Value, name: &str, value: &Value) -> Option<Features> {
        let mut used = Features::new();
        let length = value.as_str().map(|text| text.chars().count() as f64);
        for (keyword, rule) in schema.as_object().unwrap() {
            let choices = if rule.is_array() { items(rule) } else { std::slice::from_ref(rule) };
            let holds = match keyword.as_str() {
                "$schema" | "$defs" | "title" | "description" | "format" | "default" => true,
                "$ref" => {
                    let name = rule.as_str().unwrap().strip_prefix("#/$defs/").unwrap();
                    used.extend(self.check(&self.0["$defs"][name], name, value)?);
                    true
                }
                "oneOf" | "anyOf" => {
                    let fits = choices.iter().filter_map(|choice| self.check(choice, name, value));
                    fits.map(|features| used.extend(features)).count() == 1
                }
                "enum" | "const" => {
                    used.insert(format!("{name}.{}", value.as_str()?));
                    choices.contains(value)
                }
                "type" => choices.contains(&json!(type_of(value))),
                "minimum" => value.as_f64().is_none_or(|number| Some(number) >= rule.as_f64()),
                "maximum" => value.as_f64().is_none_or(|number| Some(number) <= rule.as_f64()),
                "minLength" => length.is_none() || length >= rule.as_f64(),
                "maxLength" => length.is_none() || length <= rule.as_f64(),
                "required" => {
                    choices.iter().all(|field| value.get(field.as_str().unwrap()).is_some())
                }
                "items" => {
                    for item in items(value) {
                        used.extend(self.check(rule, name, item)?);
                    }
                    true
                }
                "properties" | "additionalProperties" => {
                    for (field, value) in value.as_object().into_iter().flatten() {
                        let (name, known) =
                            (format!("{name}.{field}"), schema["properties"].get(field));
                        let rule = match (keyword == "properties", known) {
                            (true, Some(known)) => known,
                            (false, None) => rule.is_object().then_some(rule)?,
                            _ => continue,
                        };
                        used.extend(self.check(rule, &name, value)?);
                        used.insert(name);
                    }
                    true
                }
                _ => panic!("teach this validator the keyword {keyword}"),
            };
            holds.then_some(())?;
        }
        Some(used)
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[test]
fn the_plans_of_the_examples_are_valid() {
    let (schema, mut count) = (Schema::committed(), 0);
    for example in fs::read_dir(repository("examples")).unwrap() {
        for (name, text) in files(&example.unwrap().path().join("plans")) {
            assert!(schema.validate(&serde_json::from_str(&text).unwrap()).is_some(), "{name}");
            count += 1;
        }
    }
    assert!(count > 0);
}

#[test]
fn a_damaged_plan_is_not_valid() {
    let schema = Schema::committed();
    let sound = fs::read_to_string(repository("examples/shop/plans/revenue.table.json")).unwrap();
    for (old, new) in [
        ("\"tumbling\"", "\"sliding\""),
        ("3600000", "\"1 hour\""),
        ("\"grace_ms\"", "\"grace\""),
        ("\"kind\": \"TABLE\",", ""),
        ("\"statement\"", "\"comment\": 1, \"statement\""),
    ] {
        let damaged = serde_json::from_str(&sound.replace(old, new)).unwrap();
        assert_eq!(schema.validate(&damaged), None, "{old} as {new}");
    }
}
