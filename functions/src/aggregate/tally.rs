//! The functions that count how often each value occurs: COLLECT_SET, HISTOGRAM and ATTR.

use arrow_array::ArrayRef;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use millrace_columns::arrow_type;
use millrace_columns::packed::{Rows, write_bytes, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_plans::SqlType;

use super::fold::{Fold, save_all};
use super::map_order::{holds_maps, with_sorted_maps};
use super::packed_values::{NULL, STRUCT_TAG, SmallBytes, load_values, push_array, unpack_results};
use super::{Built, Request};

const HISTOGRAM_LIMIT: usize = 1000;

pub(super) fn tally(report: Report, request: &Request) -> Built {
    let limit = match report {
        Report::Values => request.limit_or(usize::MAX),
        Report::Counts => request.limit_or(HISTOGRAM_LIMIT),
        // On a stream, a second value settles the result for good.
        Report::OnlyValue if !request.retractions => 2,
        Report::OnlyValue => usize::MAX,
    };
    Tally { report, limit, argument: request.types[0].clone(), ty: request.call.ty.clone() }
        .build(request)
}

/// What the result tells of the tally.
#[derive(Clone, Copy)]
pub(super) enum Report {
    Values,
    Counts,
    OnlyValue,
}

struct Tally {
    report: Report,
    limit: usize,
    argument: SqlType,
    ty: SqlType,
}

/// Packed values with their maps sorted, in their order of arrival.
type Counts = IndexMap<SmallBytes, Copies, RandomState>;

struct Copies {
    count: i64,
    /// The first copy as it came, if sorting its maps has changed it.
    unsorted: Option<Box<SmallBytes>>,
}

impl Copies {
    fn new(count: i64, sorted: &[u8], value: &[u8]) -> Self {
        Self { count, unsorted: (value != sorted).then(|| Box::new(value.into())) }
    }
}

fn first_copy<'a>((sorted, copies): (&'a SmallBytes, &'a Copies)) -> &'a SmallBytes {
    copies.unsorted.as_deref().unwrap_or(sorted)
}

impl Tally {
    fn count(&self, counts: &mut Counts, sorted: &[u8], value: &[u8], count: i64) {
        if let Some(copies) = counts.get_mut(sorted) {
            copies.count += count;
        } else if counts.len() < self.limit {
            counts.insert(sorted.into(), Copies::new(count, sorted, value));
        }
    }
}

impl Fold for Tally {
    type State = Counts;
    /// The values with their maps sorted and, if they have maps, as they came.
    type Input<'a> = (Rows, Option<Rows>);
    type Output = Rows;

    fn takes_nulls(&self) -> bool {
        true
    }

    fn input(&self, args: &[ArrayRef], _: &[u64]) -> (Rows, Option<Rows>) {
        let pack = |column: &ArrayRef| Rows::pack([column], column.len());
        let unsorted = holds_maps(&self.argument).then(|| pack(&args[0]));
        (pack(&with_sorted_maps(&args[0], &self.argument)), unsorted)
    }

    fn add(&self, counts: &mut Counts, (sorted, unsorted): &Self::Input<'_>, row: usize) {
        self.count(counts, sorted.get(row), unsorted.as_ref().unwrap_or(sorted).get(row), 1);
    }

    fn remove(&self, counts: &mut Counts, (sorted, _): &Self::Input<'_>, row: usize) {
        match counts.get_mut(sorted.get(row)) {
            Some(Copies { count: count @ 2.., .. }) => *count -= 1,
            _ => _ = counts.shift_remove(sorted.get(row)),
        }
    }

    fn merge(&self, into: &mut Counts, from: Counts) {
        for entry @ (sorted, copies) in &from {
            self.count(into, sorted, first_copy(entry), copies.count);
        }
    }

    fn emit(&self, counts: &Counts, _: i64, output: &mut Rows) {
        match self.report {
            Report::Values => push_array(output, counts.len(), counts.iter().map(first_copy)),
            Report::Counts => output.push_with(|out| {
                save_all(counts, out, |(value, copies), out| {
                    out.push(STRUCT_TAG);
                    out.extend_from_slice(value);
                    write_int(copies.count, out);
                });
            }),
            Report::OnlyValue => {
                let only = counts.first().filter(|_| counts.len() == 1);
                output.push(only.map_or(NULL, |entry| first_copy(entry)));
            }
        }
    }

    fn finish(&self, output: Rows) -> Result<ArrayRef, String> {
        unpack_results(&self.ty, &output)
    }

    fn save(&self, counts: &Counts, out: &mut Vec<u8>) {
        save_all(counts, out, |(sorted, copies), out| {
            write_bytes(sorted, out);
            write_int(copies.count, out);
            save_all(&copies.unsorted, out, |value, out| write_bytes(value, out));
        });
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<Counts> {
        let types = [arrow_type(&self.argument)];
        stored::list(bytes, |bytes| {
            let (sorted, count) = (load_values(&types, bytes)?, stored::count(bytes)?);
            let unsorted = (stored::int(bytes)? > 0).then(|| load_values(&types, bytes));
            Ok((sorted, Copies { count, unsorted: unsorted.transpose()?.map(Box::new) }))
        })
    }
}
