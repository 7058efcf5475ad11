//! The state of binding one statement, and the clauses that apply to a whole query.

use millrace_plans::{KeyWindow, Ranking, SortKey, Ties, TopN};

use super::Target;
use super::items::Item;
use super::namespace::Namespace;
use super::with::NamedQuery;
use crate::ast::{self, EmitKind, ExprKind, Literal, QueryBody};
use crate::logical::{Definitions, Id, Node, Operation, Origin, exprs};
use crate::{Context, Diagnostic, Semantics, Span};

/// The most operations in one query. NOT IN plans its subquery several times, so nesting it
/// could otherwise make a short text into a vast plan.
const MAX_NODES: usize = 2_000;

pub(super) struct Binder<'a> {
    pub context: Context<'a>,
    pub definitions: Definitions,
    /// The statement uses something that ksqlDB lacks, or standard semantics.
    pub beyond_dialect: bool,
    /// The statement is a bare SELECT with EMIT.
    pub is_push_query: bool,
    /// What is wrong with the statement unless it turns out to go beyond the dialect.
    pub dialect_refusals: Vec<Diagnostic>,
    /// The errors that binding went on after, in order to find others.
    pub errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// The WITH queries in scope, innermost last.
    pub named_queries: Vec<NamedQuery>,
    /// The columns that a subquery may be correlated with, innermost last.
    pub outer: Vec<Namespace>,
    /// What the names of steps start with: the name of the subquery that is being bound.
    role_prefix: String,
    pub leftmost_source: Option<String>,
}

/// A bound query.
pub(super) struct Selection {
    pub node: Node,
    pub outputs: Outputs,
}

/// What a query selects from its node.
pub(super) struct Outputs {
    pub items: Vec<Item>,
    pub key: RecordKey,
    /// The rows are windows that are written once, which ksqlDB still calls a table.
    pub emits_final: bool,
    /// The order in which a bare SELECT shows its final rows.
    pub order: Vec<SortKey>,
    pub span: Span,
}

/// The key that the rows would have as ksqlDB's records.
#[derive(Clone, Debug, Default)]
pub(super) struct RecordKey {
    pub columns: Vec<KeyColumn>,
    pub window: Option<WindowKey>,
    /// PARTITION BY has replaced the key that the record came with.
    pub is_replaced: bool,
}

#[derive(Clone, Debug)]
pub(super) struct KeyColumn {
    /// The column that holds it.
    pub value: Id,
    /// The columns by which it may be selected, in order of preference. A join has several.
    pub spellings: Vec<Id>,
    /// How a message calls it.
    pub text: String,
}

impl KeyColumn {
    pub(super) fn new(id: &Id, text: impl ToString) -> Self {
        Self { value: id.clone(), spellings: vec![id.clone()], text: text.to_string() }
    }
}

/// The window in a record's key.
#[derive(Clone, Debug)]
pub(super) struct WindowKey {
    pub window: KeyWindow,
    /// The columns of its start and end.
    pub bounds: Vec<Id>,
}

impl<'a> Binder<'a> {
    pub(super) fn new(context: Context<'a>) -> Self {
        Self {
            context,
            definitions: Definitions::default(),
            beyond_dialect: context.settings.semantics() == Semantics::Standard,
            is_push_query: false,
            dialect_refusals: Vec::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
            named_queries: Vec::new(),
            outer: Vec::new(),
            role_prefix: String::new(),
            leftmost_source: None,
        }
    }

    /// Binds a statement's query. Also gives the number of rows after which a bare SELECT ends.
    pub(super) fn statement(
        &mut self,
        query: &ast::Query,
        target: Target,
    ) -> Result<(Node, Outputs, Option<u64>), Vec<Diagnostic>> {
        let plain_limit =
            query.limit.filter(|_| query.order_by.is_empty() && query.offset.is_none());
        let ends_after = plain_limit.filter(|_| target == Target::User).map(|limit| limit.count);
        if let (Some(limit), Target::Sink(_)) = (plain_limit, target) {
            let message = "LIMIT without ORDER BY ends a query, and this one must keep running";
            let error = Diagnostic::error("limit-in-persistent-query", limit.span, message);
            self.dialect_refusals.push(error.with_help("add ORDER BY to keep the leading rows"));
        }
        self.is_push_query = target == Target::User && query.emit.is_some();
        let has_final_rows = target == Target::User && query.emit.is_none();
        if let (Some(first), None, None) = (query.order_by.first(), query.limit, query.offset)
            && !has_final_rows
        {
            let error = Diagnostic::unsupported(first.expr.span, "ORDER BY without LIMIT");
            self.errors.push(error.with_help("a result that keeps changing has no order of rows"));
        }
        let bound = self.query_with_limit(query, query.limit.filter(|_| ends_after.is_none()));
        let mut errors = std::mem::take(&mut self.errors);
        if !self.beyond_dialect {
            errors.append(&mut self.dialect_refusals);
        }
        match bound {
            Ok(Selection { node, mut outputs }) if errors.is_empty() => {
                outputs.order.retain(|_| has_final_rows);
                return Ok((node, outputs, ends_after));
            }
            Ok(_) => {}
            Err(error) => errors.push(error),
        }
        errors.sort_by_key(|error| error.span.map(|span| span.start));
        errors.dedup();
        Err(errors)
    }

    /// Binds a query inside another. The names of its steps start with `name`.
    pub(super) fn inner_query(
        &mut self,
        query: &ast::Query,
        name: &str,
    ) -> Result<Selection, Diagnostic> {
        self.named(name, |binder| binder.query_with_limit(query, query.limit))
    }

    /// Runs `bind` on a part of the statement whose steps' names start with `name`.
    pub(super) fn named<T>(&mut self, name: &str, bind: impl FnOnce(&mut Self) -> T) -> T {
        self.beyond_dialect = true;
        let prefix = std::mem::replace(&mut self.role_prefix, format!("{}_", name.to_lowercase()));
        let bound = bind(self);
        self.role_prefix = prefix;
        bound
    }

    fn query_with_limit(
        &mut self,
        query: &ast::Query,
        limit: Option<ast::RowCount>,
    ) -> Result<Selection, Diagnostic> {
        self.beyond_dialect |= !query.order_by.is_empty() || query.offset.is_some();
        let emit_final =
            query.emit.filter(|emit| emit.kind == EmitKind::Final).map(|emit| emit.span);
        let (mut selection, order) =
            self.with(query.with.as_ref(), |binder| match &query.body {
                QueryBody::Select(select) => binder.select(select, &query.order_by, emit_final),
                body => {
                    if let Some(span) = emit_final {
                        return Err(super::grouping::final_needs_window(span));
                    }
                    let selection = binder.body(body)?;
                    let order = sort_by_outputs(&query.order_by, &selection.outputs.items)?;
                    Ok((selection, order))
                }
            })?;
        selection.outputs.order = order.clone();
        if limit.is_some() || query.offset.is_some() {
            let offset = query.offset.map_or(0, |offset| offset.count);
            let origin = self.origin("limit", limit.map_or(query.span, |limit| limit.span));
            selection.node = leading(selection.node, order, offset, limit.map(|l| l.count), origin);
        }
        if selection.node.descendants().len() > MAX_NODES {
            let message = format!("this query needs more than {MAX_NODES} operations");
            let error = Diagnostic::error("query-too-large", query.span, message);
            return Err(error.with_help("split it into several statements"));
        }
        Ok(selection)
    }

    /// Binds an operand of a set operation.
    pub(super) fn body(&mut self, body: &QueryBody) -> Result<Selection, Diagnostic> {
        self.beyond_dialect = true;
        match body {
            QueryBody::Select(select) => Ok(self.select(select, &[], None)?.0),
            QueryBody::SetOperation(operation) => self.set_operation(operation),
            QueryBody::Nested(query) => self.query_with_limit(query, query.limit),
        }
    }

    pub(super) fn origin(&self, role: &str, span: Span) -> Origin {
        Origin { role: format!("{}{}", self.role_prefix, role.to_lowercase()), span }
    }

    /// True if the column belongs to a query around the one that is being bound.
    pub(super) fn is_outer(&self, id: &str) -> bool {
        self.outer.iter().any(|outer| outer.field(id).is_some())
    }

    pub(super) fn semantics(&self) -> Semantics {
        self.context.settings.semantics()
    }
}

/// The `count` rows that follow the first `offset`.
fn leading(
    node: Node,
    order: Vec<SortKey>,
    offset: u64,
    count: Option<u64>,
    origin: Origin,
) -> Node {
    if count == Some(0) {
        return node.filter(vec![exprs::boolean(false)]);
    }
    let limit = count.map(|count| count.saturating_add(offset));
    let top = TopN { offset, limit, ..ranking(Ranking::RowNumber, Vec::new(), order, None) };
    node.then(Operation::TopN(top), origin)
}

/// A top-N that keeps every row. The optimiser narrows it.
pub(super) fn ranking(
    ranking: Ranking,
    partition: Vec<Id>,
    order: Vec<SortKey>,
    rank_column: Option<Id>,
) -> TopN {
    let (ties, offset, limit, leaders_only, expiry) = (Ties::Row, 0, None, false, None);
    TopN { partition, order, ranking, ties, offset, limit, rank_column, leaders_only, expiry }
}

/// NULL sorts as the least value, unless the query says otherwise.
pub(super) fn sort_key(item: &ast::SortItem, column: Id) -> SortKey {
    let nulls_first = item.nulls_first.unwrap_or(!item.descending);
    SortKey { column, descending: item.descending, nulls_first }
}

fn sort_by_outputs(order: &[ast::SortItem], items: &[Item]) -> Result<Vec<SortKey>, Diagnostic> {
    let key = |sort: &ast::SortItem| {
        let index = output_named(&sort.expr, items.iter().map(|item| item.name.as_str()))?;
        let index = index.ok_or_else(|| not_an_output(&sort.expr))?;
        Ok(sort_key(sort, items[index].id.clone()))
    };
    order.iter().map(key).collect()
}

/// The index of the result's column that `expr` gives the position or the name of.
pub(super) fn output_named<'n>(
    expr: &ast::Expr,
    mut names: impl ExactSizeIterator<Item = &'n str>,
) -> Result<Option<usize>, Diagnostic> {
    match &expr.kind {
        ExprKind::Literal(Literal::Integer(position)) => {
            position_in(*position, names.len(), expr.span).map(Some)
        }
        ExprKind::Column { qualifier: None, name } => {
            Ok(names.position(|other| other == name.text))
        }
        _ => Ok(None),
    }
}

/// The index for a position in a select list, which counts from 1.
pub(super) fn position_in(position: i64, count: usize, span: Span) -> Result<usize, Diagnostic> {
    let index = usize::try_from(position).ok().filter(|at| (1..=count).contains(at));
    index.map(|at| at - 1).ok_or_else(|| {
        let message = format!("there is no column {position}: the query selects {count}");
        Diagnostic::error("unknown-column", span, message)
    })
}

pub(super) fn not_an_output(expr: &ast::Expr) -> Diagnostic {
    let message = format!("the rows can be ordered only by what is selected, and {expr} is not");
    Diagnostic::error("order-by-unselected", expr.span, message)
}
