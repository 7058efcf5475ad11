//! Prints an expression as SQL for people to read, in `explain` and in messages.
//!
//! The text leaves out what only the runtime cares about (`Try` and the rules about NULL), so it
//! does not identify the expression.

use std::fmt::{self, Display, Formatter};

use crate::{Expr, Literal, NamedExpr, Operator, SqlType, quote_name};

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some((operator, args)) = self.as_operator() {
            return write_operator(f, operator, args, binding(self));
        }
        match self {
            Self::Column(name) => Name(name).fmt(f),
            Self::Param(param) => Name(&param.name).fmt(f),
            Self::Literal(literal) => literal.fmt(f),
            Self::Call { function, args, .. } => write!(f, "{function}({})", list(args, ", ")),
            Self::Cast { value, to } => write!(f, "CAST({value} AS {to})"),
            Self::And { terms, .. } | Self::Or { terms, .. } => {
                let keyword = if matches!(self, Self::And { .. }) { " AND " } else { " OR " };
                list(terms.iter().map(|term| Above(binding(self), term)), keyword).fmt(f)
            }
            Self::Case { branches, otherwise } => {
                f.write_str("CASE")?;
                for branch in branches {
                    write!(f, " WHEN {} THEN {}", branch.when, branch.then)?;
                }
                write!(f, " ELSE {otherwise} END")
            }
            Self::Field { value, name } => {
                write!(f, "{}->{}", Above(Binding::Sign, value), Name(name))
            }
            Self::Struct(fields) => {
                let field = |NamedExpr { name, expr }: &_| format!("{} := {expr}", Name(name));
                write!(f, "STRUCT({})", list(fields.iter().map(field), ", "))
            }
            Self::Try(inner) => inner.fmt(f),
            Self::Lambda { params, body } => {
                write!(f, "({}) => {body}", list(params.iter().map(|p| Name(&p.name)), ", "))
            }
        }
    }
}

fn write_operator(
    f: &mut Formatter<'_>,
    operator: Operator,
    args: &[Expr],
    level: Binding,
) -> fmt::Result {
    let above = |expr| Above(level, expr);
    match (operator, args) {
        (Operator::Array, _) => write!(f, "ARRAY[{}]", list(args, ", ")),
        (Operator::Map, _) => {
            write!(f, "MAP({})", list(args.chunks(2).map(|entry| list(entry, " := ")), ", "))
        }
        (Operator::Negate, [value]) => write!(f, "-{}", above(value)),
        (Operator::Not, [value]) => match value.as_operator() {
            Some((Operator::IsNull, [value])) => {
                write!(f, "{} IS NOT NULL", Above(Binding::Comparison, value))
            }
            _ => write!(f, "NOT {}", Above(Binding::Comparison, value)),
        },
        (Operator::IsNull, [value]) => write!(f, "{} IS NULL", above(value)),
        (Operator::In, [value, members @ ..]) => {
            write!(f, "{} IN ({})", above(value), list(members, ", "))
        }
        (Operator::Like, [text, pattern, escape]) => {
            write!(f, "{} LIKE {} ESCAPE {escape}", above(text), above(pattern))
        }
        (Operator::Subscript, [value, index]) => {
            write!(f, "{}[{index}]", Above(Binding::Sign, value))
        }
        (_, [left, right]) if level > Binding::Comparison && binding(left) == level => {
            write!(f, "{left} {} {}", operator.name(), above(right))
        }
        (_, [left, right]) => write!(f, "{} {} {}", above(left), operator.name(), above(right)),
        _ => write!(f, "{}({})", quote_name(operator.name()), list(args, ", ")),
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(text) = &self.value else { return f.write_str("NULL") };
        match self.ty {
            SqlType::String => write!(f, "'{}'", text.replace('\'', "''")),
            SqlType::Boolean => f.write_str(&text.to_uppercase()),
            SqlType::Bytes => write!(f, "TO_BYTES('{text}', 'base64')"),
            SqlType::Date => write!(f, "FROM_DAYS({text})"),
            SqlType::Timestamp => write!(f, "FROM_UNIXTIME({text})"),
            SqlType::Time => write!(f, "CAST(FROM_UNIXTIME({text}) AS TIME)"),
            _ => f.write_str(text),
        }
    }
}

/// How tightly an expression holds together, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Not,
    Comparison,
    Concat,
    Sum,
    Product,
    Sign,
    Atom,
}

fn binding(expr: &Expr) -> Binding {
    match (expr, expr.as_operator().map(|(operator, _)| operator)) {
        (Expr::Try(inner), _) => binding(inner),
        (Expr::Or { .. } | Expr::Lambda { .. }, _) => Binding::Or,
        (Expr::And { .. }, _) => Binding::And,
        (_, None | Some(Operator::Array | Operator::Map | Operator::Subscript)) => Binding::Atom,
        (_, Some(Operator::Not)) => Binding::Not,
        (_, Some(Operator::Concat)) => Binding::Concat,
        (_, Some(Operator::Add | Operator::Subtract)) => Binding::Sum,
        (_, Some(Operator::Multiply | Operator::Divide | Operator::Remainder)) => Binding::Product,
        (_, Some(Operator::Negate)) => Binding::Sign,
        (_, Some(_)) => Binding::Comparison,
    }
}

/// An operand, in parentheses unless it binds more tightly than the given level.
struct Above<'a>(Binding, &'a Expr);

impl Display for Above<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(level, expr) = *self;
        if binding(expr) > level { expr.fmt(f) } else { write!(f, "({expr})") }
    }
}

/// A name, quoted only if it would not read back as it is.
pub(crate) struct Name<'a>(pub(crate) &'a str);

impl Display for Name<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_plain = self.0.starts_with(|c: char| !c.is_ascii_digit())
            && self.0.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_' | '.'));
        if is_plain { f.write_str(self.0) } else { f.write_str(&quote_name(self.0)) }
    }
}

fn list(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::OnNull;

    #[test]
    fn parentheses_appear_only_where_they_matter() {
        let call = |operator: Operator, args: &[&Expr]| {
            operator.call(args.iter().copied().cloned().collect(), SqlType::Integer, OnNull::Fail)
        };
        let (a, b) = (Expr::column("A"), Expr::column("b"));
        let sum = call(Operator::Add, &[&a, &b]);
        let difference = call(Operator::Subtract, &[&sum, &sum]);
        assert_eq!(difference.to_string(), "A + `b` - (A + `b`)");
        let missing = call(Operator::IsNull, &[&call(Operator::Multiply, &[&sum, &a])]);
        assert_eq!(call(Operator::Not, &[&missing]).to_string(), "(A + `b`) * A IS NOT NULL");
    }
}
