//! The walk over the syntax tree, and the nodes that need no module of their own.

use millrace_functions::{can_cast, common_type};
use millrace_plans::{
    Branch, Column, Expr, MAX_DECIMAL_PRECISION, MAX_EXPR_HEIGHT, OnNull, Operator, SqlType,
    find_column,
};

use super::{Scope, Typed, call, type_mismatch, unknown_type};
use crate::ast::{self, ExprKind, Span};
use crate::{Context, Diagnostic, Semantics};

/// How many nodes an expression may gain through SQL functions and through operands that are
/// written once but used several times. Nesting either would otherwise grow it exponentially.
const MAX_EXPANSION: usize = 50_000;

pub(super) struct Binder<'a> {
    scope: &'a mut dyn Scope,
    pub context: &'a Context<'a>,
    pub semantics: Semantics,
    /// The parameters of the enclosing lambdas, innermost last: each name as written, and in the plan.
    pub lambda_params: Vec<(String, Column)>,
    /// The SQL function whose body is being bound, in which the scope is out of sight.
    pub inlining: Option<Inlining>,
    depth: usize,
    expansion: usize,
}

pub(super) struct Inlining {
    pub arguments: Vec<(String, Typed)>,
    /// How many of `lambda_params` are the caller's.
    pub hidden_params: usize,
}

impl<'a> Binder<'a> {
    pub(super) fn new(scope: &'a mut dyn Scope, context: &'a Context<'a>) -> Self {
        let (semantics, lambda_params) = (context.settings.semantics(), Vec::new());
        Self { scope, context, semantics, lambda_params, inlining: None, depth: 0, expansion: 0 }
    }

    pub(super) fn bind(&mut self, expr: &ast::Expr) -> Result<Typed, Diagnostic> {
        if self.inlining.is_some() {
            self.expand(1, expr.span)?;
        } else if !self.reads_lambda_param(expr)
            && let Some(typed) = self.scope.intercept(expr)?
        {
            return Ok(typed);
        }
        if self.depth >= MAX_EXPR_HEIGHT {
            return Err(too_deep(expr.span));
        }
        self.depth += 1;
        let typed = self.node(expr);
        self.depth -= 1;
        typed
    }

    fn node(&mut self, expr: &ast::Expr) -> Result<Typed, Diagnostic> {
        let span = expr.span;
        let misplaced =
            |message: &str| Err(Diagnostic::error("misplaced-expression", span, message));
        match &expr.kind {
            ExprKind::Literal(value) => literal(value, span),
            ExprKind::Interval(length) => Ok(Typed::literal(SqlType::Bigint, length.millis())),
            ExprKind::Column { qualifier, name } => self.column(qualifier.as_ref(), name),
            ExprKind::Unary { op, operand } => self.unary(*op, operand),
            ExprKind::Binary { op, left, right } => self.binary(*op, left, right, span),
            ExprKind::And(terms) => self.junction("AND", terms),
            ExprKind::Or(terms) => self.junction("OR", terms),
            ExprKind::IsNull { value, negated } => {
                let test = super::is_null(self.bind(value)?.expr);
                Ok(self.negated_if(*negated, test))
            }
            ExprKind::Between { value, low, high, negated } => {
                let test = self.between(value, low, high)?;
                Ok(self.negated_if(*negated, test))
            }
            ExprKind::Like { value, pattern, escape, negated } => {
                let test = self.like(value, pattern, *escape)?;
                Ok(self.negated_if(*negated, test))
            }
            ExprKind::InList { value, list, negated } => {
                let test = self.in_list(value, list)?;
                Ok(self.negated_if(*negated, test))
            }
            ExprKind::Case { operand, branches, otherwise } => {
                self.case(operand.as_deref(), branches, otherwise.as_deref(), span)
            }
            ExprKind::Cast { value, to } => self.cast(value, to, span),
            ExprKind::Field { value, name } => self.field(value, name),
            ExprKind::Subscript { value, index } => self.subscript(value, index),
            ExprKind::AtTimeZone { value, zone } => {
                let utc = Typed::literal(SqlType::String, "UTC");
                let time = self.expect(value, &SqlType::Timestamp, "AT TIME ZONE")?;
                let time = Typed::new(time, SqlType::Timestamp);
                call("CONVERT_TZ", vec![time, utc, self.bind(zone)?], span)
            }
            ExprKind::Call(call) => self.call(call, span),
            ExprKind::Array(elements) => self.array(elements, span),
            ExprKind::Map(entries) => self.map(entries, span),
            ExprKind::Struct(fields) => self.structure(fields, span),
            ExprKind::Lambda { .. } => misplaced("a lambda can only be a function's argument"),
            ExprKind::Tuple(_) => misplaced("a list in parentheses is not a value"),
            ExprKind::InQuery { .. } | ExprKind::Exists(_) | ExprKind::Subquery(_) => {
                misplaced("a subquery is not allowed here")
            }
        }
    }

    fn lambda_param(&self, name: &str) -> Option<&Column> {
        let hidden = self.inlining.as_ref().map_or(0, |inlining| inlining.hidden_params);
        self.lambda_params[hidden..].iter().rfind(|param| param.0 == name).map(|param| &param.1)
    }

    fn reads_lambda_param(&self, expr: &ast::Expr) -> bool {
        match &expr.kind {
            _ if self.lambda_params.is_empty() => false,
            ExprKind::Column { qualifier: None, name } => self.lambda_param(&name.text).is_some(),
            _ => expr.operands().into_iter().any(|operand| self.reads_lambda_param(operand)),
        }
    }

    fn column(
        &mut self,
        qualifier: Option<&ast::Name>,
        name: &ast::Name,
    ) -> Result<Typed, Diagnostic> {
        if let (None, Some(param)) = (qualifier, self.lambda_param(&name.text)) {
            return Ok(Typed::new(Expr::Param(param.clone()), param.ty.clone()));
        }
        let Some(Inlining { arguments, .. }) = &self.inlining else {
            return self.scope.column(qualifier, name);
        };
        match arguments.iter().find(|argument| qualifier.is_none() && argument.0 == name.text) {
            Some((_, argument)) => self.repeat(&argument.clone(), name.span),
            None => {
                let message = format!("the function has no parameter `{}`", name.text);
                Err(Diagnostic::error("unknown-column", name.span, message)
                    .with_suggestion(&name.text, arguments.iter().map(|(name, _)| name.as_str())))
            }
        }
    }

    /// A copy of an operand that is needed again.
    pub(super) fn repeat(&mut self, operand: &Typed, span: Span) -> Result<Typed, Diagnostic> {
        fn size(expr: &Expr) -> usize {
            expr.operands().into_iter().map(|operand| 1 + size(operand)).sum()
        }
        self.expand(size(&operand.expr), span).map(|()| operand.clone())
    }

    fn expand(&mut self, nodes: usize, span: Span) -> Result<(), Diagnostic> {
        self.expansion += nodes;
        if self.expansion <= MAX_EXPANSION {
            return Ok(());
        }
        let message = format!("written out, this expression has more than {MAX_EXPANSION} parts");
        Err(Diagnostic::error("too-complex", span, message)
            .with_help("compute the parts that it repeats in a subquery"))
    }

    pub(super) fn condition(&mut self, expr: &ast::Expr, place: &str) -> Result<Expr, Diagnostic> {
        self.expect(expr, &SqlType::Boolean, place)
    }

    /// Binds an operand that must be NULL or have the type `ty`.
    pub(super) fn expect(
        &mut self,
        expr: &ast::Expr,
        ty: &SqlType,
        place: &str,
    ) -> Result<Expr, Diagnostic> {
        let typed = self.bind(expr)?;
        if typed.ty != *ty && !typed.is_untyped_null {
            let message = format!("{place} needs a {ty}, but `{expr}` is {}", typed.ty);
            return Err(type_mismatch(expr.span, message));
        }
        Ok(typed.cast(ty))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        whens: &[ast::When],
        otherwise: Option<&ast::Expr>,
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        let operand = operand.map(|operand| Ok::<_, Diagnostic>((operand, self.bind(operand)?)));
        let (operand, mut conditions) = (operand.transpose()?, Vec::new());
        for ast::When { when, .. } in whens {
            conditions.push(match &operand {
                Some((syntax, value)) => {
                    self.compare_again(ast::BinaryOp::Equal, syntax, value, when)?
                }
                None => self.condition(when, "WHEN")?,
            });
        }
        let (mut results, mut ty) = (Vec::new(), None);
        for syntax in whens.iter().map(|when| &when.then).chain(otherwise) {
            let result = self.bind(syntax)?;
            if !result.is_untyped_null {
                let earlier = ty.unwrap_or_else(|| result.ty.clone());
                ty = Some(common_type(&earlier, &result.ty).ok_or_else(|| {
                    let message =
                        format!("`{syntax}` is {}, but this CASE gives {earlier}", result.ty);
                    type_mismatch(syntax.span, message)
                })?);
            }
            results.push(result);
        }
        let ty = ty.ok_or_else(|| unknown_type(span, "a CASE whose results are all NULL"))?;
        let mut results = results.into_iter().map(|result| result.cast(&ty));
        let branches = conditions.into_iter().zip(&mut results);
        let branches = branches.map(|(when, then)| Branch { when, then }).collect();
        let otherwise = Box::new(results.next().unwrap_or_else(|| Expr::null(ty.clone())));
        Ok(Typed::new(Expr::Case { branches, otherwise }, ty))
    }

    fn cast(&mut self, value: &ast::Expr, to: &ast::Type, span: Span) -> Result<Typed, Diagnostic> {
        let to = self.context.catalog.resolve_type(to)?;
        if is_empty_constructor(value) {
            return Ok(Typed::new(self.assign(value, &to)?, to));
        }
        let typed = self.bind(value)?;
        if !typed.is_untyped_null && !can_cast(&typed.ty, &to) {
            let error =
                type_mismatch(span, format!("cannot cast `{value}` from {} to {to}", typed.ty));
            return Err(match (&typed.ty, &to) {
                (SqlType::Bigint, SqlType::Timestamp) => error.with_help("use FROM_UNIXTIME"),
                (SqlType::Timestamp, SqlType::Bigint) => error.with_help("use UNIX_TIMESTAMP"),
                (SqlType::String, SqlType::Bytes) => error.with_help("use TO_BYTES"),
                (SqlType::Bytes, SqlType::String) => error.with_help("use FROM_BYTES"),
                _ => error,
            });
        }
        let has_failing_operand = millrace_functions::can_fail(&typed.expr);
        let cast = Typed::new(typed.cast(&to), to);
        Ok(if has_failing_operand { cast.caught() } else { cast })
    }

    fn field(&mut self, value: &ast::Expr, name: &ast::Name) -> Result<Typed, Diagnostic> {
        let typed = self.bind(value)?;
        let SqlType::Struct(fields) = &typed.ty else {
            let message =
                format!("`{value}` is {}, so it has no field `{}`", typed.type_name(), name.text);
            return Err(type_mismatch(value.span, message));
        };
        let Ok((_, field)) = find_column(fields, &name.text) else {
            let message = format!("`{value}` has no field `{}`", name.text);
            return Err(Diagnostic::error("unknown-field", name.span, message)
                .with_help(format!("its type is {}", typed.ty))
                .with_suggestion(&name.text, fields.iter().map(|field| field.name.as_str())));
        };
        let expr = Expr::Field { value: Box::new(typed.expr), name: name.text.clone() };
        Ok(Typed::new(expr, field.ty.clone()))
    }

    fn subscript(&mut self, value: &ast::Expr, index: &ast::Expr) -> Result<Typed, Diagnostic> {
        let (collection, key) = (self.bind(value)?, self.bind(index)?);
        let (key_type, ty) = match &collection.ty {
            SqlType::Array(element) => (&SqlType::Integer, element),
            SqlType::Map(key, value) => (&**key, value),
            _ => {
                let message =
                    format!("`{value}` is {}, not an array or a map", collection.type_name());
                return Err(type_mismatch(value.span, message));
            }
        };
        let is_position = matches!(collection.ty, SqlType::Array(_)) && key.ty == SqlType::Bigint;
        let widens = common_type(&key.ty, key_type).as_ref() == Some(key_type);
        if !(widens || is_position || key.is_untyped_null) {
            let message =
                format!("`{value}` is indexed by {key_type}, but `{index}` is {}", key.ty);
            return Err(type_mismatch(index.span, message));
        }
        let (key, ty) = (key.cast(key_type), (**ty).clone());
        let element =
            Operator::Subscript.call(vec![collection.expr, key], ty.clone(), OnNull::Declared);
        Ok(Typed::new(element, ty))
    }
}

/// True for `ARRAY[NULL]` and the like, which have a type only under a CAST.
fn is_empty_constructor(expr: &ast::Expr) -> bool {
    let is_null = |expr: &&ast::Expr| matches!(expr.kind, ExprKind::Literal(ast::Literal::Null));
    matches!(expr.kind, ExprKind::Array(_) | ExprKind::Map(_))
        && expr.operands().iter().all(is_null)
}

fn literal(value: &ast::Literal, span: Span) -> Result<Typed, Diagnostic> {
    Ok(match value {
        ast::Literal::Null => Typed::untyped_null(),
        ast::Literal::Boolean(value) => Typed::literal(SqlType::Boolean, value),
        ast::Literal::Integer(value) => integer(*value),
        ast::Literal::Double(value) => Typed::literal(SqlType::Double, format!("{value:?}")),
        ast::Literal::String(text) => Typed::literal(SqlType::String, text),
        ast::Literal::Decimal(text) => decimal(text).ok_or_else(|| {
            let message = format!("a number may have at most {MAX_DECIMAL_PRECISION} digits");
            Diagnostic::error("literal-out-of-range", span, message)
        })?,
    })
}

pub(super) fn integer(value: i64) -> Typed {
    Typed::literal(
        if i32::try_from(value).is_ok() { SqlType::Integer } else { SqlType::Bigint },
        value,
    )
}

/// The DECIMAL that plain digits spell. It has at least one digit before the point.
pub(super) fn decimal(text: &str) -> Option<Typed> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let whole_digits = whole.trim_start_matches(['-', '0']).len().max(1);
    let precision = u32::try_from(whole_digits + fraction.len()).ok()?;
    let ty = SqlType::Decimal { precision, scale: fraction.len() as u32 };
    (precision <= MAX_DECIMAL_PRECISION).then(|| Typed::literal(ty, text.trim_end_matches('.')))
}

/// Refuses an expression that casts and inlined functions have made too tall for a plan.
pub(super) fn check_height(expr: &Expr, span: Span) -> Result<(), Diagnostic> {
    fn fits(expr: &Expr, room: usize) -> bool {
        room > 0 && expr.operands().into_iter().all(|operand| fits(operand, room - 1))
    }
    if fits(expr, MAX_EXPR_HEIGHT) { Ok(()) } else { Err(too_deep(span)) }
}

fn too_deep(span: Span) -> Diagnostic {
    let message = format!("written out, this expression nests more than {MAX_EXPR_HEIGHT} deep");
    Diagnostic::error("too-complex", span, message)
}
