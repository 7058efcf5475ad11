//! Rejects the rows that are too far behind stream time.

use millrace_columns::Batch;
use millrace_columns::stored::Checked;

use crate::dataflow::{Operator, Reporter, Schedule, StreamTime};
use crate::render::{Edge, Rendered, Site};
use crate::state::{Records, StateLog};
use crate::{Epoch, RejectCause};

pub(crate) fn render<'s>(site: &mut Site<'s, '_>, grace_ms: i64, input: &Edge<'s>) -> Rendered<'s> {
    let operator = DropLate { grace_ms, time: Default::default(), reporter: site.reporter.clone() };
    let inlets = vec![input.in_place(), site.clock(&input.batches)];
    let batches = site.stateful(inlets, Schedule::default(), operator);
    Ok(site.edge(batches).routed_by(input.routed_by.clone()))
}

/// Why a row was late, for the processing log.
pub(super) fn lateness(timestamp: i64, now: i64) -> String {
    format!("its timestamp is {timestamp}, and stream time had already reached {now}")
}

struct DropLate {
    grace_ms: i64,
    time: [StreamTime; 1],
    reporter: Reporter,
}

impl Operator for DropLate {
    fn process(&mut self, _: Epoch, inputs: Vec<Batch>) -> Result<Batch, String> {
        let (batch, timeline) = (&inputs[0], self.time[0].advance(&inputs[1]));
        let is_late = |timestamp: i64, now| timestamp.saturating_add(self.grace_ms) < now;
        if batch.timestamps.iter().min().is_none_or(|&least| !is_late(least, self.time[0].now)) {
            return Ok(batch.clone());
        }
        let mut times = timeline.times(batch);
        Ok(self.reporter.screen(batch.clone(), RejectCause::Late, |row| {
            let (timestamp, now) = (batch.timestamps[row], times.next()?);
            is_late(timestamp, now).then(|| lateness(timestamp, now))
        }))
    }

    fn save(&mut self, log: &mut StateLog) {
        StreamTime::save(&self.time, log);
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        StreamTime::load_last(&mut self.time, records)
    }
}
