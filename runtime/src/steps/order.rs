//! An order of rows, with its columns found.

use arrow_array::ArrayRef;
use millrace_columns::sortable::{Direction, SortKeys};
use millrace_plans::{Column, SortKey, SqlType, find_column};

#[derive(Default)]
pub(super) struct Order(Vec<(usize, SqlType, Direction)>);

impl Order {
    pub(super) fn new(keys: &[SortKey], columns: &[Column]) -> Result<Self, String> {
        let find = |&SortKey { ref column, descending, nulls_first }: &SortKey| {
            let (index, found) = find_column(columns, column)?;
            Ok((index, found.ty.clone(), Direction { descending, nulls_first }))
        };
        keys.iter().map(find).collect::<Result<_, String>>().map(Self)
    }

    /// By the `columns` at `indexes`, least first.
    pub(super) fn ascending(columns: &[Column], indexes: &[usize]) -> Self {
        let mut order = Self::default();
        order.then_ascending(columns, indexes);
        order
    }

    /// Breaks ties by the `columns` at `indexes`, least first.
    pub(super) fn then_ascending(&mut self, columns: &[Column], indexes: &[usize]) {
        self.0.extend(indexes.iter().map(|&at| (at, columns[at].ty.clone(), Direction::default())));
    }

    /// The sort keys of the rows of `arrays`.
    pub(super) fn keys<'a>(&'a self, arrays: &'a [ArrayRef]) -> SortKeys<'a> {
        SortKeys::new(self.0.iter().map(|(at, ty, direction)| (&arrays[*at], ty, *direction)))
    }
}
