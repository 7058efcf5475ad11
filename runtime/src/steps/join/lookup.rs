//! Joins a stream to an arrangement as it stands when each row arrives.

use millrace_columns::Batch;
use millrace_columns::packed::write_int;
use millrace_functions::Failure;
use millrace_plans::{JoinKind, LookupJoin};

use super::side::asked_about;
use super::{LEFT, Layout, Matches, NO_KEY, NO_ROW, RIGHT, Side, SideRows, in_turn};
use crate::dataflow::{Operator, Reporter, Schedule};
use crate::render::{Edge, Rendered, Site};
use crate::state::KeyIds;
use crate::steps::{check_results, without_null_values};
use crate::{Epoch, RejectCause};

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    step: &LookupJoin,
    left: &Edge<'s>,
    right: &Edge<'s>,
) -> Rendered<'s> {
    let layout = Layout::new(&step.columns, left, right)?;
    let table = Side::arranged(right, &layout, RIGHT);
    let mut stream = Side::probing(left, left.indexes(&step.key)?, &layout, LEFT);
    stream.nulls_match = table.nulls_match;
    let inlets = vec![right.in_place(), left.by_key(&stream.key)];
    let routed_by = layout.routing(step.kind, [&table.key, &stream.key]);
    let operator =
        Lookup { kind: step.kind, table, stream, layout, reporter: site.reporter.clone() };
    let batches = site.stateful(inlets, Schedule::default(), operator);
    Ok(site.edge(batches).routed_by(routed_by))
}

struct Lookup {
    kind: JoinKind,
    table: Side,
    stream: Side,
    layout: Layout,
    reporter: Reporter,
}

impl Operator for Lookup {
    fn process(&mut self, epoch: Epoch, mut inputs: Vec<Batch>) -> Result<Batch, String> {
        inputs[LEFT] = without_null_values(std::mem::take(&mut inputs[LEFT]));
        let (table, stream) = (&inputs[RIGHT], &inputs[LEFT]);
        if stream.is_empty() {
            return Ok(Batch::default());
        }
        let keys = [self.table.keys(table), self.stream.keys(stream)];
        let mut distinct = KeyIds::default();
        let table_ids = self.table.key_ids(table, &keys[RIGHT], &mut distinct);
        let stream_ids = self.stream.key_ids(stream, &keys[LEFT], &mut distinct);
        let snapshot = self.table.before(epoch);
        let asked = asked_about(distinct.keys.len(), &stream_ids);
        let mut held = SideRows::fetch(table, &snapshot, &distinct, &asked);

        let mut matches = Matches::default();
        for (side, row) in in_turn(&inputs, [0..table.len(), 0..stream.len()], |&row| row) {
            if side == RIGHT {
                held.apply(table_ids[row], row);
                continue;
            }
            let found = match (self.kind, held.of(stream_ids[row])) {
                (JoinKind::Left | JoinKind::Anti, []) | (JoinKind::Semi, [_, ..]) => &[NO_ROW],
                (JoinKind::Anti, _) => &[][..],
                (_, found) => found,
            };
            for (branch, &other) in found.iter().enumerate() {
                // A row with a single result keeps its path, which is the common case.
                let suffix = |path: &mut Vec<u8>| {
                    if found.len() > 1 {
                        write_int(branch as i64, path);
                    }
                };
                matches.pair(LEFT, row as u32, other);
                matches.effects.push_sorted(
                    row,
                    stream.timestamps[row],
                    Default::default(),
                    suffix,
                );
            }
            check_results(matches.effects.len())?;
        }
        if self.kind == JoinKind::Inner {
            reject_null_keys(&self.reporter, stream, &stream_ids);
        }
        Ok(matches.finish(&self.layout, [&held.columns(&self.table), &stream.columns], stream))
    }

    fn advance(&mut self, frontier: Option<Epoch>) {
        self.table.advance(frontier);
    }
}

/// Reports the rows of a stream that a join drops for their key.
pub(super) fn reject_null_keys(reporter: &Reporter, stream: &Batch, ids: &[u32]) {
    let rows = (0..stream.len()).filter(|&row| ids[row] == NO_KEY);
    let failures = rows.map(|row| Failure { row, message: "the join key is NULL".to_owned() });
    reporter.reject(stream, RejectCause::NullKey, failures.collect());
}
