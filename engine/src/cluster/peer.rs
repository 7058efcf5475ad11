//! The connection to one other process, with a thread for each direction.
//!
//! Sending never waits, and the reading thread waits only for the socket. So two processes cannot
//! hold each other up, and silence means that the peer is gone, however busy its workers are.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, BufReader, BufWriter, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use bincode::Options;
use millrace_plans::explain::printable;
use millrace_runtime::{Arrivals, Network};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame::{Frame, Kind};
use super::join::spawn;
use super::{Fate, Seat};
use crate::signal::lock;

/// The longest that a process says nothing.
const PULSE: Duration = Duration::from_millis(200);
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) struct Peer {
    /// Its number and address, for messages.
    pub(crate) name: String,
    outbox: Sender<Frame>,
    inbox: Mutex<Receiver<Frame>>,
    /// Is unparked for each message.
    listener: OnceLock<Thread>,
    /// Who waits for which reply. `None` once the connection has ended.
    calls: Mutex<Option<HashMap<u64, Sender<Vec<u8>>>>>,
    next_call: AtomicU64,
    fate: Arc<Fate>,
}

/// The way back to whoever sent a message.
#[derive(Clone, Copy)]
pub(crate) struct Call(u64);

impl Peer {
    /// Starts the threads for `stream`, which leads to `process`. Each holds a copy of `alive`.
    pub(super) fn start(
        (seat, process): (&Seat, usize),
        stream: TcpStream,
        network: &mut Network,
        fate: &Arc<Fate>,
        alive: &Sender<()>,
    ) -> Result<Arc<Self>, String> {
        let ((outbox, unsent), (messages, inbox)) = (channel(), channel());
        let peer = Arc::new(Self {
            name: seat.name_of(process),
            outbox: outbox.clone(),
            inbox: Mutex::new(inbox),
            listener: OnceLock::new(),
            calls: Mutex::new(Some(HashMap::new())),
            next_call: AtomicU64::new(1),
            fate: fate.clone(),
        });
        let send = move |bytes: &[u8]| _ = outbox.send(Frame::new(Kind::Dataflow, bytes.to_vec()));
        let arrivals = network.connect(process, send);
        let writer = (stream.set_read_timeout(Some(seat.timeout)))
            .and_then(|()| stream.set_write_timeout(None))
            .and_then(|()| stream.try_clone())
            .map_err(|error| format!("cannot use the connection to {}: {error}", peer.name))?;

        let (reader, timeout, [reading, writing]) =
            (peer.clone(), seat.timeout, [alive.clone(), alive.clone()]);
        spawn(move || {
            match reader.read(&stream, &arrivals, &messages) {
                Ok(Some(failure)) => reader.fate.settle(Err(failure)),
                Ok(None) if process == 0 => reader.fate.settle(Ok(())),
                Ok(None) => {}
                Err(error) => {
                    reader.blame(&explain(&error, timeout));
                    drop(stream.shutdown(Shutdown::Both));
                }
            }
            *lock(&reader.calls) = None;
            drop((messages, reading));
        })?;
        // The reader meets whatever makes writing fail, and may first get a goodbye that says why.
        spawn(move || drop((write(&writer, &unsent), writing)))?;
        Ok(peer)
    }

    /// Sends a message that needs no reply.
    pub(crate) fn tell(&self, message: &impl Serialize) {
        self.send(Frame::new(Kind::Message, encode(message)));
    }

    /// Sends a message. The closure waits for the reply, and gives `None` if the cluster has ended.
    pub(crate) fn ask<T: DeserializeOwned, M: Serialize>(
        &self,
        message: &M,
    ) -> impl FnOnce() -> Option<T> + use<'_, T, M> {
        let (call, (sender, reply)) = (self.next_call.fetch_add(1, Ordering::Relaxed), channel());
        if let Some(calls) = &mut *lock(&self.calls) {
            calls.insert(call, sender);
            self.send(Frame { kind: Kind::Message, call, payload: encode(message) });
        }
        move || match reply.recv() {
            Ok(reply) => self.decode(&reply),
            Err(_) => {
                self.blame("it left without an answer");
                None
            }
        }
    }

    pub(crate) fn reply(&self, Call(call): Call, reply: &impl Serialize) {
        self.send(Frame { kind: Kind::Reply, call, payload: encode(reply) });
    }

    /// The next message, if one comes within `wait`.
    pub(crate) fn receive<T: DeserializeOwned>(&self, wait: Duration) -> Option<(T, Call)> {
        let frame = lock(&self.inbox).recv_timeout(wait).ok()?;
        Some((self.decode(&frame.payload)?, Call(frame.call)))
    }

    /// Has each message from here on unpark the calling thread.
    pub(crate) fn listen(&self) {
        self.listener.get_or_init(std::thread::current);
        std::sync::atomic::fence(Ordering::SeqCst);
    }

    /// What this peer has sent as JSON.
    pub(crate) fn parse<T: DeserializeOwned>(&self, json: &str) -> Option<T> {
        self.understand(serde_json::from_str(json))
    }

    /// Ends the cluster for something that this peer did.
    pub(crate) fn blame(&self, cause: &str) {
        self.fate.settle(Err(format!("{} was lost: {cause}", self.name)));
    }

    pub(super) fn send(&self, frame: Frame) {
        // The connection has ended if this fails, and its reader says so.
        drop(self.outbox.send(frame));
    }

    fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Option<T> {
        self.understand(bincode::options().deserialize(bytes))
    }

    fn understand<T>(&self, read: Result<T, impl Display>) -> Option<T> {
        read.map_err(|error| self.blame(&format!("it sent an unreadable message ({error})"))).ok()
    }

    /// Reads up to the goodbye, and gives the failure that it tells of.
    fn read(
        &self,
        stream: &TcpStream,
        arrivals: &Arrivals,
        messages: &Sender<Frame>,
    ) -> io::Result<Option<String>> {
        let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
        loop {
            let frame = Frame::read(&mut stream, u64::MAX)?;
            match frame.kind {
                Kind::Hello | Kind::Pulse => {}
                Kind::Dataflow => arrivals.deliver(frame.payload).map_err(io::Error::other)?,
                Kind::Message => {
                    drop(messages.send(frame));
                    std::sync::atomic::fence(Ordering::SeqCst);
                    self.listener.get().inspect(|thread| thread.unpark());
                }
                Kind::Reply => {
                    let caller = lock(&self.calls).as_mut().and_then(|it| it.remove(&frame.call));
                    drop(caller.map(|caller| caller.send(frame.payload)));
                }
                Kind::Goodbye => {
                    let failure = printable(&String::from_utf8_lossy(&frame.payload));
                    return Ok((!failure.is_empty()).then_some(failure));
                }
            }
        }
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    bincode::options().serialize(message).expect("messages are plain data")
}

/// Writes up to the goodbye.
fn write(stream: &TcpStream, unsent: &Receiver<Frame>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, stream);
    loop {
        let first = match unsent.recv_timeout(PULSE) {
            Ok(frame) => frame,
            Err(RecvTimeoutError::Timeout) => Frame::new(Kind::Pulse, Vec::new()),
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        for frame in [first].into_iter().chain(unsent.try_iter()) {
            frame.write(&mut out)?;
            if frame.kind == Kind::Goodbye {
                return out.flush();
            }
        }
        out.flush()?;
    }
}

fn explain(error: &io::Error, timeout: Duration) -> String {
    use io::ErrorKind::{ConnectionReset, TimedOut, UnexpectedEof, WouldBlock};
    match error.kind() {
        UnexpectedEof | ConnectionReset => "its connection closed".to_owned(),
        TimedOut | WouldBlock => format!("nothing came from it for {timeout:?}"),
        _ => error.to_string(),
    }
}
