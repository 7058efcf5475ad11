//! Values must survive every layout, and sort keys must order as the values do.

use bigdecimal::BigDecimal;
use millrace_plans::SqlType;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::packed::{Rows, same, unpack, write_bytes, write_bytes_with};
use crate::sortable::{Direction, SortKeys};
use crate::{Batch, Flags, Value, arrow_type, stored};

fn decimal(unscaled: i128) -> Value {
    Value::Decimal(BigDecimal::new(unscaled.into(), 2))
}

/// Numbers of every length, which `any` alone would seldom give.
fn numbers() -> impl Strategy<Value = i128> {
    (any::<i128>(), 2..128u32).prop_map(|(bits, shift)| bits >> shift)
}

fn values_of(ty: &SqlType) -> BoxedStrategy<Value> {
    use prop::collection::vec;
    let present = match ty {
        SqlType::Boolean => any::<bool>().prop_map(Value::Boolean).boxed(),
        SqlType::Integer => numbers().prop_map(|n| Value::Integer(n as i32)).boxed(),
        SqlType::Bigint => numbers().prop_map(|n| Value::Bigint(n as i64)).boxed(),
        SqlType::Double => (-1e9..1e9).prop_map(Value::Double).boxed(),
        SqlType::Decimal { .. } => numbers().prop_map(decimal).boxed(),
        SqlType::String => "[\0aé]{0,20}".prop_map(Value::String).boxed(),
        SqlType::Array(element) => vec(values_of(element), 0..3).prop_map(Value::Array).boxed(),
        SqlType::Map(key, value) => {
            vec((values_of(key), values_of(value)), 0..2).prop_map(Value::Map).boxed()
        }
        SqlType::Struct(fields) => {
            let fields: Vec<_> = fields.iter().map(|field| values_of(&field.ty)).collect();
            fields.prop_map(Value::Struct).boxed()
        }
        other => panic!("no strategy for {other}"),
    };
    prop_oneof![1 => Just(Value::Null), 4 => present].boxed()
}

fn nested_type() -> SqlType {
    "STRUCT<`A` BOOLEAN, `B` ARRAY<INTEGER>, `C` MAP<STRING, STRUCT<`D` BIGINT, `E` DOUBLE>>, \
     `F` DECIMAL(38, 2), `G` DECIMAL(60, 2), `H` STRUCT<>>"
        .parse()
        .unwrap()
}

fn compare_keys(ty: &str, values: [Value; 2], descending: bool) -> std::cmp::Ordering {
    let ty: SqlType = ty.parse().unwrap();
    let column = Value::column(&ty, &values);
    let keys = SortKeys::new([(&column, &ty, Direction { descending, nulls_first: true })]);
    let (mut first, mut second) = (Vec::new(), Vec::new());
    keys.write(0, &mut first);
    keys.write(1, &mut second);
    first.cmp(&second)
}

#[test]
fn a_byte_string_written_in_place_is_one_that_was_copied() {
    for len in [0, 1, 255, 256, 70_000] {
        let (value, mut copied, mut in_place) = (vec![7; len], vec![9], vec![9]);
        write_bytes(&value, &mut copied);
        write_bytes_with(&mut in_place, |out| out.extend(&value));
        assert_eq!(in_place, copied);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn values_survive_columns_and_packing(
        values in prop::collection::vec(values_of(&nested_type()), 0..6)
    ) {
        let ty = nested_type();
        let column = Value::column(&ty, &values);
        prop_assert_eq!(column.data_type(), &arrow_type(&ty));
        let rows = Rows::pack([&column, &column], values.len());
        for column in unpack(&[arrow_type(&ty), arrow_type(&ty)], rows.iter()) {
            let back: Vec<_> = (0..values.len()).map(|row| Value::at(&column, &ty, row)).collect();
            prop_assert_eq!(&back, &values);
        }
    }

    #[test]
    fn a_stored_row_is_accepted_only_if_it_unpacks(value in values_of(&nested_type()), byte: u8) {
        let (ty, types) = (nested_type(), [arrow_type(&nested_type())]);
        let sound = Rows::pack([&Value::column(&ty, [&value])], 1).get(0).to_vec();
        prop_assert_eq!(stored::row(&types, &sound), Ok(&sound[..]));
        for at in 0..sound.len() {
            prop_assert!(stored::row(&types, &sound[..at]).is_err());
            let mut changed = sound.clone();
            changed[at] = byte;
            if let Ok(row) = stored::row(&types, &changed) {
                unpack(&types, [row])[0].to_data().validate_full().unwrap();
            }
        }
    }

    #[test]
    fn merging_is_a_stable_sort(
        parts in prop::collection::vec(
            prop::collection::vec((0..9u64, "a{16}[ab]?|[\0ab]{0,2}", any::<bool>()), 0..30),
            1..9,
        ),
        are_sorted: bool,
    ) {
        let (mut rows, mut batches) = (Vec::new(), Vec::new());
        for mut part in parts {
            if are_sorted {
                part.sort();
            }
            let numbers = Vec::from_iter((rows.len() as i64..).take(part.len()));
            let flag = |is_new| if is_new { Flags::NONE } else { Flags::RETRACT };
            batches.push(Batch {
                positions: part.iter().map(|row| row.0).collect(),
                paths: Some(part.iter().map(|row| Some(row.1.as_bytes())).collect()),
                flags: Flags::column(part.iter().map(|row| flag(row.2))),
                ..Batch::new(Vec::new(), numbers.clone())
            });
            rows.extend(part.into_iter().zip(numbers));
        }
        rows.sort();
        let expected: Vec<i64> = rows.into_iter().map(|(_, number)| number).collect();
        prop_assert_eq!(Batch::merge(batches).timestamps.to_vec(), expected);
    }

    #[test]
    fn rows_are_the_same_only_if_every_byte_is(row in prop::collection::vec(any::<u8>(), 0..20)) {
        prop_assert!(same(&row, &row.clone()));
        for at in 0..row.len() {
            let mut other = row.clone();
            other[at] ^= 1;
            prop_assert!(!same(&row, &other) && !same(&row, &row[..at]));
        }
    }

    #[test]
    fn numbers_sort_as_numbers(a in numbers(), b in numbers()) {
        for ty in ["DECIMAL(38, 2)", "DECIMAL(60, 2)"] {
            prop_assert_eq!(compare_keys(ty, [a, b].map(decimal), false), a.cmp(&b));
        }
        let (x, y) = (a as i64, b as i64);
        prop_assert_eq!(compare_keys("BIGINT", [x, y].map(Value::Bigint), true), y.cmp(&x));
        let (x, y) = (a as f64, b as f64);
        prop_assert_eq!(compare_keys("DOUBLE", [x, y].map(Value::Double), false), x.total_cmp(&y));
    }

    #[test]
    fn text_sorts_by_its_bytes_after_null(a in "[\0\x01a]{0,3}", b in "[\0\x01a]{0,3}") {
        let texts = [a.clone(), b.clone()].map(Value::String);
        prop_assert_eq!(compare_keys("STRING", texts, true), b.cmp(&a));
        prop_assert!(compare_keys("STRING", [Value::Null, Value::String(a)], true).is_lt());
    }
}
