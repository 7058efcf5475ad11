//! Binds operators: brings the operands to one type, and says what a NULL operand does.

use millrace_columns::text;
use millrace_functions::{as_decimal, common_type, operator_type};
use millrace_plans::{Expr, MAX_DECIMAL_PRECISION, OnNull, Operator, SqlType};

use super::binder::Binder;
use super::{Typed, call, coerce, type_mismatch};
use crate::ast::{self, BinaryOp, ExprKind, Span, UnaryOp};
use crate::{Diagnostic, Semantics};

/// The BIGINT columns that ksqlDB lets one compare with a timestamp in a string.
const TIME_COLUMNS: [&str; 3] = ["ROWTIME", "WINDOWSTART", "WINDOWEND"];

/// `left op right`.
pub(crate) fn binary(
    op: BinaryOp,
    left: Typed,
    right: Typed,
    span: Span,
    semantics: Semantics,
) -> Result<Typed, Diagnostic> {
    let message =
        format!("cannot apply {} to {} and {}", op.as_str(), left.type_name(), right.type_name());
    apply(op, left, right, span, semantics).unwrap_or_else(|| Err(type_mismatch(span, message)))
}

/// `NOT condition`, which is NULL if the condition is.
pub(crate) fn not(condition: Expr) -> Expr {
    Operator::Not.call(vec![condition], SqlType::Boolean, OnNull::Declared)
}

/// `value IS NULL`.
pub(crate) fn is_null(value: Expr) -> Expr {
    Operator::IsNull.call(vec![value], SqlType::Boolean, OnNull::Declared)
}

/// `None` if the operator does not take these types.
fn apply(
    op: BinaryOp,
    mut left: Typed,
    mut right: Typed,
    span: Span,
    semantics: Semantics,
) -> Option<Result<Typed, Diagnostic>> {
    let is_text = |operand: &Typed| operand.ty == SqlType::String;
    let operator = match op {
        BinaryOp::Concat if semantics == Semantics::Ksqldb || left.ty == SqlType::Bytes => {
            return call("CONCAT", vec![left, right], span).ok().map(Ok);
        }
        BinaryOp::Concat => Operator::Concat,
        BinaryOp::Add if is_text(&left) && is_text(&right) => Operator::Concat,
        BinaryOp::Add => Operator::Add,
        BinaryOp::Subtract => Operator::Subtract,
        BinaryOp::Multiply => Operator::Multiply,
        BinaryOp::Divide => Operator::Divide,
        BinaryOp::Modulo => Operator::Remainder,
        BinaryOp::Equal => Operator::Equal,
        BinaryOp::NotEqual => Operator::NotEqual,
        BinaryOp::Less => Operator::Less,
        BinaryOp::LessOrEqual => Operator::LessOrEqual,
        BinaryOp::Greater => Operator::Greater,
        BinaryOp::GreaterOrEqual => Operator::GreaterOrEqual,
        BinaryOp::IsDistinctFrom | BinaryOp::IsNotDistinctFrom => Operator::IsDistinctFrom,
    };
    let compares = operator.is_comparison() || operator == Operator::IsDistinctFrom;
    let has_null = left.is_untyped_null || right.is_untyped_null;
    if operator.is_comparison() && has_null && semantics == Semantics::Ksqldb {
        let error = type_mismatch(span, "a comparison with NULL is never true");
        return Some(Err(error.with_help("use IS NULL or IS NOT NULL")));
    }
    match (left.is_untyped_null, right.is_untyped_null) {
        (true, true) if operator != Operator::Concat => {
            (left.ty, right.ty) = (SqlType::Integer, SqlType::Integer);
        }
        (true, false) => left.ty = right.ty.clone(),
        (false, true) => right.ty = left.ty.clone(),
        _ => {}
    }
    let types = operand_types(&left.ty, &right.ty, compares)?;
    let Some(ty) = operator_type(operator, &types) else {
        let message = format!("the result would have more than {MAX_DECIMAL_PRECISION} digits");
        let are_numbers = types[0].is_numeric() && operator != Operator::Concat;
        return are_numbers.then(|| Err(type_mismatch(span, message)));
    };
    let on_null = match semantics {
        Semantics::Ksqldb if operator.is_comparison() => OnNull::False,
        Semantics::Ksqldb if !compares => OnNull::Fail,
        _ => OnNull::Declared,
    };
    let args = [left, right].into_iter().zip(&types).map(|(operand, ty)| match operand {
        Typed { is_untyped_null: true, .. } => Expr::null(ty.clone()),
        operand => operand.cast(ty),
    });
    let expr = operator.call(args.collect(), ty.clone(), on_null);
    Some(Ok(Typed::new(if op == BinaryOp::IsNotDistinctFrom { not(expr) } else { expr }, ty)))
}

/// The types that two operands are cast to. Decimals keep their own precision and scale.
fn operand_types(left: &SqlType, right: &SqlType, compares: bool) -> Option<[SqlType; 2]> {
    use SqlType::{Date, Decimal, String, Time, Timestamp};
    let common = match (left, right) {
        (Date, Timestamp) | (Timestamp, Date) if compares => Timestamp,
        (String, time @ (Date | Time | Timestamp)) | (time @ (Date | Time | Timestamp), String)
            if compares =>
        {
            time.clone()
        }
        _ => common_type(left, right)?,
    };
    match common {
        Decimal { .. } => Some([as_decimal(left)?, as_decimal(right)?]),
        _ => Some([common.clone(), common]),
    }
}

impl Binder<'_> {
    pub(super) fn unary(&mut self, op: UnaryOp, operand: &ast::Expr) -> Result<Typed, Diagnostic> {
        if op == UnaryOp::Not {
            let condition = self.condition(operand, "NOT")?;
            return Ok(self.negated_if(true, condition));
        }
        let value = self.bind(operand)?;
        if !value.ty.is_numeric() && !value.is_untyped_null {
            let message = format!("a sign needs a number, but `{operand}` is {}", value.ty);
            return Err(type_mismatch(operand.span, message));
        }
        if op == UnaryOp::Plus || value.is_untyped_null {
            return Ok(value);
        }
        let negated =
            Operator::Negate.call(vec![value.expr], value.ty.clone(), self.in_ksqldb(OnNull::Fail));
        Ok(Typed::new(negated, value.ty))
    }

    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        left: &ast::Expr,
        right: &ast::Expr,
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        let operands = [(left, self.bind(left)?), (right, self.bind(right)?)];
        self.bound_binary(op, operands, span)
    }

    fn bound_binary(
        &mut self,
        op: BinaryOp,
        [(left, mut left_value), (right, mut right_value)]: [(&ast::Expr, Typed); 2],
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        use BinaryOp::*;
        let is_time = |value: &Typed| matches!(value.ty, SqlType::Timestamp | SqlType::Date);
        match op {
            Add | Subtract if is_time(&left_value) && is_interval(right) => {
                return Ok(self.shift(op, left_value, right_value));
            }
            Add if is_interval(left) && is_time(&right_value) => {
                return Ok(self.shift(op, right_value, left_value));
            }
            Add | Subtract | Multiply | Divide | Modulo | Concat => {}
            _ => {
                right_value = read_as_time((left, &left_value), right_value, right.span)?;
                left_value = read_as_time((right, &right_value), left_value, left.span)?;
            }
        }
        let (left_type, right_type) = (left_value.type_name(), right_value.type_name());
        let is_nested = left_value.ty.is_nested() && left_type == right_type;
        apply(op, left_value, right_value, span, self.semantics).unwrap_or_else(|| {
            let op = op.as_str();
            let message =
                format!("cannot apply {op} to `{left}` ({left_type}) and `{right}` ({right_type})");
            Err(type_mismatch(span, message).with_help(match is_nested {
                true => "arrays, maps and structs can only be tested for equality",
                false => "CAST converts a value to another type",
            }))
        })
    }

    fn shift(&self, op: BinaryOp, time: Typed, interval: Typed) -> Typed {
        let operator = if op == BinaryOp::Add { Operator::Add } else { Operator::Subtract };
        let args = vec![time.cast(&SqlType::Timestamp), interval.cast(&SqlType::Bigint)];
        Typed::new(operator.call(args, SqlType::Timestamp, OnNull::Declared), SqlType::Timestamp)
    }

    /// Compares an operand that is already bound, and that other comparisons use too.
    pub(super) fn compare_again(
        &mut self,
        op: BinaryOp,
        left: &ast::Expr,
        value: &Typed,
        right: &ast::Expr,
    ) -> Result<Expr, Diagnostic> {
        let operands = [(left, self.repeat(value, left.span)?), (right, self.bind(right)?)];
        Ok(self.bound_binary(op, operands, right.span)?.expr)
    }

    pub(super) fn between(
        &mut self,
        value: &ast::Expr,
        low: &ast::Expr,
        high: &ast::Expr,
    ) -> Result<Expr, Diagnostic> {
        let bound = self.bind(value)?;
        let terms = vec![
            self.compare_again(BinaryOp::GreaterOrEqual, value, &bound, low)?,
            self.compare_again(BinaryOp::LessOrEqual, value, &bound, high)?,
        ];
        Ok(Expr::And { terms, on_null: OnNull::Declared })
    }

    pub(super) fn like(
        &mut self,
        value: &ast::Expr,
        pattern: &ast::Expr,
        escape: Option<char>,
    ) -> Result<Expr, Diagnostic> {
        let text = &SqlType::String;
        let mut args = vec![self.expect(value, text, "LIKE")?, self.expect(pattern, text, "LIKE")?];
        args.extend(escape.map(|escape| Expr::literal(SqlType::String, escape)));
        Ok(Operator::Like.call(args, SqlType::Boolean, self.in_ksqldb(OnNull::Fail)))
    }

    pub(super) fn in_list(
        &mut self,
        value: &ast::Expr,
        list: &[ast::Expr],
    ) -> Result<Expr, Diagnostic> {
        let mut members = vec![(value, self.bind(value)?)];
        for member in list {
            let bound = read_as_time((value, &members[0].1), self.bind(member)?, member.span)?;
            members.push((member, bound));
        }
        let ty = coerce::common(&members)?.unwrap_or(SqlType::String);
        let args = members.into_iter().map(|(_, member)| coerce::convert(member, &ty)).collect();
        Ok(Operator::In.call(args, SqlType::Boolean, self.in_ksqldb(OnNull::False)))
    }

    pub(super) fn junction(
        &mut self,
        keyword: &str,
        terms: &[ast::Expr],
    ) -> Result<Typed, Diagnostic> {
        let terms = terms.iter().map(|term| self.condition(term, keyword));
        let terms = terms.collect::<Result<Vec<_>, _>>()?;
        let on_null = self.logic_on_null(&terms);
        let expr = if keyword == "AND" {
            Expr::And { terms, on_null }
        } else {
            Expr::Or { terms, on_null }
        };
        Ok(Typed::new(expr, SqlType::Boolean))
    }

    pub(super) fn negated_if(&self, negated: bool, condition: Expr) -> Typed {
        if !negated {
            return Typed::new(condition, SqlType::Boolean);
        }
        let args = vec![condition];
        let on_null = self.logic_on_null(&args);
        Typed::new(Operator::Not.call(args, SqlType::Boolean, on_null), SqlType::Boolean)
    }

    /// ksqlDB's logic fails on NULL. A plan says so only where one can arrive, which leaves the
    /// optimiser free to move the usual conditions.
    fn logic_on_null(&self, terms: &[Expr]) -> OnNull {
        if terms.iter().all(is_never_null) {
            OnNull::Declared
        } else {
            self.in_ksqldb(OnNull::Fail)
        }
    }

    fn in_ksqldb(&self, on_null: OnNull) -> OnNull {
        if self.semantics == Semantics::Ksqldb { on_null } else { OnNull::Declared }
    }
}

fn is_never_null(condition: &Expr) -> bool {
    match condition {
        Expr::Literal(literal) => literal.value.is_some(),
        Expr::And { terms, on_null } | Expr::Or { terms, on_null } => {
            *on_null != OnNull::Declared || terms.iter().all(is_never_null)
        }
        Expr::Call { on_null: OnNull::False | OnNull::Fail, .. } => true,
        _ => match condition.as_operator() {
            Some((Operator::Not, args)) => args.iter().all(is_never_null),
            Some((operator, _)) => matches!(operator, Operator::IsNull | Operator::IsDistinctFrom),
            None => false,
        },
    }
}

/// True for an INTERVAL, and for arithmetic that scales or sums them.
fn is_interval(expr: &ast::Expr) -> bool {
    match &expr.kind {
        ExprKind::Interval(_) => true,
        ExprKind::Unary { operand, .. } => is_interval(operand),
        ExprKind::Binary { op: BinaryOp::Multiply, left, right } => {
            is_interval(left) != is_interval(right)
        }
        ExprKind::Binary { op: BinaryOp::Add | BinaryOp::Subtract, left, right } => {
            is_interval(left) && is_interval(right)
        }
        _ => false,
    }
}

/// Reads a string literal that is compared with a time, so that a misspelt one is refused.
fn read_as_time(
    (other, other_value): (&ast::Expr, &Typed),
    value: Typed,
    span: Span,
) -> Result<Typed, Diagnostic> {
    let Some(text) = value.literal_text().filter(|_| value.ty == SqlType::String) else {
        return Ok(value);
    };
    let is_time_column = matches!(&other.kind, ExprKind::Column { name, .. }
        if TIME_COLUMNS.contains(&name.text.as_str()));
    let (text, ty) = (text::trim(text), &other_value.ty);
    let (number, example) = match ty {
        SqlType::Date => (text::parse_date(text).map(i64::from), "2024-03-01"),
        SqlType::Time => (text::parse_time(text).map(i64::from), "13:05:00"),
        _ if *ty == SqlType::Timestamp || (*ty == SqlType::Bigint && is_time_column) => {
            (text::parse_timestamp(text), "2024-03-01T13:05:00.000")
        }
        _ => return Ok(value),
    };
    number.map(|number| Typed::literal(ty.clone(), number)).ok_or_else(|| {
        Diagnostic::error(
            "invalid-literal",
            span,
            format!("'{text}' cannot be compared with `{other}`"),
        )
        .with_help(format!("write it like '{example}'"))
    })
}
