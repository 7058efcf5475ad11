//! The TIMESTAMP and TIMESTAMP_FORMAT properties.

use millrace_functions::EventTime;
use millrace_plans::{Source, SqlType, TimestampColumn};

use super::Execution;
use super::properties::{Properties, Property};
use crate::Diagnostic;
use crate::ast::{ExprKind, Query, QueryBody, SelectItem};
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
        let name = column_name(property);
        let Some(column) = source.columns.iter().find(|column| column.name == name) else {
            let names = source.columns.iter().map(|column| column.name.as_str());
            return Err(no_such_column(property).with_suggestion(&name, names));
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

/// The error of a sink's TIMESTAMP, if the select list alone shows that it names no column. So it
/// can be reported even when the query has errors of its own.
pub(super) fn unselected_timestamp(query: &Query, properties: &Properties) -> Option<Diagnostic> {
    let (QueryBody::Select(select), Some(property)) = (&query.body, properties.get("TIMESTAMP"))
    else {
        return None;
    };
    let wanted = column_name(property);
    let may_be_it = |item: &SelectItem| match item {
        SelectItem::Expr { alias: Some(alias), .. } => alias.text == wanted,
        // A join may add a prefix to a column's name, and a clash a suffix to a field's.
        SelectItem::Expr { expr, alias: None } => match &expr.kind {
            ExprKind::Column { name, .. } | ExprKind::Field { name, .. } => {
                format!("_{wanted}_").contains(&format!("_{}_", name.text))
            }
            _ => wanted.starts_with("KSQL_COL_"),
        },
        SelectItem::AllColumns { .. } | SelectItem::AllFields { .. } => true,
    };
    (!select.items.iter().any(may_be_it)).then(|| no_such_column(property))
}

fn column_name(property: &Property) -> String {
    parse_name(&property.text).unwrap_or_else(|| property.text.clone())
}

fn no_such_column(property: &Property) -> Diagnostic {
    let message = format!("the TIMESTAMP column `{}` does not exist", column_name(property));
    Diagnostic::error("unknown-column", property.span, message)
}
