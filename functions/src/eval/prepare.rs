//! Turns a plan's expression into a [`Node`]. A plan may have been edited by hand, so every type
//! that it claims is checked here, and the kernels then take their operands on trust.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use millrace_columns::Value;
use millrace_plans::{
    Column, Expr, MAX_EXPR_HEIGHT, OnNull, Operator, SqlType, TableCall, find_column, quote_name,
};

use super::lambda::LambdaNode;
use super::node::{CallNode, Kind, Node};
use super::{Rows, weight};
use crate::registry::{FunctionKind, find_function};
use crate::signature::ArgumentType;
use crate::{cast, operators, with_budget};

/// The greatest weight of a folded constant: it may be repeated for each row of a batch.
const MAX_CONSTANT_WEIGHT: usize = 512;

pub(super) fn expression(expr: &Expr, input: &[Column]) -> Result<Node, String> {
    Frame::new(input).node(expr)
}

pub(super) fn table_call(call: &TableCall, input: &[Column]) -> Result<Node, String> {
    let TableCall { function, args, ty, .. } = call;
    let rows = SqlType::array(ty.clone());
    Frame::new(input).call(FunctionKind::Table, function, args, &rows, OnNull::Declared)
}

/// The slots that an expression can read: the input's columns, then the lambda parameters in scope.
struct Frame<'a> {
    input: &'a [Column],
    params: Vec<&'a Column>,
    /// The slots read so far, with repeats.
    reads: Vec<usize>,
    height: usize,
}

impl<'a> Frame<'a> {
    fn new(input: &'a [Column]) -> Self {
        Self { input, params: Vec::new(), reads: Vec::new(), height: 0 }
    }

    fn node(&mut self, expr: &'a Expr) -> Result<Node, String> {
        if self.height >= MAX_EXPR_HEIGHT {
            return Err(format!("an expression nests more than {MAX_EXPR_HEIGHT} deep"));
        }
        self.height += 1;
        let node = stacker::maybe_grow(64 << 10, 1 << 20, || self.unfolded(expr).map(fold));
        self.height -= 1;
        node
    }

    fn unfolded(&mut self, expr: &'a Expr) -> Result<Node, String> {
        let (ty, kind) = match expr {
            Expr::Column(name) => {
                let (slot, column) = find_column(self.input, name)?;
                self.reads.push(slot);
                (column.ty.clone(), Kind::Slot(slot))
            }
            Expr::Param(param) => {
                let index = self.params.iter().rposition(|known| known.name == param.name);
                let index = index.filter(|index| self.params[*index] == param);
                let slot = self.input.len()
                    + index.ok_or_else(|| format!("no lambda has the parameter {param}"))?;
                self.reads.push(slot);
                (param.ty.clone(), Kind::Slot(slot))
            }
            Expr::Literal(literal) => {
                let column = Value::column(&literal.ty, [&Value::from_literal(literal)?]);
                (literal.ty.clone(), Kind::Constant(column))
            }
            Expr::Call { function, args, ty, on_null } => {
                return self.call(FunctionKind::Scalar, function, args, ty, *on_null);
            }
            Expr::Cast { value, to } => {
                let value = self.node(value)?;
                if !cast::can_cast(&value.ty, to) {
                    return Err(format!("{} cannot be cast to {to}", value.ty));
                }
                (to.clone(), Kind::Cast(Box::new(value)))
            }
            Expr::And { terms, on_null } | Expr::Or { terms, on_null } => {
                let terms = terms.iter().map(|term| self.typed(term, &SqlType::Boolean));
                let (terms, on_null) = (terms.collect::<Result<_, _>>()?, *on_null);
                let decisive = matches!(expr, Expr::Or { .. });
                (SqlType::Boolean, Kind::Junction { terms, decisive, on_null })
            }
            Expr::Case { branches, otherwise } => {
                let otherwise = Box::new(self.node(otherwise)?);
                let branches = branches.iter().map(|branch| {
                    let when = self.typed(&branch.when, &SqlType::Boolean)?;
                    Ok((when, self.typed(&branch.then, &otherwise.ty)?))
                });
                let branches = branches.collect::<Result<_, String>>()?;
                (otherwise.ty.clone(), Kind::Case { branches, otherwise })
            }
            Expr::Field { value, name } => {
                let value = self.node(value)?;
                let SqlType::Struct(fields) = &value.ty else {
                    return Err(format!("{} has no field {}", value.ty, quote_name(name)));
                };
                let (index, field) = find_column(fields, name)?;
                (field.ty.clone(), Kind::Field(Box::new(value), index))
            }
            Expr::Struct(fields) => {
                let nodes = fields.iter().map(|field| self.node(&field.expr));
                let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
                let columns = fields.iter().zip(&nodes);
                let columns =
                    columns.map(|(field, node)| Column::new(&field.name, node.ty.clone()));
                (SqlType::Struct(columns.collect()), Kind::Struct(nodes))
            }
            Expr::Try(inner) => {
                let inner = self.node(inner)?;
                (inner.ty.clone(), Kind::Try(Box::new(inner)))
            }
            Expr::Lambda { .. } => return Err("a lambda must be a function's argument".to_owned()),
        };
        Ok(Node { ty, kind })
    }

    fn typed(&mut self, expr: &'a Expr, expected: &SqlType) -> Result<Node, String> {
        let node = self.node(expr)?;
        if node.ty != *expected {
            return Err(format!("`{expr}` is {}, where {expected} is needed", node.ty));
        }
        Ok(node)
    }

    fn call(
        &mut self,
        kind: FunctionKind,
        name: &str,
        exprs: &'a [Expr],
        ty: &SqlType,
        on_null: OnNull,
    ) -> Result<Node, String> {
        let (mut args, mut lambdas, mut given, mut types) = (vec![], vec![], vec![], vec![]);
        for expr in exprs {
            if let Expr::Lambda { params, body } = expr {
                let lambda = self.lambda(params, body)?;
                let result = Some(lambda.body.ty.clone());
                given.push(ArgumentType::Lambda { arity: params.len(), result });
                types.push(lambda.body.ty.clone());
                lambdas.push(lambda);
            } else {
                let arg = self.node(expr)?;
                given.push(ArgumentType::Value(arg.ty.clone()));
                types.push(arg.ty.clone());
                args.push(arg);
            }
        }
        let mismatch = || format!("the types in a call of `{name}` fit none of its signatures");
        let mut prepared: Vec<_> = args.iter().map(|_| None).collect();
        let (kernel, result, is_volatile) = match Operator::from_name(name) {
            Some(operator) if operators::is_empty_collection(operator, &types, ty) => {
                let empty = if operator == Operator::Map {
                    Value::Map(vec![])
                } else {
                    Value::Array(vec![])
                };
                return Ok(Node {
                    ty: ty.clone(),
                    kind: Kind::Constant(Value::column(ty, [&empty])),
                });
            }
            Some(operator) if lambdas.is_empty() && kind == FunctionKind::Scalar => {
                let result = operators::operator_type(operator, &types).ok_or_else(mismatch)?;
                (operators::kernel(operator), result, false)
            }
            _ => {
                let function = find_function(name).filter(|function| function.kind == kind);
                let function = function.ok_or_else(|| format!("there is no function `{name}`"))?;
                let resolved = function.resolve(&given)?;
                for (index, expr) in exprs.iter().enumerate() {
                    if let Expr::Lambda { params, .. } = expr {
                        let expected = function.lambda_parameters(&given, index)?;
                        let agree = params.iter().map(|param| &param.ty).eq(&expected);
                        agree.then_some(()).ok_or_else(mismatch)?;
                    }
                }
                (resolved.parameters == types).then_some(()).ok_or_else(mismatch)?;
                let overload = resolved.overload;
                for (index, arg) in args.iter().enumerate() {
                    let prepare = overload.signature.parameter(index).and_then(|p| p.prepare);
                    if let (Some(prepare), Kind::Constant(text)) = (prepare, &arg.kind) {
                        let text = text.as_string_view();
                        prepared[index] = text.is_valid(0).then(|| prepare(text.value(0)));
                    }
                }
                let result = match kind {
                    FunctionKind::Scalar => resolved.result,
                    FunctionKind::Table => SqlType::array(resolved.result),
                };
                (overload.kernel, result, overload.is_volatile)
            }
        };
        if result != *ty || (on_null == OnNull::False && result != SqlType::Boolean) {
            return Err(mismatch());
        }
        let name = name.to_owned();
        let call = CallNode { name, kernel, args, prepared, lambdas, on_null, is_volatile };
        Ok(Node { ty: result, kind: Kind::Call(Box::new(call)) })
    }

    fn lambda(&mut self, params: &'a [Column], body: &'a Expr) -> Result<LambdaNode, String> {
        let (outer_params, earlier_reads) = (self.params.len(), self.reads.len());
        self.params.extend(params);
        let (size, body) = (size(body), self.node(body)?);
        self.params.truncate(outer_params);
        let outer_slots = self.input.len() + outer_params;
        let mut captures = self.reads[earlier_reads..].to_vec();
        captures.retain(|slot| *slot < outer_slots);
        captures.sort_unstable();
        captures.dedup();
        Ok(LambdaNode { body, size, captures, outer_slots })
    }
}

fn size(expr: &Expr) -> usize {
    1 + expr.operands().into_iter().map(size).sum::<usize>()
}

/// Computes a node whose operands are all constant. One that fails is left to fail for each row.
fn fold(node: Node) -> Node {
    let is_constant = |node: &Node| matches!(node.kind, Kind::Constant(_));
    let is_foldable = match &node.kind {
        Kind::Slot(_) | Kind::Constant(_) => false,
        Kind::Call(call) => {
            !call.is_volatile && call.lambdas.is_empty() && call.args.iter().all(is_constant)
        }
        Kind::Cast(inner) | Kind::Field(inner, _) | Kind::Try(inner) => is_constant(inner),
        Kind::Junction { terms, .. } | Kind::Struct(terms) => terms.iter().all(is_constant),
        Kind::Case { branches, otherwise } => {
            is_constant(otherwise)
                && branches.iter().all(|(when, then)| is_constant(when) && is_constant(then))
        }
    };
    if !is_foldable {
        return node;
    }
    let mut failures = Vec::new();
    let value = with_budget(1, || node.evaluate(&[], &mut Rows::new(1, &mut failures)).array);
    if failures.is_empty() && weight(&value, 0..1) <= MAX_CONSTANT_WEIGHT {
        Node { ty: node.ty, kind: Kind::Constant(value) }
    } else {
        node
    }
}
