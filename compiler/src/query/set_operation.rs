//! UNION, INTERSECT and EXCEPT, in all of which NULL equals NULL.

use millrace_functions::common_type;
use millrace_plans::{JoinKind, Ranking, SqlType};

use super::binder::{Binder, KeyColumn, Outputs, RecordKey, Selection, ranking};
use super::items::Item;
use crate::ast::{self, SetOperator};
use crate::logical::{Id, Node, Operation, Origin, Union, exprs};
use crate::{Diagnostic, Span};

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        operation: &ast::SetOperation,
    ) -> Result<Selection, Diagnostic> {
        let left = self.body(&operation.left)?;
        let right = self.body(&operation.right)?;
        let origin = self.origin(operation.op.as_str(), operation.span);
        let types = self.common_types(&left.outputs, &right.outputs, operation.op.as_str())?;
        let mut items = left.outputs.items.clone();
        for (item, other) in items.iter_mut().zip(&right.outputs.items) {
            item.is_untyped_null &= other.is_untyped_null;
        }
        let key = shared_key(&left.outputs, &right.outputs);
        let sides = [self.cast_to(left, &types), self.cast_to(right, &types)];
        let (node, columns) = match operation.op {
            SetOperator::Union => self.union(sides, &items, types),
            SetOperator::Intersect => self.filter_by(sides, JoinKind::Semi, operation.all, &origin),
            SetOperator::Except => self.filter_by(sides, JoinKind::Anti, operation.all, &origin),
        };
        for (item, id) in items.iter_mut().zip(&columns) {
            item.id = id.clone();
        }
        let node = match operation.all {
            true => node,
            false => {
                node.then(Operation::Distinct(exprs::distinct(columns)), origin.part("distinct"))
            }
        };
        let columns = key.into_iter().map(|at| KeyColumn::new(&items[at].id, &items[at].name));
        let key = RecordKey { columns: columns.collect(), window: None, is_replaced: false };
        Ok(Selection {
            node,
            outputs: Outputs {
                items,
                key,
                emits_final: false,
                order: Vec::new(),
                span: operation.span,
            },
        })
    }

    /// The type of each column of the result.
    fn common_types(
        &self,
        left: &Outputs,
        right: &Outputs,
        operator: &str,
    ) -> Result<Vec<SqlType>, Diagnostic> {
        check_width(left, right, operator)?;
        let common = |(left, right): (&Item, &Item)| {
            let types = [left, right].map(|item| self.definitions.column_type(&item.id));
            match (left.is_untyped_null, right.is_untyped_null) {
                (true, _) => Ok(types[1].clone()),
                (_, true) => Ok(types[0].clone()),
                _ => common_type(types[0], types[1])
                    .ok_or_else(|| mismatch(&left.name, types, right.span, operator)),
            }
        };
        left.items.iter().zip(&right.items).map(common).collect()
    }

    /// The query's node, and its columns as `types`.
    pub(super) fn cast_to(&mut self, query: Selection, types: &[SqlType]) -> (Node, Vec<Id>) {
        let items = query.outputs.items.iter().zip(types);
        let values: Vec<_> =
            items.map(|(item, ty)| item.typed(&self.definitions).cast(ty)).collect();
        query.node.with_columns(values, "VALUE", &mut self.definitions)
    }

    fn union(
        &mut self,
        sides: [(Node, Vec<Id>); 2],
        items: &[Item],
        types: Vec<SqlType>,
    ) -> (Node, Vec<Id>) {
        let columns =
            items.iter().zip(types).map(|(item, ty)| self.definitions.column(&item.name, ty));
        let columns: Vec<Id> = columns.collect();
        let (mut inputs, mut branches) = (Vec::new(), Vec::new());
        for (node, ids) in sides {
            match node.operation {
                // A chain of UNION ALLs is one step.
                Operation::Union(union) if union.columns == ids => {
                    inputs.extend(node.inputs);
                    branches.extend(union.branches);
                }
                _ => {
                    inputs.push(node);
                    branches.push(ids);
                }
            }
        }
        let union = Union { columns: columns.clone(), branches, keys: Vec::new() };
        (Node::new(Operation::Union(union), inputs, Origin::default()), columns)
    }

    /// The left rows that are, or are not, on the right. With ALL, each side numbers the copies of
    /// a row, and the numbers must match too.
    fn filter_by(
        &mut self,
        sides: [(Node, Vec<Id>); 2],
        kind: JoinKind,
        all: bool,
        origin: &Origin,
    ) -> (Node, Vec<Id>) {
        let columns = sides[0].1.clone();
        let [(left, left_ids), (right, right_ids)] = sides.map(|(node, mut ids)| {
            if !all {
                return (node, ids);
            }
            let copy = self.definitions.column("COPY", SqlType::Bigint);
            let top = ranking(
                Ranking::RowNumber,
                exprs::distinct(ids.clone()),
                Vec::new(),
                Some(copy.clone()),
            );
            ids.push(copy);
            (node.then(Operation::TopN(top), origin.part("copies")), ids)
        });
        (left.join(kind, right, exprs::all_same(&left_ids, &right_ids), origin.clone()), columns)
    }
}

/// The positions of the record key's columns, if both sides have theirs in the same ones.
fn shared_key(left: &Outputs, right: &Outputs) -> Vec<usize> {
    let positions = |outputs: &Outputs| -> Option<Vec<usize>> {
        let position =
            |spellings: &[Id]| outputs.items.iter().position(|item| spellings.contains(&item.id));
        outputs.key.columns.iter().map(|column| position(&column.spellings)).collect()
    };
    positions(left).filter(|left| Some(left) == positions(right).as_ref()).unwrap_or_default()
}

pub(super) fn check_width(
    left: &Outputs,
    right: &Outputs,
    operator: &str,
) -> Result<(), Diagnostic> {
    let (wanted, selected) = (left.items.len(), right.items.len());
    if wanted == selected {
        return Ok(());
    }
    let message =
        format!("the sides of {operator} must select as many columns, not {wanted} and {selected}");
    Err(Diagnostic::error("column-count-mismatch", right.span, message))
}

pub(super) fn mismatch(
    column: &str,
    [left, right]: [&SqlType; 2],
    span: Span,
    operator: &str,
) -> Diagnostic {
    let message =
        format!("column `{column}` is {left} on the left of {operator} and {right} on the right");
    Diagnostic::error("type-mismatch", span, message).with_help("CAST one to the other's type")
}
