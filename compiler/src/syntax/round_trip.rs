//! Checks the printer against the parser, for the tests and for the fuzzer.

use super::ast::{Statement, StatementKind};
use super::{Variables, parse, print_create_as, print_create_source, print_insert_into, split};
use crate::session::on_deep_stack;

/// The canonical text of a statement that a plan can hold.
pub(super) fn print(statement: &Statement) -> Option<String> {
    Some(match &statement.kind {
        StatementKind::Query(query) => query.to_string(),
        StatementKind::CreateSource(create) => print_create_source(create).join("\n"),
        StatementKind::CreateAs(create) => print_create_as(create).join("\n"),
        StatementKind::InsertInto(insert) => print_insert_into(insert).join("\n"),
        _ => return None,
    })
}

/// Panics unless each statement of `sql` that parses prints as text that prints the same again.
pub fn fuzz_printer(sql: &str) {
    let printed = |sql: &str| -> Vec<String> {
        let parse = |text| parse(&text, &Variables::default(), &mut Vec::new()).ok();
        split(0, sql).into_iter().filter_map(|text| print(&parse(text)?)).collect()
    };
    on_deep_stack(|| {
        for once in printed(sql) {
            assert_eq!(printed(&once), [&*once]);
        }
    });
}
