//! The calls into librdkafka that the `rdkafka` crate lacks, or makes in a way that can panic.

use std::ffi::{CStr, CString};
use std::ptr;

use millrace_connectors::Header;
use rdkafka::Offset;
use rdkafka::bindings::{
    rd_kafka_get_watermark_offsets, rd_kafka_header_get_all, rd_kafka_message_headers,
    rd_kafka_position,
};
use rdkafka::consumer::Consumer as _;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;

use crate::Partition;
use crate::client::Consumer;
use crate::offsets::to_list;

/// The headers of `message`. A name that is not UTF-8 is mended, as Java's client does.
pub(super) fn headers(message: &BorrowedMessage) -> Vec<Header> {
    let mut all = ptr::null_mut();
    // SAFETY: the message is alive, and owns the headers that `all` comes to point to.
    if unsafe { rd_kafka_message_headers(message.ptr(), &raw mut all) } != OK {
        return Vec::new();
    }
    let header = |index| {
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: on success `name` is a C string, and `value` is null or has `size` bytes. Both
        // live as long as the message, and are copied here.
        unsafe {
            let status =
                rd_kafka_header_get_all(all, index, &raw mut name, &raw mut value, &raw mut size);
            (status == OK).then(|| Header {
                key: CStr::from_ptr(name).to_string_lossy().into_owned(),
                value: (!value.is_null())
                    .then(|| std::slice::from_raw_parts(value.cast::<u8>(), size).to_vec()),
            })
        }
    };
    (0..).map_while(header).collect()
}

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
