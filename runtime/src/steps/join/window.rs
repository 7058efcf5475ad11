//! Joins two streams where their timestamps are close, as Kafka Streams does.

use millrace_columns::stored::Checked;
use millrace_columns::{Batch, Flags};
use millrace_functions::Failure;
use millrace_plans::WindowJoin;

use super::lookup::reject_null_keys;
use super::unmatched::Unmatched;
use super::{
    Cause, LEFT, Layout, Matches, NO_KEY, NO_ROW, RIGHT, Side, SideRows, causes, in_turn,
    kept_unmatched,
};
use crate::dataflow::{Operator, Reporter, Schedule, StreamTime, Timeline, prefix_paths};
use crate::render::{Edge, Rendered, Site};
use crate::state::{KeyIds, Record, Records, StateLog};
use crate::steps::drop_late::lateness;
use crate::steps::{check_results, null_keys, whole_rows, without_null_values};
use crate::{Epoch, RejectCause};

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    step: &WindowJoin,
    left: &Edge<'s>,
    right: &Edge<'s>,
) -> Rendered<'s> {
    let layout = Layout::new(&step.columns, left, right)?;
    let sides = [Side::arranged(right, &layout, RIGHT), Side::arranged(left, &layout, LEFT)];
    let routed_by = layout.routing(step.kind, [&sides[RIGHT].key, &sides[LEFT].key]);
    let reach = [[step.after_ms, step.before_ms], [step.before_ms, step.after_ms]];
    let waits = reach.map(|[_, ahead]| ahead.saturating_add(step.grace_ms));
    let padded = kept_unmatched(step.kind);
    let defers = !step.pad_at_once && padded != [false; 2];
    let schedule = Schedule { at_start: false, at_end: defers && site.end_closes_windows };

    let mut inlets = Vec::new();
    for (side, edge) in sides.iter().zip([right, left]) {
        let batches = site.map(&edge.batches, without_null_values);
        // A row that is dropped for its key does not move stream time.
        let key = side.key.clone();
        let timed = site.map(&batches, move |batch| match null_keys(&batch, &key) {
            Some(nulls) => batch.with_columns(Vec::new()).retain(|row| nulls.is_valid(row)),
            None => batch,
        });
        inlets.extend([Edge { batches, ..edge.clone() }.in_place(), site.clock(&timed)]);
    }
    inlets.swap(1, 2);

    let operator = Windowed {
        unmatched: defers.then(|| Unmatched::new([right, left], &sides, waits)),
        end_closes_windows: schedule.at_end,
        retention_ms: waits[LEFT].saturating_add(step.before_ms),
        times: Default::default(),
        reporter: site.reporter.clone(),
        sides,
        layout,
        reach,
        padded,
    };
    let batches = site.stateful(inlets, schedule, operator);
    Ok(site.edge(batches).routed_by(routed_by))
}

struct Windowed {
    sides: [Side; 2],
    layout: Layout,
    /// For a row of each side, how far back and how far ahead a match may be.
    reach: [[i64; 2]; 2],
    retention_ms: i64,
    padded: [bool; 2],
    /// The rows that wait to be padded, unless they are padded at once.
    unmatched: Option<Unmatched>,
    end_closes_windows: bool,
    /// The stream time of each side, and of both together.
    times: [StreamTime; 3],
    reporter: Reporter,
}

const BOTH: usize = 2;

impl Windowed {
    fn range(&self, side: usize, timestamp: i64) -> [i64; 2] {
        let [back, ahead] = self.reach[side];
        [timestamp.saturating_sub(back), timestamp.saturating_add(ahead)]
    }

    /// For each of `count` keys, the timestamps that the rows of `side` can match.
    fn asked(
        &self,
        side: usize,
        batch: &Batch,
        ids: &[u32],
        count: usize,
    ) -> Vec<Option<[i64; 2]>> {
        let mut asked = vec![None; count];
        for (&id, &timestamp) in ids.iter().zip(&batch.timestamps).filter(|(id, _)| **id != NO_KEY)
        {
            let [from, to] = self.range(side, timestamp);
            let range = asked[id as usize].get_or_insert([from, to]);
            *range = [range[0].min(from), range[1].max(to)];
        }
        asked
    }

    /// Takes in the epoch's clocks. Gives their joint timeline, and for each row of each side the
    /// three stream times just before it.
    fn begin(&mut self, inputs: &[Batch]) -> (Timeline, [[Vec<i64>; 3]; 2]) {
        let clocks = [RIGHT, LEFT].map(|side| prefix_paths(inputs[2 + side].clone(), side));
        let joint = Batch::merge(clocks.to_vec());
        let timelines =
            [RIGHT, LEFT, BOTH].map(|at| self.times[at].advance(clocks.get(at).unwrap_or(&joint)));
        let times = [RIGHT, LEFT].map(|side| {
            let rows = prefix_paths(inputs[side].with_columns(Vec::new()), side);
            timelines.each_ref().map(|timeline| timeline.times(&rows).collect())
        });
        let [.., joint] = timelines;
        (joint, times)
    }
}

impl Operator for Windowed {
    fn process(&mut self, epoch: Epoch, inputs: Vec<Batch>) -> Result<Batch, String> {
        let (timeline, times) = self.begin(&inputs);
        let keys = [RIGHT, LEFT].map(|side| self.sides[side].keys(&inputs[side]));
        let mut distinct = KeyIds::default();
        let ids = [RIGHT, LEFT]
            .map(|side| self.sides[side].key_ids(&inputs[side], &keys[side], &mut distinct));
        let snapshots = self.sides.each_mut().map(|side| side.before(epoch));
        let mut rows = [(RIGHT, LEFT), (LEFT, RIGHT)].map(|(side, other)| {
            let asked = self.asked(other, &inputs[other], &ids[other], distinct.keys.len());
            SideRows::fetch(&inputs[side], &snapshots[side], &distinct, &asked)
        });
        let packers = [RIGHT, LEFT].map(|side| whole_rows(&inputs[side]));

        let mut matches = Matches::default();
        let mut late = [Vec::new(), Vec::new()];
        for (side, row) in
            in_turn(&inputs, [RIGHT, LEFT].map(|side| 0..inputs[side].len()), |&row| row)
        {
            let (other, cause) = (1 - side, Cause::new(&inputs, side, row));
            let (id, key, timestamp) =
                (ids[side][row], keys[side].get(row), inputs[side].timestamps[row]);
            let [own_time, other_time, now] = [side, other, BOTH].map(|at| times[side][at][row]);
            rows[side].apply(id, row);

            let [from, to] = self.range(side, timestamp);
            let from = from.max(other_time.saturating_sub(self.retention_ms));
            let candidates = rows[other].of(id);
            let found =
                &candidates[candidates.partition_point(|&at| rows[other].timestamp(at) < from)..];
            let found = &found[..found.partition_point(|&at| rows[other].timestamp(at) <= to)];
            for (branch, &at) in (0..).zip(found) {
                let matched = rows[other].timestamp(at);
                matches.push(cause, [row as u32, at], timestamp.max(matched), Flags::NONE, branch);
                if let Some(unmatched) = self.unmatched.as_mut().filter(|_| self.padded[other]) {
                    unmatched.cancel(other, key, matched, now);
                }
            }
            check_results(matches.effects.len())?;
            if !found.is_empty() {
                continue;
            }
            if self.padded[side] {
                match self
                    .unmatched
                    .as_mut()
                    .filter(|held| id != NO_KEY && held.can_wait(side, timestamp, now))
                {
                    Some(unmatched) => {
                        unmatched.hold(side, key, timestamp, |out| packers[side].write(row, out))
                    }
                    None => matches.push(cause, [row as u32, NO_ROW], timestamp, Flags::NONE, 0),
                }
            } else if id != NO_KEY && timestamp < own_time.saturating_sub(self.retention_ms) {
                late[side].push(Failure { row, message: lateness(timestamp, own_time) });
            }
        }
        for (side, late) in late.into_iter().enumerate().filter(|(side, _)| !self.padded[*side]) {
            self.reporter.reject(&inputs[side], RejectCause::Late, late);
            reject_null_keys(&self.reporter, &inputs[side], &ids[side]);
        }
        for (side, time) in self.sides.iter().zip(&self.times) {
            side.expire(time.now.saturating_sub(self.retention_ms));
        }

        let columns = [RIGHT, LEFT].map(|side| rows[side].columns(&self.sides[side]));
        let joined =
            matches.finish(&self.layout, [&columns[RIGHT], &columns[LEFT]], &causes(&inputs));
        let Some(unmatched) = &mut self.unmatched else { return Ok(joined) };
        let ends = epoch == Epoch::END && self.end_closes_windows;
        let (joined, rises, now) = match ends {
            true => (prefix_paths(joined, 0), timeline.with_end(), i64::MAX),
            false => (joined, timeline.causes(epoch), self.times[BOTH].now),
        };
        let padded = unmatched.release(now, &timeline, &rises, &self.layout);
        Ok(Batch::merge([padded, joined].into_iter().filter(|batch| !batch.is_empty()).collect()))
    }

    fn advance(&mut self, frontier: Option<Epoch>) {
        self.sides.iter_mut().for_each(|side| side.advance(frontier));
    }

    fn save(&mut self, log: &mut StateLog) {
        StreamTime::save(&self.times, log);
        self.unmatched.iter_mut().for_each(|unmatched| unmatched.save(log));
    }

    fn load(&mut self, records: &mut Records) -> Checked<()> {
        for record in records {
            match (record, &mut self.unmatched) {
                (Record::Shared(bytes), _) => StreamTime::load(&mut self.times, bytes)?,
                (Record::Keyed { key, body }, Some(unmatched)) => unmatched.load(key, body)?,
                (Record::Keyed { .. }, None) => {}
            }
        }
        Ok(())
    }
}
