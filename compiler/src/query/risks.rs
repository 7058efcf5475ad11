//! Finds what makes a valid plan costly to keep running, or unsafe to run at all.

use millrace_functions::is_deterministic;

use crate::logical::{Lateness, Method, Node, Operation, Plan, Subquery};
use crate::physical::Sink;
use crate::{Diagnostic, Span};

/// Warns of the state that grows with every record of a stream.
pub(super) fn warnings(plan: &Plan, sink: &Sink, query: Span) -> Vec<Diagnostic> {
    let mut warnings: Vec<Diagnostic> = Vec::new();
    for warning in plan.nodes().into_iter().filter_map(warning) {
        // A rewrite may have made several nodes of one clause.
        if warnings.iter().all(|earlier| earlier.span != warning.span) {
            warnings.push(warning);
        }
    }
    if sink.row_id.is_some() && is_endless(&plan.root) && warnings.is_empty() {
        let message = "this table has no key, so it keeps a count of each distinct row forever";
        warnings.push(unbounded(query, message, "write the rows to a stream, with CREATE STREAM"));
    }
    warnings
}

fn warning(node: &Node) -> Option<Diagnostic> {
    let span = node.origin.span;
    match &node.operation {
        Operation::Join(join) => {
            let Method::Maintained(lateness) = join.method else { return None };
            let mut sides = node.inputs.iter().zip(&join.expiry);
            if sides.any(|(side, expiry)| is_endless(side) && expiry.is_none()) {
                let help = "bound it with WITHIN, a range on event time, or a window in its key";
                return Some(unbounded(span, "this join holds a stream's rows forever", help));
            }
            let drops_late = matches!(node.inputs[0].operation, Operation::DropLate { .. });
            (drops_late && lateness == Lateness::Implicit)
                .then(|| implicit_grace(span, "join holds its rows"))
        }
        Operation::Distinct(_) if is_endless(&node.inputs[0]) => {
            let message = "this holds each distinct row of a stream forever";
            Some(unbounded(span, message, "GROUP BY with a WINDOW forgets a window when it closes"))
        }
        Operation::TopN(top)
            if is_endless(&node.inputs[0]) && !top.leaders_only && top.expiry.is_none() =>
        {
            let message = "this ranking holds every row of a stream forever";
            Some(unbounded(span, message, "keep only the leading rows, with QUALIFY or LIMIT"))
        }
        _ => None,
    }
}

fn is_endless(node: &Node) -> bool {
    node.facts.append_only && node.facts.reads_source
}

fn unbounded(span: Span, message: &str, help: &str) -> Diagnostic {
    Diagnostic::warning("unbounded-state", span, format!("{message}, so its state is unbounded"))
        .with_help(help)
}

/// `holding` says what keeps its state that long, as in "join holds its rows".
pub(super) fn implicit_grace(span: Span, holding: &str) -> Diagnostic {
    let message = format!("with no GRACE PERIOD, this {holding} for about 24 hours");
    Diagnostic::warning("implicit-grace", span, message)
        .with_help("add GRACE PERIOD to say how late a record may be")
}

/// Refuses a function such as RANDOM where a row is computed again in order to retract it, since
/// the retraction would then match nothing.
pub(super) fn check_repeatable(
    plan: &Plan,
    result_is_held: bool,
    query: Span,
) -> Result<(), Diagnostic> {
    let mut direct = Vec::new();
    let mut node = &plan.root;
    while !result_is_held && matches!(node.operation, Operation::Compute(_)) {
        direct.push(node);
        node = &node.inputs[0];
    }
    let held = plan
        .nodes()
        .into_iter()
        .filter(|node| !direct.iter().any(|other| std::ptr::eq(*other, *node)));
    let changing = held.filter(|node| node.inputs.iter().any(|input| !input.facts.append_only));
    if changing.flat_map(|node| node.operation.exprs()).all(is_deterministic) {
        return Ok(());
    }
    let feature = "a function whose result varies, such as RANDOM, over rows that can be retracted";
    Err(Diagnostic::unsupported(query, feature)
        .with_help("call it in an earlier statement, which stores its result"))
}

/// Refuses a recursion in which more rows so far would mean fewer new ones, because it may have no
/// least solution.
pub(super) fn check_monotonic(plan: &Plan) -> Result<(), Diagnostic> {
    let negates = |node: &&Node| {
        let is_negated = match &node.operation {
            Operation::Join(join) => {
                let [keeps_left, keeps_right] = join.keeps_unmatched();
                [keeps_right, keeps_left]
            }
            Operation::Subquery(subquery) => [false, !matches!(subquery, Subquery::Exists)],
            _ => return false,
        };
        node.inputs.iter().zip(is_negated).any(|(side, negated)| negated && side.facts.is_recursive)
    };
    let Some(node) = plan.nodes().into_iter().find(negates) else { return Ok(()) };
    let message = "a recursive query cannot test for the absence of its own rows";
    Err(Diagnostic::error("invalid-recursion", node.origin.span, message)
        .with_help("UNION already leaves out the rows found before"))
}
