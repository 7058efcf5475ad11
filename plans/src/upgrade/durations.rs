//! Which changes to a grace period, a join's window or a time to live the old state can serve.

use crate::explain::duration;
use crate::{Aggregate, JoinKind, Op};

/// Checks the lengths of time in two steps of one kind, and says what a change means.
pub(super) fn compare(old: &Op, new: &Op) -> Result<Option<String>, String> {
    match (old, new) {
        (
            Op::Aggregate(Aggregate { window: Some(old), .. }),
            Op::Aggregate(Aggregate { window: Some(new), .. }),
        ) if old.grace_ms != new.grace_ms => match new.grace_ms < old.grace_ms {
            true if new.emit_final => Err("a shorter grace would close windows unwritten".into()),
            true => Ok(Some(format!("open windows get a grace of {}", duration(new.grace_ms)))),
            false => Err("a longer grace would reopen windows that it has forgotten".into()),
        },
        (Op::WindowJoin(old), Op::WindowJoin(new)) => {
            let [had, has] = [old, new].map(|it| [it.before_ms, it.after_ms, it.grace_ms]);
            let held_for = |times: [i64; 3]| times.into_iter().fold(0, i64::saturating_add);
            if had == has {
                Ok(None)
            } else if held_for(has) > held_for(had) {
                Err("a longer WITHIN or grace needs rows that it has forgotten".into())
            } else if new.kind != JoinKind::Inner && !new.pad_at_once {
                Err("another WITHIN or grace changes which rows are unmatched".into())
            } else {
                Ok(Some("later rows match within the new window".into()))
            }
        }
        (Op::Expire(old), Op::Expire(new)) if old.ttl_ms != new.ttl_ms => {
            Ok(Some("a key keeps its deadline until its next row".into()))
        }
        _ => Ok(None),
    }
}
