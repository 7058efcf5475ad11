//! Binds one SELECT: first all of its expressions, then its operations in the order of SQL.

use millrace_plans::{Expr, Projection, SortKey};

use super::binder::{
    Binder, KeyColumn, Outputs, RecordKey, Selection, not_an_output, output_named, position_in,
    sort_key,
};
use super::from::Input;
use super::items::{self, Item, Naming, NewKey, Selected, WINDOW_BOUNDS};
use super::namespace::{FieldRole, Namespace};
use super::scope::{Allowed, Found};
use crate::ast::{self, ExprKind, Literal};
use crate::logical::{Id, Node, Operation, exprs};
use crate::{Diagnostic, Semantics, Span};

/// The bound expressions of a SELECT that are evaluated after any grouping.
pub(super) struct Clauses {
    pub found: Found,
    pub items: Vec<Selected>,
    pub having: Vec<Expr>,
    pub qualify: Vec<Expr>,
    /// ORDER BY: the index of an item, or an expression that is not selected.
    pub order: Vec<Result<usize, Expr>>,
}

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order_by: &[ast::SortItem],
        emit_final: Option<Span>,
    ) -> Result<(Selection, Vec<SortKey>), Diagnostic> {
        self.beyond_dialect |= select.distinct || select.qualify.is_some();
        let Input { node, namespace, mut key, .. } = self.input(select.from.as_ref())?;
        let errors = self.errors.len();
        let mut node = self.where_clause(node, select, &namespace);
        let new_keys = self.partition_keys(select, &node, &namespace, &key)?;
        let mut clauses = self.clauses(select, order_by, &namespace, new_keys.as_deref());
        let group = self.group_keys(select, &namespace, &mut clauses);
        if self.errors.len() > errors {
            return Err(self.errors.remove(errors));
        }

        if let Some(new_keys) = new_keys {
            (node, key) = self.repartition(node, key, &new_keys, &namespace, &mut clauses);
        }
        let is_grouped = !group.is_empty() || !clauses.found.aggregates.is_empty();
        super::grouping::check_clauses(select, is_grouped, emit_final)?;
        if is_grouped {
            (node, key) = self.group(node, select, group, emit_final, &namespace, &mut clauses)?;
        }
        let Clauses { mut found, items, having, qualify, order } = clauses;
        node = found.apply_subqueries(node).filter(having);
        if !found.table_calls.is_empty() {
            self.beyond_dialect |= !node.facts.append_only;
            let calls = std::mem::take(&mut found.table_calls);
            node = node.then(Operation::Explode(calls), self.origin("explode", select.span));
        }
        for call in std::mem::take(&mut found.over_calls) {
            node = self.apply_over(found.apply_subqueries(node), call)?;
        }
        node = found.apply_all_subqueries(node).filter(qualify);

        let (mut node, items) = self.compute_items(node, items, &namespace);
        let mut sort_keys = Vec::new();
        for (sort, bound) in order_by.iter().zip(order) {
            let value = match bound {
                Ok(index) => Expr::column(&items[index].id),
                Err(_) if select.distinct => return Err(not_an_output(&sort.expr)),
                Err(value) => value,
            };
            let ids;
            (node, ids) = node.with_columns([value], "SORT_KEY", &mut self.definitions);
            sort_keys.extend(ids.into_iter().map(|id| sort_key(sort, id)));
        }
        if select.distinct {
            let columns = exprs::distinct(items.iter().map(|item| item.id.clone()));
            key.window.take_if(|window| !window.bounds.iter().all(|id| columns.contains(id)));
            node = node.then(Operation::Distinct(columns), self.origin("distinct", select.span));
        }
        let outputs = Outputs {
            items,
            key,
            emits_final: emit_final.is_some(),
            order: Vec::new(),
            span: select.span,
        };
        Ok((Selection { node, outputs }, sort_keys))
    }

    fn where_clause(&mut self, node: Node, select: &ast::Select, namespace: &Namespace) -> Node {
        let Some(condition) = &select.filter else { return node };
        let mut found = Found::default();
        let mut terms = self.scope(namespace, &mut found, Allowed::ROW).filter(condition, "WHERE");
        let is_input = |id: &str| namespace.field(id).is_some() || self.is_outer(id);
        let first = terms.extract_if(.., |term| term.columns().into_iter().all(is_input)).collect();
        found.apply_all_subqueries(node.filter(first)).filter(terms)
    }

    /// Binds what follows grouping. Errors go to `self.errors`, so that all of them are found.
    fn clauses(
        &mut self,
        select: &ast::Select,
        order_by: &[ast::SortItem],
        namespace: &Namespace,
        new_keys: Option<&[NewKey]>,
    ) -> Clauses {
        let mut found = Found::default();
        if select.window.is_some() {
            let bound = |name| self.definitions.column(name, millrace_plans::SqlType::Bigint);
            found.bounds = WINDOW_BOUNDS.map(bound).into();
        }
        let mut scope = self.scope(namespace, &mut found, Allowed::ALL);
        let (mut items, mut errors) = (Vec::new(), Vec::new());
        for item in &select.items {
            match scope.select_item(item, new_keys) {
                Ok(selected) => items.extend(selected),
                Err(error) => errors.push(error),
            }
        }
        if items.is_empty() && errors.is_empty() {
            errors.push(Diagnostic::error(
                "no-columns",
                select.span,
                "the query selects no columns",
            ));
        }
        for item in &items {
            if let Naming::Given(alias) = &item.naming {
                scope.found.aliases.push((alias.clone(), item.value.clone()));
            }
        }
        let (mut having, mut qualify, mut order) = (Vec::new(), Vec::new(), Vec::new());
        // The other clauses may use an alias, so after a bad item their errors could mislead.
        if errors.is_empty() {
            scope.allowed = Allowed::GROUP;
            having.extend(select.having.iter().flat_map(|having| scope.filter(having, "HAVING")));
            scope.allowed = Allowed::RANKED;
            match select.qualify.as_ref().map(|condition| scope.condition(condition, "QUALIFY")) {
                Some(Ok(condition)) => qualify = exprs::terms(condition),
                Some(Err(error)) => errors.push(error),
                None => {}
            }
            let names = items::names(&items, namespace, true);
            let mut sort_by = |expr: &ast::Expr| {
                if let Some(index) = output_named(expr, names.iter().map(String::as_str))? {
                    return Ok(Ok(index));
                }
                let value = scope.item(expr)?.expr;
                Ok(items.iter().position(|item| item.value.expr == value).ok_or(value))
            };
            for sort in order_by {
                match sort_by(&sort.expr) {
                    Ok(bound) => order.push(bound),
                    Err(error) => errors.push(error),
                }
            }
        }
        self.errors.append(&mut errors);
        Clauses { found, items, having, qualify, order }
    }

    /// Binds GROUP BY, and gives each expression with its text.
    fn group_keys(
        &mut self,
        select: &ast::Select,
        namespace: &Namespace,
        clauses: &mut Clauses,
    ) -> Vec<(Expr, Span, String)> {
        let by_position = self.semantics() == Semantics::Standard;
        let mut found = Found { aliases: clauses.found.aliases.clone(), ..Found::default() };
        let mut keys = Vec::new();
        for written in &select.group_by {
            let bound = match written.kind {
                ExprKind::Literal(Literal::Integer(position)) if by_position => {
                    position_in(position, clauses.items.len(), written.span)
                        .map(|index| clauses.items[index].value.clone())
                }
                _ => self.scope(namespace, &mut found, Allowed::ROW).item(written),
            };
            match bound {
                Ok(bound) => keys.push((bound.expr, written.span, written.to_string())),
                Err(error) => self.errors.push(error),
            }
        }
        clauses.found.ungrouped_subqueries.append(&mut found.subqueries);
        keys
    }

    /// Binds PARTITION BY, unless there is none or it names the key that the rows have.
    fn partition_keys<'e>(
        &mut self,
        select: &'e ast::Select,
        node: &Node,
        namespace: &Namespace,
        key: &RecordKey,
    ) -> Result<Option<Vec<NewKey<'e>>>, Diagnostic> {
        let Some(first) = select.partition_by.first() else { return Ok(None) };
        let mut found = Found::default();
        let mut scope = self.scope(namespace, &mut found, Allowed::ROW);
        let bind = |written| Ok(NewKey { written, value: scope.item(written)? });
        let keys: Vec<_> =
            select.partition_by.iter().map(bind).collect::<Result<_, Diagnostic>>()?;
        if !found.subqueries.is_empty() {
            return Err(Diagnostic::unsupported(first.span, "a subquery in PARTITION BY"));
        }
        let old = key.columns.iter().map(|column| Expr::column(&column.value));
        if old.eq(keys.iter().map(|key| key.value.expr.clone())) && !namespace.is_join() {
            return Ok(None);
        }
        let refuse = |code, message: &str| Err(Diagnostic::error(code, first.span, message));
        if !select.group_by.is_empty() {
            return refuse(
                "partition-by-with-group-by",
                "GROUP BY sets the key, so there can be no PARTITION BY",
            );
        }
        if !node.facts.append_only {
            return refuse("rekey-of-table", "a table cannot be given another key by PARTITION BY");
        }
        if keys.len() > 1 && keys.iter().any(|key| key.value.is_untyped_null) {
            return refuse(
                "key-declaration",
                "PARTITION BY NULL removes the key, so it must stand alone",
            );
        }
        Ok(Some(keys))
    }

    fn repartition(
        &mut self,
        node: Node,
        old: RecordKey,
        new_keys: &[NewKey],
        namespace: &Namespace,
        clauses: &mut Clauses,
    ) -> (Node, RecordKey) {
        let mut old_key: Vec<Id> = old.columns.into_iter().map(|column| column.value).collect();
        old_key.extend(old.window.iter().flat_map(|window| window.bounds.clone()));
        let keys = new_keys.iter().filter(|key| !key.value.is_untyped_null);
        let keys =
            keys.map(|key| (key.value.expr.clone(), key.written.span, key.written.to_string()));
        let (mut computed, mut columns) = self.key_columns(&node, keys.collect(), clauses);
        for column in &mut computed {
            column.from_key = exprs::reads_any(&column.expr, &old_key)
                && exprs::reads_only(&column.expr, &old_key);
        }
        // To ksqlDB a pseudo column is a value, so it is NULL for a record that has none. A cast
        // to its own type has that effect.
        let is_pseudo =
            |id: &str| namespace.field(id).is_some_and(|field| field.role == FieldRole::Pseudo);
        for column in columns.iter_mut().filter(|column| is_pseudo(&column.value)) {
            let value = Box::new(Expr::column(&column.value));
            let to = self.definitions.column_type(&column.value).clone();
            column.value = self.definitions.column_like(&column.value);
            computed.push(exprs::projection(&column.value, Expr::Cast { value, to }));
        }
        let window = old.window.filter(|_| !columns.is_empty());
        (node.compute(computed), RecordKey { columns, window, is_replaced: true })
    }

    /// Gives each key expression a column, and makes the clauses read it in place of computing it.
    pub(super) fn key_columns(
        &mut self,
        node: &Node,
        keys: Vec<(Expr, Span, String)>,
        clauses: &mut Clauses,
    ) -> (Vec<Projection>, Vec<KeyColumn>) {
        let (mut computed, mut columns, mut seen) = (Vec::new(), Vec::new(), Vec::new());
        for (value, span, text) in keys {
            if seen.contains(&value) {
                let message = format!("`{text}` is part of the key twice");
                self.dialect_refusals.push(Diagnostic::error("duplicate-name", span, message));
                continue;
            }
            seen.push(value.clone());
            let id = match value {
                Expr::Column(id) if node.columns.contains(&id) => id,
                value => {
                    let alias = clauses.found.aliases.iter().find(|(_, own)| own.expr == value);
                    let label = alias.map_or("KEY", |(alias, _)| alias);
                    let id = self.definitions.column(label, self.definitions.type_of(&value));
                    computed.push(exprs::projection(&id, value));
                    id
                }
            };
            columns.push(KeyColumn::new(&id, text));
        }
        clauses.read_in_place(&computed);
        (computed, columns)
    }

    fn compute_items(
        &mut self,
        node: Node,
        items: Vec<Selected>,
        namespace: &Namespace,
    ) -> (Node, Vec<Item>) {
        let names = items::names(&items, namespace, self.beyond_dialect);
        let mut computed = Vec::new();
        let item = |(Selected { value, span, is_from_star, .. }, name): (Selected, String)| {
            let id = match value.expr {
                Expr::Column(id) if node.columns.contains(&id) => id,
                expr => {
                    let id = self.definitions.column(&name, value.ty);
                    computed.push(exprs::projection(&id, expr));
                    id
                }
            };
            Item { name, id, span, is_untyped_null: value.is_untyped_null, is_from_star }
        };
        let items = items.into_iter().zip(names).map(item).collect();
        (node.compute(computed), items)
    }
}

impl Clauses {
    /// Every expression but those inside subqueries and aggregates.
    pub(super) fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let items = self.items.iter_mut().map(|item| &mut item.value.expr);
        let order = self.order.iter_mut().filter_map(|sort| sort.as_mut().err());
        let over = self.found.over_calls.iter_mut().flat_map(|call| call.exprs_mut());
        let tables = self.found.table_calls.iter_mut().flat_map(|call| &mut call.args);
        items
            .chain(&mut self.having)
            .chain(&mut self.qualify)
            .chain(order)
            .chain(over)
            .chain(tables)
    }

    /// Replaces each of the `computed` expressions by its column.
    fn read_in_place(&mut self, computed: &[Projection]) {
        let column_of =
            |part: &Expr| Some(Expr::column(&computed.iter().find(|c| c.expr == *part)?.name));
        // A constant key is the key where it is selected, and just a constant anywhere else.
        for item in &mut self.items {
            item.value.expr =
                column_of(&item.value.expr).unwrap_or_else(|| item.value.expr.clone());
        }
        let variable = |part: &Expr| column_of(part).filter(|_| !part.columns().is_empty());
        self.exprs_mut().for_each(|expr| exprs::replace(expr, &variable));
        for pending in &mut self.found.subqueries {
            pending.node = pending.node.clone().map_exprs(&|expr| exprs::replace(expr, &variable));
        }
    }
}
