//! What changed in a query, in the words of its SQL.

use serde::Serialize;

use crate::Plan;

/// A clause or an item of one that only one version has.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Only the old one has it.
    Removed(String),
    /// Only the new one has it.
    Added(String),
}

/// The edits of the statement. If it has none, as when a function that it calls or a source that
/// it reads has changed, they are those of the steps and settings.
pub(super) fn edits(old: Option<&Plan>, new: Option<&Plan>) -> Vec<Edit> {
    let compare = |items: fn(&Plan) -> Vec<String>| {
        let [had, mut has] = [old, new].map(|plan| plan.map(items).unwrap_or_default());
        let mut edits = Vec::new();
        for item in had {
            match has.iter().position(|other| *other == item) {
                Some(at) => _ = has.remove(at),
                None => edits.push(Edit::Removed(item)),
            }
        }
        edits.extend(has.into_iter().map(Edit::Added));
        edits
    };
    Some(compare(clauses)).filter(|edits| !edits.is_empty()).unwrap_or_else(|| compare(steps))
}

/// A statement is printed with a clause or a selected item on each line.
fn clauses(plan: &Plan) -> Vec<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_list = |line: &str| matches!(line.trim(), "SELECT" | "SELECT DISTINCT");
    let lines = plan.statement.iter().enumerate().filter(|(_, line)| line.trim() != "SELECT");
    let clause = |(at, line): (usize, &String)| {
        let parent = plan.statement[..at].iter().rfind(|above| indent(above) < indent(line));
        let keyword = if parent.is_some_and(|parent| is_list(parent)) { "SELECT " } else { "" };
        format!("{keyword}{}", line.trim().trim_end_matches([',', ';']))
    };
    lines.map(clause).collect()
}

fn steps(plan: &Plan) -> Vec<String> {
    let Some(query) = &plan.query else { return Vec::new() };
    let settings = query.settings.iter().map(|(name, value)| format!("SET '{name}' = '{value}'"));
    settings.chain(query.steps.iter().map(|step| step.action(&query.steps))).collect()
}
