//! Which column a field's name means.

use foldhash::HashMap;
use millrace_plans::Column;

use crate::scalar::Dialect;

/// The columns of an object or of a CSV file, by name.
pub(crate) struct Names {
    exact: HashMap<String, usize>,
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
        let names = || columns.iter().map(|column| &column.name).zip(0..columns.len()).rev();
        let loose_names = names().map(|(name, index)| (loose(name), index));
        Self {
            exact: names().map(|(name, index)| (name.clone(), index)).collect(),
            loose: loose_names
                .filter(|(name, _)| dialect != Dialect::Topic && !name.is_empty())
                .collect(),
        }
    }

    /// The index of the column that `field` names.
    pub(crate) fn find(&self, field: &str) -> Option<(usize, Closeness)> {
        if let Some(&index) = self.exact.get(field) {
            return Some((index, Closeness::Exact));
        }
        if let Some(&index) = self.exact.get(&field.to_uppercase()) {
            return Some((index, Closeness::Folded));
        }
        if self.loose.is_empty() {
            return None;
        }
        self.loose.get(&loose(field)).map(|&index| (index, Closeness::Loose))
    }
}

/// Makes `Order ID`, `orderId` and `ORDER_ID` alike. A leading underscore counts: `_id` is not `id`.
fn loose(name: &str) -> String {
    let name = name.trim();
    let words = name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-'));
    let prefix = name.starts_with('_').then_some('_');
    prefix.into_iter().chain(words.flat_map(char::to_uppercase)).collect()
}
