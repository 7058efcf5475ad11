//! Prints expressions, with no more parentheses than they need.

use std::fmt::{self, Display};

use super::commas;
use crate::syntax::ast::*;

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = self.precedence();
        let same = |operand| Operand(operand, level);
        let tight = |operand| Operand(operand, level.tighter());
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        match &self.kind {
            ExprKind::Literal(literal) => literal.fmt(f),
            ExprKind::Column { qualifier: Some(qualifier), name } => {
                write!(f, "{qualifier}.{name}")
            }
            ExprKind::Column { qualifier: None, name } => name.fmt(f),
            ExprKind::Unary { op: UnaryOp::Not, operand } => write!(f, "NOT {}", same(operand)),
            ExprKind::Unary { op, operand } => {
                let sign = if *op == UnaryOp::Minus { "-" } else { "+" };
                // Without parentheses the sign would join a number, or start a comment.
                let text = tight(operand).to_string();
                if text.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
                    write!(f, "{sign}({text})")
                } else {
                    write!(f, "{sign}{text}")
                }
            }
            ExprKind::Binary { op, left, right } => {
                let left = if level == Precedence::Comparison { tight(left) } else { same(left) };
                write!(f, "{left} {} {}", op.as_str(), tight(right))
            }
            ExprKind::And(terms) | ExprKind::Or(terms) => {
                let terms: Vec<_> = terms.iter().map(|term| tight(term).to_string()).collect();
                f.write_str(&terms.join(if level == Precedence::And { " AND " } else { " OR " }))
            }
            ExprKind::IsNull { value, negated } => {
                write!(f, "{} IS {}NULL", tight(value), not(negated))
            }
            ExprKind::Between { value, low, high, negated } => {
                let (value, low, high) = (tight(value), tight(low), tight(high));
                write!(f, "{value} {}BETWEEN {low} AND {high}", not(negated))
            }
            ExprKind::Like { value, pattern, escape, negated } => {
                write!(f, "{} {}LIKE {}", tight(value), not(negated), tight(pattern))?;
                escape
                    .iter()
                    .try_for_each(|c| write!(f, " ESCAPE {}", Literal::String(c.to_string())))
            }
            ExprKind::InList { value, list, negated } => {
                write!(f, "{} {}IN ({})", tight(value), not(negated), commas(list))
            }
            ExprKind::InQuery { value, query, negated } => {
                write!(f, "{} {}IN ({query})", tight(value), not(negated))
            }
            ExprKind::Exists(query) => write!(f, "EXISTS ({query})"),
            ExprKind::Subquery(query) => write!(f, "({query})"),
            ExprKind::Case { operand, branches, otherwise } => {
                f.write_str("CASE ")?;
                operand.iter().try_for_each(|operand| write!(f, "{operand} "))?;
                for When { when, then } in branches {
                    write!(f, "WHEN {when} THEN {then} ")?;
                }
                otherwise.iter().try_for_each(|otherwise| write!(f, "ELSE {otherwise} "))?;
                f.write_str("END")
            }
            ExprKind::Cast { value, to } => write!(f, "CAST({value} AS {to})"),
            ExprKind::Field { value, name } => write!(f, "{}->{name}", same(value)),
            ExprKind::Subscript { value, index } => write!(f, "{}[{index}]", same(value)),
            ExprKind::AtTimeZone { value, zone } => {
                write!(f, "{} AT TIME ZONE {}", same(value), tight(zone))
            }
            ExprKind::Call(call) => call.fmt(f),
            ExprKind::Lambda { params, body } => match params.as_slice() {
                [only] => write!(f, "{only} => {body}"),
                several => write!(f, "({}) => {body}", commas(several)),
            },
            ExprKind::Array(elements) => write!(f, "ARRAY[{}]", commas(elements)),
            ExprKind::Map(entries) => {
                write!(f, "MAP({})", commas(entries.iter().map(|(k, v)| format!("{k} := {v}"))))
            }
            ExprKind::Struct(fields) => {
                write!(f, "STRUCT({})", commas(fields.iter().map(|(k, v)| format!("{k} := {v}"))))
            }
            ExprKind::Tuple(values) => write!(f, "({})", commas(values)),
            ExprKind::Interval(Duration { amount, unit, .. }) => {
                write!(f, "INTERVAL '{amount}' {}", unit.as_str().trim_end_matches('S'))
            }
        }
    }
}

impl Expr {
    fn precedence(&self) -> Precedence {
        use ExprKind::*;
        match &self.kind {
            Or(_) | Lambda { .. } => Precedence::Or,
            And(_) => Precedence::And,
            Unary { op, .. } => op.precedence(),
            Binary { op, .. } => op.precedence(),
            IsNull { .. } | Between { .. } | Like { .. } | InList { .. } | InQuery { .. } => {
                Precedence::Comparison
            }
            AtTimeZone { .. } => Precedence::TimeZone,
            _ => Precedence::Access,
        }
    }
}

/// An expression in a place that needs at least the given precedence.
pub(super) struct Operand<'a>(pub &'a Expr, pub Precedence);

impl Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(expr, needed) = self;
        if expr.precedence() < *needed { write!(f, "({expr})") } else { expr.fmt(f) }
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => f.write_str(if *value { "TRUE" } else { "FALSE" }),
            Self::Integer(value) => value.fmt(f),
            Self::Decimal(text) => f.write_str(text),
            Self::Double(value) => write!(f, "{value:E}"),
            Self::String(text) => write!(f, "'{}'", text.replace('\'', "''")),
        }
    }
}

impl Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let distinct = if self.distinct { "DISTINCT " } else { "" };
        let args = if self.star { "*".to_owned() } else { commas(&self.args) };
        write!(f, "{}({distinct}{args})", self.name)?;
        self.filter.iter().try_for_each(|filter| write!(f, " FILTER (WHERE {filter})"))?;
        self.over.iter().try_for_each(|over| write!(f, " OVER ({over})"))
    }
}

impl Display for Over {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if !self.partition_by.is_empty() {
            parts.push(format!("PARTITION BY {}", commas(&self.partition_by)));
        }
        if !self.order_by.is_empty() {
            parts.push(format!("ORDER BY {}", commas(&self.order_by)));
        }
        if let Some(Frame { units, start, end, .. }) = &self.frame {
            let units = if *units == FrameUnits::Rows { "ROWS" } else { "RANGE" };
            parts.push(format!("{units} BETWEEN {start} AND {end}"));
        }
        f.write_str(&parts.join(" "))
    }
}

impl Display for FrameBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnboundedPreceding => f.write_str("UNBOUNDED PRECEDING"),
            Self::Preceding(distance) => write!(f, "{distance} PRECEDING"),
            Self::CurrentRow => f.write_str("CURRENT ROW"),
            Self::Following(distance) => write!(f, "{distance} FOLLOWING"),
            Self::UnboundedFollowing => f.write_str("UNBOUNDED FOLLOWING"),
        }
    }
}

impl Display for SortItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nulls = match self.nulls_first {
            Some(true) => " NULLS FIRST",
            Some(false) => " NULLS LAST",
            None => "",
        };
        write!(f, "{}{}{nulls}", self.expr, if self.descending { " DESC" } else { "" })
    }
}
