//! Projection pushdown: each node keeps only the columns that are read above it, so decoders build
//! no others and arrangements hold no others.
//!
//! The same walk finds the tables whose old rows nobody reads, which then need no state at all.

use std::collections::{BTreeMap, BTreeSet};

use crate::logical::{Id, Node, Operation, Plan, Union};

type Needed = BTreeSet<Id>;

/// Narrows the plan to what the columns `result` need. Nodes cannot be rebuilt afterwards.
pub(crate) fn prune_columns(mut plan: Plan, result: &[Id], needs_old_rows: bool) -> Plan {
    let order = plan.shared_in_use();
    let mut demand = BTreeMap::new();
    plan.root = prune(plan.root, &result.iter().cloned().collect(), needs_old_rows, &mut demand);
    for index in order.into_iter().rev() {
        let needed = demand.remove(&index).unwrap_or_default();
        let node = prune(plan.definitions.take_shared(index), &needed, true, &mut demand);
        plan.definitions.restore_shared(index, node);
    }
    plan
}

/// `demand` collects the columns that the readers of each shared node need.
fn prune(
    mut node: Node,
    needed: &Needed,
    needs_old_rows: bool,
    demand: &mut BTreeMap<usize, Needed>,
) -> Node {
    node.columns.retain(|id| needed.contains(id));
    let mut is_idle = false;
    match &mut node.operation {
        Operation::Scan(scan) => {
            scan.columns.retain(|(id, _)| needed.contains(id));
            scan.needs_old_rows = needs_old_rows;
        }
        Operation::Shared(shared) => {
            shared.columns.retain(|(id, _)| needed.contains(id));
            let inner = shared.columns.iter().map(|(_, inner)| inner.clone());
            demand.entry(shared.index).or_default().extend(inner);
        }
        Operation::Compute(columns) => {
            columns.retain(|column| needed.contains(&column.name));
            is_idle = columns.is_empty();
        }
        Operation::Union(union) => prune_union(union, needed),
        Operation::Join(join) => join.merged.retain(|merged| needed.contains(&merged.id)),
        Operation::Aggregate { aggregate, .. } => {
            aggregate.aggregates.retain(|call| needed.contains(&call.name));
        }
        Operation::Running(running) => {
            running.aggregates.retain(|call| needed.contains(&call.name));
            is_idle = running.aggregates.is_empty();
        }
        Operation::TopN(top) => {
            top.rank_column.take_if(|rank| !needed.contains(rank));
            is_idle = top.rank_column.is_none() && top.limit.is_none() && top.offset == 0;
        }
        _ => {}
    }
    if is_idle {
        let [input] = node.take_inputs();
        return prune(input, needed, needs_old_rows, demand);
    }
    let needs_old_rows = needs_old_rows || !matches!(node.operation, Operation::Compute(_));
    let needed: Needed = needed.iter().cloned().chain(node.operation.reads()).collect();
    let inputs = std::mem::take(&mut node.inputs).into_iter();
    node.inputs = inputs.map(|input| prune(input, &needed, needs_old_rows, demand)).collect();
    node
}

fn prune_union(union: &mut Union, needed: &Needed) {
    let kept: Vec<bool> = union.columns.iter().map(|id| needed.contains(id)).collect();
    for columns in union.branches.iter_mut().chain([&mut union.columns]) {
        let mut kept = kept.iter();
        columns.retain(|_| kept.next() == Some(&true));
    }
}
