//! The functions that keep values in their order of arrival: COLLECT_LIST, EARLIEST_BY_OFFSET,
//! LATEST_BY_OFFSET and LAG.

use std::collections::VecDeque;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use millrace_columns::arrow_type;
use millrace_columns::packed::{Rows, skip, write_bytes, write_int};
use millrace_columns::stored::{self, Checked};
use millrace_plans::SqlType;

use super::fold::{Fold, save_all};
use super::packed_values::{NULL, SmallBytes, load_values, push_array, unpack_results};
use super::{Built, Request};

pub(super) fn collect_list(request: &Request) -> Built {
    arrivals(request, Keep::Leading, request.limit_or(usize::MAX), true, Shape::Array)
}

pub(super) fn by_offset(keep: Keep, request: &Request) -> Built {
    let (limit, shape, flag) = match request.types.get(1) {
        Some(SqlType::Integer) => (request.count(1, 1)?, Shape::Array, 2),
        _ => (1, Shape::Single, 1),
    };
    let takes_nulls = flag < request.types.len() && !request.flag(flag)?;
    arrivals(request, keep, limit, takes_nulls, shape)
}

pub(super) fn lag(request: &Request) -> Built {
    let limit = 1 + if request.types.len() > 1 { request.count(1, 0)? } else { 1 };
    arrivals(request, Keep::Latest, limit, true, Shape::Lagged)
}

fn arrivals(request: &Request, keep: Keep, limit: usize, takes_nulls: bool, shape: Shape) -> Built {
    let entry = shape.kept(request.types).map(arrow_type).collect();
    Arrivals { keep, limit, takes_nulls, shape, entry, ty: request.call.ty.clone() }.build(request)
}

/// Which values stay when there are too many.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    /// The first of the list. Merged lists follow one another.
    Leading,
    /// The first by position.
    Earliest,
    /// The last by position.
    Latest,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Single,
    Array,
    /// The oldest value, once there are enough.
    Lagged,
}

impl Shape {
    /// The arguments that an entry holds: the value, and then the default if LAG has one.
    fn kept<T>(self, args: &[T]) -> impl Iterator<Item = &T> {
        args[..1].iter().chain(args.get(2).filter(|_| self == Self::Lagged))
    }
}

struct Arrivals {
    keep: Keep,
    limit: usize,
    takes_nulls: bool,
    shape: Shape,
    entry: Vec<DataType>,
    ty: SqlType,
}

impl Fold for Arrivals {
    /// Packed values with their positions.
    type State = VecDeque<(u64, SmallBytes)>;
    type Input<'a> = (Rows, &'a [u64]);
    type Output = Rows;

    fn takes_nulls(&self) -> bool {
        self.takes_nulls
    }

    fn input<'a>(&self, args: &[ArrayRef], positions: &'a [u64]) -> Self::Input<'a> {
        (Rows::pack(self.shape.kept(args), args[0].len()), positions)
    }

    fn add(&self, kept: &mut Self::State, (values, positions): &Self::Input<'_>, row: usize) {
        let mut value = SmallBytes::new();
        if kept.len() >= self.limit {
            if self.keep != Keep::Latest {
                return;
            }
            value = kept.pop_front().unwrap_or_default().1;
            value.clear();
        } else if self.limit == 1 {
            kept.reserve_exact(1);
        }
        value.extend_from_slice(values.get(row));
        kept.push_back((positions[row], value));
    }

    fn remove(&self, kept: &mut Self::State, (values, _): &Self::Input<'_>, row: usize) {
        if let Some(index) = kept.iter().rposition(|(_, value)| **value == *values.get(row)) {
            kept.remove(index);
        }
    }

    fn merge(&self, into: &mut Self::State, from: Self::State) {
        into.extend(from);
        if self.keep != Keep::Leading {
            into.make_contiguous().sort_by_key(|&(position, _)| position);
        }
        match self.keep {
            Keep::Leading | Keep::Earliest => into.truncate(self.limit),
            Keep::Latest => _ = into.drain(..into.len().saturating_sub(self.limit)),
        }
    }

    fn emit(&self, kept: &Self::State, _: i64, output: &mut Rows) {
        let mut values = kept.iter().map(|(_, value)| value);
        match self.shape {
            Shape::Array => push_array(output, kept.len(), values),
            Shape::Lagged if kept.len() < self.limit => {
                let mut default = values.next_back().map_or(NULL, |latest| latest);
                skip(&self.entry[0], &mut default);
                output.push(if default.is_empty() { NULL } else { default });
            }
            // Unpacking reads one value, and ignores a default behind it.
            Shape::Single | Shape::Lagged => output.push(values.next().map_or(NULL, |v| v)),
        }
    }

    fn finish(&self, output: Rows) -> Result<ArrayRef, String> {
        unpack_results(&self.ty, &output)
    }

    fn save(&self, kept: &Self::State, out: &mut Vec<u8>) {
        save_all(kept, out, |(position, value), out| {
            write_int(*position as i64, out);
            write_bytes(value, out);
        });
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<Self::State> {
        stored::list(bytes, |bytes| {
            Ok((stored::int(bytes)? as u64, load_values(&self.entry, bytes)?))
        })
    }
}
