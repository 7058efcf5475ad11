//! Shows what a query does and what it costs: its steps, and the state that each one holds.
//!
//! The text comes from the steps, never from the SQL, so it describes what will really run.

mod graph;
mod step;

use std::collections::{BTreeMap, HashSet};

pub use graph::{dot, mermaid};

use self::step::Description;
use crate::{Op, Query, QueryKind, Step};

/// `query` as a tree, with its result at the root and its sources at the leaves.
pub fn tree(query: &Query) -> String {
    tree_with_notes(query, &BTreeMap::new())
}

/// Like [`tree`], with a line more under each step that `notes` names.
pub fn tree_with_notes(query: &Query, notes: &BTreeMap<&str, String>) -> String {
    let mut tree = Tree { text: String::new(), shown: HashSet::new(), notes };
    let writes = sink(query).map(|sink| format!(" writes {}", name(sink)));
    tree.line("", &(query.id.clone() + &writes.unwrap_or_default()));
    if let Some(result) = query.steps.last() {
        tree.branch(Branch::Step(&result.name), &Vec::from_iter(&query.steps), "", true);
    }
    tree.text
}

/// What `step`, which is one of `steps`, does.
pub fn action(step: &Step, steps: &[Step]) -> String {
    step::describe(step, &Vec::from_iter(steps)).action
}

struct Tree<'a> {
    text: String,
    /// A step with several readers is spelt out once.
    shown: HashSet<&'a str>,
    notes: &'a BTreeMap<&'a str, String>,
}

#[derive(Clone, Copy)]
enum Branch<'a> {
    Step(&'a str),
    /// The recursive term of a step.
    Body(&'a [Step]),
}

impl<'a> Tree<'a> {
    fn branch(&mut self, branch: Branch<'a>, scope: &[&'a Step], prefix: &str, is_last: bool) {
        let (twig, trunk) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let (twig, trunk) = (format!("{prefix}{twig}"), format!("{prefix}{trunk}"));
        match branch {
            Branch::Body(body) => {
                self.line(&twig, "each round adds");
                let scope: Vec<_> = body.iter().chain(scope.iter().copied()).collect();
                if let Some(result) = body.last() {
                    self.branch(Branch::Step(&result.name), &scope, &trunk, true);
                }
            }
            Branch::Step(name) => {
                let step = scope.iter().find(|step| step.name == name);
                let Some(step) = step.filter(|_| self.shown.insert(name)) else {
                    // Inside a recursion, the scope begins with its body.
                    let first = step.and_then(|step| body(step)?.first());
                    let is_inside = first.is_some_and(|first| std::ptr::eq(first, scope[0]));
                    let text = if is_inside { "the rows so far" } else { "as above" };
                    return self.line(&twig, &format!("[{name}] {text}"));
                };
                let Description { action, mut notes } = step::describe(step, scope);
                notes.extend(self.notes.get(name).cloned());
                let inputs = step.inputs.iter().map(|input| Branch::Step(input));
                let children: Vec<_> = inputs.chain(body(step).map(Branch::Body)).collect();
                self.line(&twig, &format!("[{name}] {action}"));
                let stem = if children.is_empty() { "   " } else { "│  " };
                notes.iter().for_each(|note| self.line(&format!("{trunk}{stem}"), note));
                for (index, child) in children.iter().enumerate() {
                    self.branch(*child, scope, &trunk, index + 1 == children.len());
                }
            }
        }
    }

    fn line(&mut self, prefix: &str, text: &str) {
        self.text.extend([prefix, &printable(text), "\n"]);
    }
}

/// A bare SELECT's sink only describes its rows.
fn sink(query: &Query) -> Option<&str> {
    query.sink.as_deref().filter(|_| query.kind != QueryKind::Select)
}

fn body(step: &Step) -> Option<&[Step]> {
    match &step.op {
        Op::Recurse(recurse) => Some(&recurse.body),
        _ => None,
    }
}

/// `name` as the user would type it: in backquotes only if it needs them.
pub fn name(name: &str) -> String {
    crate::expr_text::Name(name).to_string()
}

/// `text` with its control characters escaped, so that it cannot break a line or drive a terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// A length of time in the largest unit that divides it.
pub fn duration(milliseconds: i64) -> String {
    let units = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
    match units.into_iter().find(|(length, _)| milliseconds != 0 && milliseconds % length == 0) {
        Some((length, unit)) if milliseconds == length => format!("1 {unit}"),
        Some((length, unit)) => format!("{} {unit}s", milliseconds / length),
        None => format!("{milliseconds} ms"),
    }
}
