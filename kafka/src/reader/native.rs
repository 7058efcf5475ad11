//! What librdkafka knows of a partition's offsets, and the `rdkafka` crate does not tell.

use std::ffi::CString;

use rdkafka::Offset;
use rdkafka::bindings::{rd_kafka_get_watermark_offsets, rd_kafka_position};
use rdkafka::consumer::Consumer as _;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;

use crate::Partition;
use crate::client::Consumer;
use crate::offsets::to_list;

/// Where `partition` ended at the last fetch. It asks no broker.
pub(super) fn known_high_watermark(consumer: &Consumer, partition: &Partition) -> Option<i64> {
    let (client, topic) = (consumer.client().native_ptr(), CString::new(&*partition.topic).ok()?);
    let (mut low, mut high) = (-1, -1);
    // SAFETY: every pointer outlives the call.
    let status = unsafe {
        rd_kafka_get_watermark_offsets(
            client,
            topic.as_ptr(),
            partition.index,
            &raw mut low,
            &raw mut high,
        )
    };
    (status == OK && high >= 0).then_some(high)
}

/// The offset after the last record or transaction marker that has left the partition's queue.
pub(super) fn position(consumer: &Consumer, partition: &Partition) -> Option<i64> {
    let list = to_list([(partition, Offset::Invalid)]).ok()?;
    // SAFETY: the client and the list outlive the call.
    let status = unsafe { rd_kafka_position(consumer.client().native_ptr(), list.ptr()) };
    match list.elements().first()?.offset() {
        Offset::Offset(position) if status == OK => Some(position),
        _ => None,
    }
}
