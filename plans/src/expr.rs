//! Typed expressions. Every cast and every rule about NULL is explicit.
//!
//! Evaluating an expression gives each row a value, NULL or a failure. A failure spreads outward
//! until a [`Expr::Try`] or the step catches it, reports it and goes on with NULL.

use serde::{Deserialize, Serialize};

use crate::{Column, SqlType, find_column, is_default};

/// The greatest height of an expression tree. AND, OR, IN and CASE are flat, and count once.
pub const MAX_EXPR_HEIGHT: usize = 500;

/// An expression over the columns of a step's input.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Expr {
    /// A column of the input.
    Column(String),
    /// A constant.
    Literal(Literal),
    /// A function or operator, by its declared name. The arguments already have the types of one
    /// of its signatures.
    Call {
        function: String,
        args: Vec<Expr>,
        #[serde(rename = "type")]
        ty: SqlType,
        #[serde(default, skip_serializing_if = "is_default")]
        on_null: OnNull,
    },
    /// Converts a value to another type, and fails if it cannot.
    Cast { value: Box<Expr>, to: SqlType },
    /// True if all terms are. A term is not evaluated once an earlier one is false.
    And {
        terms: Vec<Expr>,
        #[serde(default, skip_serializing_if = "is_default")]
        on_null: OnNull,
    },
    /// True if any term is. A term is not evaluated once an earlier one is true.
    Or {
        terms: Vec<Expr>,
        #[serde(default, skip_serializing_if = "is_default")]
        on_null: OnNull,
    },
    /// The result of the first branch whose condition is true. No other result is evaluated.
    Case { branches: Vec<Branch>, otherwise: Box<Expr> },
    /// A field of a struct; NULL if the struct is.
    Field { value: Box<Expr>, name: String },
    /// Builds a struct.
    Struct(Vec<NamedExpr>),
    /// NULL where the inner expression fails. The failure is still reported.
    Try(Box<Expr>),
    /// A function argument that is itself a function. Its type is that of its body.
    Lambda { params: Vec<Column>, body: Box<Expr> },
    /// A parameter of an enclosing lambda.
    Param(Column),
}

/// What a NULL operand does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnNull {
    /// What the function declares; for operators, SQL's three-valued logic.
    #[default]
    Declared,
    /// The result is false, as in ksqlDB's comparisons.
    False,
    /// The row fails, as in ksqlDB's arithmetic.
    Fail,
}

/// A constant of a type that is not nested, or a NULL of any type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Literal {
    /// The constant's type.
    #[serde(rename = "type")]
    pub ty: SqlType,
    /// Text, so that no digit is lost. BYTES is base64; dates and times are their numbers.
    pub value: Option<String>,
}

/// One WHEN of a CASE.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Branch {
    /// NULL counts as false.
    pub when: Expr,
    /// The result.
    pub then: Expr,
}

/// An expression that yields a column or a struct's field.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct NamedExpr {
    /// The name of the result.
    pub name: String,
    /// Its value.
    pub expr: Expr,
}

/// Lists the operands of `$expr`, by shared or by mutable reference.
macro_rules! operands {
    ($expr:expr, $iter:ident $(, $mutable:tt)?) => {
        match $expr {
            Expr::Column(_) | Expr::Literal(_) | Expr::Param(_) => Vec::new(),
            Expr::Call { args: terms, .. } | Expr::And { terms, .. } | Expr::Or { terms, .. } => {
                terms.$iter().collect()
            }
            Expr::Cast { value, .. }
            | Expr::Field { value, .. }
            | Expr::Try(value)
            | Expr::Lambda { body: value, .. } => vec![&$($mutable)? **value],
            Expr::Case { branches, otherwise } => branches
                .$iter()
                .flat_map(|Branch { when, then }| [when, then])
                .chain([&$($mutable)? **otherwise])
                .collect(),
            Expr::Struct(fields) => fields.$iter().map(|NamedExpr { expr, .. }| expr).collect(),
        }
    };
}

impl Expr {
    /// A reference to the column called `name`.
    pub fn column(name: impl Into<String>) -> Self {
        Self::Column(name.into())
    }

    /// A constant, from the text that [`Literal::value`] describes.
    pub fn literal(ty: SqlType, value: impl ToString) -> Self {
        Self::Literal(Literal { ty, value: Some(value.to_string()) })
    }

    /// A NULL of type `ty`.
    pub fn null(ty: SqlType) -> Self {
        Self::Literal(Literal { ty, value: None })
    }

    /// The type that the expression claims. Preparing it for evaluation checks the claim.
    pub fn sql_type(&self, input: &[Column]) -> Result<SqlType, String> {
        Ok(match self {
            Self::Column(name) => find_column(input, name)?.1.ty.clone(),
            Self::Literal(Literal { ty, .. })
            | Self::Call { ty, .. }
            | Self::Cast { to: ty, .. }
            | Self::Param(Column { ty, .. }) => ty.clone(),
            Self::And { .. } | Self::Or { .. } => SqlType::Boolean,
            Self::Case { otherwise: inner, .. }
            | Self::Try(inner)
            | Self::Lambda { body: inner, .. } => inner.sql_type(input)?,
            Self::Field { value, name } => match value.sql_type(input)? {
                SqlType::Struct(fields) => find_column(&fields, name)?.1.ty.clone(),
                other => return Err(format!("{other} has no fields")),
            },
            Self::Struct(fields) => SqlType::Struct(
                fields.iter().map(|field| field.column(input)).collect::<Result<_, _>>()?,
            ),
        })
    }

    /// The expressions directly inside this one, in evaluation order.
    pub fn operands(&self) -> Vec<&Expr> {
        operands!(self, iter)
    }

    /// Like [`Self::operands`], for rewriting.
    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        operands!(self, iter_mut, mut)
    }

    /// The input columns that the expression reads, with repeats.
    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::Column(name) => vec![name],
            _ => self.operands().into_iter().flat_map(Self::columns).collect(),
        }
    }
}

impl NamedExpr {
    /// The column that this yields.
    pub fn column(&self, input: &[Column]) -> Result<Column, String> {
        Ok(Column::new(&self.name, self.expr.sql_type(input)?))
    }
}
