//! The properties that SET and `--set` change.

use std::collections::BTreeMap;

/// The properties in force. Every value was checked when it was set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    values: BTreeMap<String, String>,
}

/// Whose rules apply where ksqlDB and standard SQL differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Semantics {
    /// Two-valued logic, no NULL groups, and groups that outlive their rows.
    #[default]
    Ksqldb,
    /// The SQL standard's.
    Standard,
}

impl Settings {
    /// The value of a property, if it is set.
    pub fn get(&self, property: &str) -> Option<&str> {
        self.values.get(property).map(String::as_str)
    }

    /// The value of a property that is true or false, if it is set.
    pub fn flag(&self, property: &str) -> Option<bool> {
        self.get(property).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The value of a property that is a whole number, if it is set.
    pub fn number(&self, property: &str) -> Option<i64> {
        self.get(property).and_then(|value| value.parse().ok())
    }

    /// `sql.semantics`.
    pub fn semantics(&self) -> Semantics {
        match self.get("sql.semantics") {
            Some(value) if value.eq_ignore_ascii_case("standard") => Semantics::Standard,
            _ => Semantics::Ksqldb,
        }
    }

    /// `sql.recursion.max.rounds`: the rounds after which WITH RECURSIVE gives up.
    pub fn max_recursion_rounds(&self) -> u32 {
        let rounds = self.number("sql.recursion.max.rounds");
        rounds.and_then(|rounds| rounds.try_into().ok()).unwrap_or(1_000)
    }
}
