//! The steps inside a recursion, as differential operators over packed rows.

use std::collections::HashMap;

use arrow_schema::DataType;
use differential_dataflow::{AsCollection, VecCollection};
use millrace_columns::packed::{Rows, skip, unpack};
use millrace_columns::{Batch, Flags, arrow_type};
use millrace_plans::{Arrange, Join, JoinKind, Op, Output, Step, find_column};
use smallvec::SmallVec;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

use super::{Collection, LoopTime, Row};
use crate::dataflow::Reporter;
use crate::steps::{MAX_RESULTS, filter, project};

type InLoop<'s> = Collection<'s, LoopTime>;

/// The collections that the next step of the body may read.
pub(super) struct Body<'s, 'a> {
    known: HashMap<&'a str, Relation<'s, 'a>>,
    reporter: Reporter,
}

#[derive(Clone)]
struct Relation<'s, 'a> {
    rows: InLoop<'s>,
    output: &'a Output,
    nulls_match: bool,
}

impl<'s, 'a> Body<'s, 'a> {
    pub(super) fn new(reporter: Reporter) -> Self {
        Self { known: HashMap::new(), reporter }
    }

    pub(super) fn define(&mut self, name: &'a str, output: &'a Output, rows: InLoop<'s>) {
        self.known.insert(name, Relation { rows, output, nulls_match: false });
    }

    /// The rows of the last of `steps`.
    pub(super) fn render(
        &mut self,
        steps: &'a [Step],
        outputs: &'a [Output],
    ) -> Result<InLoop<'s>, String> {
        let mut last = None;
        for (step, output) in steps.iter().zip(outputs) {
            let inputs: Vec<_> =
                step.inputs.iter().map(|name| self.known[name.as_str()].clone()).collect();
            let (first, reporter) = (inputs[0].clone(), self.reporter.for_step(&step.name));
            let columns = &first.output.columns;
            let rows = match &step.op {
                Op::Filter(predicate) => {
                    first.in_batches(filter::prepare(predicate, columns, reporter)?)
                }
                Op::Project(step) => first.in_batches(project::prepare(step, columns, reporter)?),
                Op::Union => {
                    first.rows.concatenate(inputs[1..].iter().map(|input| input.rows.clone()))
                }
                Op::Distinct => distinct(first.rows),
                // The join arranges its inputs itself, at the loop's times.
                Op::Arrange(_) => first.rows,
                Op::Join(step) => join(step, &first, &inputs[1])?,
                _ => unreachable!("the body was checked to have only these steps"),
            };
            let nulls_match = matches!(step.op, Op::Arrange(Arrange { nulls_match: true, .. }));
            last = Some(rows.clone());
            self.known.insert(&step.name, Relation { rows, output, nulls_match });
        }
        last.ok_or_else(|| "its body is empty".to_owned())
    }
}

pub(super) fn distinct(rows: InLoop<'_>) -> InLoop<'_> {
    rows.map(|row| (row, ())).reduce(|_, _, output| output.push(((), 1))).map(|(row, ())| row)
}

/// Stops the query, and the loop, once rows still change after `max_rounds` or multiply beyond
/// what could be emitted.
pub(super) fn limit_rounds(rows: InLoop<'_>, max_rounds: u32, reporter: Reporter) -> InLoop<'_> {
    let mut in_round = (LoopTime::default(), 0usize);
    transform(rows, move |mut updates| {
        for (_, time, diff) in &updates {
            let earlier = if in_round.0 == *time { in_round.1 } else { 0 };
            in_round = (*time, earlier.saturating_add(diff.unsigned_abs()));
            if time.inner > u64::from(max_rounds) {
                reporter.fail(format!(
                    "the recursion still derives rows after {max_rounds} rounds; bound it \
                     with a condition, or raise 'sql.recursion.max.rounds'"
                ));
            } else if in_round.1 > MAX_RESULTS / 16 {
                reporter.fail(format!(
                    "the recursion derives over {} rows in round {}; look for a cycle",
                    MAX_RESULTS / 16,
                    time.inner
                ));
            }
        }
        updates.retain(|_| !reporter.has_failed());
        updates
    })
}

type Updates = Vec<(Row, LoopTime, isize)>;

fn transform(rows: InLoop<'_>, mut logic: impl FnMut(Updates) -> Updates + 'static) -> InLoop<'_> {
    let stream =
        rows.inner.unary::<CapacityContainerBuilder<Updates>, _, _, _>(Pipeline, "rows", |_, _| {
            move |input, output| {
                input.for_each(|capability, updates| {
                    output.session(&capability).give_container(&mut logic(std::mem::take(updates)));
                });
            }
        });
    stream.as_collection()
}

impl<'s> Relation<'s, '_> {
    fn types(&self) -> Vec<DataType> {
        self.output.columns.iter().map(|column| arrow_type(&column.ty)).collect()
    }

    /// Runs a step's columnar logic on the rows. A batch's timestamps say which update each is.
    fn in_batches(&self, logic: impl Fn(Batch) -> Batch + 'static) -> InLoop<'s> {
        let types = self.types();
        transform(self.rows.clone(), move |updates| {
            let columns = unpack(&types, updates.iter().map(|update| &update.0[..]));
            let flags = updates
                .iter()
                .map(|update| if update.2 < 0 { Flags::RETRACT } else { Flags::NONE });
            let result = logic(Batch {
                positions: updates.iter().map(|update| update.1.outer).collect(),
                flags: Flags::column(flags),
                ..Batch::new(columns, Vec::from_iter(0..updates.len() as i64))
            });
            let rows = Rows::pack(&result.columns, result.len());
            let origins = result.timestamps.iter().map(|&index| &updates[index as usize]);
            rows.iter()
                .zip(origins)
                .map(|(row, (_, time, diff))| (row.to_vec(), *time, *diff))
                .collect()
        })
    }

    /// The rows by join key. One whose key can match nothing gets a key that only `side` uses.
    fn by_key(&self, side: u8) -> Result<VecCollection<'s, LoopTime, (Row, Row), isize>, String> {
        let key = self.output.arranged_by.iter().flatten();
        let key = key.map(|column| Ok(find_column(&self.output.columns, &column.name)?.0));
        let key = key.collect::<Result<Vec<_>, String>>()?;
        let (types, nulls_match) = (self.types(), self.nulls_match);
        Ok(self.rows.clone().map(move |row| {
            let values = split(&types, &row);
            let packed = match !nulls_match && key.iter().any(|&at| values[at] == NULL) {
                true => vec![u8::MAX, side],
                false => key.iter().flat_map(|&at| values[at]).copied().collect(),
            };
            drop(values);
            (packed, row)
        }))
    }
}

const NULL: &[u8] = &[0];

/// The packed values of a row.
fn split<'a>(types: &[DataType], mut row: &'a [u8]) -> SmallVec<[&'a [u8]; 8]> {
    let next = |ty| {
        let rest = row;
        skip(ty, &mut row);
        &rest[..rest.len() - row.len()]
    };
    types.iter().map(next).collect()
}

fn join<'s>(
    step: &Join,
    left: &Relation<'s, '_>,
    right: &Relation<'s, '_>,
) -> Result<InLoop<'s>, String> {
    let index = |side: &Relation, name: &Option<String>| {
        name.as_ref()
            .map(|name| Ok::<_, String>(find_column(&side.output.columns, name)?.0))
            .transpose()
    };
    let sources = step.columns.iter().map(|c| Ok([index(left, &c.left)?, index(right, &c.right)?]));
    let sources = sources.collect::<Result<Vec<_>, String>>()?;
    let types = [left.types(), right.types()];
    let combine = move |rows: [Option<&Row>; 2]| -> Row {
        let values = [0, 1].map(|side| rows[side].map(|row| split(&types[side], row)));
        let value = |at: &[Option<usize>; 2]| {
            (0..2).find_map(|side| Some(values[side].as_ref()?[at[side]?]))
        };
        sources.iter().flat_map(|at| value(at).unwrap_or(NULL)).copied().collect()
    };

    let sides = [left.by_key(0)?, right.by_key(1)?];
    // The rows of one side that have a match, or that have none.
    let alone = |side: usize, matched: bool| {
        let keys = distinct(sides[1 - side].clone().map(|(key, _)| key));
        let rows = sides[side].clone();
        let with_match = rows.clone().semijoin(keys);
        let rows = if matched { with_match } else { rows.concat(with_match.negate()) };
        let combine = combine.clone();
        rows.map(move |(_, row)| combine([0, 1].map(|at| (at == side).then_some(&row))))
    };
    let pairs = || {
        let combine = combine.clone();
        sides[0]
            .clone()
            .join_map(sides[1].clone(), move |_, left, right| combine([Some(left), Some(right)]))
    };
    Ok(match step.kind {
        JoinKind::Inner => pairs(),
        JoinKind::Left => pairs().concat(alone(0, false)),
        JoinKind::Right => pairs().concat(alone(1, false)),
        JoinKind::Full => pairs().concat(alone(0, false)).concat(alone(1, false)),
        JoinKind::Semi => alone(0, true),
        JoinKind::Anti => alone(0, false),
    })
}
