//! WITH RECURSIVE, on differential's `iterate`.
//!
//! Times inside the loop are only partially ordered, so its body runs on differential's own
//! operators over packed rows. Batches are packed on the way in and unpacked on the way out. Only
//! the inputs are saved; a restore replays them, and drops what that derives.

mod body;
mod boundary;

use differential_dataflow::VecCollection;
use differential_dataflow::operators::iterate::Iterate;
use millrace_plans::Recurse;
use timely::order::Product;

use crate::dataflow::{Inlet, Route, Schedule};
use crate::render::{Edge, Rendered, Site};

type Row = Vec<u8>;
/// A position in the input, and a round.
type LoopTime = Product<u64, u64>;
type Collection<'s, T> = VecCollection<'s, T, Row, isize>;

pub(crate) fn render<'s>(
    site: &mut Site<'s, '_>,
    step: &Recurse,
    inputs: &[&Edge<'s>],
) -> Rendered<'s> {
    let input_outputs: Vec<_> = inputs.iter().map(|input| &input.output).collect();
    let outputs =
        step.body_outputs(site.step, &input_outputs).map_err(|error| error.to_string())?;

    let mut collections = Vec::new();
    let mut inlets = Vec::new();
    for (name, input) in site.step.inputs.iter().zip(inputs) {
        let whole_row: Vec<usize> = (0..input.columns().len()).collect();
        let schedule = Schedule { at_start: site.resumed, at_end: false };
        let name = format!("{}/{name}", site.step.name);
        let remember = boundary::Remember::new(input);
        let remembered = site.stateful_as(name, vec![input.by_key(&whole_row)], schedule, remember);
        collections.push(boundary::pack(remembered, site.demand.every_change));
        let batches = site.map(&input.batches, |batch| batch.with_columns(Vec::new()));
        inlets.push(Inlet { batches, route: Route::Broadcast, empty: Default::default() });
    }

    let mut built = Ok(());
    let result = Iterate::iterate(site.scope, |inner, so_far: Collection<LoopTime>| {
        let entered: Vec<_> = collections.into_iter().map(|input| input.enter(inner)).collect();
        let mut body = body::Body::new(site.reporter.clone());
        body.define(&site.step.name, site.output, so_far);
        for ((name, output), input) in site.step.inputs.iter().zip(&input_outputs).zip(&entered) {
            body.define(name, output, input.clone());
        }
        let all = match body.render(&step.body, &outputs) {
            Ok(derived) => entered[0].clone().concat(derived),
            Err(message) => {
                built = Err(message);
                entered[0].clone()
            }
        };
        let all = if step.distinct { body::distinct(all) } else { all.consolidate() };
        body::limit_rounds(all, step.max_rounds, site.reporter.clone())
    });
    built?;

    let types = inputs[0].arrow_types();
    let batches = boundary::unpack_changes(result.consolidate(), types, site.reporter.clone());
    inlets.insert(0, site.edge(batches).in_place());
    let restamp = boundary::Restamp { resumed: site.resumed };
    let batches = site.stateful(inlets, Schedule::default(), restamp);
    Ok(site.edge(batches))
}
