//! The expected answers. SQLite computes each from scratch.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result, Row};
use serde_json::Value;

use super::case::{Case, Change, Rows, sorted_rows};
use super::dialect::Dialect;

/// The answer before the first change, and after each.
pub(super) fn answers(case: &Case) -> Vec<Rows> {
    let sql = Dialect::Sqlite.render(&case.sql);
    play(&sql, &case.changes).unwrap_or_else(|error| panic!("SQLite refuses: {error}\n{sql}"))
}

fn play(sql: &str, changes: &[Change]) -> Result<Vec<Rows>> {
    let database = Connection::open_in_memory()?;
    database.execute_batch(sql)?;
    let mut query = database.prepare("SELECT * FROM answer")?;
    let mut answer = || -> Result<Rows> {
        let rows: Vec<_> = query.query_map([], as_json)?.collect::<Result<_>>()?;
        Ok(sorted_rows(rows.into_iter()))
    };
    let mut answers = vec![answer()?];
    for Change { source, id, values } in changes {
        let name = source.name;
        match values {
            Some((a, b, c)) => database
                .execute(&format!("REPLACE INTO {name} VALUES (?, ?, ?, ?)"), (id, a, b, c))?,
            None => database.execute(&format!("DELETE FROM {name} WHERE id = ?"), [id])?,
        };
        answers.push(answer()?);
    }
    Ok(answers)
}

fn as_json(row: &Row) -> Result<Value> {
    let cell = |index| match row.get_ref(index)? {
        ValueRef::Null => Ok(Value::Null),
        ValueRef::Integer(number) => Ok(number.into()),
        other => Ok(other.as_str()?.into()),
    };
    (0..row.as_ref().column_count()).map(cell).collect()
}
