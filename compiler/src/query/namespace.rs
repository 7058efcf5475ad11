//! The columns that a FROM clause makes visible, and how names find them.

use crate::Diagnostic;
use crate::ast::Name;
use crate::logical::Id;

#[derive(Clone, Debug, Default)]
pub(super) struct Namespace {
    /// In the order in which `*` lists them.
    pub fields: Vec<Field>,
    /// The names that qualify them: one for each stream, table and subquery.
    pub qualifiers: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub qualifier: Option<String>,
    pub name: String,
    pub id: Id,
    pub role: FieldRole,
    /// USING has merged it with the other side's, which now has the bare name.
    pub needs_qualifier: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FieldRole {
    Key,
    /// A windowed source's WINDOWSTART or WINDOWEND.
    Bound,
    Value,
    /// ROWTIME, ROWPARTITION or ROWOFFSET, which `*` leaves out.
    Pseudo,
    /// The key of a table whose rows had none, which `*` leaves out too.
    RowId,
    /// The ROWKEY of a join that has no plain column for a key.
    JoinKey,
}

impl Field {
    pub(super) fn new(qualifier: Option<&str>, name: &str, id: &Id, role: FieldRole) -> Self {
        let (qualifier, name) = (qualifier.map(str::to_owned), name.to_owned());
        Self { qualifier, name, id: id.clone(), role, needs_qualifier: false }
    }

    /// How the user would write it.
    pub(super) fn text(&self) -> String {
        match &self.qualifier {
            Some(qualifier) => format!("{qualifier}.{}", self.name),
            None => self.name.clone(),
        }
    }
}

impl Namespace {
    /// The field that a name refers to, if there is one.
    pub(super) fn find(
        &self,
        qualifier: Option<&Name>,
        name: &Name,
    ) -> Result<Option<&Field>, Diagnostic> {
        let mut matches = self.fields.iter().filter(|field| {
            field.name == name.text
                && match qualifier {
                    Some(qualifier) => field.qualifier.as_ref() == Some(&qualifier.text),
                    None => !field.needs_qualifier,
                }
        });
        let (first, second) = match (matches.next(), matches.next()) {
            (Some(first), Some(second)) => (first, second),
            (only, _) => return Ok(only),
        };
        let message = format!("column `{}` is ambiguous", name.text);
        let help = if first.qualifier == second.qualifier {
            "give the columns distinct names with AS".to_owned()
        } else {
            format!("write `{}` or `{}`", first.text(), second.text())
        };
        Err(Diagnostic::error("ambiguous-column", name.span, message).with_help(help))
    }

    /// The error for a name that [`Self::find`] has no field for.
    pub(super) fn unknown(&self, qualifier: Option<&Name>, name: &Name) -> Diagnostic {
        if let Some(Err(error)) = qualifier.map(|qualifier| self.check_qualifier(qualifier)) {
            return error;
        }
        let within = |field: &&Field| {
            qualifier.is_none_or(|qualifier| field.qualifier.as_ref() == Some(&qualifier.text))
        };
        let place = qualifier.map(|qualifier| format!(" in `{}`", qualifier.text));
        let message = format!("column `{}` does not exist{}", name.text, place.unwrap_or_default());
        let mut error = Diagnostic::error("unknown-column", name.span, message);
        let fields = || self.fields.iter().filter(within);
        let listed = fields().filter(|field| field.role != FieldRole::Pseudo);
        let listed: Vec<_> = listed.map(|field| field.name.as_str()).collect();
        if super::items::WINDOW_BOUNDS.contains(&name.text.as_str()) {
            error = error
                .with_help("only a windowed source or an aggregate's result has window bounds");
        } else if (1..=12).contains(&listed.len()) {
            error = error.with_help(format!("the columns here are {}", listed.join(", ")));
        }
        error.with_suggestion(&name.text, fields().map(|field| field.name.as_str()))
    }

    pub(super) fn check_qualifier(&self, qualifier: &Name) -> Result<(), Diagnostic> {
        if self.qualifiers.contains(&qualifier.text) {
            return Ok(());
        }
        let message = format!("nothing in FROM is called `{}`", qualifier.text);
        let mut error = Diagnostic::error("unknown-source", qualifier.span, message);
        if self.has_name(&qualifier.text) {
            error =
                error.with_help(format!("a struct's field is written `{}->field`", qualifier.text));
        }
        Err(error.with_suggestion(&qualifier.text, self.qualifiers.iter().map(String::as_str)))
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.name == name)
    }

    pub(super) fn is_join(&self) -> bool {
        self.qualifiers.len() > 1
    }

    pub(super) fn field(&self, id: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.id == id)
    }
}
