//! Settles how keys and values are encoded, and writes every default out.

use millrace_plans::{Column, Format, FormatName, ProtobufNulls, Source};

use super::properties::{Properties, Property};
use super::{Execution, columns_in};
use crate::{Diagnostic, RecordPart, Span};

impl Execution<'_> {
    /// The format that the session's properties give to a part that names none.
    pub(super) fn default_format(&self, part: RecordPart) -> Option<FormatName> {
        self.session.settings.format(&format!("ksql.persistence.default.format.{}", part.as_str()))
    }

    /// The format `name` with the options that `properties` give it for `part`, but for wrapping.
    pub(super) fn format_with_options(
        &self,
        name: FormatName,
        part: RecordPart,
        properties: &Properties,
    ) -> Result<Format, Diagnostic> {
        let avro_name = properties.get("VALUE_AVRO_SCHEMA_FULL_NAME");
        let avro_name = avro_name.filter(|_| part == RecordPart::Value);
        let full_name = Properties::either(avro_name, properties.of(part, "SCHEMA_FULL_NAME"))?;
        let delimiter = properties.of(part, "DELIMITER");
        let nulls = properties.of(part, "PROTOBUF_NULLABLE_REPRESENTATION");
        let id = properties.of(part, "SCHEMA_ID");
        let options = [
            (full_name, has_schema(name)),
            (id, has_schema(name)),
            (delimiter, name == FormatName::Delimited),
            (nulls, matches!(name, FormatName::Protobuf | FormatName::ProtobufNosr)),
        ];
        if let Some(option) = options.into_iter().find_map(|(given, fits)| given.filter(|_| !fits))
        {
            return Err(option.error(format!("does not apply to the {} format", name.as_str())));
        }
        if let Some(blank) = full_name.filter(|full_name| full_name.text.trim().is_empty()) {
            return Err(blank.error("cannot be empty"));
        }
        Ok(Format {
            name,
            unwrapped: false,
            delimiter: delimiter.map(delimiter_of).transpose()?.filter(|c| *c != ','),
            full_name: full_name.map(|full_name| full_name.text.trim().to_owned()),
            nullable: nulls.map(|nulls| match nulls.text.as_str() {
                "OPTIONAL" => ProtobufNulls::Optional,
                _ => ProtobufNulls::Wrapper,
            }),
            schema: id.map(|id| self.schema_with_id(id, name)).transpose()?,
        })
    }

    /// Decides what depends on the columns, and checks that the formats can hold them.
    pub(super) fn finish_formats(
        &self,
        source: &mut Source,
        properties: &Properties,
        span: Span,
    ) -> Result<(), Diagnostic> {
        let keys = columns_in(RecordPart::Key, &source.columns);
        settle_key_wrapping(&mut source.key_format, &keys);

        let values = columns_in(RecordPart::Value, &source.columns);
        let format = &mut source.value_format;
        let mut wrap = self.session.settings.flag("ksql.persistence.wrap.single.values");
        if let Some(property) = properties.get("WRAP_SINGLE_VALUE") {
            wrap = properties.value(property.name);
            check_wrapping(property, format.name, values.len())?;
        }
        format.unwrapped = values.len() == 1 && wrap == Some(false) && may_unwrap(format.name);

        self.check_format(&source.key_format, RecordPart::Key, &keys, span)?;
        self.check_format(&source.value_format, RecordPart::Value, &values, span)
    }

    pub(super) fn check_format(
        &self,
        format: &Format,
        part: RecordPart,
        columns: &[Column],
        span: Span,
    ) -> Result<(), Diagnostic> {
        self.environment.check_format(format, part, columns).map_err(|cause| {
            let (name, part) = (format.name.as_str(), part.as_str());
            let message = format!("the {name} format cannot hold this {part}: {cause}");
            Diagnostic::error("format-mismatch", span, message)
                .with_help(format!("{}_FORMAT chooses another format", part.to_uppercase()))
        })
    }
}

/// A lone key column is written bare wherever the format allows.
pub(super) fn settle_key_wrapping(format: &mut Format, keys: &[Column]) {
    format.unwrapped = keys.len() == 1 && may_unwrap(format.name);
}

/// True for the formats whose columns a schema in the registry can describe.
pub(super) fn has_schema(format: FormatName) -> bool {
    use FormatName::*;
    matches!(format, Avro | JsonSr | Protobuf | ProtobufNosr)
}

/// True for the formats that can write one column either bare or as a field.
pub(super) fn may_unwrap(format: FormatName) -> bool {
    matches!(format, FormatName::Json | FormatName::JsonSr | FormatName::Avro)
}

fn check_wrapping(
    property: &Property,
    format: FormatName,
    columns: usize,
) -> Result<(), Diagnostic> {
    let always_wraps = has_schema(format) && !may_unwrap(format);
    if !may_unwrap(format) && (property.text == "true") != always_wraps {
        let (value, format) = (&property.text, format.as_str());
        return Err(property.error(format!("cannot be {value} with the {format} format")));
    }
    if columns != 1 {
        return Err(property.error(format!("needs one value column, and there are {columns}")));
    }
    Ok(())
}

fn delimiter_of(property: &Property) -> Result<char, Diagnostic> {
    match (property.text.as_str(), property.text.parse::<char>()) {
        ("SPACE", _) => Ok(' '),
        ("TAB", _) => Ok('\t'),
        (_, Ok('"')) => Err(property.error("cannot be the character that quotes a field")),
        (_, Ok(delimiter)) if !delimiter.is_whitespace() => Ok(delimiter),
        _ => Err(property.error("must be one visible character, 'SPACE' or 'TAB'")),
    }
}
