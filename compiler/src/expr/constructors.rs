//! ARRAY, MAP and STRUCT constructors, and values whose type is given in advance.

use millrace_columns::Value;
use millrace_functions::{common_type, evaluate_constant};
use millrace_plans::{
    Column, Expr, MAX_TYPE_DEPTH, NamedExpr, OnNull, Operator, SqlType, find_column,
};

use super::binder::Binder;
use super::{Typed, coerce, type_mismatch, unknown_type};
use crate::Diagnostic;
use crate::ast::{self, ExprKind, Span};

impl Binder<'_> {
    pub(super) fn array(
        &mut self,
        elements: &[ast::Expr],
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        let (args, element) = self.members(elements.iter(), span, "this array's elements")?;
        constructed(Operator::Array, args, SqlType::array(element), span)
    }

    pub(super) fn map(
        &mut self,
        entries: &[(ast::Expr, ast::Expr)],
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        let (keys, key) =
            self.members(entries.iter().map(|entry| &entry.0), span, "this map's keys")?;
        let (values, value) =
            self.members(entries.iter().map(|entry| &entry.1), span, "this map's values")?;
        let args = keys.into_iter().zip(values).flat_map(<[Expr; 2]>::from).collect();
        constructed(Operator::Map, args, SqlType::map(key, value), span)
    }

    fn members<'e>(
        &mut self,
        members: impl Iterator<Item = &'e ast::Expr>,
        span: Span,
        what: &str,
    ) -> Result<(Vec<Expr>, SqlType), Diagnostic> {
        let members = members.map(|member| Ok((member, self.bind(member)?.caught())));
        let members = members.collect::<Result<Vec<_>, Diagnostic>>()?;
        let ty = coerce::common(&members)?.ok_or_else(|| unknown_type(span, what))?;
        Ok((members.into_iter().map(|(_, member)| coerce::convert(member, &ty)).collect(), ty))
    }

    pub(super) fn structure(
        &mut self,
        fields: &[(ast::Name, ast::Expr)],
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        check_distinct(fields)?;
        let (mut exprs, mut columns) = (Vec::new(), Vec::new());
        for (name, value) in fields {
            let Typed { expr, ty, is_untyped_null } = self.bind(value)?.caught();
            if is_untyped_null {
                return Err(unknown_type(value.span, &format!("the field `{}`", name.text)));
            }
            exprs.push(NamedExpr { name: name.text.clone(), expr });
            columns.push(Column::new(&name.text, ty));
        }
        checked(Typed::new(Expr::Struct(exprs), SqlType::Struct(columns)), span)
    }

    /// Binds `expr` as a value of type `ty`: a column's, a parameter's or a function's result.
    /// Constructors take their types from it, so they may be empty or leave fields out.
    pub(super) fn assign(&mut self, expr: &ast::Expr, ty: &SqlType) -> Result<Expr, Diagnostic> {
        let call = |operator: Operator, args| operator.call(args, ty.clone(), OnNull::Declared);
        match (&expr.kind, ty) {
            (ExprKind::Array(elements), SqlType::Array(element)) => {
                let args = elements.iter().map(|value| self.assign(value, element));
                Ok(call(Operator::Array, args.collect::<Result<_, _>>()?))
            }
            (ExprKind::Map(entries), SqlType::Map(key_type, value_type)) => {
                let parts = entries.iter().flat_map(|(k, v)| [(k, key_type), (v, value_type)]);
                let args = parts.map(|(part, ty)| self.assign(part, ty));
                Ok(call(Operator::Map, args.collect::<Result<_, _>>()?))
            }
            (ExprKind::Struct(given), SqlType::Struct(fields)) => self.assign_fields(given, fields),
            _ => {
                let value = self.bind(expr)?;
                let message = format!("`{expr}` ({}) is not a value of type {ty}", value.ty);
                assignable(value, ty).ok_or_else(|| type_mismatch(expr.span, message))
            }
        }
    }

    fn assign_fields(
        &mut self,
        given: &[(ast::Name, ast::Expr)],
        fields: &[Column],
    ) -> Result<Expr, Diagnostic> {
        check_distinct(given)?;
        if let Some((name, _)) =
            given.iter().find(|(name, _)| find_column(fields, &name.text).is_err())
        {
            let message = format!("the struct has no field `{}`", name.text);
            return Err(Diagnostic::error("unknown-field", name.span, message)
                .with_suggestion(&name.text, fields.iter().map(|field| field.name.as_str())));
        }
        let field = |Column { name, ty }: &Column| {
            let expr = match given.iter().find(|(known, _)| known.text == *name) {
                Some((_, value)) => self.assign(value, ty)?,
                None => Expr::null(ty.clone()),
            };
            Ok(NamedExpr { name: name.clone(), expr })
        };
        fields.iter().map(field).collect::<Result<_, _>>().map(Expr::Struct)
    }
}

/// The value as a `ty`, if it widens to that or is text for a time. A constant must survive whole;
/// any other exact number is rounded to a DECIMAL's scale.
fn assignable(value: Typed, ty: &SqlType) -> Option<Expr> {
    use SqlType::*;
    if value.is_untyped_null || common_type(&value.ty, ty).as_ref() == Some(ty) {
        return Some(value.cast(ty));
    }
    let is_number = matches!((&value.ty, ty), (Integer | Bigint | Decimal { .. }, Decimal { .. }));
    if !is_number && !matches!((&value.ty, ty), (String, Date | Time | Timestamp)) {
        return None;
    }
    let (from, constant) = (value.ty.clone(), value.literal_text().map(|_| value.expr.clone()));
    let converted = value.cast(ty);
    if let Some(constant) = constant {
        let back = Expr::Cast { value: Box::new(converted.clone()), to: from };
        let back: Value = evaluate_constant(&back).ok()?;
        (!is_number || back == evaluate_constant(&constant).ok()?).then_some(())?;
    }
    Some(converted)
}

fn check_distinct(fields: &[(ast::Name, ast::Expr)]) -> Result<(), Diagnostic> {
    let mut seen = std::collections::BTreeSet::new();
    match fields.iter().find(|(name, _)| !seen.insert(&name.text)) {
        Some((name, _)) => {
            let message = format!("the field `{}` is given twice", name.text);
            Err(Diagnostic::error("duplicate-field", name.span, message))
        }
        None => Ok(()),
    }
}

fn constructed(
    operator: Operator,
    args: Vec<Expr>,
    ty: SqlType,
    span: Span,
) -> Result<Typed, Diagnostic> {
    checked(Typed::new(operator.call(args, ty.clone(), OnNull::Declared), ty), span)
}

/// Refuses a value whose type a plan cannot hold. Queries that each nest a column twice in a
/// struct would double its size every time.
pub(super) fn checked(value: Typed, span: Span) -> Result<Typed, Diagnostic> {
    let (depth, size) = crate::catalog::depth_and_size(&value.ty);
    if depth > MAX_TYPE_DEPTH || size > crate::catalog::MAX_TYPE_SIZE {
        return Err(Diagnostic::error("too-complex", span, "this value's type is too large"));
    }
    Ok(value)
}
