//! WITH and WITH RECURSIVE.

use millrace_functions::common_type;
use millrace_plans::SqlType;

use super::binder::{Binder, Selection};
use super::from::renamed;
use super::set_operation::{check_width, mismatch};
use crate::Diagnostic;
use crate::ast::{self, QueryBody, SetOperator};
use crate::logical::{Id, Node, Operation, Origin, Union, exprs};

/// A WITH query in scope.
pub(super) struct NamedQuery {
    name: String,
    columns: Vec<(String, Id)>,
    rows: Rows,
    reads: usize,
}

enum Rows {
    /// A reader of the shared node.
    Finished(Box<Node>),
    /// The query is being bound, and this is its recursive term.
    SoFar,
}

impl Binder<'_> {
    /// Runs `bind` with the queries of `with` in scope.
    pub(super) fn with<T>(
        &mut self,
        with: Option<&ast::With>,
        bind: impl FnOnce(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let Some(with) = with else { return bind(self) };
        let visible = self.named_queries.len();
        let defined =
            with.queries.iter().try_for_each(|named| self.define(named, with.recursive, visible));
        let bound = defined.and_then(|()| bind(self));
        self.named_queries.truncate(visible);
        bound
    }

    /// The rows and columns of the WITH query called `name`, if there is one.
    pub(super) fn read_named_query(
        &mut self,
        name: &ast::Name,
    ) -> Option<(Node, Vec<(String, Id)>)> {
        let named = self.named_queries.iter_mut().rfind(|named| named.name == name.text)?;
        named.reads += 1;
        let ids = exprs::distinct(named.columns.iter().map(|(_, id)| id.clone()));
        let node = match &named.rows {
            Rows::Finished(reader) if named.reads == 1 => {
                return Some((Node::clone(reader), named.columns.clone()));
            }
            Rows::Finished(reader) => self.definitions.read_again(reader, &ids),
            Rows::SoFar => {
                let columns = ids.iter().map(|id| self.definitions.column_like(id)).collect();
                let so_far = Operation::RowsSoFar { of: ids[0].clone(), columns };
                Node::new(so_far, Vec::new(), Origin { role: String::new(), span: name.span })
            }
        };
        let copy = |(name, id): &(String, Id)| {
            Some((name.clone(), node.columns[ids.iter().position(|other| other == id)?].clone()))
        };
        let columns = named.columns.iter().filter_map(copy).collect();
        Some((node, columns))
    }

    /// `siblings` is where the queries of the same WITH start among those in scope.
    fn define(
        &mut self,
        named: &ast::NamedQuery,
        recursive: bool,
        siblings: usize,
    ) -> Result<(), Diagnostic> {
        let ast::NamedQuery { name, query, .. } = named;
        if self.named_queries[siblings..].iter().any(|earlier| earlier.name == name.text) {
            let message = format!("two queries of this WITH are called `{}`", name.text);
            return Err(Diagnostic::error("duplicate-name", name.span, message));
        }
        let (node, columns) = match &query.body {
            QueryBody::SetOperation(union)
                if recursive
                    && union.op == SetOperator::Union
                    && reads(&union.right, &name.text) =>
            {
                let bind = |binder: &mut Self| {
                    binder.with(query.with.as_ref(), |binder| binder.recursion(named, union))
                };
                self.named(&name.text, bind)?
            }
            body if recursive
                && reads(body, &name.text)
                && self.context.catalog.source(&name.text).is_none() =>
            {
                let message = format!(
                    "`{}` reads itself, so it must be a base query, UNION, and a query that reads it",
                    name.text
                );
                return Err(Diagnostic::error("invalid-recursion", name.span, message));
            }
            _ => {
                let Selection { node, outputs } = self.inner_query(query, &name.text)?;
                (node, renamed(&outputs.items, &named.columns, name.span)?)
            }
        };
        if !node.outer.is_empty() {
            return Err(Diagnostic::unsupported(
                name.span,
                "a WITH query that reads an outer query's columns",
            ));
        }
        let rows = Rows::Finished(Box::new(self.definitions.share(node)));
        self.named_queries.push(NamedQuery { name: name.text.clone(), columns, rows, reads: 0 });
        Ok(())
    }

    fn recursion(
        &mut self,
        named: &ast::NamedQuery,
        union: &ast::SetOperation,
    ) -> Result<(Node, Vec<(String, Id)>), Diagnostic> {
        let ast::NamedQuery { name, query, .. } = named;
        if !query.order_by.is_empty() || query.limit.or(query.offset).is_some() {
            return Err(Diagnostic::unsupported(
                query.span,
                "ORDER BY or LIMIT in a recursive query",
            ));
        }
        let base = self.body(&union.left)?;
        let mut columns = renamed(&base.outputs.items, &named.columns, name.span)?;
        let base_ids: Vec<Id> = columns.iter().map(|(_, id)| id.clone()).collect();
        let types: Vec<SqlType> =
            base_ids.iter().map(|id| self.definitions.column_type(id).clone()).collect();
        for ((name, id), ty) in columns.iter_mut().zip(&types) {
            *id = self.definitions.column(name, ty.clone());
        }

        let so_far = NamedQuery {
            name: name.text.clone(),
            columns: columns.clone(),
            rows: Rows::SoFar,
            reads: 0,
        };
        self.named_queries.push(so_far);
        let term = self.body(&union.right);
        let reads = self.named_queries.pop().map_or(0, |so_far| so_far.reads);
        let term = term?;
        if union.all && reads > 1 {
            let feature = format!("reading `{}` more than once under UNION ALL", name.text);
            return Err(Diagnostic::unsupported(union.right.span(), feature).with_help("use UNION"));
        }
        check_width(&base.outputs, &term.outputs, "UNION")?;
        for (((column, _), ty), derived) in columns.iter().zip(&types).zip(&term.outputs.items) {
            let derived_type = self.definitions.column_type(&derived.id);
            // Arithmetic always widens a DECIMAL, so no base type could hold it without a cast back.
            let are_decimals =
                [ty, derived_type].iter().all(|ty| matches!(ty, SqlType::Decimal { .. }));
            if !(derived.is_untyped_null
                || are_decimals
                || common_type(ty, derived_type).as_ref() == Some(ty))
            {
                let error = mismatch(column, [ty, derived_type], derived.span, "UNION");
                return Err(error
                    .with_help("the base query sets a recursive query's types, so CAST it there"));
            }
        }

        let (term, term_ids) = self.cast_to(term, &types);
        let ids = columns.iter().map(|(_, id)| id.clone()).collect();
        let recurse = Operation::Recurse {
            union: Union { columns: ids, branches: vec![base_ids, term_ids], keys: Vec::new() },
            distinct: !union.all,
            max_rounds: self.context.settings.max_recursion_rounds(),
        };
        Ok((
            Node::new(recurse, vec![base.node, term], self.origin("recursion", name.span)),
            columns,
        ))
    }
}

/// True if a FROM anywhere in `body` has `name`.
fn reads(body: &QueryBody, name: &str) -> bool {
    fn in_query(query: &ast::Query, name: &str) -> bool {
        let named = query.with.iter().flat_map(|with| &with.queries);
        let is_hidden = named.clone().any(|named| named.name.text == name);
        named.clone().any(|named| in_query(&named.query, name))
            || (!is_hidden && reads(&query.body, name))
    }
    fn in_relation(relation: &ast::Relation, name: &str) -> bool {
        match relation {
            ast::Relation::Named { name: read, .. } => read.text == name,
            ast::Relation::Subquery { query, .. } => in_query(query, name),
            ast::Relation::Join(join) => {
                let in_on =
                    matches!(&join.condition, ast::JoinCondition::On(on) if in_expr(on, name));
                in_on || in_relation(&join.left, name) || in_relation(&join.right, name)
            }
        }
    }
    fn in_expr(expr: &ast::Expr, name: &str) -> bool {
        use ast::ExprKind::{Exists, InQuery, Subquery};
        matches!(&expr.kind, Exists(query) | Subquery(query) | InQuery { query, .. } if in_query(query, name))
            || expr.operands().into_iter().any(|operand| in_expr(operand, name))
    }
    match body {
        QueryBody::Select(select) => {
            let items = select.items.iter().filter_map(|item| match item {
                ast::SelectItem::Expr { expr, .. } => Some(expr),
                _ => None,
            });
            select.from.iter().any(|from| in_relation(from, name))
                || items.chain(&select.filter).chain(&select.having).any(|expr| in_expr(expr, name))
        }
        QueryBody::SetOperation(operation) => {
            reads(&operation.left, name) || reads(&operation.right, name)
        }
        QueryBody::Nested(query) => in_query(query, name),
    }
}
