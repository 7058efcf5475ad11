//! Binds a join, and chooses how it treats time.

use millrace_plans::{Expr, JoinKind};

use super::binder::{Binder, RecordKey};
use super::from::Input;
use super::join_key::KeyEquality;
use super::namespace::{Field, FieldRole, Namespace};
use super::scope::{Allowed, Found, and_terms};
use crate::ast::{self, BinaryOp, JoinCondition};
use crate::expr::{self, Typed};
use crate::logical::{IMPLICIT_GRACE_MS, Id, Join, Lateness, Method, Node, Operation, exprs};
use crate::{Diagnostic, Span};

impl Binder<'_> {
    pub(super) fn join(&mut self, join: &ast::Join) -> Result<Input, Diagnostic> {
        let mut left = self.input(Some(&join.left))?;
        let mut right = self.input(Some(&join.right))?;
        let mut namespace = joined_namespace(&left.namespace, &right.namespace, join.right.span())?;
        let is_self_join = right.sources.iter().any(|source| left.sources.contains(source));
        self.beyond_dialect |= is_self_join || right.namespace.is_join();

        let mut after = Found::default();
        let (mut conditions, mut later, mut using) = (Vec::new(), Vec::new(), Vec::new());
        match &join.condition {
            JoinCondition::On(on) => {
                self.check_qualifiers(on, &namespace)?;
                for term in and_terms(on) {
                    let mut found = Found::default();
                    let bound =
                        self.scope(&namespace, &mut found, Allowed::ROW).condition(term, "ON")?;
                    [left.node, right.node] = found.apply_to_sides(left.node, right.node);
                    if found.subqueries.is_empty() {
                        conditions.extend(exprs::terms(bound));
                    } else if join.kind == ast::JoinKind::Inner {
                        after.subqueries.append(&mut found.subqueries);
                        later.push(bound);
                    } else {
                        let feature = "a subquery that reads both sides, in an outer join's ON,";
                        return Err(Diagnostic::unsupported(term.span, feature));
                    }
                }
            }
            JoinCondition::Using(names) => {
                self.beyond_dialect = true;
                for name in names {
                    let ids = [field_of(&left, name)?, field_of(&right, name)?];
                    let [first, second] = ids.each_ref().map(|id| self.typed(id));
                    let equal =
                        expr::binary(BinaryOp::Equal, first, second, name.span, self.semantics())?;
                    conditions.push(equal.expr);
                    using.push((name, ids));
                }
            }
            JoinCondition::None => {}
        }

        let equality = KeyEquality::find(&conditions, &left, &right, &self.definitions);
        self.beyond_dialect |= equality.is_none();
        let kind = match join.kind {
            ast::JoinKind::Inner => JoinKind::Inner,
            ast::JoinKind::Left => JoinKind::Left,
            ast::JoinKind::Right => JoinKind::Right,
            ast::JoinKind::Full => JoinKind::Full,
        };
        let bound = Join::new(kind, self.method(join, &left, &right, equality.as_ref())?);
        let sources = [&left.sources[..], &right.sources].concat();
        let role =
            right.namespace.qualifiers.first().map_or("join".into(), |q| format!("join_{q}"));
        let origin = self.origin(&role, join.span);
        let (mut node, key, key_equivalents) = match equality {
            Some(equality) => {
                self.join_on_key(bound, left, right, equality, &mut namespace, origin)
            }
            None => {
                let is_lookup = bound.method == Method::Lookup;
                let mask = if is_lookup && kind == JoinKind::Left {
                    take_all_but_key(&mut conditions, &right)
                } else {
                    Vec::new()
                };
                let join = Operation::Join(Join { conditions, ..bound });
                let node = Node::new(join, vec![left.node, right.node], origin);
                let node = self.mask_columns(node, mask, &right.namespace, &mut namespace);
                (node, if is_lookup { left.key } else { RecordKey::default() }, Vec::new())
            }
        };
        for (name, ids) in using.into_iter().rev() {
            node = self.merge_using(node, kind, name, &ids, &mut namespace)?;
        }
        let node = after.apply_all_subqueries(node).filter(later);
        Ok(Input { node, namespace, key, key_equivalents, sources })
    }

    /// A misspelt alias is reported first, since it is often why another name is not found.
    fn check_qualifiers(&self, on: &ast::Expr, namespace: &Namespace) -> Result<(), Diagnostic> {
        if let ast::ExprKind::Column { qualifier: Some(qualifier), .. } = &on.kind
            && !self.outer.iter().any(|outer| outer.qualifiers.contains(&qualifier.text))
        {
            namespace.check_qualifier(qualifier)?;
        }
        on.operands().into_iter().try_for_each(|operand| self.check_qualifiers(operand, namespace))
    }

    fn method(
        &mut self,
        join: &ast::Join,
        left: &Input,
        right: &Input,
        equality: Option<&KeyEquality>,
    ) -> Result<Method, Diagnostic> {
        let [left_is_stream, right_is_stream] =
            [left, right].map(|side| side.node.facts.append_only);
        let timing = join.within.map(|within| within.span).or(join.grace.map(|grace| grace.span));
        if let Some(span) = timing.filter(|_| !(left_is_stream && right_is_stream)) {
            let message = "WITHIN and GRACE PERIOD apply only to a join of two streams";
            return Err(Diagnostic::error("within-needs-streams", span, message));
        }
        let grace_ms = join.grace.map(ast::Duration::millis);
        if let Some(within) = join.within {
            return Ok(self.window_method(within, grace_ms));
        }
        // A correlated subquery is evaluated again as its tables change, so it has no lookups.
        let arrives = left_is_stream && left.node.facts.reads_source && self.outer.is_empty();
        if arrives && right.is_declared_table() {
            if matches!(join.kind, ast::JoinKind::Inner | ast::JoinKind::Left) {
                self.beyond_dialect |= !equality.is_some_and(|equality| equality.is_right_key);
                return Ok(Method::Lookup);
            }
            let message = "a stream can be joined to a table only by an inner or a left join";
            let error = Diagnostic::error("outer-stream-table-join", join.span, message);
            self.dialect_refusals.push(error.with_help("only the stream's records cause output"));
            return Ok(Method::Maintained(Lateness::Any));
        }
        let both_tables = !left_is_stream && !right_is_stream && !self.beyond_dialect;
        if let Some(equality) = equality.filter(|equality| both_tables && equality.is_right_key) {
            if equality.is_left_key {
                return Ok(Method::Tables { left_primary_key: None });
            }
            if matches!(join.kind, ast::JoinKind::Inner | ast::JoinKind::Left)
                && left.key.window.is_none()
            {
                let key = left.key.columns.iter().map(|column| column.value.clone());
                return Ok(Method::Tables { left_primary_key: Some(key.collect()) });
            }
        }
        self.beyond_dialect = true;
        Ok(Method::Maintained(grace_ms.map_or(Lateness::Implicit, Lateness::GraceMs)))
    }

    fn window_method(&mut self, within: ast::Within, grace_ms: Option<i64>) -> Method {
        let (before_ms, after_ms) = (within.before.millis(), within.after.millis());
        let implicit_ms =
            IMPLICIT_GRACE_MS.saturating_sub(before_ms.saturating_add(after_ms)).max(0);
        if grace_ms.is_none() && implicit_ms > 0 {
            self.warnings.push(super::risks::implicit_grace(within.span, "join holds its rows"));
        }
        let (grace_ms, pad_at_once) = (grace_ms.unwrap_or(implicit_ms), grace_ms.is_none());
        Method::Window { before_ms, after_ms, grace_ms, pad_at_once }
    }

    /// Makes the `hidden` columns NULL wherever the terms of `mask` do not all hold.
    fn mask_columns(
        &mut self,
        node: Node,
        mask: Vec<Expr>,
        hidden: &Namespace,
        namespace: &mut Namespace,
    ) -> Node {
        if mask.is_empty() {
            return node;
        }
        let (node, matches) =
            node.with_columns([exprs::conjunction(mask)], "MATCHES", &mut self.definitions);
        let mut columns = Vec::new();
        for field in namespace.fields.iter_mut().filter(|field| hidden.field(&field.id).is_some()) {
            let null = Expr::null(self.definitions.column_type(&field.id).clone());
            let value = exprs::if_else(Expr::column(&matches[0]), Expr::column(&field.id), null);
            field.id = self.definitions.column_like(&field.id);
            columns.push(exprs::projection(&field.id, value));
        }
        node.compute(columns)
    }

    /// Gives the bare name of a USING column to whichever side's value is there.
    fn merge_using(
        &mut self,
        node: Node,
        kind: JoinKind,
        name: &ast::Name,
        [left, right]: &[Id; 2],
        namespace: &mut Namespace,
    ) -> Result<Node, Diagnostic> {
        let value = match kind {
            JoinKind::Full => {
                expr::call("COALESCE", vec![self.typed(left), self.typed(right)], name.span)?.expr
            }
            JoinKind::Right => Expr::column(right),
            _ => Expr::column(left),
        };
        let (node, merged) = node.with_columns([value], &name.text, &mut self.definitions);
        for field in namespace.fields.iter_mut().filter(|field| field.name == name.text) {
            field.needs_qualifier = true;
        }
        namespace.fields.insert(0, Field::new(None, &name.text, &merged[0], FieldRole::Value));
        Ok(node)
    }

    pub(super) fn typed(&self, id: &str) -> Typed {
        Typed::new(Expr::column(id), self.definitions.column_type(id).clone())
    }
}

fn joined_namespace(
    left: &Namespace,
    right: &Namespace,
    span: Span,
) -> Result<Namespace, Diagnostic> {
    if let Some(twice) = right.qualifiers.iter().find(|name| left.qualifiers.contains(name)) {
        let message = format!("two things in FROM are called `{twice}`");
        return Err(
            Diagnostic::error("duplicate-name", span, message).with_help("give one an alias")
        );
    }
    let fields = left.fields.iter().chain(&right.fields);
    Ok(Namespace {
        fields: fields.filter(|field| field.role != FieldRole::JoinKey).cloned().collect(),
        qualifiers: [&left.qualifiers[..], &right.qualifiers].concat(),
    })
}

fn field_of(side: &Input, name: &ast::Name) -> Result<Id, Diagnostic> {
    let field = side.namespace.find(None, name)?;
    field.map(|field| field.id.clone()).ok_or_else(|| side.namespace.unknown(None, name))
}

/// If the conditions equate a table's whole key, takes out all the others. At most one row then
/// matches, so they can be tested afterwards, and the lookup uses the table's own arrangement.
fn take_all_but_key(conditions: &mut Vec<Expr>, table: &Input) -> Vec<Expr> {
    let key = &table.node.facts.keys[0];
    let equated = |term: &Expr| match exprs::equality(term, &table.node.columns)?.own {
        Expr::Column(id) if key.contains(id) => Some(id.clone()),
        _ => None,
    };
    let covered: Vec<_> = conditions.iter().filter_map(equated).collect();
    if !table.node.facts.is_unique(&covered) {
        return Vec::new();
    }
    conditions.extract_if(.., |term| equated(term).is_none()).collect()
}
