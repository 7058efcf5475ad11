//! What `read_committed` leaves of the batches in one answer of a broker.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kafka_protocol::messages::fetch_response::AbortedTransaction;

use crate::batch::Stored;

/// A broker gives no open transaction. It gives the aborted ones, and a list of where they begin.
pub(super) struct Committed {
    /// Those that are yet to begin, with the next one last.
    ahead: Vec<AbortedTransaction>,
    /// The producers that are inside one.
    aborting: BTreeSet<i64>,
}

impl Committed {
    pub(super) fn new(mut aborted: Vec<AbortedTransaction>) -> Self {
        aborted.sort_by_key(|transaction| Reverse(transaction.first_offset));
        Self { ahead: aborted, aborting: BTreeSet::new() }
    }

    /// True if `batch` has records to give. It must be shown every batch, in order.
    pub(super) fn admits(&mut self, batch: &Stored) -> Result<bool, String> {
        let Some(producer) = batch.transaction() else { return Ok(!batch.is_control()) };
        while let Some(begun) = self.ahead.pop_if(|it| it.first_offset < batch.offsets().end) {
            self.aborting.insert(begun.producer_id.0);
        }
        if batch.is_control() && batch.is_abort()? {
            self.aborting.remove(&producer);
        }
        Ok(!batch.is_control() && !self.aborting.contains(&producer))
    }
}

#[test]
fn an_abort_takes_only_its_own_producers_records_up_to_its_marker() {
    use crate::batch::{Compression, samples};

    let data = |at, producer| samples::batch(at, [Default::default()], Compression::None, producer);
    let batches = [
        // The fetch starts inside a transaction of producer 1.
        data(10, Some(1)),
        data(11, Some(2)),
        data(12, None),
        samples::marker(13, 1, false),
        data(14, Some(1)),
        samples::marker(15, 2, true),
        data(16, Some(2)),
        samples::marker(17, 1, true),
        data(18, Some(2)),
        samples::marker(19, 2, false),
        data(20, Some(2)),
    ];
    let aborted = [(2, 16), (1, 3)].map(|(producer, first): (i64, i64)| {
        AbortedTransaction::default().with_producer_id(producer.into()).with_first_offset(first)
    });
    let answer = batches.concat();
    let (mut committed, mut bytes) = (Committed::new(aborted.into()), &*answer);
    let stored = std::iter::from_fn(|| Stored::take(&mut bytes).unwrap());
    let admitted = stored.filter(|batch| committed.admits(batch).unwrap());
    assert_eq!(Vec::from_iter(admitted.map(|batch| batch.offsets().start)), [11, 12, 14, 20]);
}
