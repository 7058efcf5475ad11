//! A total order of the values of one type, for sorting them and telling them apart.

use std::cmp::Ordering;

use millrace_columns::Value;

/// Orders values as Java's `compareTo` does: -0.0 comes before 0.0, and NaN after all numbers.
/// NULL comes last and equals itself, and the order of a map's entries does not count.
pub(crate) fn compare(left: &Value, right: &Value) -> Ordering {
    use Value::*;
    match (left, right) {
        (Boolean(a), Boolean(b)) => a.cmp(b),
        (Integer(a) | Date(a) | Time(a), Integer(b) | Date(b) | Time(b)) => a.cmp(b),
        (Bigint(a) | Timestamp(a), Bigint(b) | Timestamp(b)) => a.cmp(b),
        (Double(a), Double(b)) if a.is_nan() || b.is_nan() => a.is_nan().cmp(&b.is_nan()),
        (Double(a), Double(b)) => a.total_cmp(b),
        (Decimal(a), Decimal(b)) => a.cmp(b),
        (String(a), String(b)) => a.cmp(b),
        (Bytes(a), Bytes(b)) => a.cmp(b),
        (Array(a), Array(b)) | (Struct(a), Struct(b)) => {
            a.iter().map(Ordered).cmp(b.iter().map(Ordered))
        }
        (Map(a), Map(b)) => sorted_entries(a).cmp(&sorted_entries(b)),
        _ => left.is_null().cmp(&right.is_null()),
    }
}

fn sorted_entries(entries: &[(Value, Value)]) -> Vec<(Ordered<'_>, Ordered<'_>)> {
    let mut sorted: Vec<_> = entries.iter().map(|(k, v)| (Ordered(k), Ordered(v))).collect();
    sorted.sort();
    sorted
}

/// A value that sets and sorts order by [`compare`].
#[derive(Clone, Copy)]
pub(crate) struct Ordered<'a>(pub &'a Value);

impl Ord for Ordered<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(self.0, other.0)
    }
}

impl PartialOrd for Ordered<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ordered<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ordered<'_> {}
