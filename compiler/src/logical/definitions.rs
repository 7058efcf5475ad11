//! What the nodes of one query refer to: its columns, and the nodes that have several readers.

use millrace_plans::{Column, Expr, SqlType};

use super::{Node, Operation, Origin, Shared};
use crate::Diagnostic;

/// Identifies a column in a query: a label for people, `#`, and a number.
pub(crate) type Id = String;

/// A rule that replaces one node, whose inputs it has been applied to already.
pub(crate) type Rewrite<'a> = dyn FnMut(Node, &mut Definitions) -> Result<Node, Diagnostic> + 'a;

/// The name that a column would like to have in a step.
pub(crate) fn label(id: &str) -> &str {
    id.rsplit_once('#').map_or(id, |(label, _)| label)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions {
    /// Indexed by the number in the id.
    columns: Vec<Column>,
    /// A node is absent while it is being rewritten.
    shared: Vec<Option<Node>>,
}

impl Definitions {
    /// A new column.
    pub(crate) fn column(&mut self, label: &str, ty: SqlType) -> Id {
        let id = format!("{label}#{}", self.columns.len());
        self.columns.push(Column::new(&id, ty));
        id
    }

    /// A new column with the label and type of another.
    pub(crate) fn column_like(&mut self, id: &str) -> Id {
        self.column(label(id), self.column_type(id).clone())
    }

    pub(crate) fn column_type(&self, id: &str) -> &SqlType {
        let number = id.rsplit_once('#').and_then(|(_, number)| number.parse::<usize>().ok());
        &self.columns[number.expect("an id ends in its number")].ty
    }

    pub(crate) fn type_of(&self, expr: &Expr) -> SqlType {
        match expr {
            Expr::Column(id) => self.column_type(id).clone(),
            _ => expr.sql_type(&self.columns).expect("a bound expression has a type"),
        }
    }

    /// Makes `node` one that is computed once however often it is read, and gives a reader of it
    /// with the same columns. The reader may be cloned.
    pub(crate) fn share(&mut self, node: Node) -> Node {
        if let Operation::Shared(_) = node.operation {
            return node;
        }
        let columns = node.columns.iter().map(|id| (id.clone(), id.clone())).collect();
        let shared = Shared { index: self.shared.len(), columns, facts: node.facts.clone() };
        self.shared.push(Some(node));
        Node::new(Operation::Shared(shared), Vec::new(), Origin::default())
    }

    /// Another reader of what `reader` reads, with new ids for `columns` and no others, so that it
    /// can be joined to the first. The new ids are the node's columns, in the same order.
    pub(crate) fn read_again(&mut self, reader: &Node, columns: &[Id]) -> Node {
        let Operation::Shared(shared) = &reader.operation else {
            unreachable!("only a shared node is read again")
        };
        let copy = |id: &Id| {
            let found = shared.columns.iter().find(|(own, _)| own == id);
            (self.column_like(id), found.expect("the reader has the column").1.clone())
        };
        let shared = Shared { columns: columns.iter().map(copy).collect(), ..shared.clone() };
        Node::new(Operation::Shared(shared), Vec::new(), Origin::default())
    }

    pub(crate) fn shared(&self, index: usize) -> &Node {
        self.shared[index].as_ref().expect("a shared node does not read itself")
    }

    pub(crate) fn take_shared(&mut self, index: usize) -> Node {
        self.shared[index].take().expect("a shared node does not read itself")
    }

    pub(crate) fn restore_shared(&mut self, index: usize, node: Node) {
        self.shared[index] = Some(node);
    }

    /// Replaces every node of one tree by what `rule` makes of it, inputs first.
    pub(crate) fn rewrite(
        &mut self,
        mut node: Node,
        rule: &mut Rewrite<'_>,
    ) -> Result<Node, Diagnostic> {
        if let Operation::Shared(shared) = &mut node.operation {
            shared.facts = self.shared(shared.index).facts.clone();
        }
        let inputs = std::mem::take(&mut node.inputs).into_iter();
        let inputs: Result<Vec<_>, _> = inputs.map(|input| self.rewrite(input, rule)).collect();
        rule(node.with_inputs(inputs?), self)
    }
}
