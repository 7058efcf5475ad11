//! Binds EXISTS, IN and scalar subqueries to [`Subquery`] nodes, which the optimiser makes joins.

use millrace_plans::{Branch, Expr, OnNull, SqlType};

use super::binder::Selection;
use super::scope::{ClauseScope, Found, and_terms};
use crate::ast::{self, BinaryOp, ExprKind, UnaryOp};
use crate::expr::{self, Typed};
use crate::logical::{Id, Node, Operation, Origin, Subquery, exprs};
use crate::{Diagnostic, Semantics};

/// A subquery that has not been attached to the rows that it is evaluated for.
pub(super) struct PendingSubquery {
    kind: Subquery,
    pub node: Node,
    origin: Origin,
    /// The columns that it reads from queries further out, which it need not wait for.
    far_columns: Vec<Id>,
}

impl Found {
    /// Attaches the subqueries that read nothing but what `node` has.
    pub(super) fn apply_subqueries(&mut self, mut node: Node) -> Node {
        for pending in std::mem::take(&mut self.subqueries) {
            let is_ready = |id: &Id| node.columns.contains(id) || pending.far_columns.contains(id);
            if pending.node.outer.iter().all(is_ready) {
                node = pending.apply(node);
            } else {
                self.subqueries.push(pending);
            }
        }
        node
    }

    /// Attaches the subqueries that read just one side of a join. One that reads neither must go
    /// to the same side as the later subquery that uses its value.
    pub(super) fn apply_to_sides(&mut self, left: Node, right: Node) -> [Node; 2] {
        let mut for_right: Vec<PendingSubquery> = Vec::new();
        for index in (0..self.subqueries.len()).rev() {
            let Node { outer, columns, .. } = &self.subqueries[index].node;
            let mut wanted = for_right.iter().flat_map(|later| &later.node.outer);
            if outer.iter().any(|id| right.columns.contains(id))
                || wanted.any(|id| columns.contains(id))
            {
                for_right.insert(0, self.subqueries.remove(index));
            }
        }
        let left = self.apply_subqueries(left);
        self.subqueries.splice(..0, for_right);
        [left, self.apply_subqueries(right)]
    }

    pub(super) fn apply_all_subqueries(&mut self, node: Node) -> Node {
        self.subqueries.drain(..).fold(node, |node, pending| pending.apply(node))
    }
}

impl PendingSubquery {
    pub(super) fn apply(self, outer: Node) -> Node {
        Node::new(Operation::Subquery(self.kind), vec![outer, self.node], self.origin)
    }
}

/// The rows of an IN subquery that decide its value.
struct Membership {
    /// Those that equal the value.
    equal: Node,
    /// Sets of rows that make the answer unknown, if none is equal. ksqlDB's logic has none.
    unknown: Vec<Node>,
}

impl ClauseScope<'_, '_> {
    /// Binds WHERE or HAVING. A term that only tests a subquery filters rows without a column.
    pub(super) fn filter(&mut self, condition: &ast::Expr, clause: &str) -> Vec<Expr> {
        let mut terms = Vec::new();
        for term in and_terms(condition) {
            match self.test_subquery(term, false) {
                Ok(true) => {}
                Ok(false) => match self.condition(term, clause) {
                    Ok(bound) => terms.extend(exprs::terms(bound)),
                    Err(error) => self.binder.errors.push(error),
                },
                Err(error) => self.binder.errors.push(error),
            }
        }
        terms
    }

    /// Gives false if `term` is something else than EXISTS or IN, or the negation of one.
    fn test_subquery(&mut self, term: &ast::Expr, negate: bool) -> Result<bool, Diagnostic> {
        let (query, negate, tested) = match &term.kind {
            ExprKind::Unary { op: UnaryOp::Not, operand } => {
                return self.test_subquery(operand, !negate);
            }
            ExprKind::Exists(query) => (query, negate, vec![self.correlated(query)?.node]),
            ExprKind::InQuery { value, query, negated } => {
                let negate = negate != *negated;
                let Membership { equal, unknown } = self.membership(value, query, negate)?;
                (query, negate, [vec![equal], unknown].concat())
            }
            _ => return Ok(false),
        };
        let kind = if negate { Subquery::NotExists } else { Subquery::Exists };
        for node in tested {
            self.add(kind.clone(), node, query);
        }
        Ok(true)
    }

    pub(super) fn exists_value(&mut self, query: &ast::Query) -> Result<Typed, Diagnostic> {
        let rows = self.correlated(query)?.node;
        Ok(Typed::new(self.has_rows(rows, query), SqlType::Boolean))
    }

    pub(super) fn in_value(
        &mut self,
        value: &ast::Expr,
        query: &ast::Query,
        negated: bool,
    ) -> Result<Typed, Diagnostic> {
        let Membership { equal, unknown } = self.membership(value, query, true)?;
        let mut branches =
            vec![Branch { when: self.has_rows(equal, query), then: exprs::boolean(!negated) }];
        for rows in unknown {
            branches.push(Branch {
                when: self.has_rows(rows, query),
                then: Expr::null(SqlType::Boolean),
            });
        }
        let otherwise = Box::new(exprs::boolean(negated));
        Ok(Typed::new(Expr::Case { branches, otherwise }, SqlType::Boolean))
    }

    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed, Diagnostic> {
        let Selection { node, outputs } = self.correlated(query)?;
        let [item] = &outputs.items[..] else {
            return Err(wrong_width(query, 1, outputs.items.len()));
        };
        item.require_type()?;
        self.add(
            Subquery::Value { column: item.id.clone(), may_have_several_rows: true },
            node,
            query,
        );
        Ok(self.binder.typed(&item.id))
    }

    fn membership(
        &mut self,
        value: &ast::Expr,
        query: &ast::Query,
        wants_unknown: bool,
    ) -> Result<Membership, Diagnostic> {
        let values: Vec<Typed> = match &value.kind {
            ExprKind::Tuple(values) => {
                values.iter().map(|v| self.value(v)).collect::<Result<_, _>>()?
            }
            _ => vec![self.value(value)?],
        };
        let Selection { mut node, outputs } = self.correlated(query)?;
        if outputs.items.len() != values.len() {
            return Err(wrong_width(query, values.len(), outputs.items.len()));
        }
        let semantics = self.binder.semantics();
        let (mut equal, mut nulls) = (Vec::new(), Vec::new());
        for (sought, item) in values.into_iter().zip(&outputs.items) {
            let held = item.typed(&self.binder.definitions);
            nulls.push([exprs::is_null(sought.expr.clone()), exprs::is_null(held.expr.clone())]);
            equal.push(expr::binary(BinaryOp::Equal, sought, held, value.span, semantics)?.expr);
        }
        if !wants_unknown || semantics == Semantics::Ksqldb {
            return Ok(Membership { equal: node.filter(equal), unknown: Vec::new() });
        }
        if node.outer.is_empty() {
            node = self.binder.definitions.share(node);
        }
        // For one value, two tests with no key are far cheaper than comparing every pair of rows.
        let unknown = match &nulls[..] {
            [either] => {
                either.iter().map(|is_null| node.clone().filter(vec![is_null.clone()])).collect()
            }
            _ => {
                let may_be_equal = |(equal, nulls): (&Expr, &[Expr; 2])| {
                    let terms = [equal].into_iter().chain(nulls).cloned().collect();
                    Expr::Or { terms, on_null: OnNull::Declared }
                };
                vec![node.clone().filter(equal.iter().zip(&nulls).map(may_be_equal).collect())]
            }
        };
        Ok(Membership { equal: node.filter(equal), unknown })
    }

    /// An expression that is true if `rows` has any.
    fn has_rows(&mut self, rows: Node, query: &ast::Query) -> Expr {
        let column = self.binder.definitions.column("FOUND", SqlType::Boolean);
        let marked = rows.compute(vec![exprs::projection(&column, exprs::boolean(true))]);
        let origin = self.binder.origin("subquery_found", query.span);
        let one_row = marked.then(Operation::Distinct(vec![column.clone()]), origin);
        self.add(
            Subquery::Value { column: column.clone(), may_have_several_rows: false },
            one_row,
            query,
        );
        exprs::is_not_null(Expr::Column(column))
    }

    fn correlated(&mut self, query: &ast::Query) -> Result<Selection, Diagnostic> {
        self.binder.outer.push(self.namespace.clone());
        let selection = self.binder.inner_query(query, "subquery");
        self.binder.outer.pop();
        selection
    }

    fn add(&mut self, kind: Subquery, node: Node, query: &ast::Query) {
        let far_columns =
            node.outer.iter().filter(|id| self.binder.is_outer(id)).cloned().collect();
        let origin = self.binder.origin("join_subquery", query.span);
        self.found.subqueries.push(PendingSubquery { kind, node, origin, far_columns });
    }
}

fn wrong_width(query: &ast::Query, wanted: usize, selected: usize) -> Diagnostic {
    let columns = if wanted == 1 { "one column".to_owned() } else { format!("{wanted} columns") };
    let message = format!("this subquery must select {columns}, not {selected}");
    Diagnostic::error("column-count-mismatch", query.span, message)
}
