//! Sends each row to the worker that owns its key.

use millrace_columns::Batch;
use millrace_columns::packed::Packer;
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
#[inline]
pub(crate) fn owner(key: &[u8], peers: usize) -> usize {
    ((u128::from(xxhash_rust::xxh3::xxh3_64(key)) * peers as u128) >> 64) as usize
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
    let packer = Packer::new(key.iter().map(|&column| &batch.columns[column]));
    let mut shares: Vec<Vec<u32>> = (0..peers).map(|_| Vec::with_capacity(batch.len())).collect();
    let mut packed = Vec::new();
    for row in 0..batch.len() {
        packed.clear();
        packer.write(row, &mut packed);
        shares[owner(&packed, peers)].push(row as u32);
    }
    let share = |rows: Vec<u32>| match rows.len() {
        0 => Batch::default(),
        len if len == batch.len() => batch.clone(),
        _ => batch.take(rows),
    };
    shares.into_iter().map(share).collect()
}
