//! Binds calls of scalar, table and aggregate functions, and inlines those of SQL functions.

use millrace_functions::aggregate::{AGGREGATES, accumulator, find_aggregate, resolve_aggregate};
use millrace_functions::{ArgumentType, Function, FunctionKind, find_function, functions};
use millrace_plans::{AggregateCall, Column, Expr, OnNull, SqlType, TableCall};

use super::binder::{Binder, Inlining, check_height};
use super::{NoColumns, Scope, Typed, constructors};
use crate::ast::{self, ExprKind, Span};
use crate::{Context, Diagnostic, Semantics, SqlFunction};

/// The functions that have a meaning only with OVER, and that the planner builds itself.
const RANKING_FUNCTIONS: [&str; 3] = ["ROW_NUMBER", "RANK", "DENSE_RANK"];

pub(crate) fn is_aggregate(name: &str) -> bool {
    find_aggregate(name).is_some()
}

pub(crate) fn is_table_function(name: &str) -> bool {
    find_function(name).is_some_and(|function| function.kind == FunctionKind::Table)
}

/// True if `name`, in upper case, is any function that millrace provides.
pub(crate) fn is_builtin(name: &str) -> bool {
    find_function(name).is_some() || is_aggregate(name) || RANKING_FUNCTIONS.contains(&name)
}

/// A call of the scalar function `name`.
pub(crate) fn call(name: &str, args: Vec<Typed>, span: Span) -> Result<Typed, Diagnostic> {
    let function = find_function(name).ok_or_else(|| unknown_function(name, span))?;
    let (args, ty) = resolve(function, args.into_iter().map(Argument::Value).collect(), span)?;
    Ok(scalar_call(function, args, ty))
}

/// An expression of type `ty` that fails every row with `message`.
pub(crate) fn fail(message: &str, ty: &SqlType) -> Expr {
    let args = vec![Expr::literal(SqlType::String, message), Expr::null(ty.clone())];
    Expr::Call { function: "FAIL".to_owned(), args, ty: ty.clone(), on_null: OnNull::Declared }
}

/// A call of a table function. The caller names its column.
pub(crate) fn bind_table_call(
    call: &ast::Call,
    span: Span,
    scope: &mut dyn Scope,
    context: &Context,
) -> Result<TableCall, Diagnostic> {
    let name = &call.name;
    let function =
        find_function(&name.text).ok_or_else(|| unknown_function(&name.text, name.span))?;
    let (args, ty) = Binder::new(scope, context).arguments(function, call, span)?;
    args.iter().try_for_each(|arg| check_height(arg, span))?;
    Ok(TableCall { name: String::new(), function: function.name.clone(), args, ty })
}

/// A call of an aggregate function, apart from its OVER. The caller names its column.
pub(crate) fn bind_aggregate(
    call: &ast::Call,
    span: Span,
    scope: &mut dyn Scope,
    context: &Context,
    warnings: &mut Vec<Diagnostic>,
) -> Result<AggregateCall, Diagnostic> {
    let mismatch = |message| Diagnostic::error("no-matching-signature", span, message);
    let args = call.args.iter().map(|arg| super::bind(arg, scope, context));
    let args = args.collect::<Result<Vec<_>, _>>()?;
    let types: Vec<_> =
        args.iter().map(|arg| (!arg.is_untyped_null).then(|| arg.ty.clone())).collect();
    let resolved = resolve_aggregate(&call.name.text, &types).map_err(mismatch)?;
    let function = resolved.function;
    let filter =
        call.filter.as_ref().map(|test| super::bind_condition(test, "FILTER", scope, context));
    let limit = function.limit_property.and_then(|property| context.settings.number(property));
    let is_standard = context.settings.semantics() == Semantics::Standard;
    let aggregate = AggregateCall {
        name: String::new(),
        function: function.name.to_owned(),
        args: args.into_iter().zip(&resolved.params).map(|(arg, ty)| arg.cast(ty)).collect(),
        ty: resolved.result,
        distinct: call.distinct,
        filter: filter.transpose()?,
        null_if_empty: is_standard && function.standard_null_if_empty,
        limit: limit.and_then(|limit| limit.try_into().ok()),
    };

    // Making the accumulator checks the literal parameters. The other arguments can be anything.
    let mut trial = AggregateCall { filter: None, ..aggregate.clone() };
    let mut input = Vec::new();
    for (arg, ty) in trial.args.iter_mut().zip(resolved.params) {
        if !matches!(arg, Expr::Literal(_)) {
            *arg = Expr::column(input.len().to_string());
            input.push(Column::new(input.len().to_string(), ty));
        }
    }
    accumulator(&trial, &input, false).map_err(mismatch)?;
    warnings.extend(
        function.warning.map(|text| Diagnostic::warning("surprising-function", span, text)),
    );
    Ok(aggregate)
}

/// Checks that a SQL function's body reads only its parameters and gives the declared type.
pub(crate) fn check_function(function: &SqlFunction, context: &Context) -> Result<(), Diagnostic> {
    let args = function.params.iter().map(|param| Expr::column(&param.name)).collect();
    let body = Binder::new(&mut NoColumns, context).inline(function, args)?;
    check_height(&body.expr, function.body.span)
}

enum Argument {
    Value(Typed),
    Lambda(Vec<Column>, Typed),
}

impl Argument {
    fn argument_type(&self) -> ArgumentType {
        match self {
            Self::Value(value) if value.is_untyped_null => ArgumentType::Null,
            Self::Value(value) => ArgumentType::Value(value.ty.clone()),
            Self::Lambda(params, body) => {
                let result = (!body.is_untyped_null).then(|| body.ty.clone());
                ArgumentType::Lambda { arity: params.len(), result }
            }
        }
    }
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Call, span: Span) -> Result<Typed, Diagnostic> {
        let name = call.name.text.as_str();
        let misplaced = |message| Err(Diagnostic::error("misplaced-function", span, message));
        if let Some(function) = self.context.catalog.function(name) {
            return self.call_sql_function(function, call, span);
        }
        match find_function(name) {
            Some(function) if function.kind == FunctionKind::Scalar => {
                let (args, ty) = self.arguments(function, call, span)?;
                constructors::checked(scalar_call(function, args, ty), span)
            }
            Some(_) => misplaced(format!("the table function {name} is not allowed here")),
            None if is_builtin(name) && call.over.is_some() => {
                misplaced(format!("the window function {name} is not allowed here"))
            }
            None if is_aggregate(name) => {
                misplaced(format!("the aggregate function {name} is not allowed here"))
            }
            None if is_builtin(name) => misplaced(format!("{name} needs OVER")),
            None => {
                let scalar = functions().map(|function| function.name.as_str());
                let own = self.context.catalog.functions().map(|function| function.name.as_str());
                let known =
                    own.chain(scalar).chain(AGGREGATES.iter().map(|function| function.name));
                Err(unknown_function(name, call.name.span).with_suggestion(name, known))
            }
        }
    }

    /// The arguments of a call, cast for the overload that they select, and the result's type.
    fn arguments(
        &mut self,
        function: &'static Function,
        call: &ast::Call,
        span: Span,
    ) -> Result<(Vec<Expr>, SqlType), Diagnostic> {
        check_plain(call, span)?;
        let mut args = Vec::new();
        for (index, arg) in call.args.iter().enumerate() {
            args.push(match &arg.kind {
                _ if function.takes_time_unit(index) => Argument::Value(time_unit(arg, function)?),
                // A placeholder: the other arguments decide the types of its parameters.
                ExprKind::Lambda { params, .. } => {
                    let unknown =
                        params.iter().map(|name| Column::new(&name.text, SqlType::String));
                    Argument::Lambda(unknown.collect(), Typed::untyped_null())
                }
                ExprKind::Call(_) | ExprKind::Field { .. } => {
                    Argument::Value(self.bind(arg)?.caught())
                }
                _ => Argument::Value(self.bind(arg)?),
            });
        }
        for (index, arg) in call.args.iter().enumerate() {
            if let ExprKind::Lambda { params, body } = &arg.kind {
                let given: Vec<_> = args.iter().map(Argument::argument_type).collect();
                let types = function.lambda_parameters(&given, index);
                let types = types.map_err(|message| no_overload(function, span, message))?;
                args[index] = self.lambda(params, types, body)?;
            }
        }
        resolve(function, args, span)
    }

    fn lambda(
        &mut self,
        names: &[ast::Name],
        types: Vec<SqlType>,
        body: &ast::Expr,
    ) -> Result<Argument, Diagnostic> {
        let outer = self.lambda_params.len();
        for (name, ty) in names.iter().zip(types) {
            if self.lambda_params[outer..].iter().any(|(known, _)| *known == name.text) {
                let message = format!("the lambda has two parameters called `{}`", name.text);
                return Err(Diagnostic::error("duplicate-parameter", name.span, message));
            }
            // An inlined argument may read an outer parameter, which this one must not capture.
            let mut unique = name.text.clone();
            while self.lambda_params.iter().any(|(_, param)| param.name == unique) {
                unique.push('_');
            }
            self.lambda_params.push((name.text.clone(), Column::new(unique, ty)));
        }
        let body = self.bind(body);
        Ok(Argument::Lambda(
            self.lambda_params.drain(outer..).map(|param| param.1).collect(),
            body?,
        ))
    }

    fn call_sql_function(
        &mut self,
        function: &SqlFunction,
        call: &ast::Call,
        span: Span,
    ) -> Result<Typed, Diagnostic> {
        check_plain(call, span)?;
        let SqlFunction { name, params, .. } = function;
        if call.args.len() != params.len() {
            let params: Vec<_> = params.iter().map(Column::to_string).collect();
            let message = format!("function {name} takes ({})", params.join(", "));
            return Err(Diagnostic::error("no-matching-signature", span, message));
        }
        let args = call.args.iter().zip(params).map(|(arg, param)| self.assign(arg, &param.ty));
        let args = args.collect::<Result<_, _>>()?;
        let inlined = self.inline(function, args);
        let inlined = inlined.map_err(|error| Diagnostic { span: Some(span), ..error })?;
        check_height(&inlined.expr, span).map(|()| inlined)
    }

    fn inline(&mut self, function: &SqlFunction, args: Vec<Expr>) -> Result<Typed, Diagnostic> {
        let argument =
            |(param, arg): (&Column, Expr)| (param.name.clone(), Typed::new(arg, param.ty.clone()));
        let arguments = function.params.iter().zip(args).map(argument).collect();
        let caller =
            self.inlining.replace(Inlining { arguments, hidden_params: self.lambda_params.len() });
        let body = self.assign(&function.body, &function.returns);
        self.inlining = caller;
        Ok(Typed::new(body?, function.returns.clone()))
    }
}

fn resolve(
    function: &'static Function,
    args: Vec<Argument>,
    span: Span,
) -> Result<(Vec<Expr>, SqlType), Diagnostic> {
    let given: Vec<_> = args.iter().map(Argument::argument_type).collect();
    let resolved =
        function.resolve(&given).map_err(|message| no_overload(function, span, message))?;
    let args = args.into_iter().zip(&resolved.parameters).map(|(arg, ty)| match arg {
        Argument::Value(value) => value.cast(ty),
        Argument::Lambda(params, body) => Expr::Lambda { params, body: Box::new(body.cast(ty)) },
    });
    Ok((args.collect(), resolved.result))
}

fn scalar_call(function: &Function, args: Vec<Expr>, ty: SqlType) -> Typed {
    let function = function.name.clone();
    Typed::new(Expr::Call { function, args, ty: ty.clone(), on_null: OnNull::Declared }, ty)
}

fn time_unit(arg: &ast::Expr, function: &Function) -> Result<Typed, Diagnostic> {
    let unit = match &arg.kind {
        ExprKind::Column { qualifier: None, name } => ast::TimeUnit::from_word(&name.text),
        _ => None,
    };
    unit.map(|unit| Typed::literal(SqlType::String, unit.as_str())).ok_or_else(|| {
        let message = format!("function {} needs a unit of time here, not `{arg}`", function.name);
        Diagnostic::error("no-matching-signature", arg.span, message)
            .with_help("write MILLISECONDS, SECONDS, MINUTES, HOURS or DAYS, without quotes")
    })
}

/// Refuses the parts of a call that only aggregates have.
fn check_plain(call: &ast::Call, span: Span) -> Result<(), Diagnostic> {
    let parts = [
        (call.star, "*"),
        (call.distinct, "DISTINCT"),
        (call.filter.is_some(), "FILTER"),
        (call.over.is_some(), "OVER"),
    ];
    let Some((_, part)) = parts.into_iter().find(|part| part.0) else { return Ok(()) };
    let message =
        format!("{} is not an aggregate function, so it cannot take {part}", call.name.text);
    Err(Diagnostic::error("no-matching-signature", span, message))
}

fn no_overload(function: &Function, span: Span, message: String) -> Diagnostic {
    let signatures: Vec<_> = function.signatures().collect();
    Diagnostic::error("no-matching-signature", span, message)
        .with_help(format!("it is called as {}", signatures.join("\nor as ")))
}

fn unknown_function(name: &str, span: Span) -> Diagnostic {
    Diagnostic::error("unknown-function", span, format!("function {name} does not exist"))
}
