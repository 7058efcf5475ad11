//! The schema registry's part in a CREATE: inferred columns, and schemas chosen by id.

use millrace_plans::{
    Column, ColumnRole, Format, FormatName, RegisteredSchema, Source, SourceColumn, SqlType,
};

use super::formats::{has_schema, may_unwrap};
use super::properties::{Properties, Property};
use super::{Execution, columns_in};
use crate::{Diagnostic, RecordPart, Span, TopicSchema};

impl Execution<'_> {
    pub(super) fn schema_with_id(
        &self,
        id: &Property,
        format: FormatName,
    ) -> Result<RegisteredSchema, Diagnostic> {
        let found = id.text.parse().ok().and_then(|id| self.environment.schema_by_id(id));
        let found = found.ok_or_else(|| {
            id.error(format!("is {}, and no schema is registered with that id", id.text))
                .with_help("schemas come from `--schema-registry`, or from the `--topics` file")
        })?;
        in_language_of(format, found).map_err(|cause| id.error(format!("does not fit: {cause}")))
    }

    /// Adds the columns of each part of the record that declares none and has a schema, and pins
    /// that schema.
    pub(super) fn infer_columns(
        &self,
        source: &mut Source,
        properties: &Properties,
        span: Span,
    ) -> Result<(), Diagnostic> {
        for part in [RecordPart::Key, RecordPart::Value] {
            let is_declared = !columns_in(part, &source.columns).is_empty();
            if let Some(id) = properties.of(part, "SCHEMA_ID").filter(|_| is_declared) {
                return Err(id
                    .error(format!("cannot be given with {} columns", part.as_str()))
                    .with_help("the schema supplies the columns"));
            }
            if is_declared || !has_schema(format_of(source, part).name) {
                continue;
            }
            let columns = self.registered_columns(source, part, properties).map_err(|cause| {
                let (part, topic) = (part.as_str(), &source.topic);
                let message =
                    format!("cannot infer the {part} columns of topic '{topic}': {cause}");
                Diagnostic::error("unknown-schema", span, message)
                    .with_help("declare the columns, or give the schema in the registry or the `--topics` file")
            })?;
            let (role, at) = match part {
                RecordPart::Key => (ColumnRole::Key, 0),
                RecordPart::Value => (ColumnRole::Value, source.columns.len()),
            };
            let with_role = |Column { name, ty }| SourceColumn { name, ty, role: role.clone() };
            source.columns.splice(at..at, columns.into_iter().map(with_role));
        }
        Ok(())
    }

    fn registered_columns(
        &self,
        source: &mut Source,
        part: RecordPart,
        properties: &Properties,
    ) -> Result<Vec<Column>, String> {
        let format = match part {
            RecordPart::Key => &mut source.key_format,
            RecordPart::Value => &mut source.value_format,
        };
        let keeps_case = format.schema.is_some();
        if format.schema.is_none() {
            let Some(latest) = self.environment.latest_schema(&source.topic, part) else {
                return self.unregistered_columns(source, part);
            };
            format.schema = Some(in_language_of(format.name, latest)?);
        }
        let (is_bare, bare_name) = match part {
            RecordPart::Key => (true, "ROWKEY"),
            RecordPart::Value => {
                let default = self.session.settings.flag("ksql.persistence.wrap.single.values");
                (properties.value("WRAP_SINGLE_VALUE").or(default) == Some(false), "ROWVAL")
            }
        };
        format.unwrapped = is_bare && may_unwrap(format.name);
        let mut columns = self.environment.infer_columns(format, part)?;
        if let ([only], true) = (columns.as_mut_slice(), format.unwrapped) {
            only.name = bare_name.to_owned();
        }
        if !keeps_case {
            fold_names(&mut columns)?;
        }
        Ok(columns)
    }

    /// An earlier statement on the same topic would have registered its own columns.
    fn unregistered_columns(
        &self,
        source: &Source,
        part: RecordPart,
    ) -> Result<Vec<Column>, String> {
        let format = format_of(source, part).name;
        let earlier =
            (self.session.plans().filter_map(|plan| plan.create.as_ref())).find(|earlier| {
                earlier.topic == source.topic && format_of(earlier, part).name == format
            });
        match (earlier, part) {
            (Some(earlier), _) => {
                let columns = columns_in(part, &earlier.columns);
                let bare_key = |ty| Ok(vec![Column::new("ROWKEY", ty)]);
                match columns.as_slice() {
                    _ if part == RecordPart::Value || !may_unwrap(format) => Ok(columns),
                    [] => Ok(columns),
                    [only] => bare_key(only.ty.clone()),
                    _ => bare_key(SqlType::Struct(columns)),
                }
            }
            // With no registry to ask, a stream that declares no key has none.
            (None, RecordPart::Key) if !self.environment.knows_all_topics() => Ok(Vec::new()),
            (None, _) => Err("no schema is registered".to_owned()),
        }
    }
}

pub(super) fn format_of(source: &Source, part: RecordPart) -> &Format {
    match part {
        RecordPart::Key => &source.key_format,
        RecordPart::Value => &source.value_format,
    }
}

fn in_language_of(format: FormatName, found: TopicSchema) -> Result<RegisteredSchema, String> {
    let language =
        |name| if name == FormatName::ProtobufNosr { FormatName::Protobuf } else { name };
    if language(found.format) == language(format) {
        return Ok(found.schema);
    }
    Err(format!("the schema is for {}, not {}", found.format.as_str(), format.as_str()))
}

/// Puts names in upper case at every depth, so that they can be used without quotes.
fn fold_names(columns: &mut [Column]) -> Result<(), String> {
    let mut seen = std::collections::HashSet::new();
    for Column { name, ty } in columns {
        *name = name.to_uppercase();
        if !seen.insert(name.clone()) {
            return Err(format!("two fields are both `{name}` in upper case"));
        }
        fold_field_names(ty)?;
    }
    Ok(())
}

fn fold_field_names(ty: &mut SqlType) -> Result<(), String> {
    match ty {
        SqlType::Array(element) => fold_field_names(element),
        SqlType::Map(key, value) => fold_field_names(key).and_then(|()| fold_field_names(value)),
        SqlType::Struct(fields) => fold_names(fields),
        _ => Ok(()),
    }
}
