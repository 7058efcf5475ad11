//! The functions that count how often each value occurs: COLLECT_SET, HISTOGRAM and ATTR.

use arrow_array::ArrayRef;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use millrace_columns::packed::{Rows, write_bytes, write_int};
use millrace_plans::SqlType;

use super::fold::{Fold, load_all, load_int, save_all};
use super::packed_values::{NULL, STRUCT_TAG, SmallBytes, load_value, push_array, unpack_results};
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
    Tally { report, limit, ty: request.call.ty.clone() }.build(request)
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
    ty: SqlType,
}

/// Packed values in their order of arrival.
type Counts = IndexMap<SmallBytes, i64, RandomState>;

impl Tally {
    fn count(&self, counts: &mut Counts, value: &[u8], copies: i64) {
        if let Some(count) = counts.get_mut(value) {
            *count += copies;
        } else if counts.len() < self.limit {
            counts.insert(SmallBytes::from_slice(value), copies);
        }
    }
}

impl Fold for Tally {
    type State = Counts;
    type Input<'a> = Rows;
    type Output = Rows;

    fn takes_nulls(&self) -> bool {
        true
    }

    fn input(&self, args: &[ArrayRef], _: &[u64]) -> Rows {
        Rows::pack(args, args[0].len())
    }

    fn add(&self, counts: &mut Counts, values: &Rows, row: usize) {
        self.count(counts, values.get(row), 1);
    }

    fn remove(&self, counts: &mut Counts, values: &Rows, row: usize) {
        match counts.get_mut(values.get(row)) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = counts.shift_remove(values.get(row)),
        }
    }

    fn merge(&self, into: &mut Counts, from: Counts) {
        from.iter().for_each(|(value, &copies)| self.count(into, value, copies));
    }

    fn emit(&self, counts: &Counts, _: i64, output: &mut Rows) {
        match self.report {
            Report::Values => push_array(output, counts.len(), counts.keys()),
            Report::Counts => output.push_with(|out| {
                save_all(counts, out, |(value, count), out| {
                    out.push(STRUCT_TAG);
                    out.extend_from_slice(value);
                    write_int(*count, out);
                });
            }),
            Report::OnlyValue => {
                let only = counts.first().filter(|_| counts.len() == 1);
                output.push(only.map_or(NULL, |(value, _)| value));
            }
        }
    }

    fn finish(&self, output: Rows) -> Result<ArrayRef, String> {
        unpack_results(&self.ty, &output)
    }

    fn save(&self, counts: &Counts, out: &mut Vec<u8>) {
        save_all(counts, out, |(value, count), out| {
            write_bytes(value, out);
            write_int(*count, out);
        });
    }

    fn load(&self, bytes: &mut &[u8]) -> Counts {
        load_all(bytes, |bytes| (load_value(bytes), load_int(bytes)))
    }
}
