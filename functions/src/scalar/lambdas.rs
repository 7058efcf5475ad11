//! Functions that take a lambda. The lambda runs over all the elements of a batch as one column.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use millrace_columns::struct_column;
use millrace_plans::SqlType;

use crate::declare::*;
use crate::eval::{Call, Elements, Rows, Vector, gather, take};
use crate::operators::distinct_keys;

type Elementwise = Vec<Option<T>>;
type Entries = Map<Option<K>, Option<V>>;

scalar_functions! {
    /// The elements for which the lambda is true.
    #[example("FILTER(ARRAY[4, 7, 10], n => n % 2 = 0)" => "ARRAY[4, 10]")]
    fn filter(array: Elementwise, keep: Lambda<fn(T) -> bool>) -> Elementwise => filter;

    /// The entries for whose key and value the lambda is true.
    #[example("FILTER(MAP('a' := 1, 'b' := 5), (k, v) => v > 2)" => "MAP('b' := 5)")]
    fn filter(map: Entries, keep: Lambda<fn(K, V) -> bool>) -> Entries => filter;

    /// Starts from `state`, and replaces it with the lambda's result for each element in turn. A
    /// NULL array gives `state`, and a NULL `state` gives NULL.
    #[example("REDUCE(ARRAY[2, 3, 4], 1, (product, n) => product * n)" => "24")]
    fn reduce(array: Elementwise, state: U, step: Lambda<fn(U, T) -> U>) -> U => reduce;

    /// The same for each key and value. Like ksqlDB, it visits STRING keys in the order of their
    /// hash codes.
    #[example("REDUCE(MAP('ab' := 2, 'c' := 5), 0, (sum, k, v) => sum + LEN(k) * v)" => "9")]
    fn reduce(map: Entries, state: U, step: Lambda<fn(U, K, V) -> U>) -> U => reduce;

    /// The lambda's result for each element.
    #[example("TRANSFORM(ARRAY[1, 2], n => n * 10)" => "ARRAY[10, 20]")]
    fn transform(array: Elementwise, element: Lambda<fn(T) -> U>) -> Vec<U> => transform_array;

    /// A map with a new key and a new value for each entry. It fails if two new keys are equal.
    #[example("TRANSFORM(MAP('a' := 1), (k, v) => k + '!', (k, v) => -v)" => "MAP('a!' := -1)")]
    fn transform(map: Entries, key: Lambda<fn(K, V) -> T>, value: Lambda<fn(K, V) -> U>) -> Map<T, U>
        => transform_map;
}

/// The elements of the first operand, and the columns that a lambda takes for them.
fn arguments(call: &Call<'_>, rows: &Rows<'_>) -> (Elements, Vec<ArrayRef>) {
    let elements = Elements::of(&call.operands[0].column(rows), rows);
    let columns = match call.operands[0].ty {
        SqlType::Map(..) => elements.entries().to_vec(),
        _ => vec![elements.values.clone()],
    };
    (elements, columns)
}

fn filter(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (elements, columns) = arguments(call, rows);
    let verdicts = Vector::column(call.lambdas[0].apply(&columns, &elements.parents, rows));
    elements.filter(&verdicts.rows_that_are(true, elements.parents.len()))
}

fn transform_array(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (elements, columns) = arguments(call, rows);
    elements.with_values(call.lambdas[0].apply(&columns, &elements.parents, rows))
}

fn transform_map(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (elements, columns) = arguments(call, rows);
    let parts = call.lambdas.iter().map(|lambda| lambda.apply(&columns, &elements.parents, rows));
    let maps = elements.with_values(struct_column(elements.parents.len(), parts.collect(), None));
    let SqlType::Map(key, _) = call.result else { unreachable!("TRANSFORM of a map is a map") };
    distinct_keys(&maps, key, rows, |rows, row| {
        rows.fail(row, "TRANSFORM: two entries get the same key".to_owned());
    })
}

/// Round `n` takes the `n`th element of every row that has one.
fn reduce(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let (elements, columns) = arguments(call, rows);
    let mut order: Vec<u32> = (0..elements.parents.len() as u32).collect();
    if let [keys, _] = &columns[..]
        && let Some(keys) = keys.as_string_view_opt()
    {
        for entries in (0..rows.len()).map(|row| elements.range(row)) {
            let count = entries.len();
            order[entries]
                .sort_by_cached_key(|entry| hash_bucket(keys.value(*entry as usize), count));
        }
    }

    let mut states = call.operands[1].column(rows);
    // Where each row's latest state is: in which of `finished`, and at what index.
    let mut finished = vec![Vector::column(states.clone())];
    let mut places: Vec<_> = (0..rows.len()).map(|row| (0, row)).collect();
    // The rows that go on, and the index of each in `states`.
    let mut active: Vec<_> =
        (0..rows.len()).filter(|row| states.is_valid(*row)).map(|row| (row, row)).collect();
    for round in 0.. {
        let goes_on =
            |(row, _): &(usize, usize)| round < elements.range(*row).len() && rows.is_live(*row);
        let (going, ended): (Vec<_>, Vec<_>) = active.into_iter().partition(goes_on);
        let states_of =
            |part: &[(usize, usize)]| take(&states, &part.iter().map(|p| p.1 as u32).collect());
        if round > 0 && !ended.is_empty() {
            ended
                .iter()
                .enumerate()
                .for_each(|(index, (row, _))| places[*row] = (finished.len(), index));
            finished.push(Vector::column(states_of(&ended)));
        }
        if going.is_empty() {
            break;
        }
        let picks =
            going.iter().map(|(row, _)| order[elements.range(*row).start + round]).collect();
        let mut params = vec![states_of(&going)];
        params.extend(columns.iter().map(|column| take(column, &picks)));
        let parents: Vec<u32> = going.iter().map(|(row, _)| *row as u32).collect();
        states = call.lambdas[0].apply(&params, &parents, rows);
        active = going.iter().enumerate().map(|(index, (row, _))| (*row, index)).collect();
    }
    gather(&finished, places.into_iter())
}

/// The bucket of `key` in a Java `HashMap` that was sized for, and holds, `count` entries.
fn hash_bucket(key: &str, count: usize) -> usize {
    let hash =
        key.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    let buckets = (count * 4).div_ceil(3).next_power_of_two();
    (hash ^ hash >> 16) as usize & (buckets - 1)
}
