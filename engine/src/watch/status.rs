//! Why a query makes no progress, as far as its counts can tell.
//!
//! A reason gives the time at which something began and never how long it has lasted, so that the
//! row of a query that does nothing does not change.

use millrace_columns::text::write_timestamp;
use millrace_plans::{JoinKind, Op, Query};

/// How long a query goes without input, or without a window closing, before it says so.
const QUIET_MS: i64 = 10_000;
/// An epoch that takes longer than this holds its query up.
const LONG_EPOCH_MS: i64 = 5_000;
/// Fewer rejections in a row than this are chance, unless there has been nothing else.
const REJECTED_RUN: u64 = 10;

/// What a query is doing, in more detail than its state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// `RUNNING`, or a word for what holds it up.
    pub name: &'static str,
    /// The details, unless it is running.
    pub reason: Option<String>,
}

impl Status {
    pub(crate) const RUNNING: Self = Self { name: "RUNNING", reason: None };

    pub(crate) fn new(name: &'static str, reason: impl Into<String>) -> Self {
        Self { name, reason: Some(reason.into()) }
    }

    /// The status of a query whose epoch began at `since`, if that is too long ago.
    pub(crate) fn stalled(now: i64, since: i64) -> Option<Self> {
        let reason = || format!("an epoch that began at {} has not finished", time(since));
        (now - since >= LONG_EPOCH_MS).then(|| Self::new("STALLED", reason()))
    }
}

/// When a query last moved, and how its latest records fared.
#[derive(Clone, Debug)]
pub(crate) struct Signs {
    started: i64,
    last_input: Option<i64>,
    /// The time of its last row, or else of its first input.
    last_output: Option<i64>,
    read: u64,
    /// The records since the last batch of which it took any, and its rejections of them.
    doubtful: u64,
    rejected: u64,
}

impl Default for Signs {
    fn default() -> Self {
        let started = super::now();
        Self { started, last_input: None, last_output: None, read: 0, doubtful: 0, rejected: 0 }
    }
}

impl Signs {
    /// Notes a batch. What it caused may also be noted later, before the next batch.
    pub(crate) fn note(&mut self, now: i64, read: u64, written: u64, rejected: u64) {
        if read > 0 {
            if self.rejected < self.doubtful {
                (self.doubtful, self.rejected) = (0, 0);
            }
            (self.read, self.doubtful) = (self.read + read, self.doubtful + read);
            self.last_input = Some(now);
            self.last_output.get_or_insert(now);
        }
        self.rejected = self.doubtful.min(self.rejected + rejected);
        if written > 0 {
            (self.last_output, self.doubtful, self.rejected) = (Some(now), 0, 0);
        }
    }

    /// The status of a query that nothing outside it holds up. A watcher is never called idle or
    /// waiting, since telling it so would be input.
    pub(crate) fn status(&self, now: i64, query: Option<&Query>, is_watcher: bool) -> Status {
        let is_quiet = |since: i64| now - since >= QUIET_MS && !is_watcher;
        let quiet_since = Some(self.last_input.unwrap_or(self.started)).filter(|&at| is_quiet(at));
        if self.rejected == self.doubtful && self.doubtful >= REJECTED_RUN.min(self.read).max(1) {
            let reason = "every one of its latest records was rejected; the processing log has \
                the causes for a persistent query";
            return Status::new("REJECTING", reason);
        }
        if let Some(query) = query.filter(|query| waits_for_time(query))
            && let Some(since) = self.last_output.filter(|&at| is_quiet(at))
        {
            let mut reason =
                format!("no window has closed since {}: event time must pass its end", time(since));
            if let Some(since) = quiet_since {
                reason += &format!(", and there has been no input since {}", time(since));
                if !query.settings.contains_key("sql.idle.timeout.ms") {
                    reason += " (sql.idle.timeout.ms moves time without input)";
                }
            }
            return Status::new("WAITING", reason);
        }
        let idle = |since| Status::new("IDLE", format!("no input since {}", time(since)));
        quiet_since.map_or(Status::RUNNING, idle)
    }
}

/// True if `query` holds some results back until their window closes.
fn waits_for_time(query: &Query) -> bool {
    query.steps.iter().any(|step| match &step.op {
        Op::Aggregate(aggregate) => aggregate.window.is_some_and(|window| window.emit_final),
        Op::WindowJoin(join) => join.kind != JoinKind::Inner && !join.pad_at_once,
        _ => false,
    })
}

fn time(milliseconds: i64) -> String {
    let mut text = String::new();
    write_timestamp(milliseconds, &mut text);
    text + "Z"
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(batches: &[[u64; 3]]) -> Signs {
        let mut signs = Signs { started: 0, ..Signs::default() };
        batches.iter().for_each(|&[read, out, bad]| signs.note(1_000, read, out, bad));
        signs
    }

    #[test]
    fn only_a_run_of_rejections_is_reported() {
        let name = |batches: &[[u64; 3]]| after(batches).status(2_000, None, false).name;
        assert_eq!(name(&[[1, 0, 1]]), "REJECTING");
        assert_eq!(name(&[[2, 0, 0], [0, 0, 2]]), "REJECTING");
        assert_eq!(name(&[[50, 50, 0], [1, 0, 1]]), "RUNNING");
        assert_eq!(name(&[[50, 0, 3], [6, 0, 6], [6, 0, 6]]), "REJECTING");
        assert_eq!(name(&[[50, 0, 50], [1, 0, 0]]), "RUNNING");
        // A failed expression counts as a rejection, and still gives a row.
        assert_eq!(name(&[[50, 50, 50]]), "RUNNING");
    }

    #[test]
    fn a_quiet_query_says_since_when() {
        let status = after(&[[1, 1, 0]]).status(11_000, None, false);
        assert_eq!(status, Status::new("IDLE", "no input since 1970-01-01T00:00:01.000Z"));
        assert_eq!(after(&[[1, 1, 0]]).status(10_999, None, false), Status::RUNNING);
        assert_eq!(after(&[]).status(10_000, None, false).name, "IDLE");
        assert_eq!(after(&[]).status(10_000, None, true), Status::RUNNING);
    }

    #[test]
    fn only_a_long_epoch_stalls() {
        assert_eq!(Status::stalled(5_999, 1_000), None);
        assert_eq!(Status::stalled(6_000, 1_000).unwrap().name, "STALLED");
    }
}
