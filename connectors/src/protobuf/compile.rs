//! Compiles a schema's text with its references and the files that a Schema Registry has built in.

use std::collections::HashMap;

use millrace_plans::RegisteredSchema;
use prost_reflect::FileDescriptor;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

const ROOT: &str = "schema";
const META: &str = "confluent/meta.proto";

/// The names and numbers are fixed by Confluent and Google; only what we read is declared.
const BUILT_IN: [(&str, &str); 4] = [
    (
        META,
        r#"syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    (
        "confluent/type/decimal.proto",
        r#"syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"#,
    ),
    (
        "google/type/date.proto",
        r#"syntax = "proto3"; package google.type;
        message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"#,
    ),
    (
        "google/type/timeofday.proto",
        r#"syntax = "proto3"; package google.type;
        message TimeOfDay {
          int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4;
        }"#,
    ),
];

/// The parser recurses on braces, so their depth is checked first.
const MAX_BRACE_DEPTH: usize = 100;

pub(super) fn compile(schema: &RegisteredSchema) -> Result<FileDescriptor, String> {
    let references = schema.references.iter().map(|it| (it.name.as_str(), it.text.as_str()));
    let sources = BUILT_IN.into_iter().chain(references).chain([(ROOT, schema.text.as_str())]);
    let sources = Sources(sources.map(|(name, text)| (name.into(), text.into())).collect());
    if sources.0.values().any(|text| brace_depth(text) > MAX_BRACE_DEPTH) {
        return Err(format!("it is nested more than {MAX_BRACE_DEPTH} deep"));
    }
    let mut compiler = Compiler::with_file_resolver(sources);
    // The debug form is the one that has the line and column.
    compiler.open_file(ROOT).map_err(|error| format!("{error:?}"))?;
    Ok(compiler.descriptor_pool().get_file_by_name(ROOT).expect("the file was just compiled"))
}

fn brace_depth(text: &str) -> usize {
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

struct Sources(HashMap<String, String>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let Some(text) = self.0.get(name) else { return GoogleFileResolver::new().open_file(name) };
        // Confluent's tools write its options without importing them.
        if text.contains("(confluent.") && !text.contains(META) {
            return File::from_source(name, &format!("{text}\nimport \"{META}\";"));
        }
        File::from_source(name, text)
    }
}
