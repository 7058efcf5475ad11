//! Joins on one equality, which is all that ksqlDB has, and the record key that they give.

use millrace_plans::{Expr, JoinKind, WindowKind};

use super::binder::{Binder, KeyColumn, RecordKey, WindowKey};
use super::from::Input;
use super::namespace::{Field, FieldRole, Namespace};
use crate::logical::{Definitions, Id, Join, Merged, Method, Node, Operation, Origin, exprs};
use crate::{Diagnostic, Span};

/// The condition `left = right`, with one side's columns in each.
pub(super) struct KeyEquality {
    left: Expr,
    right: Expr,
    pub is_left_key: bool,
    pub is_right_key: bool,
}

impl KeyEquality {
    pub(super) fn find(
        conditions: &[Expr],
        left: &Input,
        right: &Input,
        definitions: &Definitions,
    ) -> Option<Self> {
        let [only] = conditions else { return None };
        let found = exprs::equality(only, &left.node.columns)?;
        let same_type = definitions.type_of(found.own) == definitions.type_of(found.other);
        (same_type && !found.nulls_match && right.node.covers(found.other)).then(|| Self {
            left: found.own.clone(),
            right: found.other.clone(),
            is_left_key: left.key_equivalents.contains(found.own),
            is_right_key: right.key_equivalents.contains(found.other),
        })
    }
}

impl Binder<'_> {
    /// Gives the join, its record key, and the expressions that equal that key.
    pub(super) fn join_on_key(
        &mut self,
        mut join: Join,
        left: Input,
        right: Input,
        equality: KeyEquality,
        namespace: &mut Namespace,
        origin: Origin,
    ) -> (Node, RecordKey, Vec<Expr>) {
        // ksqlDB joins on the record's key if the expression stands for it, even where an earlier
        // outer join has left the expression itself NULL.
        let left_value = match &left.key.columns[..] {
            [key] if equality.is_left_key && !self.beyond_dialect => Expr::column(&key.value),
            _ => equality.left.clone(),
        };
        let definitions = &mut self.definitions;
        let (left_node, left_id) = left.node.with_columns([left_value], "JOIN_KEY", definitions);
        let (right_node, right_id) =
            right.node.with_columns([equality.right.clone()], "JOIN_KEY", definitions);
        join.keys.extend(left_id.into_iter().zip(right_id));
        let (left_id, right_id) = join.keys[0].clone();

        let window = self.join_windows(&mut join, [&left.key, &right.key], &equality, origin.span);
        let value = self.either(&mut join, left_id, right_id);
        let (kind, method, merged) = (join.kind, join.method.clone(), join.merged.clone());
        if let Method::Maintained(_) = method {
            join.merged.clear();
        }
        let mut node = Node::new(Operation::Join(join), vec![left_node, right_node], origin);
        match method {
            Method::Tables { left_primary_key: Some(_) } => {
                return (node, left.key, left.key_equivalents);
            }
            // Such a join may be split into several, so it merges no columns itself.
            Method::Maintained(_) => {
                let merge = |m: Merged| {
                    exprs::projection(&m.id, exprs::or_else(&m.left, Expr::Column(m.right)))
                };
                node = node.compute(merged.into_iter().map(merge).collect());
            }
            _ => {}
        }

        let (mut equivalents, mut spellings) = (Vec::new(), Vec::new());
        if kind != JoinKind::Full {
            if equality.is_left_key {
                equivalents = left.key_equivalents;
                let earlier = left.key.columns[0].spellings.iter();
                spellings.extend(earlier.filter(|id| namespace.field(id).is_some()).cloned());
            }
            for side in [equality.left, equality.right] {
                if let Expr::Column(id) = &side {
                    spellings.push(id.clone());
                }
                equivalents.push(side);
            }
        }
        if spellings.is_empty() {
            let name = super::items::unused_name("ROWKEY", |name| namespace.has_name(name));
            namespace.fields.insert(0, Field::new(None, &name, &value, FieldRole::JoinKey));
            spellings.push(value.clone());
        }
        let spellings = exprs::distinct(spellings);
        let texts: Vec<_> =
            spellings.iter().filter_map(|id| Some(namespace.field(id)?.text())).collect();
        let columns = vec![KeyColumn { value, spellings, text: texts.join("` or `") }];
        (node, RecordKey { columns, window, is_replaced: false }, equivalents)
    }

    /// The column that has the value of a pair of key columns in every row of the result.
    fn either(&mut self, join: &mut Join, left: Id, right: Id) -> Id {
        match join.kind {
            JoinKind::Full => {
                let id =
                    self.definitions.column("ROWKEY", self.definitions.column_type(&left).clone());
                join.merged.push(Merged { id: id.clone(), left, right });
                id
            }
            JoinKind::Right => right,
            _ => left,
        }
    }

    /// In ksqlDB a window is part of the key, so windowed sources match only within one window.
    fn join_windows(
        &mut self,
        join: &mut Join,
        keys: [&RecordKey; 2],
        equality: &KeyEquality,
        span: Span,
    ) -> Option<WindowKey> {
        let is_session = |key: &WindowKey| key.window.kind == WindowKind::Session;
        let (code, message) = match keys.map(|key| key.window.as_ref()) {
            _ if self.beyond_dialect => return None,
            [None, None] => return None,
            [Some(left), Some(right)] if is_session(left) == is_session(right) => {
                if equality.is_left_key && equality.is_right_key {
                    // Only a session's key holds its end, so time windows of any size can match.
                    let compared = if left.window.size_ms == right.window.size_ms { 2 } else { 1 };
                    let pairs = left.bounds.iter().cloned().zip(right.bounds.iter().cloned());
                    join.keys.extend(pairs.clone().take(compared));
                    let bounds =
                        pairs.map(|(left, right)| self.either(join, left, right)).collect();
                    return Some(WindowKey { window: left.window, bounds });
                }
                ("rekey-of-windowed-source", "windowed sources can be joined only on their keys")
            }
            _ => (
                "join-of-unlike-windows",
                "the sides of a join must both have time windows, both sessions, or both no window",
            ),
        };
        let help = "read the source in a subquery to treat its window bounds as plain columns";
        self.dialect_refusals.push(Diagnostic::error(code, span, message).with_help(help));
        None
    }
}
