//! Lowers a join to its arrangements and its step.

use millrace_plans::{Arrange, JoinColumn, JoinTimestamp, LookupJoin, Op, WindowJoin};

use super::steps::{Names, Rows};
use super::{Lowered, Lowering, expiry};
use crate::logical::{Id, Join, Method, Node, Operation};

const SIDES: [&str; 2] = ["left", "right"];

impl Lowering<'_> {
    pub(super) fn join(&mut self, node: &Node, join: &Join) -> Lowered {
        let mut sides = [self.node(&node.inputs[0])?, self.node(&node.inputs[1])?];
        let mut join = join.clone();
        // In a table's own order, the key can be looked up in the arrangement that it has.
        if let Some(key) = &sides[1].output.arranged_by {
            let place =
                |id: &Id| key.iter().position(|column| column.name == sides[1].names.of(id));
            join.keys.sort_by_key(|(_, right)| place(right));
        }
        let recursion = sides.iter().find_map(|side| side.recursion.clone());
        let keys = join.key_columns();
        let first_arranged = usize::from(join.method == Method::Lookup);
        for side in first_arranged..2 {
            let (input, rows) = (&node.inputs[side], sides[side].clone());
            if recursion.is_none() && is_arranged(input, &rows, &keys[side], &join) {
                continue;
            }
            let mut rows = self.steps.keep(rows, &input.columns)?;
            let arrange = Arrange {
                key: rows.names.all(&keys[side]),
                nulls_match: join.nulls_match,
                expiry: expiry(join.expiry[side].as_ref(), &rows.names),
            };
            // A join in a recursion reads arrangements that know of its rounds.
            rows.recursion = rows.recursion.or(recursion.clone());
            let role = node.origin.part(SIDES[side]).role;
            sides[side] =
                self.steps.add(&role, Op::Arrange(arrange), &[&rows], rows.names.clone())?;
        }

        let mut names = Names::default();
        let columns =
            node.columns.iter().map(|id| column(id, names.add(id), node, &join, &sides)).collect();
        let kind = join.kind;
        let left = &sides[0].names;
        let op = match join.method {
            Method::Lookup => Op::LookupJoin(LookupJoin { kind, key: left.all(&keys[0]), columns }),
            Method::Window { before_ms, after_ms, grace_ms, pad_at_once } => {
                Op::WindowJoin(WindowJoin {
                    kind,
                    before_ms,
                    after_ms,
                    grace_ms,
                    pad_at_once,
                    columns,
                })
            }
            Method::Tables { left_primary_key } => {
                let left_primary_key = left_primary_key.map(|key| left.all(&key));
                Op::Join(millrace_plans::Join {
                    kind,
                    timestamp: JoinTimestamp::Greater,
                    left_primary_key,
                    columns,
                })
            }
            Method::Maintained(_) => {
                let is_stream = node.facts.append_only;
                let timestamp =
                    if is_stream { JoinTimestamp::Greater } else { JoinTimestamp::Change };
                Op::Join(millrace_plans::Join { kind, timestamp, left_primary_key: None, columns })
            }
        };
        self.steps.add(&node.origin.role, op, &[&sides[0], &sides[1]], names)
    }
}

/// True if `input` is a table that is held by just the key that the join needs.
fn is_arranged(input: &Node, rows: &Rows, key: &[Id], join: &Join) -> bool {
    let (Operation::Scan(scan), Some(held_by)) = (&input.operation, &rows.output.arranged_by)
    else {
        return false;
    };
    // A table holds the rows whose key has a NULL in it, which SQL's join must not match.
    let has_no_nulls = scan.reject_null_keys && held_by.len() == 1;
    let nulls_are_safe = has_no_nulls || !matches!(join.method, Method::Maintained(_));
    !join.nulls_match
        && nulls_are_safe
        && held_by.iter().map(|column| &column.name).eq(&rows.names.all(key))
}

fn column(
    id: &Id,
    name: String,
    node: &Node,
    join: &Join,
    [left, right]: &[Rows; 2],
) -> JoinColumn {
    let (from_left, from_right) = match join.merged.iter().find(|merged| merged.id == *id) {
        Some(merged) => (Some(&merged.left), Some(&merged.right)),
        None if node.inputs[0].columns.contains(id) => (Some(id), None),
        None => (None, Some(id)),
    };
    JoinColumn {
        name,
        left: from_left.map(|id| left.names.of(id)),
        right: from_right.map(|id| right.names.of(id)),
    }
}
