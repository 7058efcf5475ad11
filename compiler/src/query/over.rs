//! Functions with OVER: rankings, running aggregates, and aggregates of a whole partition.

use millrace_functions::aggregate::{can_retract, find_aggregate};
use millrace_plans::{AggregateCall, Expr, JoinKind, ROWOFFSET, Ranking, Running, SqlType};

use super::binder::{Binder, ranking, sort_key};
use super::scope::{Allowed, ClauseScope};
use crate::ast::{self, FrameBound};
use crate::expr::Typed;
use crate::logical::{Id, Node, Operation, Origin, exprs, label, plain_aggregate};
use crate::{Diagnostic, Span};

pub(super) struct OverCall {
    function: Function,
    partition: Vec<Expr>,
    order: Vec<(Expr, ast::SortItem)>,
    span: Span,
}

#[derive(Clone, PartialEq)]
enum Function {
    Ranking(Ranking, Id),
    /// Over the rows up to and including the current one.
    Running(AggregateCall),
    WholePartition(AggregateCall),
}

fn ranking_named(name: &str) -> Option<Ranking> {
    match name {
        "ROW_NUMBER" => Some(Ranking::RowNumber),
        "RANK" => Some(Ranking::Rank),
        "DENSE_RANK" => Some(Ranking::DenseRank),
        _ => None,
    }
}

/// True for the functions that have no meaning without OVER.
pub(super) fn needs_over(name: &str) -> bool {
    ranking_named(name).is_some()
        || find_aggregate(name).is_some_and(|function| function.needs_over)
}

impl OverCall {
    pub(super) fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let mut exprs: Vec<_> = self.order.iter_mut().map(|(value, _)| value).collect();
        exprs.extend(&mut self.partition);
        if let Function::Running(call) | Function::WholePartition(call) = &mut self.function {
            exprs.extend(call.args.iter_mut().chain(&mut call.filter));
        }
        exprs
    }

    /// The ranking and its column, if this numbers rows just as `other` does.
    fn ranks_like(&self, other: &Self) -> Option<&Id> {
        let (Function::Ranking(own, id), Function::Ranking(others, _)) =
            (&self.function, &other.function)
        else {
            return None;
        };
        let keys = |call: &Self| -> Vec<_> {
            call.order
                .iter()
                .map(|(value, item)| (value.clone(), sort_key(item, Id::new())))
                .collect()
        };
        (own == others && self.partition == other.partition && keys(self) == keys(other))
            .then_some(id)
    }
}

impl ClauseScope<'_, '_> {
    pub(super) fn over_call(
        &mut self,
        call: &ast::Call,
        over: &ast::Over,
        label: &str,
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        self.binder.beyond_dialect = true;
        let inner = Allowed { over: false, ..self.allowed };
        let bound = self.allowing(inner, |scope| {
            let function = scope.over_function(call, over, label, span)?;
            let partition = over.partition_by.iter().map(|value| Ok(scope.value(value)?.expr));
            let partition = partition.collect::<Result<_, Diagnostic>>()?;
            let order =
                over.order_by.iter().map(|item| Ok((scope.value(&item.expr)?.expr, item.clone())));
            Ok(OverCall {
                function,
                partition,
                order: order.collect::<Result<_, Diagnostic>>()?,
                span,
            })
        })?;
        if let Some(id) =
            self.found.over_calls.iter().find_map(|earlier| earlier.ranks_like(&bound))
        {
            return Ok(self.binder.typed(id));
        }
        let result = self.binder.typed(match &bound.function {
            Function::Ranking(_, id) => id,
            Function::Running(call) | Function::WholePartition(call) => &call.name,
        });
        self.found.over_calls.push(bound);
        Ok(result)
    }

    fn over_function(
        &mut self,
        call: &ast::Call,
        over: &ast::Over,
        label: &str,
        span: Span,
    ) -> Result<Function, Diagnostic> {
        let name = call.name.text.as_str();
        if let Some(ranking) = ranking_named(name) {
            if !call.args.is_empty() || call.star || call.distinct || call.filter.is_some() {
                return Err(Diagnostic::error(
                    "no-matching-signature",
                    span,
                    format!("{name} takes no arguments"),
                ));
            }
            return Ok(Function::Ranking(
                ranking,
                self.binder.definitions.column(label, SqlType::Bigint),
            ));
        }
        if find_aggregate(name).is_none() {
            let error = Diagnostic::unsupported(call.name.span, format!("{name} with OVER"));
            return Err(error
                .with_help("OVER goes with ROW_NUMBER, RANK, DENSE_RANK, LAG and the aggregates"));
        }
        let is_running = match &over.frame {
            None => !over.order_by.is_empty() || needs_over(name),
            Some(frame) => match (&frame.start, &frame.end) {
                (FrameBound::UnboundedPreceding, FrameBound::CurrentRow) => true,
                (FrameBound::UnboundedPreceding, FrameBound::UnboundedFollowing) => {
                    needs_over(name)
                }
                _ => {
                    let error = Diagnostic::unsupported(frame.span, "a frame that slides");
                    return Err(error.with_help(
                        "a frame is the whole partition, or all of it up to the current row",
                    ));
                }
            },
        };
        let mut bound = self.aggregate_call(call, span)?;
        bound.name = self.binder.definitions.column(label, bound.ty.clone());
        Ok(if is_running { Function::Running(bound) } else { Function::WholePartition(bound) })
    }
}

impl Binder<'_> {
    pub(super) fn apply_over(&mut self, node: Node, call: OverCall) -> Result<Node, Diagnostic> {
        let OverCall { function, partition, order, span } = call;
        let (node, partition) =
            node.with_columns(partition, "PARTITION_KEY", &mut self.definitions);
        let partition = exprs::distinct(partition);
        match function {
            Function::Ranking(kind, id) => {
                let values = order.iter().map(|(value, _)| value.clone());
                let (node, ids) = node.with_columns(values, "SORT_KEY", &mut self.definitions);
                let order =
                    order.iter().zip(ids).map(|((_, item), id)| sort_key(item, id)).collect();
                let top = ranking(kind, partition, order, Some(id));
                Ok(node.then(Operation::TopN(top), self.origin("rank", span)))
            }
            Function::Running(call) => {
                check_arrival_order(&node, &call, &order, span)?;
                Ok(running(node, partition, call, self.origin("running", span)))
            }
            Function::WholePartition(call) => self.whole_partition(node, &partition, call, span),
        }
    }

    /// Joins each row to the aggregate of its partition.
    fn whole_partition(
        &mut self,
        node: Node,
        partition: &[Id],
        mut call: AggregateCall,
        span: Span,
    ) -> Result<Node, Diagnostic> {
        if !node.outer.is_empty() {
            return Err(Diagnostic::unsupported(
                span,
                "an aggregate OVER rows that depend on an outer query's row",
            ));
        }
        if !node.facts.append_only && !can_retract(&call) {
            return Err(needs_stream(&call, span));
        }
        let rows = self.definitions.share(node);
        let copy = self.definitions.read_again(&rows, &rows.columns);
        for expr in call.args.iter_mut().chain(&mut call.filter) {
            exprs::rename(expr, &rows.columns, &copy.columns);
        }
        let pairs = rows.columns.iter().zip(&copy.columns).filter(|(id, _)| partition.contains(id));
        let (partition, group): (Vec<Id>, Vec<Id>) =
            pairs.map(|(id, copy)| (id.clone(), copy.clone())).unzip();
        let on = exprs::all_same(&partition, &group);
        let totals =
            copy.then(plain_aggregate(group, vec![call]), self.origin("partition_aggregate", span));
        Ok(rows.join(JoinKind::Inner, totals, on, self.origin("join_partition", span)))
    }
}

/// Adds `call` to the running aggregates of the same partition, if `node` is those.
fn running(mut node: Node, partition: Vec<Id>, call: AggregateCall, origin: Origin) -> Node {
    if let (Operation::Running(earlier), [input]) = (&mut node.operation, &node.inputs[..])
        && earlier.partition == partition
        && call.args.iter().chain(&call.filter).all(|expr| input.covers(expr))
    {
        earlier.aggregates.push(call);
        return node.rebuilt();
    }
    node.then(Operation::Running(Running { partition, aggregates: vec![call] }), origin)
}

/// A running aggregate takes rows as they arrive, so that is the only order it can promise.
fn check_arrival_order(
    node: &Node,
    call: &AggregateCall,
    order: &[(Expr, ast::SortItem)],
    span: Span,
) -> Result<(), Diagnostic> {
    if !node.facts.append_only {
        let error =
            Diagnostic::unsupported(span, format!("a running {} over a table", call.function));
        return Err(error.with_help("a table's rows have no order of arrival"));
    }
    let follows_arrival = |(value, item): &&(Expr, ast::SortItem)| {
        let is_time = |id: &Id| node.facts.event_times.contains(id) || label(id) == ROWOFFSET;
        !item.descending && matches!(value, Expr::Column(id) if is_time(id))
    };
    match order.iter().find(|key| !follows_arrival(key)) {
        Some((_, item)) => {
            let feature =
                format!("a running {} in an order other than the stream's", call.function);
            let help = "order by ROWTIME, ROWOFFSET or the source's TIMESTAMP column, ascending";
            Err(Diagnostic::unsupported(item.expr.span, feature).with_help(help))
        }
        None => Ok(()),
    }
}

pub(super) fn needs_stream(call: &AggregateCall, span: Span) -> Diagnostic {
    let message =
        format!("{} needs a stream, because it cannot take back a row of a table", call.function);
    Diagnostic::error("aggregate-needs-stream", span, message)
}
