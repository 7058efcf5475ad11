//! Joins, which read arrangements.
//!
//! For each epoch a join fetches the held rows of the keys that changed, replays the epoch's
//! changes against them in order, and notes pairs of row numbers. The columns are gathered last.

pub(crate) mod lookup;
pub(crate) mod maintained;
mod side;
mod unmatched;
pub(crate) mod window;

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::NullBuffer;
use millrace_columns::{Batch, Flags};
use millrace_plans::{JoinColumn, JoinKind};
use side::{NO_KEY, Side, SideRows};

use super::take;
use crate::dataflow::{Effects, prefix_paths};
use crate::render::Edge;

/// Sides are indexed in the order in which they take a record that reaches both.
const RIGHT: usize = 0;
const LEFT: usize = 1;

/// In place of a row number, for the side that is padded with NULL.
const NO_ROW: u32 = u32::MAX;

/// Which sides' rows are emitted, padded, when they match nothing.
fn kept_unmatched(kind: JoinKind) -> [bool; 2] {
    [
        matches!(kind, JoinKind::Right | JoinKind::Full),
        matches!(kind, JoinKind::Left | JoinKind::Full | JoinKind::Anti),
    ]
}

/// Where each output column comes from: its index on each side, if it has one.
struct Layout(Vec<[Option<usize>; 2]>);

impl Layout {
    fn new(columns: &[JoinColumn], left: &Edge, right: &Edge) -> Result<Self, String> {
        let index =
            |side: &Edge, name: &Option<String>| name.as_ref().map(|n| side.index(n)).transpose();
        let sources = columns.iter().map(|c| Ok([index(right, &c.right)?, index(left, &c.left)?]));
        sources.collect::<Result<_, String>>().map(Self)
    }

    /// True if the output needs this column of `side`.
    fn reads(&self, side: usize, column: usize) -> bool {
        self.0.iter().any(|sources| sources[side] == Some(column))
    }

    /// The output columns that hold a join's key in every row.
    fn routing(&self, kind: JoinKind, keys: [&[usize]; 2]) -> Option<Vec<usize>> {
        let [right_alone, left_alone] = kept_unmatched(kind);
        let both = !matches!(kind, JoinKind::Semi | JoinKind::Anti);
        let find = |(&right, &left): (&usize, &usize)| {
            self.0.iter().position(|&sources| match sources {
                [Some(r), Some(l)] => (r, l) == (right, left),
                [None, Some(l)] => l == left && !right_alone,
                [Some(r), None] => r == right && !left_alone && both,
                [None, None] => false,
            })
        };
        keys[RIGHT].iter().zip(keys[LEFT]).map(find).collect()
    }

    /// The output columns for pairs of row numbers in `sides`.
    fn gather(&self, sides: [&[ArrayRef]; 2], rows: [Vec<u32>; 2]) -> Vec<ArrayRef> {
        let rows = rows.map(|rows| {
            let present = || rows.iter().map(|&row| row != NO_ROW).collect::<NullBuffer>();
            let nulls = rows.contains(&NO_ROW).then(present);
            UInt32Array::new(rows.into(), nulls)
        });
        let from = |side: usize, column: usize| take(&sides[side][column], &rows[side]);
        let gather = |sources: &[Option<usize>; 2]| match *sources {
            [Some(right), Some(left)] if let Some(has_left) = rows[LEFT].logical_nulls() => {
                let has_left = arrow_array::BooleanArray::new(has_left.into_inner(), None);
                arrow_select::zip::zip(&has_left, &from(LEFT, left), &from(RIGHT, right))
                    .expect("the two columns have one type")
            }
            [_, Some(left)] => from(LEFT, left),
            [Some(right), None] => from(RIGHT, right),
            [None, None] => unreachable!("each column was checked to have a side"),
        };
        self.0.iter().map(gather).collect()
    }
}

/// The joined rows of one epoch.
#[derive(Default)]
struct Matches {
    effects: Effects,
    rows: [Vec<u32>; 2],
}

impl Matches {
    /// Notes that `own`, a row of `side`, goes with `other`. The caller adds the effect.
    #[inline]
    fn pair(&mut self, side: usize, own: u32, other: u32) {
        self.rows[side].push(own);
        self.rows[1 - side].push(other);
    }

    /// Adds a result of the change `cause`.
    #[inline]
    fn push(&mut self, cause: Cause, rows: [u32; 2], timestamp: i64, flags: Flags, branch: i64) {
        self.pair(cause.side, rows[0], rows[1]);
        self.effects.push(cause.index, timestamp, flags, Some(branch));
    }

    fn finish(self, layout: &Layout, sides: [&[ArrayRef]; 2], causes: &Batch) -> Batch {
        self.effects.into_batch(causes, layout.gather(sides, self.rows))
    }
}

/// An input row, as the cause of results.
#[derive(Clone, Copy)]
struct Cause {
    side: usize,
    /// Its row in the batch from [`causes`].
    index: usize,
}

impl Cause {
    fn new(inputs: &[Batch], side: usize, row: usize) -> Self {
        Self { side, index: if side == LEFT { inputs[RIGHT].len() + row } else { row } }
    }
}

/// The rows of both sides without their columns, right and then left, with paths that order them.
fn causes(sides: &[Batch]) -> Batch {
    let bare = |side: usize| prefix_paths(sides[side].with_columns(Vec::new()), side);
    Batch::concat(
        [RIGHT, LEFT].into_iter().filter(|&side| !sides[side].is_empty()).map(bare).collect(),
    )
}

/// Merges the two sides' items in the order of the input. `row` says which row an item is about.
fn in_turn<'a, T>(
    inputs: &'a [Batch],
    sides: [impl Iterator<Item = T> + 'a; 2],
    row: impl Fn(&T) -> usize + 'a,
) -> impl Iterator<Item = (usize, T)> + 'a
where
    T: 'a,
{
    let mut sides = sides.map(Iterator::peekable);
    std::iter::from_fn(move || {
        let mut position =
            |side: usize| sides[side].peek().map(|item| inputs[side].positions[row(item)]);
        let side = match (position(RIGHT), position(LEFT)) {
            (Some(right), Some(left)) if left < right => LEFT,
            (Some(_), _) => RIGHT,
            (None, _) => LEFT,
        };
        Some((side, sides[side].next()?))
    })
}
