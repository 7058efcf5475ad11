//! Gives each result its place in the order of the input.
//!
//! A result takes the position of the row that caused it. Where one row causes several, each also
//! extends that row's path by a suffix. Where inputs meet, each prefixes its paths by its number.
//! No path of a stream is a prefix of another, so both keep the order, on whatever worker.

use arrow_array::builder::{BinaryViewBuilder, make_view};
use arrow_array::{ArrayRef, BinaryViewArray};
use millrace_columns::packed::{Rows, write_int};
use millrace_columns::{Batch, Flags};

/// The results of one epoch, less their columns.
#[derive(Default)]
pub(crate) struct Effects {
    causes: Vec<u32>,
    timestamps: Vec<i64>,
    flags: Vec<Flags>,
    /// One for each result, or none at all.
    suffixes: Rows,
}

impl Effects {
    /// Adds a result of the row `cause`. An operator gives all of its results a branch, or none.
    #[inline]
    pub(crate) fn push(&mut self, cause: usize, timestamp: i64, flags: Flags, branch: Option<i64>) {
        self.causes.push(cause as u32);
        self.timestamps.push(timestamp);
        self.flags.push(flags);
        if let Some(branch) = branch {
            self.suffixes.push_with(|suffix| write_int(branch, suffix));
        }
    }

    /// Adds a result whose place among the results of `cause` is what `suffix` writes. This is
    /// for results on several workers, which cannot count one another.
    pub(crate) fn push_sorted(
        &mut self,
        cause: usize,
        timestamp: i64,
        flags: Flags,
        suffix: impl FnOnce(&mut Vec<u8>),
    ) {
        self.push(cause, timestamp, flags, None);
        self.suffixes.push_with(suffix);
    }

    /// Gives each result, by its number, the suffix that `write` appends.
    pub(crate) fn with_suffixes(mut self, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        (0..self.len()).for_each(|result| self.suffixes.push_with(|suffix| write(result, suffix)));
        self
    }

    pub(crate) fn len(&self) -> usize {
        self.causes.len()
    }

    /// The row that caused each result.
    pub(crate) fn causes(&self) -> &[u32] {
        &self.causes
    }

    /// The results, as caused by the rows of `causes`, in the order in which they were added.
    pub(crate) fn into_batch(self, causes: &Batch, columns: Vec<ArrayRef>) -> Batch {
        let mut origins = causes.with_columns(Vec::new());
        let extended = (self.suffixes.byte_len() > 0).then(|| {
            origins.paths = None;
            let parts = self.causes.iter().zip(self.suffixes.iter());
            join_paths(parts.map(|(&cause, suffix)| [causes.path(cause as usize), suffix]))
        });
        let Batch { positions, paths, headers, .. } = origins.take(self.causes);
        let (timestamps, flags) = (self.timestamps.into(), Flags::column(self.flags));
        Batch { columns, timestamps, positions, paths: extended.or(paths), flags, headers }
    }
}

/// Orders the rows of `batch` after those of lower-numbered inputs at the same position.
pub(crate) fn prefix_paths(batch: Batch, input: usize) -> Batch {
    let mut prefix = Vec::new();
    write_int(input as i64, &mut prefix);
    let paths = match &batch.paths {
        Some(_) => join_paths((0..batch.len()).map(|row| [&prefix, batch.path(row)])),
        None => {
            let views = vec![make_view(&prefix, 0, 0); batch.len()];
            // SAFETY: an integer is at most nine bytes, so each view holds its value itself.
            unsafe { BinaryViewArray::new_unchecked(views.into(), Vec::new().into(), None) }
        }
    };
    Batch { paths: Some(paths), ..batch }
}

fn join_paths<'a>(halves: impl ExactSizeIterator<Item = [&'a [u8]; 2]>) -> BinaryViewArray {
    let mut paths = BinaryViewBuilder::with_capacity(halves.len());
    let mut path = Vec::new();
    for halves in halves {
        path.clear();
        path.extend(halves[0].iter().chain(halves[1]));
        paths.append_value(&path);
    }
    paths.finish()
}
