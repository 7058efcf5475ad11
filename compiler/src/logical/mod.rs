//! The bound logical plan: a tree of relational operations, between the syntax tree and the steps.
//!
//! Every column has an [`Id`] that is unique in its query. So renaming is no operation, an
//! expression means the same wherever it is moved to, and a correlated subquery simply mentions
//! the columns of the query around it. Names come back when the plan is lowered to steps.

mod definitions;
pub(crate) mod exprs;
mod facts;
mod operation;
#[cfg(test)]
mod print;

pub(crate) use definitions::{Definitions, Id, Rewrite, label};
pub(crate) use facts::Facts;
use millrace_plans::{Expr, JoinKind, Projection};
pub(crate) use operation::*;

use crate::Span;

/// A whole query.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// The node that yields the result.
    pub root: Node,
    /// The columns and shared nodes that it refers to.
    pub definitions: Definitions,
}

/// An operation with its inputs. [`Node::new`] derives the other fields, so a rewrite builds a new
/// node and does not edit one.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub operation: Operation,
    pub inputs: Vec<Node>,
    pub origin: Origin,
    /// The columns that it yields. Pruning narrows them to those that are read.
    pub columns: Vec<Id>,
    /// The columns of enclosing queries that it or its inputs read.
    pub outer: Vec<Id>,
    pub facts: Facts,
}

/// The part of the SQL that a node stands for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    /// The name of its step, which also names its state. It is empty for a stateless node.
    pub role: String,
    /// Where messages about it point.
    pub span: Span,
}

impl Origin {
    /// The origin of one of the nodes that a rewrite turns this one into.
    pub(crate) fn part(&self, part: &str) -> Self {
        Self { role: format!("{}_{part}", self.role), span: self.span }
    }
}

impl Node {
    pub(crate) fn new(operation: Operation, inputs: Vec<Node>, origin: Origin) -> Self {
        let mut outer = operation.reads();
        outer.extend(inputs.iter().flat_map(|input| input.outer.iter().cloned()));
        outer.retain(|id| !inputs.iter().any(|input| input.columns.contains(id)));
        outer.sort();
        outer.dedup();
        let (columns, facts) = (operation.columns(&inputs), Facts::of(&operation, &inputs));
        Self { operation, inputs, origin, columns, outer, facts }
    }

    /// Applies an operation that has one input.
    pub(crate) fn then(self, operation: Operation, origin: Origin) -> Self {
        Self::new(operation, vec![self], origin)
    }

    /// Keeps the rows for which all the terms are true.
    pub(crate) fn filter(self, terms: Vec<Expr>) -> Self {
        if terms.is_empty() { self } else { self.then(Operation::Filter(terms), Origin::default()) }
    }

    /// Adds columns, in the same operation as those before if they do not depend on them.
    pub(crate) fn compute(mut self, columns: Vec<Projection>) -> Self {
        if columns.is_empty() {
            return self;
        }
        if let Operation::Compute(earlier) = &mut self.operation {
            let mut reads = columns.iter().flat_map(|column| column.expr.columns());
            if !reads.any(|id| earlier.iter().any(|column| column.name == id)) {
                earlier.extend(columns);
                return self.rebuilt();
            }
        }
        self.then(Operation::Compute(columns), Origin::default())
    }

    /// Gives a column for each expression, and computes those that are not columns already.
    pub(crate) fn with_columns(
        self,
        exprs: impl IntoIterator<Item = Expr>,
        label: &str,
        definitions: &mut Definitions,
    ) -> (Self, Vec<Id>) {
        let mut computed = Vec::new();
        let column = |expr| match expr {
            Expr::Column(id) if self.columns.contains(&id) => id,
            expr => {
                let id = definitions.column(label, definitions.type_of(&expr));
                computed.push(exprs::projection(&id, expr));
                id
            }
        };
        let ids = exprs.into_iter().map(column).collect();
        (self.compute(computed), ids)
    }

    /// A join that is kept up to date as either side changes.
    pub(crate) fn join(self, kind: JoinKind, right: Node, on: Vec<Expr>, origin: Origin) -> Self {
        let join = Join { conditions: on, ..Join::new(kind, Method::Maintained(Lateness::Any)) };
        Self::new(Operation::Join(join), vec![self, right], origin)
    }

    /// Derives the node again, after its operation or inputs were edited.
    pub(crate) fn rebuilt(self) -> Self {
        Self::new(self.operation, self.inputs, self.origin)
    }

    /// Takes the inputs out, leaving a node that must get new ones and be rebuilt.
    pub(crate) fn take_inputs<const N: usize>(&mut self) -> [Node; N] {
        std::mem::take(&mut self.inputs)
            .try_into()
            .expect("an operation fixes its number of inputs")
    }

    /// The same operation over other inputs.
    pub(crate) fn with_inputs(self, inputs: impl Into<Vec<Node>>) -> Self {
        Self::new(self.operation, inputs.into(), self.origin)
    }

    /// Edits every expression in the tree.
    pub(crate) fn map_exprs(mut self, edit: &impl Fn(&mut Expr)) -> Self {
        self.operation.exprs_mut().into_iter().for_each(edit);
        let inputs = self.inputs.into_iter().map(|input| input.map_exprs(edit));
        Self::new(self.operation, inputs.collect(), self.origin)
    }

    /// True if the expression reads no columns but this node's.
    pub(crate) fn covers(&self, expr: &Expr) -> bool {
        exprs::reads_only(expr, &self.columns)
    }

    /// This node and all below it, parents first. Shared nodes are not entered.
    pub(crate) fn descendants(&self) -> Vec<&Node> {
        let mut nodes = vec![self];
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            nodes.extend(&node.inputs);
            next += 1;
        }
        nodes
    }
}

impl Plan {
    /// The indexes of the shared nodes in use, each after those that it reads.
    pub(crate) fn shared_in_use(&self) -> Vec<usize> {
        fn visit(node: &Node, definitions: &Definitions, order: &mut Vec<usize>) {
            for node in node.descendants() {
                if let Operation::Shared(Shared { index, .. }) = node.operation
                    && !order.contains(&index)
                {
                    visit(definitions.shared(index), definitions, order);
                    order.push(index);
                }
            }
        }
        let mut order = Vec::new();
        visit(&self.root, &self.definitions, &mut order);
        order
    }

    /// Every node in use, once.
    pub(crate) fn nodes(&self) -> Vec<&Node> {
        let shared = self.shared_in_use().into_iter().map(|index| self.definitions.shared(index));
        shared.chain([&self.root]).flat_map(Node::descendants).collect()
    }

    /// Replaces every node by what `rule` makes of it, inputs first.
    pub(crate) fn rewrite(mut self, rule: &mut Rewrite<'_>) -> Result<Self, crate::Diagnostic> {
        for index in self.shared_in_use() {
            let node = self.definitions.take_shared(index);
            let node = self.definitions.rewrite(node, rule)?;
            self.definitions.restore_shared(index, node);
        }
        self.root = self.definitions.rewrite(self.root, rule)?;
        Ok(self)
    }
}
