//! Decides what records a query writes: stream or table, and which columns are the key.

use millrace_plans::{
    ColumnRole, Expr, KeyWindow, Projection, ROWOFFSET, ROWPARTITION, ROWTIME, SortKey,
    SourceColumn, SourceKind, SqlType, WINDOWEND, WINDOWSTART,
};

use super::Target;
use super::binder::{KeyColumn, Outputs, WindowKey};
use super::items::{Item, WINDOW_BOUNDS, unused_name};
use crate::Diagnostic;
use crate::logical::{Definitions, Id, Node, Operation, Plan, exprs, label};
use crate::physical::Sink;

const RESERVED_NAMES: [&str; 5] = [ROWTIME, ROWPARTITION, ROWOFFSET, WINDOWSTART, WINDOWEND];

/// The records of a query.
pub(super) struct Records {
    pub kind: SourceKind,
    pub columns: Vec<SourceColumn>,
    pub window: Option<KeyWindow>,
    pub shown: Vec<String>,
    pub order: Vec<SortKey>,
    pub sink: Sink,
}

/// The key that was chosen for them.
#[derive(Default)]
struct Key {
    columns: Vec<KeyPart>,
    window: Option<WindowKey>,
    /// No columns tell the rows apart.
    needs_row_id: bool,
}

struct KeyPart {
    /// The select item that names it. A bare SELECT need not have one.
    item: Option<usize>,
    value: Id,
}

pub(super) fn describe(
    mut plan: Plan,
    mut outputs: Outputs,
    target: Target,
    beyond_dialect: bool,
) -> Result<(Plan, Records), Vec<Diagnostic>> {
    let kind = kind(&plan.root, &outputs, target, beyond_dialect)?;
    let mut shown: Vec<_> = outputs.items.iter().map(|item| item.name.clone()).collect();
    take_bounds(&mut outputs, target, beyond_dialect);
    let order = select_sort_columns(&mut outputs);
    let selects =
        |window: &WindowKey| outputs.items.iter().any(|item| window.bounds.contains(&item.id));
    let bounds_selected = outputs.key.window.as_ref().is_some_and(selects);
    let reserved: &[&str] = match target {
        Target::Sink(_) => &RESERVED_NAMES,
        Target::User if outputs.key.window.is_some() && !beyond_dialect => &WINDOW_BOUNDS,
        Target::User => &[],
    };
    check_items(&outputs.items, reserved)?;
    let key = match (beyond_dialect, kind, target) {
        (true, SourceKind::Table, _) => inferred_key(&plan, &outputs),
        (true, SourceKind::Stream, _) => selected_key(&outputs),
        (false, _, Target::User) => any_key(&outputs),
        (false, _, Target::Sink(_)) => required_key(&outputs)?,
    };

    let (mut columns, mut ids) = lay_out(&outputs.items, &key, &plan.definitions);
    let name = unused_name("ROWID", |name| columns.iter().any(|column| column.name == name));
    let row_id = key.needs_row_id.then(|| name.clone());
    if kind == SourceKind::Table && key.columns.is_empty() {
        if !key.needs_row_id {
            // There is one row, or one for each window, and it is updated in place.
            let id = plan.definitions.column(&name, SqlType::String);
            let constant = exprs::projection(&id, Expr::literal(SqlType::String, "0"));
            plan.root = plan.root.compute(vec![Projection { from_key: true, ..constant }]);
            ids.push(id);
        }
        columns.push(SourceColumn { name, ty: SqlType::String, role: ColumnRole::RowId });
    }
    let mut written: Vec<_> = columns.iter().map(|column| column.name.clone()).zip(ids).collect();
    let mut key_names: Vec<_> =
        columns.iter().filter(|c| c.is_key()).map(|c| c.name.clone()).collect();
    if let Some(window) = &key.window {
        written.extend(WINDOW_BOUNDS.map(str::to_owned).into_iter().zip(window.bounds.clone()));
        key_names.extend(WINDOW_BOUNDS.map(str::to_owned));
    }
    shown.retain(|name| written.iter().any(|(column, _)| column == name));
    let append_only = plan.root.facts.append_only;
    let has_passing_states =
        beyond_dialect && (key.needs_row_id || !changes_key_by_key(&plan.root));
    let sink = Sink {
        columns: written,
        rekey: outputs.key.is_replaced,
        row_id,
        consolidate: (has_passing_states && !append_only).then_some(key_names),
    };
    let window = key.window.map(|key| KeyWindow { bounds_selected, ..key.window });
    Ok((plan, Records { kind, columns, window, shown, order, sink }))
}

/// The order by the names of the result's columns. What it needs is selected, though not shown.
fn select_sort_columns(outputs: &mut Outputs) -> Vec<SortKey> {
    let Outputs { items, order, span, .. } = outputs;
    let by_name = |key: &SortKey| {
        if items.iter().all(|item| item.id != key.column) {
            let name = unused_name("ORDER", |name| items.iter().any(|item| item.name == name));
            items.push(Item {
                name,
                id: key.column.clone(),
                span: *span,
                is_untyped_null: false,
                is_from_star: false,
            });
        }
        let item = items.iter().find(|item| item.id == key.column).expect("it is selected now");
        SortKey { column: item.name.clone(), ..key.clone() }
    };
    order.iter().map(by_name).collect()
}

/// The key columns and then the other items, with the id of each.
fn lay_out(items: &[Item], key: &Key, definitions: &Definitions) -> (Vec<SourceColumn>, Vec<Id>) {
    let mut taken: Vec<_> = items.iter().map(|item| item.name.clone()).collect();
    let keys = key.columns.iter().map(|KeyPart { item, value }| {
        let unselected = || unused_name(label(value), |name| taken.iter().any(|own| own == name));
        let name = item.map_or_else(unselected, |at| items[at].name.clone());
        taken.push(name.clone());
        (name, value, ColumnRole::Key)
    });
    let is_value = |&at: &usize| key.columns.iter().all(|part| part.item != Some(at));
    let values = (0..items.len()).filter(is_value).map(|at| &items[at]);
    let values = values.map(|item| (item.name.clone(), &item.id, ColumnRole::Value));
    let column = |(name, id, role): (String, &Id, ColumnRole)| {
        (SourceColumn { name, ty: definitions.column_type(id).clone(), role }, id.clone())
    };
    keys.chain(values).map(column).unzip()
}

fn kind(
    root: &Node,
    outputs: &Outputs,
    target: Target,
    beyond_dialect: bool,
) -> Result<SourceKind, Diagnostic> {
    let is_table = !root.facts.append_only || (outputs.emits_final && !beyond_dialect);
    let (message, help) = match target {
        // Only a table is held until the end, when its rows can be put in order.
        Target::User if is_table || !outputs.order.is_empty() => return Ok(SourceKind::Table),
        Target::User => return Ok(SourceKind::Stream),
        Target::Sink(SourceKind::Stream) if is_table => (
            "this query's result is a table, because its rows can change",
            "write it to a table, with CREATE TABLE",
        ),
        Target::Sink(SourceKind::Table) if !is_table && !beyond_dialect => (
            "this query's result is a stream, because it only adds rows",
            "use CREATE STREAM, or add GROUP BY",
        ),
        Target::Sink(kind) => return Ok(kind),
    };
    Err(Diagnostic::error("result-kind-mismatch", outputs.span, message).with_help(help))
}

/// Takes out the window bounds that are selected under their own names, where that is allowed.
/// The key holds them already.
fn take_bounds(outputs: &mut Outputs, target: Target, beyond_dialect: bool) {
    let Some(window) = &outputs.key.window else { return };
    outputs.items.retain(|item| {
        let mut bounds = window.bounds.iter().zip(WINDOW_BOUNDS);
        let is_bound = bounds.any(|(id, name)| *id == item.id && name == item.name);
        let is_allowed = if target == Target::User { !beyond_dialect } else { item.is_from_star };
        !(is_bound && is_allowed)
    });
}

fn check_items(items: &[Item], reserved: &[&str]) -> Result<(), Vec<Diagnostic>> {
    let mut errors = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let Item { name, span, .. } = item;
        errors.extend(item.require_type().err());
        let is_reserved = reserved.contains(&name.as_str());
        let may_stay = item.is_from_star && !WINDOW_BOUNDS.contains(&name.as_str());
        let error = if is_reserved && !may_stay {
            Diagnostic::error(
                "reserved-name",
                *span,
                format!("`{name}` is reserved, and cannot name a column of the result"),
            )
        } else if items[..index].iter().any(|earlier| earlier.name == *name) {
            Diagnostic::error(
                "duplicate-name",
                *span,
                format!("the result has two columns called `{name}`"),
            )
        } else {
            continue;
        };
        errors.push(error.with_help("give it another name with AS"));
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

/// The items that select a key column, by the first of its spellings that any does.
fn selecting(column: &KeyColumn, items: &[Item]) -> Vec<usize> {
    let by = |id: &Id| (0..items.len()).filter(|&at| items[at].id == *id).collect::<Vec<_>>();
    column.spellings.iter().map(by).find(|found| !found.is_empty()).unwrap_or_default()
}

/// The record key, whether or not it is selected.
fn any_key(outputs: &Outputs) -> Key {
    let part = |column: &KeyColumn| KeyPart {
        item: selecting(column, &outputs.items).first().copied(),
        value: column.value.clone(),
    };
    let columns = outputs.key.columns.iter().map(part).collect();
    Key { columns, window: outputs.key.window.clone(), needs_row_id: false }
}

/// ksqlDB's rule: each key column is selected exactly once, and so is some value.
fn required_key(outputs: &Outputs) -> Result<Key, Diagnostic> {
    let Outputs { items, key, span, .. } = outputs;
    let mut missing = Vec::new();
    for column in &key.columns {
        match selecting(column, items)[..] {
            [] => missing.push(format!("`{}`", column.text)),
            [_] => {}
            [first, second, ..] => {
                let (first, second) = (&items[first], &items[second]);
                let message = format!(
                    "the key is selected twice, as `{}` and as `{}`",
                    first.name, second.name
                );
                let error = Diagnostic::error("key-projected-twice", second.span, message);
                return Err(error.with_help("AS_VALUE(...) copies a key into the value"));
            }
        }
    }
    let span = items.iter().map(|item| item.span).reduce(|all, item| all.to(item)).unwrap_or(*span);
    if !missing.is_empty() {
        let message = format!("the query must select its key: {}", missing.join(", and "));
        let error = Diagnostic::error("key-missing-from-projection", span, message);
        return Err(error.with_help("add it to the select list, under any name"));
    }
    if items.len() == key.columns.len() {
        let error = Diagnostic::error(
            "key-only-projection",
            span,
            "the query selects its key and no value",
        );
        return Err(error.with_help("select another column, or copy the key with AS_VALUE(...)"));
    }
    Ok(any_key(outputs))
}

/// A stream keeps its record key if that is selected beside some value, and otherwise has none.
fn selected_key(outputs: &Outputs) -> Key {
    let part = |column: &KeyColumn| {
        let at = *selecting(column, &outputs.items).first()?;
        Some(KeyPart { item: Some(at), value: outputs.items[at].id.clone() })
    };
    match outputs.key.columns.iter().map(part).collect::<Option<Vec<_>>>() {
        Some(columns) if (1..outputs.items.len()).contains(&columns.len()) => {
            Key { columns, window: free_window(outputs).cloned(), needs_row_id: false }
        }
        _ => Key::default(),
    }
}

/// A table's key is the first set of selected columns that is known to tell its rows apart and
/// leaves some value. The window of its own WINDOW clause or source counts as selected.
fn inferred_key(plan: &Plan, outputs: &Outputs) -> Key {
    let (items, window) = (&outputs.items, free_window(outputs));
    let is_bound = |id: &&Id| window.is_some_and(|window| window.bounds.contains(id));
    let part = |id: &Id| {
        let at = items.iter().position(|item| item.id == *id)?;
        let can_be_key = !holds_map(plan.definitions.column_type(id));
        can_be_key.then(|| KeyPart { item: Some(at), value: id.clone() })
    };
    let usable = |candidate: &Vec<Id>| {
        let columns: Vec<_> =
            candidate.iter().filter(|id| !is_bound(id)).map(part).collect::<Option<_>>()?;
        let window = window.filter(|_| columns.len() < candidate.len()).cloned();
        (columns.len() < items.len()).then_some(Key { columns, window, needs_row_id: false })
    };
    // A total is one row that changes, but a new leader is another row, which displaces the old.
    let has_leaders = plan.nodes().iter().any(|node| matches!(node.operation, Operation::TopN(_)));
    let mut keys = plan.root.facts.keys.iter().filter_map(usable);
    let visible = keys.clone().find(|key| !key.columns.is_empty());
    let key = visible.or_else(|| keys.find(|_| !has_leaders));
    key.unwrap_or(Key { needs_row_id: true, ..Key::default() })
}

/// The key's window, unless a bare SELECT has taken the name of a bound for a plain column.
fn free_window(outputs: &Outputs) -> Option<&WindowKey> {
    let is_taken = outputs.items.iter().any(|item| WINDOW_BOUNDS.contains(&item.name.as_str()));
    outputs.key.window.as_ref().filter(|_| !is_taken)
}

/// Equal maps may be encoded in different orders, so they make no key.
fn holds_map(ty: &SqlType) -> bool {
    match ty {
        SqlType::Map(..) => true,
        SqlType::Array(element) => holds_map(element),
        SqlType::Struct(fields) => fields.iter().any(|field| holds_map(&field.ty)),
        _ => false,
    }
}

/// True if each change already replaces or deletes the row of one key, as a sink needs.
fn changes_key_by_key(node: &Node) -> bool {
    match &node.operation {
        Operation::Compute(_) | Operation::Filter(_) => changes_key_by_key(&node.inputs[0]),
        Operation::Aggregate { .. } => node.inputs[0].facts.append_only,
        Operation::Scan(_) => true,
        _ => false,
    }
}
