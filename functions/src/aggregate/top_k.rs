//! TOPK and TOPKDISTINCT. A stream's group holds only its leaders, and a table's all its rows.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use millrace_columns::arrow_type;
use millrace_columns::packed::{Packer, Rows, write_bytes};
use millrace_columns::sortable::{Direction, SortKeys};
use millrace_columns::stored::{self, Checked};
use millrace_plans::SqlType;
use smallvec::SmallVec;

use super::fold::{Fold, save_all};
use super::packed_values::{STRUCT_TAG, SmallBytes, load_values, push_array, unpack_results};
use super::{Built, Request};

pub(super) fn top_k(distinct: bool, request: &Request) -> Built {
    let SqlType::Array(element) = &request.call.ty else { unreachable!("it was type-checked") };
    TopK {
        k: request.count(request.types.len() - 1, 1)?,
        distinct,
        leaders_only: !request.retractions,
        sort_type: request.types[0].clone(),
        element: [arrow_type(element)],
        ty: request.call.ty.clone(),
    }
    .build(request)
}

struct TopK {
    k: usize,
    distinct: bool,
    leaders_only: bool,
    sort_type: SqlType,
    element: [DataType; 1],
    ty: SqlType,
}

#[derive(Default)]
struct Ranked {
    /// For each sort key, the packed elements that have it, in their order of arrival.
    ties: BTreeMap<SmallBytes, SmallVec<[SmallBytes; 1]>>,
    elements: usize,
}

impl TopK {
    fn insert(&self, ranked: &mut Ranked, key: &[u8], element: &[u8]) {
        if self.leaders_only {
            let trails = ranked.ties.last_key_value().is_some_and(|(last, _)| key >= &**last);
            if (ranked.elements == self.k && trails)
                || (self.distinct && ranked.ties.contains_key(key))
            {
                return;
            }
        }
        ranked.ties.entry(key.into()).or_default().push(element.into());
        ranked.elements += 1;
        if self.leaders_only
            && ranked.elements > self.k
            && let Some(mut last) = ranked.ties.last_entry()
        {
            ranked.elements -= 1;
            last.get_mut().pop();
            if last.get().is_empty() {
                last.remove();
            }
        }
    }
}

impl Fold for TopK {
    type State = Ranked;
    /// Each row's sort key and element.
    type Input<'a> = (Rows, Rows);
    type Output = Rows;

    fn input(&self, args: &[ArrayRef], _: &[u64]) -> (Rows, Rows) {
        let fields = &args[..args.len() - 1];
        let greatest_first = Direction { descending: true, nulls_first: false };
        let sort_keys = SortKeys::new([(&args[0], &self.sort_type, greatest_first)]);
        let packer = Packer::new(fields);
        let (mut keys, mut elements) = (Rows::default(), Rows::default());
        for row in 0..args[0].len() {
            keys.push_with(|out| sort_keys.write(row, out));
            elements.push_with(|out| {
                out.extend((fields.len() > 1).then_some(STRUCT_TAG));
                packer.write(row, out);
            });
        }
        (keys, elements)
    }

    fn add(&self, ranked: &mut Ranked, (keys, elements): &(Rows, Rows), row: usize) {
        self.insert(ranked, keys.get(row), elements.get(row));
    }

    fn remove(&self, ranked: &mut Ranked, (keys, elements): &(Rows, Rows), row: usize) {
        if let Some(ties) = ranked.ties.get_mut(keys.get(row))
            && let Some(index) = ties.iter().rposition(|held| **held == *elements.get(row))
        {
            ranked.elements -= 1;
            ties.remove(index);
            if ties.is_empty() {
                ranked.ties.remove(keys.get(row));
            }
        }
    }

    fn merge(&self, into: &mut Ranked, from: Ranked) {
        for (key, ties) in &from.ties {
            ties.iter().for_each(|element| self.insert(into, key, element));
        }
    }

    fn emit(&self, ranked: &Ranked, _: i64, output: &mut Rows) {
        let ties = ranked.ties.values();
        if self.distinct {
            push_array(output, self.k.min(ties.len()), ties.map(|ties| &ties[0]));
        } else {
            push_array(output, self.k.min(ranked.elements), ties.flatten());
        }
    }

    fn finish(&self, output: Rows) -> Result<ArrayRef, String> {
        unpack_results(&self.ty, &output)
    }

    fn save(&self, ranked: &Ranked, out: &mut Vec<u8>) {
        save_all(&ranked.ties, out, |(key, ties), out| {
            write_bytes(key, out);
            save_all(ties, out, |element, out| write_bytes(element, out));
        });
    }

    fn load(&self, bytes: &mut &[u8]) -> Checked<Ranked> {
        let ties: BTreeMap<_, _> = stored::list(bytes, |bytes| {
            let key = stored::string(bytes)?.into();
            let ties: SmallVec<_> = stored::list(bytes, |bytes| load_values(&self.element, bytes))?;
            stored::require(!ties.is_empty(), "a rank has no value").map(|()| (key, ties))
        })?;
        Ok(Ranked { elements: ties.values().map(SmallVec::len).sum(), ties })
    }
}
