//! The properties that SET and `--set` change.

mod known;

use std::collections::BTreeMap;

use millrace_plans::FormatName;

use self::known::{Effect, Values};
use crate::Diagnostic;
use crate::ast::Text;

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

    /// The value of a property that names a format, if it is set.
    pub(crate) fn format(&self, property: &str) -> Option<FormatName> {
        self.get(property).and_then(format_named)
    }

    /// The properties that are set, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(property, value)| (property.as_str(), value.as_str()))
    }

    /// The properties that a query's plan records, because they bear on running it.
    pub(crate) fn for_running(&self) -> BTreeMap<String, String> {
        let bears = |name: &str| known::find(name).is_some_and(|(_, _, e)| e == Effect::Running);
        let recorded = self.iter().filter(|(property, _)| bears(property));
        recorded.map(|(property, value)| (property.to_owned(), value.to_lowercase())).collect()
    }

    /// Sets a property, and gives a note if that will have no effect.
    pub(crate) fn set(
        &mut self,
        property: &Text,
        value: &Text,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let (name, values, effect) = resolve(property)?;
        let text = if values == Values::Text { &value.text } else { value.text.trim() };
        if !values.admit(text) {
            let message = format!("'{name}' must be {}, not '{text}'", values.describe());
            return Err(Diagnostic::error("invalid-setting", value.span, message));
        }
        let no_effect = |why| {
            Diagnostic::note("no-effect", property.span, format!("'{name}' has no effect: {why}"))
        };
        let note = match effect {
            Effect::Compiling | Effect::Running => None,
            Effect::Fixed(fixed) if text.eq_ignore_ascii_case(fixed) => None,
            Effect::Fixed(fixed) => {
                return Err(Diagnostic::unsupported(value.span, format!("'{name}' = '{text}'"))
                    .with_help(format!("millrace always behaves as with '{fixed}'")));
            }
            Effect::Tuning => Some(no_effect("it tunes Kafka Streams or Kafka's Java clients")),
            Effect::Server => Some(no_effect("it configures a ksqlDB server")),
            Effect::Replaced(help) => {
                Some(no_effect("millrace has its own option").with_help(help))
            }
        };
        self.values.insert(name, text.to_owned());
        Ok(note)
    }

    /// Gives a property its default again.
    pub(crate) fn unset(&mut self, property: &Text) -> Result<(), Diagnostic> {
        self.values.remove(&resolve(property)?.0);
        Ok(())
    }
}

/// The format called `name`, in any case.
pub(crate) fn format_named(name: &str) -> Option<FormatName> {
    FormatName::ALL.into_iter().find(|format| format.as_str().eq_ignore_ascii_case(name))
}

fn resolve(property: &Text) -> Result<(String, Values, Effect), Diagnostic> {
    let name = property.text.to_lowercase();
    known::find(&name).ok_or_else(|| {
        let message = format!("there is no property '{}'", property.text);
        Diagnostic::error("unknown-setting", property.span, message)
            .with_suggestion(known::without_client_prefix(&name), known::names())
    })
}
