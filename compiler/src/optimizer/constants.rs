//! Constant folding, which also leaves later passes plain literals to recognise.

use millrace_functions::{evaluate_constant, is_deterministic};
use millrace_plans::Expr;

use crate::Diagnostic;
use crate::logical::{Definitions, Node, Operation, exprs};

/// Longer results stay as the expression that makes them, which a reviewer would rather read.
const MAX_LITERAL_BYTES: usize = 256;

pub(super) fn fold(mut node: Node, definitions: &mut Definitions) -> Result<Node, Diagnostic> {
    for expr in node.operation.exprs_mut() {
        fold_expr(expr, definitions);
    }
    match &mut node.operation {
        // A filter stays even if it is always true, because it also drops null-valued records.
        Operation::Filter(terms) => {
            terms.retain(|term| *term != exprs::boolean(true));
        }
        Operation::Join(join) => join.conditions.retain(|term| *term != exprs::boolean(true)),
        _ => {}
    }
    Ok(node.rebuilt())
}

/// Folds what it can, and says whether the whole is constant.
fn fold_expr(expr: &mut Expr, definitions: &Definitions) -> bool {
    match expr {
        Expr::Literal(_) => return true,
        Expr::Column(_) | Expr::Param(_) => return false,
        Expr::Try(inner) if matches!(**inner, Expr::Column(_)) => {
            *expr = (**inner).clone();
            return false;
        }
        _ => {}
    }
    let mut constant = true;
    for operand in expr.operands_mut() {
        constant &= fold_expr(operand, definitions);
    }
    // What is left under a Try is a failure, which each row must still report.
    let hides_failure = matches!(expr, Expr::Try(inner) if !matches!(**inner, Expr::Literal(_)));
    if !constant || hides_failure || matches!(expr, Expr::Lambda { .. }) || !is_deterministic(expr)
    {
        return false;
    }
    let literal =
        evaluate_constant(expr).ok().and_then(|v| v.to_literal(&definitions.type_of(expr)));
    if let Some(literal) = literal
        && literal.value.as_ref().is_none_or(|text| text.len() <= MAX_LITERAL_BYTES)
    {
        *expr = Expr::Literal(literal);
    }
    true
}
