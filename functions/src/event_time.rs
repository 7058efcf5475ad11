//! Reads each record's event time from the column that `WITH (TIMESTAMP = …)` names.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use millrace_plans::{Column, SqlType, TimestampColumn, find_column, quote_name};

use crate::Failure;
use crate::declare::Prepare;
use crate::java::time::{DatePattern, Zone};

/// A type-checked timestamp column, with its pattern compiled.
pub struct EventTime {
    index: usize,
    name: String,
    pattern: Option<DatePattern>,
}

impl EventTime {
    /// Checks that `columns` has the column, that its type fits, and that the pattern is valid.
    pub fn new(timestamp: &TimestampColumn, columns: &[Column]) -> Result<Self, String> {
        let (index, Column { name, ty }) = find_column(columns, &timestamp.column)?;
        let name = quote_name(name);
        let pattern = match (ty, &timestamp.format) {
            (SqlType::Bigint | SqlType::Timestamp, None) => None,
            (SqlType::String, Some(format)) => Some(DatePattern::prepare(format)?),
            (SqlType::String, None) => {
                return Err(format!("the STRING column {name} needs a TIMESTAMP_FORMAT"));
            }
            (SqlType::Bigint | SqlType::Timestamp, Some(_)) => {
                return Err(format!("TIMESTAMP_FORMAT is for a STRING, and {name} is a {ty}"));
            }
            _ => return Err(format!("{name} is {ty}, not BIGINT, TIMESTAMP or STRING")),
        };
        Ok(Self { index, name, pattern })
    }

    /// Each row's event time, and in order the rows that have none, whose time is given as -1.
    pub fn extract(&self, columns: &[ArrayRef], len: usize) -> (Vec<i64>, Vec<Failure>) {
        let column = &columns[self.index];
        if let Some(times) = column.as_primitive_opt::<Int64Type>()
            && times.null_count() == 0
            && times.values().iter().fold(0, |signs, time| signs | time) >= 0
        {
            return (times.values()[..len].to_vec(), Vec::new());
        }
        let mut failures = Vec::new();
        let times = (0..len).map(|row| {
            let cause = match self.read(column, row) {
                Ok(Some(time @ 0..)) => return time,
                Ok(Some(time)) => format!("is negative: {time}"),
                Ok(None) => "is NULL".to_owned(),
                Err(cause) => format!("is unreadable: {cause}"),
            };
            failures.push(Failure { row, message: format!("the timestamp {} {cause}", self.name) });
            -1
        });
        (times.collect(), failures)
    }

    /// True if a row failed because its text does not parse, and not for being NULL or negative.
    /// Only that stops a query under [`TimestampColumn::fail_on_invalid`].
    pub fn is_unparsable(&self, columns: &[ArrayRef], row: usize) -> bool {
        self.read(&columns[self.index], row).is_err()
    }

    fn read(&self, column: &ArrayRef, row: usize) -> Result<Option<i64>, String> {
        if column.is_null(row) {
            return Ok(None);
        }
        Ok(Some(match &self.pattern {
            Some(pattern) => {
                pattern.parse_instant(column.as_string_view().value(row), Zone::utc())?
            }
            None => column.as_primitive::<Int64Type>().value(row),
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int64Array, StringViewArray};

    use super::*;

    fn event_time(ty: SqlType, format: Option<&str>) -> Result<EventTime, String> {
        let format = format.map(String::from);
        let column = TimestampColumn { column: "AT".into(), format, fail_on_invalid: false };
        EventTime::new(&column, &[Column::new("AT", ty)])
    }

    #[test]
    fn null_and_negative_times_fail_their_rows() {
        let column: ArrayRef = Arc::new(Int64Array::from(vec![Some(7), None, Some(-3), Some(0)]));
        let (times, failures) = event_time(SqlType::Bigint, None).unwrap().extract(&[column], 4);
        assert_eq!(times, [7, -1, -1, 0]);
        assert_eq!(failures.iter().map(|failure| failure.row).collect::<Vec<_>>(), [1, 2]);
    }

    #[test]
    fn unparsable_text_is_told_from_a_time_before_1970() {
        let texts = StringViewArray::from(vec!["1970-01-02", "soon", "1969-12-31"]);
        let columns = [Arc::new(texts) as ArrayRef];
        let reader = event_time(SqlType::String, Some("yyyy-MM-dd")).unwrap();
        assert_eq!(reader.extract(&columns, 3).0, [86_400_000, -1, -1]);
        assert_eq!([0, 1, 2].map(|row| reader.is_unparsable(&columns, row)), [false, true, false]);
    }

    #[test]
    fn the_type_and_the_format_must_agree() {
        assert!(event_time(SqlType::Integer, None).is_err());
        assert!(event_time(SqlType::String, None).is_err());
        assert!(event_time(SqlType::String, Some("yyyy-MM-ddTHH")).is_err());
        assert!(event_time(SqlType::Bigint, Some("yyyy")).is_err());
    }
}
