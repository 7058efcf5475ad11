//! Lowers WITH RECURSIVE.
//!
//! Only the steps that depend on the rows so far go into the recursion's body. The rest of the
//! recursive term runs outside it, once, and may be any query.

use millrace_plans::{Op, Output, Recurse, Shape};

use super::steps::{Names, Rows};
use super::{Lowered, Lowering};
use crate::logical::{Id, Node, Union};
use crate::{Diagnostic, Span};

impl Lowering<'_> {
    pub(super) fn recurse(
        &mut self,
        node: &Node,
        union: &Union,
        distinct: bool,
        max_rounds: u32,
    ) -> Lowered {
        let mut names = Names::default();
        let columns: Vec<_> = union.columns.iter().map(|id| names.add(id)).collect();
        let base = self.named(&node.inputs[0], &columns, &union.branches[0])?;
        let step = self.steps.reserve(&node.origin.role);
        let output = Output {
            columns: base.output.columns.clone(),
            shape: Shape::Changes,
            arranged_by: None,
        };
        let so_far = Rows {
            step: step.clone(),
            output,
            names: names.clone(),
            recursion: Some(step.clone()),
        };
        self.recursions.insert(union.columns[0].clone(), so_far);

        self.steps.pin(&base);
        let mut term = self.named(&node.inputs[1], &columns, &union.branches[1])?;
        let mut body = self.steps.take_body(&step);
        if body.last().is_none_or(|last| last.name != term.step) {
            term.recursion.get_or_insert_with(|| step.clone());
            self.steps.repeat(term)?;
            body.extend(self.steps.take_body(&step));
        }
        let mut inputs = vec![base];
        for name in body.iter().flat_map(|inner| &inner.inputs) {
            let is_known = *name == step
                || body.iter().any(|inner| inner.name == *name)
                || inputs.iter().any(|input| input.step == *name);
            if !is_known {
                inputs.push(self.steps.rows_of(name));
            }
        }
        let op = Op::Recurse(Recurse { distinct, max_rounds, body });
        self.steps.add_reserved(step, op, &inputs.iter().collect::<Vec<_>>(), names)
    }

    pub(super) fn rows_so_far(&self, of: &Id, columns: &[Id]) -> Rows {
        let rows = &self.recursions[of];
        let names = rows.output.columns.iter().map(|column| column.name.clone());
        Rows { names: columns.iter().cloned().zip(names).collect(), ..rows.clone() }
    }
}

/// The recursion that a step with these inputs is part of, if any.
pub(super) fn enclosing(
    op: &Op,
    inputs: &[&Rows],
    query: Span,
) -> Result<Option<String>, Diagnostic> {
    let mut recursions = inputs.iter().filter_map(|input| input.recursion.as_ref());
    let Some(recursion) = recursions.next() else { return Ok(None) };
    if !op.can_recurse() || recursions.any(|other| other != recursion) {
        let feature = "an aggregate, ranking, table function or other recursion over a recursive query's own rows";
        let help = "the recursive term may filter, compute, join and UNION them; do the rest after the WITH";
        return Err(Diagnostic::unsupported(query, feature).with_help(help));
    }
    Ok(Some(recursion.clone()))
}
