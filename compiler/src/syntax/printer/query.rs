//! Prints queries, a clause to a line.

use std::fmt::{self, Display};

use super::expr::Operand;
use super::{append, commas, one_a_line};
use crate::syntax::ast::*;

pub(super) fn lines(query: &Query) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(With { recursive, queries, .. }) = &query.with {
        let mut lead = if *recursive { "WITH RECURSIVE " } else { "WITH " };
        for NamedQuery { name, columns, query } in queries {
            append(&mut lines, ",");
            lines.push(format!("{lead}{name}{} AS ", column_list(columns)));
            parenthesize(&mut lines, self::lines(query));
            lead = "";
        }
    }
    body(&mut lines, &query.body);
    if !query.order_by.is_empty() {
        lines.push(format!("ORDER BY {}", commas(&query.order_by)));
    }
    lines.extend(query.emit.map(|emit| match emit.kind {
        EmitKind::Changes => "EMIT CHANGES".to_owned(),
        EmitKind::Final => "EMIT FINAL".to_owned(),
    }));
    lines.extend(query.limit.map(|limit| format!("LIMIT {}", limit.count)));
    lines.extend(query.offset.map(|offset| format!("OFFSET {}", offset.count)));
    lines
}

/// On one line, as in an expression.
impl Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut is_open = true;
        for line in lines(self) {
            let line = line.trim_start();
            let space = if is_open || line.starts_with(')') { "" } else { " " };
            write!(f, "{space}{line}")?;
            is_open = line.ends_with('(');
        }
        Ok(())
    }
}

/// Continues the last line with `(`, indents `inner`, and leaves `)` as the last line.
fn parenthesize(lines: &mut Vec<String>, inner: Vec<String>) {
    append(lines, "(");
    lines.extend(inner.into_iter().map(|line| format!("  {line}")));
    lines.push(")".to_owned());
}

fn column_list(columns: &[Name]) -> String {
    if columns.is_empty() { String::new() } else { format!(" ({})", commas(columns)) }
}

fn body(lines: &mut Vec<String>, body: &QueryBody) {
    match body {
        QueryBody::Select(inner) => select(lines, inner),
        QueryBody::Nested(query) => {
            lines.push(String::new());
            parenthesize(lines, self::lines(query));
        }
        QueryBody::SetOperation(operation) => {
            let SetOperation { op, all, left, right, .. } = &**operation;
            let level = binding(body);
            set_operand(lines, left, binding(left) < level);
            lines.push(format!("{}{}", op.as_str(), if *all { " ALL" } else { "" }));
            set_operand(lines, right, binding(right) <= level);
        }
    }
}

fn binding(body: &QueryBody) -> u8 {
    match body {
        QueryBody::SetOperation(operation) => u8::from(operation.op == SetOperator::Intersect),
        QueryBody::Select(_) | QueryBody::Nested(_) => 2,
    }
}

fn set_operand(lines: &mut Vec<String>, operand: &QueryBody, needs_parentheses: bool) {
    if !needs_parentheses {
        return body(lines, operand);
    }
    let mut inner = Vec::new();
    body(&mut inner, operand);
    lines.push(String::new());
    parenthesize(lines, inner);
}

fn select(lines: &mut Vec<String>, select: &Select) {
    lines.push(if select.distinct { "SELECT DISTINCT" } else { "SELECT" }.to_owned());
    match select.items.as_slice() {
        [only] => append(lines, &format!(" {}", select_item(only))),
        several => lines.extend(one_a_line(several.iter().map(select_item))),
    }
    if let Some(from) = &select.from {
        lines.push("FROM ".to_owned());
        relation(lines, from);
    }
    lines.extend(select.window.as_ref().map(window));
    condition(lines, "WHERE", select.filter.as_ref());
    for (clause, keys) in [("GROUP BY", &select.group_by), ("PARTITION BY", &select.partition_by)] {
        if !keys.is_empty() {
            let keys = keys.iter().map(|key| Operand(key, Precedence::Concat));
            lines.push(format!("{clause} {}", commas(keys)));
        }
    }
    condition(lines, "HAVING", select.having.as_ref());
    condition(lines, "QUALIFY", select.qualify.as_ref());
}

fn select_item(item: &SelectItem) -> String {
    match item {
        SelectItem::Expr { expr, alias } => format!("{expr}{}", as_alias(alias.as_ref())),
        SelectItem::AllColumns { qualifier: Some(qualifier), .. } => format!("{qualifier}.*"),
        SelectItem::AllColumns { qualifier: None, .. } => "*".to_owned(),
        SelectItem::AllFields { value, .. } => format!("{}->*", Operand(value, Precedence::Access)),
    }
}

fn as_alias(alias: Option<&Name>) -> String {
    alias.map(|alias| format!(" AS {alias}")).unwrap_or_default()
}

fn condition(lines: &mut Vec<String>, clause: &str, condition: Option<&Expr>) {
    match condition {
        Some(Expr { kind: ExprKind::And(terms), .. }) => {
            let leads = [clause].into_iter().chain(std::iter::repeat("  AND"));
            let line = |(lead, term)| format!("{lead} {}", Operand(term, Precedence::Not));
            lines.extend(leads.zip(terms).map(line));
        }
        other => lines.extend(other.map(|condition| format!("{clause} {condition}"))),
    }
}

/// Continues the last line.
fn relation(lines: &mut Vec<String>, from: &Relation) {
    match from {
        Relation::Named { name, alias } => {
            append(lines, &format!("{name}{}", as_alias(alias.as_ref())));
        }
        Relation::Subquery { query, alias, columns, .. } => {
            parenthesize(lines, self::lines(query));
            append(lines, &(as_alias(alias.as_ref()) + &column_list(columns)));
        }
        Relation::Join(inner) => join(lines, inner),
    }
}

fn join(lines: &mut Vec<String>, join: &Join) {
    relation(lines, &join.left);
    let keywords = match (join.kind, &join.condition) {
        (JoinKind::Inner, JoinCondition::None) => "CROSS JOIN ",
        (JoinKind::Inner, _) => "JOIN ",
        (JoinKind::Left, _) => "LEFT JOIN ",
        (JoinKind::Right, _) => "RIGHT JOIN ",
        (JoinKind::Full, _) => "FULL JOIN ",
    };
    lines.push(keywords.to_owned());
    if let Relation::Join(_) = join.right {
        let mut inner = vec![String::new()];
        relation(&mut inner, &join.right);
        parenthesize(lines, inner);
    } else {
        relation(lines, &join.right);
    }
    match join.within {
        Some(Within { before, after, .. }) if before.millis() == after.millis() => {
            append(lines, &format!(" WITHIN {before}"));
        }
        Some(Within { before, after, .. }) => {
            append(lines, &format!(" WITHIN ({before}, {after})"))
        }
        None => {}
    }
    if let Some(grace) = join.grace {
        append(lines, &format!(" GRACE PERIOD {grace}"));
    }
    match &join.condition {
        JoinCondition::On(on) => condition(lines, "  ON", Some(on)),
        JoinCondition::Using(columns) => append(lines, &format!(" USING{}", column_list(columns))),
        JoinCondition::None => {}
    }
}

fn window(window: &Window) -> String {
    let shape = match window.shape {
        WindowShape::Tumbling { size } => format!("TUMBLING (SIZE {size}"),
        WindowShape::Hopping { size, advance } => {
            format!("HOPPING (SIZE {size}, ADVANCE BY {advance}")
        }
        WindowShape::Session { gap } => format!("SESSION ({gap}"),
    };
    let retention = window.retention.map(|retention| format!("RETENTION {retention}"));
    let grace = window.grace.map(|grace| format!("GRACE PERIOD {grace}"));
    format!("WINDOW {})", commas([Some(shape), retention, grace].into_iter().flatten()))
}
