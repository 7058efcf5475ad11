//! Brings the members of an IN list or a constructor to one type.
//!
//! Here, unlike anywhere else in ksqlDB, a literal adapts to its neighbours: `'10'` can be a number
//! and `10` a string, also inside a nested constructor. A column only ever widens.

use bigdecimal::BigDecimal;
use millrace_columns::text;
use millrace_functions::{common_type, parse_boolean};
use millrace_plans::{
    Column, Expr, Literal, MAX_DECIMAL_PRECISION, NamedExpr, OnNull, Operator, SqlType,
};

use super::{Typed, binder, type_mismatch};
use crate::{Diagnostic, ast};

/// The type that all the members can take, or `None` if all are a bare NULL.
pub(super) fn common(members: &[(&ast::Expr, Typed)]) -> Result<Option<SqlType>, Diagnostic> {
    let typed = || members.iter().filter(|(_, member)| !member.is_untyped_null);
    // The first member leads, unless it is a literal and another is not.
    let leader = typed().find(|(_, member)| member.literal_text().is_none()).or(typed().next());
    let Some((_, leader)) = leader else { return Ok(None) };
    let mut ty = leader.ty.clone();
    for (syntax, member) in typed() {
        ty = widen(&ty, member).ok_or_else(|| {
            let message = format!("`{syntax}` ({}) does not fit in a list of {ty}", member.ty);
            type_mismatch(syntax.span, message)
        })?;
    }
    Ok(Some(ty))
}

/// The least type that holds both the values of `ty` and `member`.
fn widen(ty: &SqlType, member: &Typed) -> Option<SqlType> {
    let widen_all = |ty: &SqlType, members: &[Typed], step| {
        members.iter().step_by(step).try_fold(ty.clone(), |ty, member| widen(&ty, member))
    };
    match (ty, &member.expr, parts(member)) {
        (_, Expr::Literal(Literal { value: None, .. }), _) if member.ty == SqlType::String => {
            Some(ty.clone())
        }
        (SqlType::Array(element), _, Some((Constructor::Array, parts))) => {
            widen_all(element, &parts, 1).map(SqlType::array)
        }
        (SqlType::Map(key, value), _, Some((Constructor::Map, parts))) => Some(SqlType::map(
            widen_all(key, &parts, 2)?,
            widen_all(value, parts.get(1..).unwrap_or_default(), 2)?,
        )),
        (SqlType::Struct(known), _, Some((Constructor::Struct(names), parts))) => {
            let mut fields = known.clone();
            for (name, part) in names.into_iter().zip(parts) {
                match fields.iter_mut().find(|field| field.name == name) {
                    Some(field) => field.ty = widen(&field.ty, &part)?,
                    None => fields.push(Column::new(name, part.ty)),
                }
            }
            Some(SqlType::Struct(fields))
        }
        _ => common_type(ty, &adapt(member, ty).as_ref().unwrap_or(member).ty),
    }
}

/// The member as a `ty`, which [`common`] has found.
pub(super) fn convert(member: Typed, ty: &SqlType) -> Expr {
    if member.ty == *ty {
        return member.expr;
    }
    let call = |operator: Operator, args| operator.call(args, ty.clone(), OnNull::Declared);
    match (ty, parts(&member)) {
        (SqlType::Array(element), Some((Constructor::Array, parts))) => {
            call(Operator::Array, parts.into_iter().map(|part| convert(part, element)).collect())
        }
        (SqlType::Map(key, value), Some((Constructor::Map, parts))) => {
            let parts = parts.into_iter().zip([key, value].into_iter().cycle());
            call(Operator::Map, parts.map(|(part, ty)| convert(part, ty)).collect())
        }
        (SqlType::Struct(fields), Some((Constructor::Struct(names), parts))) => {
            let field = |Column { name, ty }: &Column| {
                let part = names.iter().position(|known| known == name).map(|at| parts[at].clone());
                let expr = convert(part.unwrap_or_else(Typed::untyped_null), ty);
                NamedExpr { name: name.clone(), expr }
            };
            Expr::Struct(fields.iter().map(field).collect())
        }
        _ => adapt(&member, ty).unwrap_or(member).cast(ty),
    }
}

/// A literal, read again as one of the same kind as `ty`.
fn adapt(member: &Typed, ty: &SqlType) -> Option<Typed> {
    let written = member.literal_text()?;
    if member.ty != SqlType::String {
        let is_plain = member.ty.is_numeric() || member.ty == SqlType::Boolean;
        return (is_plain && *ty == SqlType::String)
            .then(|| Typed::new(member.clone().cast(ty), ty.clone()));
    }
    let written = text::trim(written);
    let value = match ty {
        SqlType::Boolean => parse_boolean(written)?.to_string(),
        SqlType::Date => text::parse_date(written)?.to_string(),
        SqlType::Time => text::parse_time(written)?.to_string(),
        SqlType::Timestamp => text::parse_timestamp(written)?.to_string(),
        SqlType::Double => format!("{:?}", text::parse_double(written)?),
        _ if ty.is_numeric() => return number(written),
        _ => return None,
    };
    Some(Typed::literal(ty.clone(), value))
}

fn number(text: &str) -> Option<Typed> {
    if let Ok(value) = text.parse() {
        return Some(binder::integer(value));
    }
    let limit = MAX_DECIMAL_PRECISION as usize;
    let number: BigDecimal =
        (text.len() <= limit && !text.contains('_')).then(|| text.parse().ok())??;
    let is_modest = number.fractional_digit_count().unsigned_abs() <= limit as u64;
    binder::decimal(&is_modest.then(|| number.to_plain_string())?)
}

enum Constructor {
    Array,
    /// Its parts are keys and values in turn.
    Map,
    Struct(Vec<String>),
}

/// The operands of a constructor.
fn parts(member: &Typed) -> Option<(Constructor, Vec<Typed>)> {
    let typed = |(expr, ty): (&Expr, &SqlType)| Typed::new(expr.clone(), ty.clone());
    Some(match (&member.ty, &member.expr, member.expr.as_operator()) {
        (SqlType::Array(element), _, Some((Operator::Array, args))) => {
            (Constructor::Array, args.iter().map(|arg| typed((arg, element))).collect())
        }
        (SqlType::Map(key, value), _, Some((Operator::Map, args))) => {
            let types = [&**key, &**value].into_iter().cycle();
            (Constructor::Map, args.iter().zip(types).map(typed).collect())
        }
        (SqlType::Struct(columns), Expr::Struct(fields), _) => {
            let names = fields.iter().map(|field| field.name.clone()).collect();
            let parts = fields.iter().zip(columns).map(|(field, column)| (&field.expr, &column.ty));
            (Constructor::Struct(names), parts.map(typed).collect())
        }
        _ => return None,
    })
}
