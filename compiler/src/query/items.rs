//! The select list: what `*` and `->*` stand for, and the names of the columns.

use millrace_plans::{Expr, SqlType, WINDOWEND, WINDOWSTART};

use super::namespace::{Field, FieldRole, Namespace};
use super::scope::ClauseScope;
use crate::ast::{self, ExprKind, SelectItem};
use crate::expr::Typed;
use crate::logical::{Definitions, Id};
use crate::{Diagnostic, Span};

pub(super) const WINDOW_BOUNDS: [&str; 2] = [WINDOWSTART, WINDOWEND];

/// A column of a query's result.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub name: String,
    pub id: Id,
    pub span: Span,
    /// It is a bare NULL, which takes a type only from the other side of a set operation or an IN.
    pub is_untyped_null: bool,
    pub is_from_star: bool,
}

impl Item {
    pub(super) fn require_type(&self) -> Result<(), Diagnostic> {
        if !self.is_untyped_null {
            return Ok(());
        }
        let message = format!("the type of column `{}` cannot be inferred from NULL", self.name);
        let error = Diagnostic::error("type-cannot-be-inferred", self.span, message);
        Err(error.with_help("write CAST(NULL AS type)"))
    }

    pub(super) fn typed(&self, definitions: &Definitions) -> Typed {
        let ty = definitions.column_type(&self.id).clone();
        let expr =
            if self.is_untyped_null { Expr::null(ty.clone()) } else { Expr::column(&self.id) };
        Typed { expr, ty, is_untyped_null: self.is_untyped_null }
    }
}

/// A select item that is bound, but neither named nor computed.
pub(super) struct Selected {
    pub value: Typed,
    pub naming: Naming,
    pub span: Span,
    pub is_from_star: bool,
}

pub(super) enum Naming {
    Given(String),
    /// Named after a column. ksqlDB puts the qualifier in front if `is_prefixed`.
    Column {
        qualifier: Option<String>,
        name: String,
        is_prefixed: bool,
    },
    /// Named after a struct's field, with a number if that name is taken.
    Field(String),
    /// KSQL_COL_0 and so on.
    Numbered,
}

/// A PARTITION BY expression, which `*` must include.
pub(super) struct NewKey<'e> {
    pub written: &'e ast::Expr,
    pub value: Typed,
}

impl ClauseScope<'_, '_> {
    /// `new_keys` is there if the query has a PARTITION BY that changes its key.
    pub(super) fn select_item(
        &mut self,
        item: &SelectItem,
        new_keys: Option<&[NewKey]>,
    ) -> Result<Vec<Selected>, Diagnostic> {
        let span = item.span();
        match item {
            SelectItem::Expr { expr, alias } => {
                self.label = alias.as_ref().map(|alias| alias.text.clone());
                let value = self.item(expr)?;
                let naming = match alias {
                    Some(alias) => Naming::Given(alias.text.clone()),
                    None => self.naming(expr),
                };
                Ok(vec![Selected { value, naming, span, is_from_star: false }])
            }
            SelectItem::AllColumns { qualifier, .. } => {
                self.all_columns(qualifier.as_ref(), new_keys, span)
            }
            SelectItem::AllFields { value, .. } => {
                let bound = self.value(value)?;
                let SqlType::Struct(fields) = &bound.ty else {
                    let message = format!("`->*` needs a STRUCT, and {value} is {}", bound.ty);
                    return Err(Diagnostic::error("type-mismatch", value.span, message));
                };
                let select = |field: &millrace_plans::Column| {
                    let expr = Expr::Field {
                        value: Box::new(bound.expr.clone()),
                        name: field.name.clone(),
                    };
                    let (value, naming) =
                        (Typed::new(expr, field.ty.clone()), Naming::Given(field.name.clone()));
                    Selected { value, naming, span, is_from_star: false }
                };
                Ok(fields.iter().map(select).collect())
            }
        }
    }

    fn naming(&self, expr: &ast::Expr) -> Naming {
        match &expr.kind {
            ExprKind::Column { qualifier, name } => {
                let namesakes =
                    self.namespace.fields.iter().filter(|field| field.name == name.text);
                let qualifier = qualifier.as_ref().map(|qualifier| qualifier.text.clone());
                Naming::Column {
                    qualifier,
                    name: name.text.clone(),
                    is_prefixed: namesakes.count() > 1,
                }
            }
            ExprKind::Field { name, .. } => Naming::Field(name.text.clone()),
            _ => Naming::Numbered,
        }
    }

    fn all_columns(
        &mut self,
        qualifier: Option<&ast::Name>,
        new_keys: Option<&[NewKey]>,
        span: Span,
    ) -> Result<Vec<Selected>, Diagnostic> {
        let namespace = self.namespace;
        if let Some(qualifier) = qualifier {
            namespace.check_qualifier(qualifier)?;
        } else if namespace.fields.is_empty() {
            return Err(Diagnostic::error("unknown-column", span, "`*` needs a FROM clause"));
        }
        let in_dialect = !self.binder.beyond_dialect;
        let new_keys = new_keys.filter(|_| in_dialect);
        let is_new_key = |field: &Field| {
            new_keys.into_iter().flatten().any(|key| key.value.expr == Expr::column(&field.id))
        };
        let is_listed = |field: &&Field| {
            let is_wanted = match qualifier {
                Some(qualifier) => field.qualifier.as_ref() == Some(&qualifier.text),
                None => !field.needs_qualifier,
            };
            is_wanted
                && match field.role {
                    FieldRole::Key | FieldRole::Value | FieldRole::Bound => true,
                    // ksqlDB has made a join's pseudo columns into values by the time it rekeys.
                    FieldRole::Pseudo => {
                        is_new_key(field) || (new_keys.is_some() && namespace.is_join())
                    }
                    FieldRole::JoinKey => in_dialect,
                    FieldRole::RowId => false,
                }
        };
        let mut fields: Vec<_> = namespace.fields.iter().filter(is_listed).collect();
        if new_keys.is_some() {
            // The old key follows its source's values.
            let source = |field: &Field| {
                namespace.qualifiers.iter().position(|q| Some(q) == field.qualifier.as_ref())
            };
            fields.sort_by_key(|field| (source(field), field.role == FieldRole::Key));
        }

        let computed =
            new_keys.into_iter().flatten().filter(|key| !matches!(key.value.expr, Expr::Column(_)));
        let computed = computed.filter(|key| qualifier.is_none() && !key.value.is_untyped_null);
        let mut selected: Vec<_> =
            computed.map(|key| (key.value.clone(), self.naming(key.written))).collect();
        for Field { qualifier, name, id, .. } in fields {
            self.found.mentions.push((id.clone(), span));
            let (qualifier, name) = (qualifier.clone(), name.clone());
            let naming = Naming::Column { qualifier, name, is_prefixed: namespace.is_join() };
            selected.push((self.binder.typed(id), naming));
        }
        let select = |(value, naming)| Selected { value, naming, span, is_from_star: true };
        Ok(selected.into_iter().map(select).collect())
    }
}

/// The name of each item. Beyond ksqlDB's dialect, a column keeps its bare name unless another
/// item has that name too.
pub(super) fn names(
    items: &[Selected],
    namespace: &Namespace,
    beyond_dialect: bool,
) -> Vec<String> {
    let is_shared = |name: &str| {
        let has_name = |item: &&Selected| matches!(&item.naming, Naming::Given(own) | Naming::Column { name: own, .. } if own == name);
        items.iter().filter(has_name).count() > 1
    };
    let mut generated: Vec<String> = Vec::new();
    let name = |item: &Selected| {
        let is_taken = |name: &str| namespace.has_name(name) || generated.iter().any(|g| g == name);
        let new = match &item.naming {
            Naming::Given(name) => return name.clone(),
            Naming::Column { qualifier, name, is_prefixed } => {
                let is_prefixed = *is_prefixed && (!beyond_dialect || is_shared(name));
                let qualifier = qualifier.as_ref().filter(|_| is_prefixed);
                return qualifier.map_or(name.clone(), |qualifier| format!("{qualifier}_{name}"));
            }
            Naming::Field(name) => unused_name(name, is_taken),
            Naming::Numbered => {
                first_unused((0..).map(|number| format!("KSQL_COL_{number}")), is_taken)
            }
        };
        generated.push(new.clone());
        new
    };
    items.iter().map(name).collect()
}

/// The first of `name`, `name_1`, `name_2` and so on that is not taken.
pub(super) fn unused_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (1..).map(|number| format!("{name}_{number}"));
    first_unused([name.to_owned()].into_iter().chain(numbered), is_taken)
}

fn first_unused(
    mut names: impl Iterator<Item = String>,
    is_taken: impl Fn(&str) -> bool,
) -> String {
    names.find(|name| !is_taken(name)).expect("there are more names than columns")
}
