//! A partition's queue in librdkafka, read many messages at a time.
//!
//! The `rdkafka` crate takes them one by one, and reads the clock several times for each. That
//! costs more than decoding the record does.

use std::collections::VecDeque;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use millrace_connectors::{Header, RecordRef};
use rdkafka::bindings::{
    rd_kafka_consume_batch_queue, rd_kafka_header_get_all, rd_kafka_message_destroy,
    rd_kafka_message_headers, rd_kafka_message_t, rd_kafka_message_timestamp,
    rd_kafka_queue_destroy, rd_kafka_queue_get_partition, rd_kafka_queue_t,
};
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as OK;

use crate::Partition;
use crate::client::{Consumer, Witness};

/// The most messages that leave librdkafka at once.
const BATCH: usize = 1024;

pub(super) struct Queue {
    /// The messages that have left librdkafka, and so count towards its position.
    pub(super) taken: VecDeque<Message>,
    native: NonNull<rd_kafka_queue_t>,
    /// It rings the bell, and keeps the client alive for the fields above.
    _owner: PartitionQueue<Witness>,
}

// SAFETY: librdkafka's queues and messages may be used from any thread.
unsafe impl Send for Queue {}

impl Queue {
    /// The queue of `partition`, which rings `bell` when it stops being empty.
    pub(super) fn open(
        consumer: &Arc<Consumer>,
        partition: &Partition,
        bell: SyncSender<()>,
    ) -> Option<Self> {
        let mut owner = consumer.split_partition_queue(&partition.topic, partition.index)?;
        owner.set_nonempty_callback(move || _ = bell.try_send(()));
        let (client, topic) =
            (consumer.client().native_ptr(), CString::new(&*partition.topic).ok()?);
        // SAFETY: both pointers outlive the call, which gives a reference of our own or null.
        let native =
            unsafe { rd_kafka_queue_get_partition(client, topic.as_ptr(), partition.index) };
        Some(Self { taken: VecDeque::new(), native: NonNull::new(native)?, _owner: owner })
    }

    /// Adds to [`Self::taken`] what has arrived. It does not wait.
    pub(super) fn refill(&mut self) {
        let mut batch = [ptr::null_mut(); BATCH];
        // SAFETY: the queue is alive, and the call fills at most `BATCH` places.
        let count = unsafe {
            rd_kafka_consume_batch_queue(self.native.as_ptr(), 0, batch.as_mut_ptr(), BATCH)
        };
        let filled = batch[..count.max(0) as usize].iter().copied();
        self.taken.extend(filled.filter_map(NonNull::new).map(Message));
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.taken.clear();
        // SAFETY: this gives back the reference that `open` took.
        unsafe { rd_kafka_queue_destroy(self.native.as_ptr()) };
    }
}

/// A record or an error. It must not outlive its queue.
pub(super) struct Message(NonNull<rd_kafka_message_t>);

impl Message {
    /// What went wrong, and librdkafka's words for it.
    pub(super) fn error(&self) -> Option<(Code, String)> {
        let reason = || String::from_utf8_lossy(self.value().unwrap_or_default()).into_owned();
        (self.fields().err != OK).then(|| (self.fields().err.into(), reason()))
    }

    pub(super) fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// The bytes of its key and its value.
    pub(super) fn size(&self) -> usize {
        self.fields().key_len + self.fields().len
    }

    /// Shows `take` the record.
    pub(super) fn read(&self, take: impl FnOnce(RecordRef)) {
        let &rd_kafka_message_t { key, key_len, partition, offset, .. } = self.fields();
        // SAFETY: the message is alive, and the kind of its timestamp may be left unasked.
        let timestamp = unsafe { rd_kafka_message_timestamp(self.0.as_ptr(), ptr::null_mut()) };
        // SAFETY: these are the message's own key and its length.
        let key = unsafe { self.bytes(key, key_len) };
        let (value, headers) = (self.value(), &self.headers());
        take(RecordRef { key, value, headers, timestamp, partition, offset });
    }

    fn fields(&self) -> &rd_kafka_message_t {
        // SAFETY: the message is ours until it is dropped.
        unsafe { self.0.as_ref() }
    }

    fn value(&self) -> Option<&[u8]> {
        // SAFETY: these are the message's own payload and its length.
        unsafe { self.bytes(self.fields().payload, self.fields().len) }
    }

    /// # Safety
    ///
    /// `start` must be null, or have `len` bytes that the message owns.
    unsafe fn bytes(&self, start: *const c_void, len: usize) -> Option<&[u8]> {
        // SAFETY: the caller has promised it.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), len) })
    }

    /// A name that is not UTF-8 is mended, as Java's client does.
    fn headers(&self) -> Vec<Header> {
        let mut all = ptr::null_mut();
        // SAFETY: the message is alive, and owns the headers that `all` comes to point to.
        if unsafe { rd_kafka_message_headers(self.0.as_ptr(), &raw mut all) } != OK {
            return Vec::new();
        }
        let header = |index| {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            // SAFETY: on success `name` is a C string, and `value` is null or has `size` bytes. Both
            // live as long as the message, and are copied here.
            unsafe {
                let status = rd_kafka_header_get_all(
                    all,
                    index,
                    &raw mut name,
                    &raw mut value,
                    &raw mut size,
                );
                (status == OK).then(|| Header {
                    key: CStr::from_ptr(name).to_string_lossy().into_owned(),
                    value: self.bytes(value, size).map(<[u8]>::to_vec),
                })
            }
        };
        (0..).map_while(header).collect()
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: the message is ours, and nothing uses it after this.
        unsafe { rd_kafka_message_destroy(self.0.as_ptr()) };
    }
}
