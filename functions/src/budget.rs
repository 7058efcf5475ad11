//! Bounds the work that expressions do for one batch of rows.
//!
//! A limit on each value is not enough: a lambda, a long SELECT list or a batch of many rows
//! multiplies it. So whatever can cost far more than the size of its input spends steps here. A
//! step is one element, or [`BYTES_PER_STEP`] of text, that is built. Steps are counted and never
//! timed, so a batch has the same outcome on every machine.
//!
//! The count belongs to the thread, since a function of one row has no argument to carry it.

use std::cell::Cell;

/// About what an element takes in memory.
pub(crate) const BYTES_PER_STEP: usize = 32;

const STEPS_PER_BATCH: usize = 1 << 27;

/// A join can make a batch of millions of rows, each of which is cheap.
const STEPS_PER_ROW: usize = 64;

pub(crate) const SPENT: &str =
    "the expressions do too much work for one batch of rows; simplify them or use smaller batches";

thread_local! {
    /// The steps that are left, while a budget is open.
    static LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Runs `work`, in which all expressions share the budget for a batch of `rows`. Within another
/// call, they share that one's.
pub fn with_budget<R>(rows: usize, work: impl FnOnce() -> R) -> R {
    struct Open;
    impl Drop for Open {
        fn drop(&mut self) {
            LEFT.set(None);
        }
    }
    let _open = LEFT.get().is_none().then(|| {
        LEFT.set(Some(STEPS_PER_BATCH + STEPS_PER_ROW * rows));
        Open
    });
    work()
}

/// Counts work that is done.
pub(crate) fn charge(steps: usize) {
    LEFT.set(LEFT.get().map(|left| left.saturating_sub(steps)));
}

/// Counts work that is about to be done, or refuses it. What no batch could afford is refused for
/// nothing, so that it fails its own row and no other.
pub(crate) fn spend(steps: usize) -> Result<(), String> {
    if steps > STEPS_PER_BATCH {
        return Err("it would take too much work".to_owned());
    }
    charge(steps);
    if is_spent() { Err(SPENT.to_owned()) } else { Ok(()) }
}

pub(crate) fn is_spent() -> bool {
    LEFT.get() == Some(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_shared_by_those_within_it_and_by_no_later_one() {
        let spend_most = || with_budget(0, || spend(STEPS_PER_BATCH - 1).is_ok());
        assert_eq!(with_budget(0, || [spend_most(), spend_most()]), [true, false]);
        assert_eq!([spend_most(), spend_most()], [true, true]);
        assert!(with_budget(0, || spend(usize::MAX).is_err() && spend_most()));
    }
}
