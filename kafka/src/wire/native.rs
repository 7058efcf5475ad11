//! The safe side of `request.c`.

use std::ffi::c_int;
use std::ops::RangeInclusive;

use rdkafka::bindings::rd_kafka_t;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::code;
use crate::client::Consumer;

unsafe extern "C" {
    fn millrace_version(
        client: *mut rd_kafka_t,
        broker: i32,
        key: i16,
        oldest: i16,
        newest: i16,
    ) -> c_int;

    fn millrace_send(
        client: *mut rd_kafka_t,
        broker: i32,
        key: i16,
        version: i16,
        is_flexible: c_int,
        body: *const u8,
        length: usize,
        receiver: *mut std::ffi::c_void,
    );
}

/// What goes before a request's body.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub key: i16,
    pub version: i16,
    pub is_flexible: bool,
}

#[repr(C)]
struct Receiver<F> {
    call: unsafe extern "C" fn(*mut Self, c_int, *const u8, usize),
    take: F,
}

/// The newest of `versions` that `broker` has. It fails while there is no connection, and asks for one.
pub(super) fn version(
    client: &Consumer,
    broker: i32,
    key: i16,
    versions: RangeInclusive<i16>,
) -> Result<i16, Code> {
    let (client, (oldest, newest)) = (client.client().native_ptr(), versions.into_inner());
    // SAFETY: the client outlives the call.
    match unsafe { millrace_version(client, broker, key, oldest, newest) } {
        version @ 0.. => Ok(version as i16),
        error => Err(code(error)),
    }
}

/// Sends a request. `take` gets the response's body, or why there is none.
pub(super) fn send<F: FnOnce(Result<&[u8], Code>) + Send + 'static>(
    client: &Consumer,
    broker: i32,
    Head { key, version, is_flexible }: Head,
    body: &[u8],
    take: F,
) {
    assert!(!is_flexible || body.last() == Some(&0), "a request has no tagged field");
    let receiver = Box::into_raw(Box::new(Receiver { call: receive::<F>, take })).cast();
    let (client, is_flexible) = (client.client().native_ptr(), is_flexible.into());
    let (start, length) = (body.as_ptr(), body.len());
    // SAFETY: the client and the body outlive the call, which takes the receiver over.
    unsafe { millrace_send(client, broker, key, version, is_flexible, start, length, receiver) };
}

/// # Safety
///
/// `receiver` must be one that [`send`] made, and comes here once. `body` is null or has `length` bytes.
unsafe extern "C" fn receive<F: FnOnce(Result<&[u8], Code>)>(
    receiver: *mut Receiver<F>,
    error: c_int,
    body: *const u8,
    length: usize,
) {
    // SAFETY: the caller has promised it.
    let Receiver { take, .. } = *unsafe { Box::from_raw(receiver) };
    // SAFETY: likewise.
    let body = (!body.is_null()).then(|| unsafe { std::slice::from_raw_parts(body, length) });
    take(body.ok_or_else(|| match code(error) {
        Code::OperationTimedOut | Code::TimedOutQueue => Code::OperationTimedOut,
        // Whatever has ended the connection, a new one may do better.
        _ => Code::BrokerTransportFailure,
    }));
}
