//! Which column a field's name means.

use foldhash::HashMap;
use millrace_plans::Column;

use crate::scalar::Dialect;

/// The columns of an object or of a CSV file, by name.
pub(crate) struct Names {
    /// The names, and also their lower case, so that the commonest fields need no folding.
    strict: HashMap<String, (usize, Closeness)>,
    /// For files only: the names reduced by [`loose`].
    loose: HashMap<String, usize>,
}

/// How closely a field's name is a column's. Of two fields for one column, the closer counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Closeness {
    /// The same but for case, spaces and punctuation.
    Loose,
    /// The same once it is in upper case, like an unquoted name in SQL.
    Folded,
    Exact,
}

impl Names {
    pub(crate) fn new(columns: &[Column], dialect: Dialect) -> Self {
        let mut names = Self { strict: HashMap::default(), loose: HashMap::default() };
        for (index, Column { name, .. }) in columns.iter().enumerate() {
            names.strict.insert(name.clone(), (index, Closeness::Exact));
            if name.to_lowercase().to_uppercase() == *name {
                names.strict.entry(name.to_lowercase()).or_insert((index, Closeness::Folded));
            }
            if dialect != Dialect::Topic && !loose(name).is_empty() {
                names.loose.entry(loose(name)).or_insert(index);
            }
        }
        names
    }

    /// The index of the column that `field` names.
    pub(crate) fn find(&self, field: &str) -> Option<(usize, Closeness)> {
        if let Some(&found) = self.strict.get(field) {
            return Some(found);
        }
        if let Some(&(index, _)) = self.strict.get(&field.to_uppercase()) {
            return Some((index, Closeness::Folded));
        }
        if self.loose.is_empty() {
            return None;
        }
        self.loose.get(&loose(field)).map(|&index| (index, Closeness::Loose))
    }
}

/// Makes `Order ID`, `orderId` and `ORDER_ID` alike. A leading underscore counts: `_id` is not `id`.
pub(crate) fn loose(name: &str) -> String {
    let name = name.trim();
    let words = name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-'));
    let prefix = name.starts_with('_').then_some('_');
    prefix.into_iter().chain(words.flat_map(char::to_uppercase)).collect()
}
