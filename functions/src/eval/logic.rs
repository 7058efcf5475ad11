//! AND, OR and CASE, which evaluate an operand only for the rows that still need it.
//!
//! Narrowing costs a pass over one bit for each row and moves no data, so it is always done.

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use millrace_plans::OnNull;

use super::node::Node;
use super::{Rows, boolean_column, gather};

/// AND if `decisive` is false, and OR if it is true.
pub(super) fn junction(
    terms: &[Node],
    decisive: bool,
    on_null: OnNull,
    slots: &[ArrayRef],
    rows: &mut Rows<'_>,
) -> ArrayRef {
    let len = rows.len();
    let mut undecided = BooleanBuffer::new_set(len);
    let mut unknown: Option<NullBuffer> = None;
    for term in terms {
        let value = rows.only(&undecided, |rows| {
            let value = term.evaluate(slots, rows);
            if on_null == OnNull::Fail {
                rows.fail_nulls(&value, if decisive { "OR" } else { "AND" });
            }
            value
        });
        let goes_on = match (on_null, decisive) {
            (OnNull::False, false) => value.rows_that_are(true, len),
            _ => !&value.rows_that_are(decisive, len),
        };
        undecided = &undecided & &goes_on;
        if on_null == OnNull::Declared {
            unknown = NullBuffer::union(unknown.as_ref(), value.nulls(len).as_ref());
        }
        if undecided.count_set_bits() == 0 {
            break;
        }
    }
    let decided = !&undecided;
    let nulls = unknown.map(|known| NullBuffer::new(known.inner() | &decided));
    boolean_column(if decisive { decided } else { undecided }, nulls)
}

pub(super) fn case(
    branches: &[(Node, Node)],
    otherwise: &Node,
    slots: &[ArrayRef],
    rows: &mut Rows<'_>,
) -> ArrayRef {
    let len = rows.len();
    let mut remaining = BooleanBuffer::new_set(len);
    let mut results = Vec::new();
    // Which result each row takes. The last, for ELSE, is not known yet.
    let mut choices = vec![usize::MAX; len];
    for (when, then) in branches {
        let condition = rows.only(&remaining, |rows| when.evaluate(slots, rows));
        let taken = &remaining & &condition.rows_that_are(true, len);
        if taken.count_set_bits() > 0 {
            taken.set_indices().for_each(|row| choices[row] = results.len());
            results.push(rows.only(&taken, |rows| then.evaluate(slots, rows)));
            remaining = &remaining ^ &taken;
        }
    }
    if remaining.count_set_bits() > 0 || results.is_empty() {
        results.push(rows.only(&remaining, |rows| otherwise.evaluate(slots, rows)));
    }
    let last = results.len() - 1;
    if last == 0 {
        return results[0].to_column(len);
    }
    gather(&results, choices.iter().enumerate().map(|(row, choice)| (last.min(*choice), row)))
}
