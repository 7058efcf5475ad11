//! Emits constant rows before any input.

use millrace_columns::{Batch, Value};
use millrace_functions::evaluate_constant;
use millrace_plans::Values;

use crate::input::Feed;
use crate::render::{Rendered, Site};

pub(crate) fn render<'s>(site: &mut Site<'s, '_>, values: &Values) -> Rendered<'s> {
    let mut columns = Vec::new();
    for (index, column) in values.columns.iter().enumerate() {
        let constants = values.rows.iter().map(|row| evaluate_constant(&row[index]));
        columns.push(Value::column(&column.ty, &constants.collect::<Result<Vec<_>, _>>()?));
    }
    let feed = Feed::default();
    let (batches, _) = feed.subscribe(site.scope, &site.step.name);
    if site.scope.index() == 0 && !site.resumed {
        feed.add_producer().send(Batch::new(columns, vec![0; values.rows.len()]));
    }
    Ok(site.edge(batches))
}
