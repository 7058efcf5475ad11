//! Turns the saved state of a query into that of its next version, as the plans' comparison says.
//!
//! It is a function from saved pieces to saved pieces, so no running operator knows of upgrades.

mod offline;
mod records;
mod table;

use std::sync::Arc;

use millrace_columns::{Batch, unread_column};
use millrace_plans::upgrade::{Carry, Upgrade, Version, derivation};
use millrace_plans::{
    ColumnRole, Op, Output, Query, Scan, Source, SourceColumn, SourceKind, Step, Upsert,
    step_outputs,
};
pub use offline::{Offline, run_offline};
pub use table::corrections;

use crate::{Emit, Epoch, Program, SavedState};

/// What a new version starts from.
#[derive(Default)]
pub struct Migrated {
    /// Its state, to be restored in this order.
    pub state: Vec<SavedState>,
    /// What its sink must be given to agree with that state, in the sink's record columns.
    pub corrections: Vec<Batch>,
}

/// The state of `new`, given all pieces of that of `old`, oldest first. The verdict of `upgrade`
/// must be that the state is kept or migrated.
pub fn migrate(
    upgrade: &Upgrade,
    old: &Version,
    new: &Version,
    state: Vec<SavedState>,
) -> Result<Migrated, String> {
    let (old, new) = (Steps::new(old)?, Steps::new(new)?);
    let mut migrated = Migrated::default();
    for (index, carry) in upgrade.steps.iter().enumerate() {
        let Carry::From { step, .. } = *carry else { continue };
        let rewrite = records::rewrite(upgrade, (&old, step), (&new, index))?;
        for (had, has) in old.state_names(step).zip(new.state_names(index)) {
            for piece in state.iter().filter(|piece| piece.step == had) {
                let carried = records::carry(piece, &has, rewrite.as_ref());
                migrated.state.extend(carried.map_err(|cause| piece.blame(cause))?);
            }
        }
    }

    let recomputed = (0..upgrade.steps.len()).filter(|&at| upgrade.steps[at] == Carry::Recomputed);
    let recomputed: Vec<_> = recomputed.collect();
    if recomputed.is_empty() {
        return Ok(migrated);
    }
    let is_kept = |at: usize| matches!(upgrade.steps[at], Carry::From { .. });
    let derived = new.derive(&recomputed, upgrade.corrects, &is_kept, &migrated.state)?;
    let names: Vec<_> = recomputed.iter().flat_map(|&at| new.state_names(at)).collect();
    migrated.state.extend(derived.state.into_iter().filter(|piece| names.contains(&piece.step)));
    if let (true, Some(had), Some(has)) = (upgrade.corrects, old.version.sink(), new.version.sink())
    {
        let written = old.derive(&[], true, &|_| true, &state)?.rows;
        migrated.corrections = corrections((had, &written), (has, &derived.rows), false);
    }
    Ok(migrated)
}

/// A version, with what each of its steps emits.
struct Steps<'a> {
    version: &'a Version,
    list: &'a [Step],
    outputs: Vec<Output>,
}

impl<'a> Steps<'a> {
    fn new(version: &'a Version) -> Result<Self, String> {
        let list = &version.query.steps[..];
        let outputs = step_outputs(list, &[]).map_err(|error| error.to_string())?;
        Ok(Self { version, list, outputs })
    }

    /// The place of the input numbered `side` of the step at `index`.
    fn input(&self, index: usize, side: usize) -> usize {
        let name = &self.list[index].inputs[side];
        self.list.iter().position(|step| step.name == *name).expect("the steps were checked")
    }

    /// The names under which the step at `index` saves state.
    fn state_names(&self, index: usize) -> impl Iterator<Item = String> {
        let step = &self.list[index];
        let remembered = step.inputs.iter().filter(|_| matches!(step.op, Op::Recurse(_)));
        let remembered = remembered.map(|input| format!("{}/{input}", step.name));
        std::iter::once(step.name.clone()).chain(remembered)
    }

    /// Runs the steps up to `targets`, and up to the sink if `to_sink`, on the rows that earlier
    /// steps hold in `state`. Each of those is read as if it were a table.
    fn derive(
        &self,
        targets: &[usize],
        to_sink: bool,
        is_at_hand: &dyn Fn(usize) -> bool,
        state: &[SavedState],
    ) -> Result<Offline, String> {
        let query = &self.version.query;
        let targets = [targets, to_sink.then_some(self.list.len() - 1).as_slice()].concat();
        let (Some((holders, between)), Some(sink)) =
            (derivation(query, &targets, is_at_hand), self.version.sink())
        else {
            return Err("its state does not follow from the rows that it holds".to_owned());
        };
        let (mut steps, mut sources, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
        for holder in holders {
            let (step, columns) = (&self.list[holder], &self.outputs[holder].columns);
            let (name, kind) = (format!("/{}", step.name), SourceKind::Table);
            let (key, rows) = records::held_rows(self, holder, state)?;
            for mut batch in table::batches(columns, rows) {
                batch.columns.extend([(); 2].map(|()| unread_column(batch.timestamps.len())));
                inputs.push((name.clone(), batch));
            }
            let declared = columns.iter().map(|column| SourceColumn {
                name: column.name.clone(),
                ty: column.ty.clone(),
                role: ColumnRole::Value,
            });
            let table = Source { name: name.clone(), kind, window: None, ..sink.clone() };
            sources.push(Source { columns: declared.collect(), ..table });
            let (source, columns) = (name.clone(), columns.clone());
            let scan = Op::Scan(Scan { source, kind, columns, reject_null_keys: false });
            steps.push(Step { name: name.clone(), inputs: Vec::new(), op: scan });
            steps.push(Step { inputs: vec![name], op: Op::Upsert(Upsert { key }), ..step.clone() });
        }
        steps.extend(between.into_iter().map(|at| self.list[at].clone()));
        let find = |name: &str| sources.iter().find(|source| source.name == name);
        let program =
            Program::new(&Query { steps, ..query.clone() }, to_sink.then_some(sink), &find);
        let program = Arc::new(program.map_err(|error| error.to_string())?);
        run_offline(&program, None, &inputs, Epoch::FIRST, Emit::Batched)
    }
}
