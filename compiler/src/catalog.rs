//! The names that statements define: streams and tables, types and SQL functions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_plans::{Column, MAX_DECIMAL_PRECISION, MAX_TYPE_DEPTH, Source, SqlType, Tcq};

use crate::Diagnostic;
use crate::syntax::ast::{self, TypeKind};

/// Types built from other types can double in size with each statement, so size has a limit too.
pub(crate) const MAX_TYPE_SIZE: usize = 100_000;

const PRIMITIVE_TYPES: [(&str, SqlType); 11] = [
    ("BOOLEAN", SqlType::Boolean),
    ("INT", SqlType::Integer),
    ("INTEGER", SqlType::Integer),
    ("BIGINT", SqlType::Bigint),
    ("DOUBLE", SqlType::Double),
    ("STRING", SqlType::String),
    ("VARCHAR", SqlType::String),
    ("BYTES", SqlType::Bytes),
    ("DATE", SqlType::Date),
    ("TIME", SqlType::Time),
    ("TIMESTAMP", SqlType::Timestamp),
];

/// Everything that a statement can refer to by name.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub(crate) sources: BTreeMap<String, Arc<Source>>,
    pub(crate) inferred_keys: BTreeSet<String>,
    pub(crate) types: BTreeMap<String, SqlType>,
    pub(crate) functions: BTreeMap<String, Arc<SqlFunction>>,
}

/// A function from CREATE FUNCTION. Each call is replaced by its body.
#[derive(Clone, Debug)]
pub struct SqlFunction {
    /// Its name, in upper case.
    pub name: String,
    /// Its parameters, which are the only columns that the body can read.
    pub params: Vec<Column>,
    /// The type of its result.
    pub returns: SqlType,
    /// The expression.
    pub body: ast::Expr,
}

impl Catalog {
    /// The stream or table called `name`.
    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.get(name).map(Arc::as_ref).or_else(|| Some(Tcq::named(name)?.source()))
    }

    /// The streams and tables, by name, without those of the dynamic catalog.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.values().map(Arc::as_ref)
    }

    /// True if `source` comes from a query beyond ksqlDB's dialect, where NULL is a key like any
    /// other.
    pub fn has_inferred_key(&self, source: &str) -> bool {
        self.inferred_keys.contains(source)
    }

    /// The SQL function called `name`, in upper case.
    pub fn function(&self, name: &str) -> Option<&SqlFunction> {
        self.functions.get(name).map(Arc::as_ref)
    }

    /// The SQL functions, by name.
    pub fn functions(&self) -> impl Iterator<Item = &SqlFunction> {
        self.functions.values().map(Arc::as_ref)
    }

    /// The types from CREATE TYPE, by name.
    pub fn types(&self) -> impl Iterator<Item = (&str, &SqlType)> {
        self.types.iter().map(|(name, ty)| (name.as_str(), ty))
    }

    /// The stream or table that `name` refers to.
    pub fn resolve_source(&self, name: &ast::Name) -> Result<&Source, Diagnostic> {
        self.source(&name.text).ok_or_else(|| {
            let message = format!("stream or table `{}` does not exist", name.text);
            Diagnostic::error("unknown-source", name.span, message)
                .with_suggestion(&name.text, self.sources.keys().map(String::as_str))
        })
    }

    /// The type that `ty` spells.
    pub fn resolve_type(&self, ty: &ast::Type) -> Result<SqlType, Diagnostic> {
        let invalid = |message: String| Err(Diagnostic::error("invalid-type", ty.span, message));
        let resolved = match &ty.kind {
            TypeKind::Named(name) => return self.named_type(name),
            &TypeKind::Decimal { precision, scale } => {
                if !(1..=MAX_DECIMAL_PRECISION).contains(&precision) {
                    let most = MAX_DECIMAL_PRECISION;
                    return invalid(format!("a DECIMAL's precision must be from 1 to {most}"));
                }
                if scale > precision {
                    return invalid("a DECIMAL's scale cannot exceed its precision".to_owned());
                }
                SqlType::Decimal { precision, scale }
            }
            TypeKind::Array(element) => SqlType::array(self.resolve_type(element)?),
            TypeKind::Map(key, value) => {
                SqlType::map(self.resolve_type(key)?, self.resolve_type(value)?)
            }
            TypeKind::Struct(fields) => SqlType::Struct(self.resolve_fields(fields, "field")?),
        };
        match depth_and_size(&resolved) {
            (depth, _) if depth > MAX_TYPE_DEPTH => {
                invalid(format!("this type nests more than {MAX_TYPE_DEPTH} deep"))
            }
            (_, size) if size > MAX_TYPE_SIZE => {
                invalid(format!("this type has more than {MAX_TYPE_SIZE} parts"))
            }
            _ => Ok(resolved),
        }
    }

    /// Resolves a list of distinct names with types. Messages call each one a `noun`.
    pub(crate) fn resolve_fields(
        &self,
        fields: &[ast::TypedName],
        noun: &str,
    ) -> Result<Vec<Column>, Diagnostic> {
        let mut seen = BTreeSet::new();
        let resolve = |ast::TypedName { name, ty }: &ast::TypedName| {
            if !seen.insert(name.text.clone()) {
                let message = format!("{noun} `{}` is declared twice", name.text);
                return Err(Diagnostic::error("duplicate-name", name.span, message));
            }
            Ok(Column::new(&name.text, self.resolve_type(ty)?))
        };
        fields.iter().map(resolve).collect()
    }

    fn named_type(&self, name: &ast::Name) -> Result<SqlType, Diagnostic> {
        let custom = || self.types.get(&name.text.to_uppercase()).cloned();
        primitive_type(&name.text).or_else(custom).ok_or_else(|| {
            let message = format!("type `{}` does not exist", name.text);
            let error = Diagnostic::error("unknown-type", name.span, message);
            match name.text.as_str() {
                "FLOAT" | "REAL" => error.with_help("the floating-point type is DOUBLE"),
                "TEXT" | "CHAR" => error.with_help("the text type is STRING"),
                "LONG" => error.with_help("the 64-bit integer type is BIGINT"),
                "SMALLINT" | "TINYINT" => error.with_help("the smallest integer type is INT"),
                "BOOL" => error.with_help("did you mean `BOOLEAN`?"),
                "DECIMAL" | "NUMERIC" => error.with_help("write DECIMAL(precision, scale)"),
                other => {
                    let primitives = PRIMITIVE_TYPES.map(|(name, _)| name);
                    let custom = self.types.keys().map(String::as_str);
                    error.with_suggestion(other, primitives.into_iter().chain(custom))
                }
            }
        })
    }
}

/// The built-in type that one word names.
pub(crate) fn primitive_type(word: &str) -> Option<SqlType> {
    PRIMITIVE_TYPES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, ty)| ty)
}

pub(crate) fn depth_and_size(ty: &SqlType) -> (usize, usize) {
    let parts: Vec<&SqlType> = match ty {
        SqlType::Array(element) => vec![element],
        SqlType::Map(key, value) => vec![key, value],
        SqlType::Struct(fields) => fields.iter().map(|field| &field.ty).collect(),
        _ => Vec::new(),
    };
    (parts.into_iter().map(depth_and_size))
        .fold((0, 1), |(depth, size), part| (depth.max(part.0 + 1), size + part.1))
}
