//! Sends each row to the worker that owns its key.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use millrace_columns::packed::Rows;
use millrace_columns::{Batch, stored};
use timely::communication::Push;
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::channels::{Message, Stamp};

use super::Parcel;

/// Which worker takes a row.
#[derive(Clone)]
pub(crate) enum Route {
    /// The one that has it.
    Stay,
    /// The owner of the key in these columns.
    ByKey(Vec<usize>),
    /// Every worker.
    Broadcast,
}

/// The worker that owns a packed key. Rows and saved state are both routed by this.
///
/// Most keys are integers. Those are hashed by value, so that a column of them need not be packed.
#[inline]
pub(crate) fn owner(key: &[u8], peers: usize) -> usize {
    let (mut rest, mut hash) = (key, 0);
    while !rest.is_empty() {
        match stored::int(&mut rest) {
            Ok(number) => hash = mix(hash, number),
            Err(_) => return scale(xxhash_rust::xxh3::xxh3_64(key), peers),
        }
    }
    scale(hash, peers)
}

#[inline]
fn mix(hash: u64, number: i64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let once = (hash ^ number as u64).wrapping_mul(GOLDEN_RATIO);
    (once ^ (once >> 32)).wrapping_mul(GOLDEN_RATIO)
}

#[inline]
fn scale(hash: u64, peers: usize) -> usize {
    (((hash >> 32) * peers as u64) >> 32) as usize
}

/// The [`owner`] of each of `len` rows whose key is in these columns.
fn owners(key: &[&ArrayRef], len: usize, peers: usize) -> Vec<usize> {
    fn mix_in<T: Copy + Into<i64>>(hashes: &mut [u64], numbers: &[T]) {
        hashes.iter_mut().zip(numbers).for_each(|(hash, &it)| *hash = mix(*hash, it.into()));
    }
    let mut hashes = vec![0; len];
    for column in key {
        let (wide, narrow) =
            (column.as_primitive_opt::<Int64Type>(), column.as_primitive_opt::<Int32Type>());
        match (column.null_count(), wide, narrow) {
            (0, Some(numbers), _) => mix_in(&mut hashes, numbers.values()),
            (0, _, Some(numbers)) => mix_in(&mut hashes, numbers.values()),
            _ => {
                return Rows::pack(key.iter().copied(), len)
                    .iter()
                    .map(|key| owner(key, peers))
                    .collect();
            }
        }
    }
    hashes.into_iter().map(|hash| scale(hash, peers)).collect()
}

impl Distributor<Parcel> for Route {
    fn partition<T: Clone, P: Push<Message<T, Parcel>>>(
        &mut self,
        parcel: &mut Parcel,
        stamp: &Stamp<T>,
        pushers: &mut [P],
    ) {
        let batch = parcel.take();
        let shares = match self {
            Self::ByKey(key) => split(batch, key, pushers.len()),
            Self::Broadcast => vec![batch; pushers.len()],
            Self::Stay => unreachable!("rows that stay are not exchanged"),
        };
        for (share, pusher) in shares.into_iter().zip(pushers) {
            if !share.is_empty() {
                Message::push_at(&mut Parcel::new(share), stamp.clone(), pusher);
            }
        }
    }

    fn flush<T: Clone, P: Push<Message<T, Parcel>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}

fn split(batch: Batch, key: &[usize], peers: usize) -> Vec<Batch> {
    let key: Vec<_> = key.iter().map(|&column| &batch.columns[column]).collect();
    let room = batch.len().min(2 * batch.len() / peers);
    let mut shares: Vec<Vec<u32>> = (0..peers).map(|_| Vec::with_capacity(room)).collect();
    (0..).zip(owners(&key, batch.len(), peers)).for_each(|(row, owner)| shares[owner].push(row));
    let share = |rows: Vec<u32>| match rows.len() {
        0 => Batch::default(),
        len if len == batch.len() => batch.clone(),
        _ => batch.take(rows),
    };
    shares.into_iter().map(share).collect()
}

#[test]
fn rows_go_where_their_saved_keys_do_and_spread_evenly() {
    use millrace_columns::Value;
    use millrace_plans::SqlType;

    const ROWS: usize = 3_000;
    let column = |ty: SqlType, value: fn(i64) -> Value| {
        Value::column(&ty, &Vec::from_iter((-1_500..).take(ROWS).map(value)))
    };
    let columns = [
        column(SqlType::Integer, |n| Value::Integer(n as i32)),
        column(SqlType::Bigint, |n| Value::Bigint(n * 3_600_000)),
        column(SqlType::Bigint, |n| if n == 7 { Value::Null } else { Value::Bigint(n << 40) }),
        column(SqlType::String, |n| Value::String(format!("x{n}"))),
    ];
    for key in [&[0][..], &[1], &[2], &[3], &[0, 0], &[1, 0], &[0, 2], &[0, 3]] {
        let key: Vec<_> = key.iter().map(|&at| &columns[at]).collect();
        let (found, packed) = (owners(&key, ROWS, 3), Rows::pack(key, ROWS));
        assert_eq!(found, Vec::from_iter(packed.iter().map(|key| owner(key, 3))));
        assert!((0..3).all(|worker| found.iter().filter(|&&it| it == worker).count() > 900));
    }
}
