//! The JSON Schema of the files of a plan directory.
//!
//! It is generated from the types and committed, so a change to the format shows in a review. Only
//! the test that generates it needs the feature `schema`.

/// One schema that every file of a plan directory satisfies.
pub const JSON_SCHEMA: &str = include_str!("../../plan.schema.json");

#[cfg(all(test, feature = "schema"))]
#[test]
fn the_committed_schema_is_that_of_the_types() {
    use schemars::generate::SchemaSettings;
    use schemars::transform::RecursiveTransform;
    use schemars::{JsonSchema, Schema};

    use super::{Manifest, RowsFile};
    use crate::{FORMAT_VERSION, Plan};

    /// A file of a millrace plan directory: the manifest, a plan, or the rows of a source.
    #[derive(JsonSchema)]
    #[serde(untagged)]
    #[schemars(title = format!("millrace plan format {FORMAT_VERSION}"))]
    #[expect(dead_code, reason = "only its schema is used")]
    enum File {
        Manifest(Manifest),
        Plan(Box<Plan>),
        Rows(RowsFile),
    }

    /// Makes prose of a doc comment: one line a paragraph, and no links.
    fn tidy(schema: &mut Schema) {
        let Some(serde_json::Value::String(text)) = schema.get_mut("description") else { return };
        while let Some((before, (_, after))) =
            text.split_once("](").and_then(|(before, rest)| Some((before, rest.split_once(')')?)))
        {
            let (lead, label) = before.rsplit_once('[').unwrap_or(("", before));
            *text = [lead, label, after].concat();
        }
        let plain = text.replace("[`", "`").replace("`]", "`").replace("crate::", "");
        *text =
            Vec::from_iter(plain.split("\n\n").map(|part| part.replace('\n', " "))).join("\n\n");
    }

    let settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(tidy));
    let schema = settings.into_generator().into_root_schema_for::<File>();
    let generated = format!("{:#}\n", serde_json::to_value(schema).unwrap());
    if std::env::var_os("RECORD").is_some_and(|value| value == "1") {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/plan.schema.json");
        return std::fs::write(path, generated).unwrap();
    }
    let is_fresh = generated == JSON_SCHEMA.replace("\r\n", "\n");
    assert!(is_fresh, "plan.schema.json is stale: run this test with RECORD=1, and read the diff");
}
