//! Functions of maps.

use std::collections::BTreeMap;

use arrow_array::ArrayRef;
use millrace_columns::Value;
use millrace_plans::{Column, SqlType};

use crate::declare::*;
use crate::eval::{Call, Elements, Rows};
use crate::order::{Ordered, compare};

type Entries = Map<Option<K>, Option<V>>;

scalar_functions! {
    /// A map that pairs each key with the value in the same position. Spare elements of the longer
    /// array are left out, and of equal keys the last counts.
    #[example("AS_MAP(ARRAY['a', 'b', 'c'], ARRAY[1, 2])" => "MAP('a' := 1, 'b' := 2)")]
    fn as_map(keys: Vec<Option<K>>, values: Vec<Option<V>>) -> Entries {
        last_of_each_key(keys.into_iter().zip(values).collect())
    }

    /// The map's entries as structs with the fields `K` and `V`, in order of key if `sorted`.
    #[example("ENTRIES(MAP('b' := 1, 'a' := 2), TRUE)[1]" => "STRUCT(K := 'a', V := 2)")]
    #[returns(entries_type)]
    fn entries(map: Entries, sorted: bool) -> Vec<Generic<'E'>> {
        let entry = |(key, value): (Option<K>, Option<V>)| [content(key), content(value)];
        let mut entries: Vec<_> = map.0.into_iter().map(entry).collect();
        if sorted {
            entries.sort_by(|a, b| compare(&a[0], &b[0]));
        }
        entries.into_iter().map(|entry| Generic(Value::Struct(entry.into()))).collect()
    }

    /// The map's keys.
    #[example("MAP_KEYS(MAP('a' := 1, 'b' := 2))" => "ARRAY['a', 'b']")]
    #[infallible]
    fn map_keys(map: Entries) -> Vec<K> => part::<0>;

    /// The entries of both maps, with those of `right` winning. A NULL map counts as empty, unless
    /// both are NULL.
    #[example("MAP_UNION(MAP('a' := 1, 'b' := 2), MAP('b' := 5))" => "MAP('a' := 1, 'b' := 5)")]
    fn map_union(left: Option<Entries>, right: Option<Entries>) -> Option<Entries> {
        let maps = left.into_iter().chain(right).map(|map| map.0);
        maps.reduce(|left, right| [left, right].concat()).map(last_of_each_key)
    }

    /// The map's values.
    #[example("MAP_VALUES(MAP('a' := 1, 'b' := 2))" => "ARRAY[1, 2]")]
    #[infallible]
    fn map_values(map: Entries) -> Vec<V> => part::<1>;
}

fn content<const NAME: char>(value: Option<Generic<NAME>>) -> Value {
    value.map_or(Value::Null, |value| value.0)
}

fn last_of_each_key(entries: Vec<(Option<K>, Option<V>)>) -> Entries {
    let (mut places, mut kept) = (BTreeMap::new(), Vec::new());
    for entry in &entries {
        let key = Ordered(entry.0.as_ref().map_or(&Value::Null, |key| &key.0));
        let place = *places.entry(key).or_insert(kept.len());
        match kept.get_mut(place) {
            Some(earlier) => *earlier = entry.clone(),
            None => kept.push(entry.clone()),
        }
    }
    Map(kept)
}

fn entries_type(types: &[SqlType]) -> Result<SqlType, String> {
    let SqlType::Map(key, value) = types[0].clone() else { return Err("it needs a map".into()) };
    Ok(SqlType::array(SqlType::Struct(vec![Column::new("K", *key), Column::new("V", *value)])))
}

fn part<const PART: usize>(call: &Call<'_>, rows: &mut Rows<'_>) -> ArrayRef {
    let elements = Elements::of(&call.operands[0].column(rows), rows);
    elements.with_values(elements.entries()[PART].clone())
}
