//! Gives each row the timestamp that one of its columns holds.

use millrace_columns::Batch;
use millrace_functions::EventTime;
use millrace_plans::TimestampColumn;

use crate::RejectCause;
use crate::render::{Edge, Rendered, Site};

pub(crate) fn render<'s>(
    site: &Site<'s, '_>,
    stamp: &TimestampColumn,
    input: &Edge<'s>,
) -> Rendered<'s> {
    let event_time = EventTime::new(stamp, input.columns())?;
    let (reporter, fail_on_invalid) = (site.reporter.clone(), stamp.fail_on_invalid);
    let batches = site.map(&input.batches, move |batch| {
        let (mut times, mut failures) = event_time.extract(&batch.columns, batch.len());
        // A deletion has no value to take a time from.
        let is_new = |row| batch.flags_at(row).weight() > 0;
        (0..batch.len()).filter(|&row| !is_new(row)).for_each(|r| times[r] = batch.timestamps[r]);
        failures.retain(|failure| is_new(failure.row));
        let is_fatal = |row| fail_on_invalid && event_time.is_unparsable(&batch.columns, row);
        if let Some(failure) = failures.iter().find(|failure| is_fatal(failure.row)) {
            reporter.fail(failure.message.clone());
        }
        let mut dropped = vec![false; batch.len()];
        for failure in &failures {
            dropped[failure.row] = true;
            // Left alone, the old half of the change would read as a deletion.
            if failure.row > 0 && batch.starts_update(failure.row - 1) {
                dropped[failure.row - 1] = true;
            }
        }
        reporter.reject(&batch, RejectCause::Timestamp, failures);
        Batch { timestamps: times.into(), ..batch }.retain(|row| !dropped[row])
    });
    Ok(site.edge(batches).routed_by(input.routed_by.clone()))
}
