//! A logical plan as an indented tree, for the tests of the optimiser's passes.

use std::fmt::{self, Display};

use millrace_plans::{AggregateCall, Expiry};

use super::{Join, Node, Operation, Plan, Subquery};

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_tree(&self.root, 1, f)?;
        self.shared_in_use().into_iter().try_for_each(|index| {
            writeln!(f, "  where shared {index} is")?;
            write_tree(self.definitions.shared(index), 2, f)
        })
    }
}

fn write_tree(node: &Node, depth: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    writeln!(f, "{}{}", "  ".repeat(depth), describe(node).replace('`', "").trim_end())?;
    node.inputs.iter().try_for_each(|input| write_tree(input, depth + 1, f))
}

fn describe(node: &Node) -> String {
    match &node.operation {
        Operation::Scan(scan) => format!("scan {} [{}]", scan.source.name, list(&node.columns)),
        Operation::Unit => "unit".to_owned(),
        Operation::Shared(shared) => format!("shared {}", shared.index),
        Operation::Filter(terms) => format!("filter {}", list(terms)),
        Operation::Compute(columns) => {
            format!("compute {}", list(columns.iter().map(|c| format!("{} := {}", c.name, c.expr))))
        }
        Operation::Explode(calls) => {
            format!("explode {}", list(calls.iter().map(|call| &call.name)))
        }
        Operation::DropLate { grace_ms } => format!("drop late after {grace_ms} ms"),
        Operation::Union(union) => format!("union [{}]", list(&union.columns)),
        Operation::Join(join) => describe_join(join),
        Operation::Subquery(Subquery::Exists) => "exists".to_owned(),
        Operation::Subquery(Subquery::NotExists) => "not exists".to_owned(),
        Operation::Subquery(Subquery::Value { column, .. }) => format!("value {column}"),
        Operation::Aggregate { aggregate, .. } => {
            format!("aggregate by [{}] {}", list(&aggregate.group), calls(&aggregate.aggregates))
        }
        Operation::Running(running) => {
            format!("running by [{}] {}", list(&running.partition), calls(&running.aggregates))
        }
        Operation::TopN(top) => {
            let last = top.limit.map(|limit| limit.to_string()).unwrap_or_default();
            let held = if top.leaders_only { "leaders" } else { "all" };
            let (first, partition, ties) = (top.offset + 1, list(&top.partition), top.ties);
            format!(
                "rank {first}..={last} by [{partition}], ties {ties:?}, holds {held}{}",
                until(&top.expiry)
            )
        }
        Operation::Distinct(columns) => format!("distinct [{}]", list(columns)),
        Operation::Recurse { union, .. } => format!("recurse [{}]", list(&union.columns)),
        Operation::RowsSoFar { columns, .. } => format!("rows so far [{}]", list(columns)),
    }
}

fn describe_join(join: &Join) -> String {
    let equals = if join.nulls_match { "same as" } else { "=" };
    let keys = list(join.keys.iter().map(|(left, right)| format!("{left} {equals} {right}")));
    let expiry: String = join.expiry.iter().map(until).collect();
    format!("{:?} join key [{keys}] on [{}]{expiry}", join.kind, list(&join.conditions))
}

fn until(expiry: &Option<Expiry>) -> String {
    expiry.iter().map(|expiry| format!(", until {} + {}", expiry.column, expiry.after_ms)).collect()
}

fn calls(calls: &[AggregateCall]) -> String {
    list(calls.iter().map(|call| {
        let filter: String = call.filter.iter().map(|filter| format!(" if {filter}")).collect();
        format!("{} := {}({}){filter}", call.name, call.function, list(&call.args))
    }))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
