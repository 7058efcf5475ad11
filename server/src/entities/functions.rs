//! SHOW FUNCTIONS and DESCRIBE FUNCTION, from the declarations that the type checker reads.

use millrace_compiler::{Catalog, SqlFunction};
use millrace_functions::aggregate::{AGGREGATES, find_aggregate};
use millrace_functions::{FunctionKind, find_function, functions};
use serde_json::{Value as Json, json};

pub(super) fn list(catalog: &Catalog) -> Json {
    let plain = functions().map(|function| (&*function.name, kind(function.kind), function.family));
    let aggregates = (AGGREGATES.iter())
        .flat_map(|function| function.aliases.iter().chain([&function.name]))
        .map(|name| (*name, "AGGREGATE", "Aggregates"));
    let defined = catalog.functions().map(|function| (&*function.name, "SCALAR", "User-defined"));
    let mut all: Vec<_> = plain.chain(aggregates).chain(defined).collect();
    all.sort_unstable();
    let entry = |(name, kind, category)| json!({"name": name, "type": kind, "category": category});
    all.into_iter().map(entry).collect()
}

/// The fields of a `describe_function` entity, if there is a function called `name`.
pub(super) fn describe(name: &str, catalog: &Catalog) -> Option<Json> {
    let (kind, description, overloads): (_, _, Vec<_>) = if let Some(function) = find_function(name)
    {
        let docs = function.overloads.iter().map(|overload| overload.doc.trim());
        let overloads = function.signatures().zip(docs).map(|(text, doc)| overload(&text, doc));
        (kind(function.kind), function.overloads.first()?.doc.trim(), overloads.collect())
    } else if let Some(function) = find_aggregate(name) {
        let overloads = function.signatures.iter().map(|signature| overload(signature, ""));
        ("AGGREGATE", function.doc.trim(), overloads.collect())
    } else {
        ("SCALAR", "Defined with CREATE FUNCTION.", vec![defined(catalog.function(name)?)])
    };
    Some(json!({"name": name, "description": description, "type": kind, "functions": overloads}))
}

fn kind(kind: FunctionKind) -> &'static str {
    match kind {
        FunctionKind::Scalar => "SCALAR",
        FunctionKind::Table => "TABLE",
    }
}

fn defined(function: &SqlFunction) -> Json {
    let arguments =
        function.params.iter().map(|param| argument(&param.name, &param.ty.to_string()));
    json!({"arguments": Json::from_iter(arguments), "returnType": function.returns, "description": ""})
}

/// Takes `NAME(parameter TYPE, ...) -> TYPE` apart.
fn overload(signature: &str, description: &str) -> Json {
    let (call, result) = signature.rsplit_once(" -> ").unwrap_or((signature, ""));
    let inside =
        call.split_once('(').map_or("", |(_, rest)| rest.strip_suffix(')').unwrap_or(rest));
    let inside = inside.replace(" [,", ",").replace(['[', ']'], "");
    let (mut depth, mut previous) = (0, ' ');
    let is_separator = |letter| {
        match (std::mem::replace(&mut previous, letter), letter) {
            // A lambda's arrow closes nothing.
            ('=', '>') => {}
            (_, '(' | '<') => depth += 1,
            (_, ')' | '>') => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0
    };
    let parameters = inside.split(is_separator).map(str::trim).filter(|text| !text.is_empty());
    let arguments = parameters.map(|text| {
        let (name, ty) = text.split_once(' ').unwrap_or(("", text));
        argument(name, ty)
    });
    json!({"arguments": Json::from_iter(arguments), "returnType": result, "description": description})
}

fn argument(name: &str, ty: &str) -> Json {
    let (ty, is_variadic) = ty.strip_suffix("...").map_or((ty, false), |ty| (ty, true));
    json!({"name": name, "type": ty, "description": "", "isVariadic": is_variadic})
}
