//! CREATE and DROP of types and functions. Both are expanded where they are used, so no plan
//! depends on them.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Executed, Execution};
use crate::ast::{self, CreateFunction, ExprKind, Name};
use crate::catalog::primitive_type;
use crate::{Diagnostic, Outcome, SqlFunction, expr};

impl Execution<'_> {
    pub(super) fn create_type(
        &mut self,
        name: &Name,
        ty: &ast::Type,
        if_not_exists: bool,
    ) -> Executed {
        let key = name.text.to_uppercase();
        if primitive_type(&key).is_some() || ["ARRAY", "MAP", "STRUCT", "DECIMAL"].contains(&&*key)
        {
            return Err(built_in("type", name).into());
        }
        if self.session.catalog.types.contains_key(&key) {
            self.name_is_taken("type", name, if_not_exists)?;
        } else {
            let ty = self.session.catalog.resolve_type(ty)?;
            self.session.catalog.types.insert(key, ty);
        }
        Ok(Outcome::Done)
    }

    pub(super) fn drop_type(&mut self, name: &Name, if_exists: bool) -> Executed {
        let types = &mut self.session.catalog.types;
        if types.remove(&name.text.to_uppercase()).is_some() || if_exists {
            return Ok(Outcome::Done);
        }
        let message = format!("type `{}` does not exist", name.text);
        let error = Diagnostic::error("unknown-type", name.span, message);
        Err(error.with_suggestion(&name.text, types.keys().map(String::as_str)).into())
    }

    pub(super) fn create_function(&mut self, create: CreateFunction) -> Executed {
        let (name, catalog) = (&create.name, &self.session.catalog);
        if expr::is_builtin(&name.text) {
            return Err(built_in("function", name).into());
        }
        if catalog.function(&name.text).is_some() && (create.if_not_exists || !create.or_replace) {
            self.name_is_taken("function", name, create.if_not_exists)?;
            return Ok(Outcome::Done);
        }
        let function = SqlFunction {
            name: name.text.clone(),
            params: catalog.resolve_fields(&create.params, "parameter")?,
            returns: catalog.resolve_type(&create.returns)?,
            body: create.body,
        };
        if self.calls(&function.body, &name.text) {
            let message = format!("function `{}` would call itself", name.text);
            return Err(Diagnostic::error("recursive-function", name.span, message).into());
        }
        expr::check_function(&function, &self.context())?;
        self.session.catalog.functions.insert(name.text.clone(), Arc::new(function));
        Ok(Outcome::Done)
    }

    pub(super) fn drop_function(&mut self, name: &Name, if_exists: bool) -> Executed {
        let catalog = &self.session.catalog;
        if expr::is_builtin(&name.text) {
            return Err(built_in("function", name).into());
        }
        if catalog.function(&name.text).is_none() && !if_exists {
            let message = format!("function `{}` does not exist", name.text);
            let error = Diagnostic::error("unknown-function", name.span, message);
            let names = catalog.functions.keys().map(String::as_str);
            return Err(error.with_suggestion(&name.text, names).into());
        }
        if let Some(caller) = catalog.functions().find(|other| self.calls(&other.body, &name.text))
        {
            let message = format!("`{}` cannot be dropped: `{}` calls it", name.text, caller.name);
            return Err(Diagnostic::error("function-in-use", name.span, message).into());
        }
        self.session.catalog.functions.remove(&name.text);
        Ok(Outcome::Done)
    }

    /// Refuses a CREATE of something that exists; under IF NOT EXISTS, only says so.
    pub(super) fn name_is_taken(
        &mut self,
        what: &str,
        name: &Name,
        if_not_exists: bool,
    ) -> Result<(), Diagnostic> {
        let message = format!("{what} `{}` already exists", name.text);
        if !if_not_exists {
            return Err(Diagnostic::error("duplicate-name", name.span, message));
        }
        self.remarks.push(Diagnostic::note(
            "no-effect",
            name.span,
            message + ", and stays as it is",
        ));
        Ok(())
    }

    /// True if evaluating `body` would call `function`, directly or through other SQL functions.
    fn calls(&self, body: &ast::Expr, function: &str) -> bool {
        let (mut entered, mut pending) = (HashSet::new(), vec![body]);
        while let Some(expr) = pending.pop() {
            if let ExprKind::Call(call) = &expr.kind
                && entered.insert(call.name.text.as_str())
            {
                pending.extend(self.session.catalog.function(&call.name.text).map(|f| &f.body));
            }
            pending.extend(expr.operands());
        }
        entered.contains(function)
    }
}

fn built_in(what: &str, name: &Name) -> Diagnostic {
    Diagnostic::error("reserved-name", name.span, format!("`{}` is a built-in {what}", name.text))
}
