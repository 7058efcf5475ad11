//! An application and the changes to run it on.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::generator::{Application, Construct, application};

const CHANGES: i64 = 18;

/// So few that most changes to a table hit a row that is there.
const PRIMARY_KEYS: i64 = 5;

/// The rows of an answer as JSON arrays, sorted. A boolean is 0 or 1, as in SQLite.
pub(super) type Rows = Vec<String>;

pub(super) struct Case {
    /// Statements in both dialects. The last creates `answer`.
    pub sql: String,
    pub constructs: BTreeSet<Construct>,
    pub changes: Vec<Change>,
}

/// A stream or table with the numbers `id`, `a` and `b`, and the string `c`.
pub(super) struct Source {
    pub name: &'static str,
    pub is_table: bool,
    key: Option<&'static str>,
    definition: &'static str,
}

/// A stream's `id` counts up, so it gives SQLite the order of arrival.
pub(super) static SOURCES: [Source; 4] = [
    Source {
        name: "t",
        is_table: true,
        key: Some("id"),
        definition: "TABLE t (id INT PRIMARY KEY, a INT, b INT, c STRING)",
    },
    Source {
        name: "u",
        is_table: true,
        key: Some("id"),
        definition: "TABLE u (id BIGINT PRIMARY KEY, a INT, b BIGINT, c STRING)",
    },
    Source {
        name: "r",
        is_table: false,
        key: Some("a"),
        definition: "STREAM r (id BIGINT, a INT KEY, b INT, c STRING) WITH (TIMESTAMP = 'id')",
    },
    Source {
        name: "s",
        is_table: false,
        key: None,
        definition: "STREAM s (id BIGINT, a INT, b BIGINT, c STRING) WITH (TIMESTAMP = 'id')",
    },
];

pub(super) struct Change {
    pub source: &'static Source,
    pub id: i64,
    /// `None` deletes the row.
    pub values: Option<(Option<i64>, Option<i64>, Option<&'static str>)>,
}

impl Case {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let Application { sql, constructs, reads } = application(rng.fork());
        let sources: Vec<_> = SOURCES.iter().filter(|s| reads.contains(s.name)).collect();
        let change = |time| Change::random(rng.choice(&sources).unwrap(), time, rng);
        let changes = (0..CHANGES).map(change).collect();
        let declare = |source: &&Source| {
            let Source { name, definition, .. } = source;
            format!("CREATE «{definition}¦TABLE {name} (id INT UNIQUE, a INT, b INT, c TEXT)»;\n")
        };
        let declarations: String = sources.iter().map(declare).collect();
        let sql = format!("«SET 'sql.semantics' = 'standard';\n¦»{declarations}{sql}");
        Self { sql, constructs, changes }
    }

    /// Shell commands that run the case.
    pub(super) fn script(&self) -> String {
        let sql = Dialect::Millrace.render(&self.sql);
        let records: String = self.changes.iter().map(Change::envelope).collect();
        let run = "millrace run case.sql --records - --output - --emit every-change";
        format!("cat > case.sql <<'END'\n{sql}END\n{run} <<'END'\n{records}END")
    }
}

impl Change {
    fn random(source: &'static Source, time: i64, rng: &mut Rng) -> Self {
        let id = if source.is_table { rng.i64(0..PRIMARY_KEYS) } else { time };
        let is_deletion = source.is_table && time > PRIMARY_KEYS && rng.u8(0..3) == 0;
        let [a, b] = [(); 2].map(|()| Some(rng.i64(0..4)).filter(|_| rng.u8(0..5) > 0));
        let c = rng.choice([None, Some(""), Some("x"), Some("x"), Some("y"), Some("xy")]).flatten();
        Self { source, id, values: (!is_deletion).then_some((a, b, c)) }
    }

    pub(super) fn envelope(&self) -> String {
        let (a, b, c) = self.values.unwrap_or_default();
        let mut value = json!({ "id": self.id, "a": a, "b": b, "c": c });
        let key = self.source.key.and_then(|key| value.as_object_mut()?.shift_remove(key));
        let value = self.values.map_or(Value::Null, |_| value);
        let topic = self.source.name.to_uppercase();
        format!("{}\n", json!({ "topic": topic, "key": key, "value": value }))
    }
}

pub(super) fn sorted_rows(rows: impl Iterator<Item = Value>) -> Rows {
    let mut rows: Rows = rows.map(|row| row.to_string()).collect();
    rows.sort();
    rows
}
