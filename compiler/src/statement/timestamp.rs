//! The TIMESTAMP and TIMESTAMP_FORMAT properties.

use millrace_functions::EventTime;
use millrace_plans::{Source, SqlType, TimestampColumn};

use super::Execution;
use super::properties::Properties;
use crate::Diagnostic;
use crate::syntax::parse_name;

impl Execution<'_> {
    /// The column that gives the records of `source` their event time, if it names one.
    pub(super) fn timestamp_column(
        &mut self,
        source: &Source,
        properties: &Properties,
    ) -> Result<Option<TimestampColumn>, Diagnostic> {
        let pattern = properties.get("TIMESTAMP_FORMAT");
        let Some(property) = properties.get("TIMESTAMP") else {
            let message = "TIMESTAMP_FORMAT has no effect without TIMESTAMP";
            self.remarks.extend(pattern.map(|p| Diagnostic::warning("no-effect", p.span, message)));
            return Ok(None);
        };
        let name = parse_name(&property.text).unwrap_or_else(|| property.text.clone());
        let Some(column) = source.columns.iter().find(|column| column.name == name) else {
            let message = format!("the TIMESTAMP column `{name}` does not exist");
            return Err(Diagnostic::error("unknown-column", property.span, message)
                .with_suggestion(&name, source.columns.iter().map(|column| column.name.as_str())));
        };
        match (&column.ty, pattern) {
            (SqlType::Bigint | SqlType::Timestamp, None) | (SqlType::String, Some(_)) => {}
            (SqlType::String, None) => {
                return Err(
                    property.error(format!("needs a TIMESTAMP_FORMAT: `{name}` is a STRING"))
                );
            }
            (SqlType::Bigint | SqlType::Timestamp, Some(pattern)) => {
                return Err(
                    pattern.error(format!("is for a STRING, and `{name}` is {}", column.ty))
                );
            }
            (other, _) => {
                let expected = "must name a BIGINT, TIMESTAMP or STRING column";
                return Err(property.error(format!("{expected}, and `{name}` is {other}")));
            }
        }
        let timestamp = TimestampColumn {
            column: name,
            format: pattern.map(|pattern| pattern.text.clone()),
            fail_on_invalid: self.session.settings.flag("ksql.timestamp.throw.on.invalid")
                == Some(true),
        };
        if let Some(pattern) = pattern {
            EventTime::new(&timestamp, &[column.column()])
                .map_err(|cause| pattern.error(format!("is no valid pattern: {cause}")))?;
        }
        Ok(Some(timestamp))
    }
}
