//! Decorrelates any subquery by evaluating it for all outer rows at once.
//!
//! The domain is the set of distinct values that the subquery reads from outer rows. It is joined
//! in where the correlation starts, and every operation above carries it along as extra grouping
//! columns. This is Neumann and Kemper's unnesting of arbitrary queries.

use millrace_plans::{Expr, JoinKind, SqlType};

use crate::Diagnostic;
use crate::logical::{Definitions, Id, Method, Node, Operation, Origin, exprs};

pub(super) struct Domain {
    /// A reader of the distinct values, whose columns are the correlated ones.
    values: Node,
    origin: Origin,
}

/// A node with no correlation, and its columns that hold a value of the domain.
type Evaluated = Result<(Node, Vec<Id>), Diagnostic>;

impl Domain {
    pub(super) fn new(
        outer: Node,
        correlated: &[Id],
        origin: &Origin,
        definitions: &mut Definitions,
    ) -> Self {
        let origin = origin.part("domain");
        let values = outer.then(Operation::Distinct(correlated.to_vec()), origin.clone());
        Self { values: definitions.share(values), origin }
    }

    /// The rows of `node` for each value of the domain.
    pub(super) fn evaluate(&self, mut node: Node, definitions: &mut Definitions) -> Evaluated {
        if node.outer.is_empty() {
            let (values, copies) = self.read(definitions);
            return Ok((
                values.join(JoinKind::Inner, node, Vec::new(), self.origin.part("join")),
                copies,
            ));
        }
        match &node.operation {
            Operation::Join(join) if matches!(join.method, Method::Maintained(_)) => {
                return self.evaluate_join(node, definitions);
            }
            Operation::Union(_) => return self.evaluate_union(node, definitions),
            Operation::Aggregate { aggregate, .. } if aggregate.window.is_none() => {
                return self.evaluate_aggregate(node, definitions);
            }
            Operation::Filter(_)
            | Operation::Compute(_)
            | Operation::Explode(_)
            | Operation::Distinct(_)
            | Operation::TopN(_)
            | Operation::Subquery(_) => {}
            _ => {
                let feature = "a window, WITHIN, a running aggregate or recursion that depends on an outer query's row";
                return Err(Diagnostic::unsupported(node.origin.span, feature));
            }
        }
        let (input, copies) = self.evaluate(node.inputs.remove(0), definitions)?;
        // What is left of the inputs is a nested subquery, which then reads the copies.
        node = self.rename(node, &copies);
        node.inputs.insert(0, input);
        match &mut node.operation {
            Operation::Distinct(columns) => columns.extend_from_slice(&copies),
            Operation::TopN(top) => top.partition.extend_from_slice(&copies),
            _ => {}
        }
        Ok((node.rebuilt(), copies))
    }

    fn evaluate_join(&self, mut node: Node, definitions: &mut Definitions) -> Evaluated {
        let [left, right] = node.take_inputs();
        let Operation::Join(join) = &mut node.operation else { unreachable!("the node is a join") };
        let [keeps_left, keeps_right] = join.keeps_unmatched();
        let (sides, copies) = if right.outer.is_empty() && !keeps_right {
            let (left, copies) = self.evaluate(left, definitions)?;
            ([left, right], copies)
        } else if left.outer.is_empty() && !keeps_left && !join.only_filters() {
            let (right, copies) = self.evaluate(right, definitions)?;
            ([left, right], copies)
        } else {
            let (left, left_copies) = self.evaluate(left, definitions)?;
            let (right, right_copies) = self.evaluate(right, definitions)?;
            join.conditions.extend(exprs::all_same(&left_copies, &right_copies));
            if keeps_left && keeps_right {
                let node = self.rename(node, &left_copies).with_inputs([left, right]);
                let either = left_copies.iter().zip(right_copies);
                let either = either.map(|(left, right)| exprs::or_else(left, Expr::Column(right)));
                return Ok(node.with_columns(either, "OUTER", definitions));
            }
            ([left, right], if keeps_right { right_copies } else { left_copies })
        };
        Ok((self.rename(node, &copies).with_inputs(sides), copies))
    }

    fn evaluate_union(&self, mut node: Node, definitions: &mut Definitions) -> Evaluated {
        let Operation::Union(union) = &mut node.operation else { unreachable!("it is a union") };
        let mut inputs = Vec::new();
        for (input, branch) in std::mem::take(&mut node.inputs).into_iter().zip(&mut union.branches)
        {
            let (input, copies) = self.evaluate(input, definitions)?;
            branch.extend(copies);
            inputs.push(input);
        }
        let copies: Vec<_> =
            self.values.columns.iter().map(|id| definitions.column_like(id)).collect();
        union.columns.extend_from_slice(&copies);
        Ok((node.with_inputs(inputs), copies))
    }

    fn evaluate_aggregate(&self, mut node: Node, definitions: &mut Definitions) -> Evaluated {
        let [input] = node.take_inputs();
        let (mut input, mut copies) = self.evaluate(input, definitions)?;
        let Operation::Aggregate { aggregate, .. } = &mut node.operation else {
            unreachable!("the node is an aggregate")
        };
        // A NULL in the domain is a value like any other, whatever the query's own groups reject.
        if std::mem::take(&mut aggregate.reject_null_groups) {
            let present = aggregate.group.iter().map(|id| exprs::is_not_null(Expr::column(id)));
            input = input.filter(present.collect());
        }
        // Without GROUP BY there is a row even for no input. So each value of the domain gets a
        // padded row, which no aggregate counts.
        if aggregate.group.is_empty() {
            let real = definitions.column("IS_ROW", SqlType::Boolean);
            let rows = input.compute(vec![exprs::projection(&real, exprs::boolean(true))]);
            let (values, all) = self.read(definitions);
            let on = exprs::all_same(&all, &copies);
            (input, copies) =
                (values.join(JoinKind::Left, rows, on, node.origin.part("padded")), all);
            aggregate.keep_empty_groups = false;
            for call in &mut aggregate.aggregates {
                let terms = [exprs::is_not_null(Expr::column(&real))].into_iter();
                call.filter = Some(exprs::conjunction(terms.chain(call.filter.take()).collect()));
            }
        }
        aggregate.group.extend_from_slice(&copies);
        Ok((self.rename(node, &copies).with_inputs([input]), copies))
    }

    fn read(&self, definitions: &mut Definitions) -> (Node, Vec<Id>) {
        let values = definitions.read_again(&self.values, &self.values.columns);
        let copies = values.columns.clone();
        (values, copies)
    }

    /// Makes the node's operation and its inputs read `copies` in place of the outer columns.
    fn rename(&self, mut node: Node, copies: &[Id]) -> Node {
        let rename = |expr: &mut Expr| exprs::rename(expr, &self.values.columns, copies);
        node.operation.exprs_mut().into_iter().for_each(rename);
        node.inputs = node.inputs.into_iter().map(|input| input.map_exprs(&rename)).collect();
        node
    }
}
