//! The table of scalar and table functions, and the choice among a function's overloads.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arrow_array::ArrayRef;
use millrace_plans::SqlType;

use crate::eval::{Call, Rows};
use crate::scalar::FAMILIES;
use crate::signature::{ArgumentType, Parameter, Pattern, Signature};

/// Computes a column of `rows.len()` results. What it puts in rows that are not live is ignored.
pub(crate) type Kernel = fn(&Call<'_>, &mut Rows<'_>) -> ArrayRef;

/// Where a function may be called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// Gives one value for each row.
    Scalar,
    /// Gives any number of rows for each row. It is declared as giving an array of them.
    Table,
}

/// A name with all its overloads.
pub struct Function {
    /// In upper case.
    pub name: String,
    /// The heading that the reference lists it under.
    pub family: &'static str,
    /// Scalar or table.
    pub kind: FunctionKind,
    /// In order of declaration, which breaks ties between them.
    pub overloads: Vec<Overload>,
}

/// One signature of a function, with its documentation and its code.
#[derive(Clone)]
pub struct Overload {
    /// Markdown; empty if an earlier overload says it all.
    pub doc: String,
    /// Calls and what they give.
    pub examples: Vec<Example>,
    /// Other names of the function, each of which is also listed as a function.
    pub aliases: Vec<&'static str>,
    pub(crate) name: String,
    pub(crate) signature: Signature,
    pub(crate) kernel: Kernel,
    pub(crate) is_volatile: bool,
    pub(crate) can_fail: bool,
}

/// A call, and a constant expression with the same value.
#[derive(Clone, Copy, Debug)]
pub struct Example {
    /// The call.
    pub sql: &'static str,
    /// What it gives. For a table function, an array of its rows.
    pub result: &'static str,
}

/// The overload that a call means.
pub struct Resolved {
    /// The type to cast each argument to; for a lambda, the type to cast its body to.
    pub parameters: Vec<SqlType>,
    /// The type of the result, or of one row of a table function.
    pub result: SqlType,
    pub(crate) overload: &'static Overload,
}

static FUNCTIONS: LazyLock<BTreeMap<String, Function>> = LazyLock::new(|| {
    let mut functions = BTreeMap::new();
    for &(family, kind, declarations) in FAMILIES {
        for overload in declarations() {
            for name in overload.aliases.iter().copied().chain([overload.name.as_str()]) {
                let new = || Function { name: name.into(), family, kind, overloads: Vec::new() };
                functions
                    .entry(name.to_owned())
                    .or_insert_with(new)
                    .overloads
                    .push(overload.clone());
            }
        }
    }
    functions
});

/// Every scalar and table function, by name.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    FUNCTIONS.values()
}

/// The scalar or table function called `name`, in upper case.
pub fn find_function(name: &str) -> Option<&'static Function> {
    FUNCTIONS.get(name)
}

impl Function {
    /// Chooses the overload that needs the least widening of `args`.
    pub fn resolve(&'static self, args: &[ArgumentType]) -> Result<Resolved, String> {
        let (overload, (parameters, _)) = (self.overloads.iter())
            .filter_map(|overload| Some((overload, overload.signature.accept(args)?)))
            .min_by_key(|(_, (_, cost))| *cost)
            .ok_or_else(|| self.refusal(args))?;
        let result = overload.signature.result(args, &parameters);
        let result = match (result.map_err(|cause| format!("{}: {cause}", self.name))?, self.kind) {
            (SqlType::Array(row), FunctionKind::Table) => *row,
            (result, _) => result,
        };
        Ok(Resolved { parameters, result, overload })
    }

    /// The types of the parameters of the lambda at `index`, which the other arguments decide.
    pub fn lambda_parameters(
        &self,
        args: &[ArgumentType],
        index: usize,
    ) -> Result<Vec<SqlType>, String> {
        let found = self.overloads.iter().find_map(|Overload { signature, .. }| {
            let variables = signature.infer(args)?;
            let Pattern::Lambda(params, _) = &signature.parameter(index)?.pattern else {
                return None;
            };
            params.iter().map(|param| variables.substitute(param)).collect()
        });
        found.ok_or_else(|| self.refusal(args))
    }

    /// True if the argument at `index` is a unit of time, such as the bare word `MINUTES`.
    pub fn takes_time_unit(&self, index: usize) -> bool {
        (self.overloads.iter().filter_map(|overload| overload.signature.parameter(index)))
            .any(|parameter| parameter.pattern == Pattern::TimeUnit)
    }

    /// Each overload, as `NAME(parameter TYPE) -> TYPE`.
    pub fn signatures(&self) -> impl Iterator<Item = String> {
        self.overloads.iter().map(|overload| format!("{}{}", self.name, overload.signature))
    }

    /// True if the name is only another name of a function.
    pub fn is_alias(&self) -> bool {
        self.overloads.iter().all(|overload| overload.name != self.name)
    }

    pub(crate) fn is_volatile(&self, arity: usize) -> bool {
        let takes = |signature: &Signature| {
            signature.parameters.len() == arity || signature.parameter(usize::MAX).is_some()
        };
        self.overloads.iter().any(|overload| overload.is_volatile && takes(&overload.signature))
    }

    pub(crate) fn can_fail(&self) -> bool {
        self.overloads.iter().any(|overload| overload.can_fail)
    }

    fn refusal(&self, args: &[ArgumentType]) -> String {
        let args: Vec<_> = args.iter().map(ArgumentType::to_string).collect();
        format!("function {} does not accept ({})", self.name, args.join(", "))
    }
}

impl Overload {
    pub(crate) fn new(
        rust_name: &str,
        parameters: Vec<Option<Parameter>>,
        result: Pattern,
        kernel: Kernel,
    ) -> Self {
        let parameters = parameters.into_iter().flatten().collect();
        Self {
            doc: String::new(),
            examples: Vec::new(),
            aliases: Vec::new(),
            name: rust_name.trim_start_matches("r#").to_uppercase(),
            signature: Signature { parameters, result, rule: None },
            kernel,
            is_volatile: false,
            can_fail: true,
        }
    }
}
