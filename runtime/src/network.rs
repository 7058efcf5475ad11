//! Timely's cluster mode, over connections that the caller owns.
//!
//! Timely's own threads panic when a socket closes or gives nonsense. So they get no socket, but a
//! [`Link`], which cannot fail: it passes on only whole messages with sound headers, and it always
//! ends in good order. Whoever owns the connection notices its loss, and stops the workers.

use std::any::Any;
use std::cell::RefCell;
use std::io::{self, Cursor, Read, Write};
use std::net::Shutdown;
use std::ops::Range;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};

use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{AllocatorBuilder, Hooks};

/// The size of timely's header: six words, of which the fifth is the length of what follows.
const HEADER_BYTES: usize = 48;

type Carrier = Arc<dyn Fn(&[u8]) + Send + Sync>;
type FaultHandler = Arc<dyn Fn(String) + Send + Sync>;

thread_local! {
    /// Timely gives a container no way to say that its bytes are bad.
    static ON_FAULT: RefCell<Option<FaultHandler>> = const { RefCell::new(None) };
}

/// One process's ways to the workers of the others.
pub struct Network {
    process: usize,
    threads: usize,
    /// One for each process but this one.
    links: Vec<Option<Link>>,
    on_fault: FaultHandler,
}

/// Takes what the workers of one other process send.
pub struct Arrivals {
    queue: Sender<Option<Vec<u8>>>,
    sources: Range<usize>,
    targets: Range<usize>,
}

impl Network {
    /// For `process`, in a cluster in which each has `threads` workers. `on_fault` hears of a batch
    /// that cannot be read. Its epoch then never completes.
    pub fn new(
        process: usize,
        processes: usize,
        threads: usize,
        on_fault: impl Fn(String) + Send + Sync + 'static,
    ) -> Self {
        Self { process, threads, links: vec![None; processes], on_fault: Arc::new(on_fault) }
    }

    /// Has `send` carry bytes to `peer`. There, each call's bytes go to [`Arrivals::deliver`].
    pub fn connect(
        &mut self,
        peer: usize,
        send: impl Fn(&[u8]) + Send + Sync + 'static,
    ) -> Arrivals {
        let (queue, receiver) = channel();
        let unread =
            Arc::new(Mutex::new(Unread { receiver, rest: Cursor::default(), ended: false }));
        self.links[peer] = Some(Link { send: Arc::new(send), unread, queue: queue.clone() });
        let workers = |process: usize| process * self.threads..(process + 1) * self.threads;
        Arrivals { queue, sources: workers(peer), targets: workers(self.process) }
    }

    /// Starts timely's threads for the links. Gives what each worker is made from, and what stops
    /// those threads when it is dropped after the workers have ended.
    pub(crate) fn start(self) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>), String> {
        struct Closer(Vec<Link>);
        impl Drop for Closer {
            fn drop(&mut self) {
                self.0.iter().for_each(|link| _ = link.queue.send(None));
            }
        }
        let Self { process, threads, links, .. } = self;
        let (closer, hooks) = (Closer(links.iter().flatten().cloned().collect()), Hooks::default());
        let local = ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), None);
        let (builders, guard) =
            initialize_networking_from_sockets(local, links, process, threads, hooks)
                .map_err(|error| error.to_string())?;
        Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new((closer, guard))))
    }

    /// What each worker calls first, on its own thread.
    pub(crate) fn entrance(&self) -> impl Fn() + Sync + use<> {
        let on_fault = self.on_fault.clone();
        move || ON_FAULT.set(Some(on_fault.clone()))
    }
}

/// Reports a batch from another process that cannot be read.
pub(crate) fn fault(cause: String) {
    let handler = ON_FAULT.with_borrow(Clone::clone);
    handler.expect("only the workers of a cluster get bytes")(cause);
}

impl Arrivals {
    /// Hands `messages` to the workers, unless their headers are wrong.
    pub fn deliver(&self, mut messages: Vec<u8>) -> Result<(), &'static str> {
        let mut end = 0;
        while end < messages.len() {
            let (header, rest) =
                messages[end..].split_at_checked(HEADER_BYTES).ok_or("a header is cut short")?;
            let words = header.as_chunks().0;
            let [_, source, lower, upper, len, _] =
                std::array::from_fn(|index| u64::from_be_bytes(words[index]) as usize);
            // The sender's workers have ended. The link ends only when ours have.
            if len == 0 {
                break;
            }
            let is_for_us = self.targets.contains(&lower) && upper <= self.targets.end;
            if !self.sources.contains(&source) || !is_for_us {
                return Err("a message names a worker that it cannot concern");
            } else if len > rest.len() || !len.is_multiple_of(8) {
                return Err("a message has the wrong length");
            }
            end += HEADER_BYTES + len;
        }
        messages.truncate(end);
        // Nobody listens once the workers have ended.
        drop(self.queue.send(Some(messages)));
        Ok(())
    }
}

/// What timely takes for a socket.
#[derive(Clone)]
struct Link {
    send: Carrier,
    unread: Arc<Mutex<Unread>>,
    /// `None` ends the link.
    queue: Sender<Option<Vec<u8>>>,
}

struct Unread {
    receiver: Receiver<Option<Vec<u8>>>,
    rest: Cursor<Vec<u8>>,
    ended: bool,
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let unread = &mut *self.unread.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let read = unread.rest.read(buffer)?;
            if read > 0 || unread.ended {
                return Ok(read);
            }
            let next = unread.receiver.recv().ok().flatten();
            unread.ended = next.is_none();
            // A header without a message is timely's farewell.
            unread.rest = Cursor::new(next.unwrap_or_else(|| vec![0; HEADER_BYTES]));
        }
    }
}

/// Timely writes whole messages, and so a writer that always takes everything gets whole messages.
impl Write for Link {
    fn write(&mut self, messages: &[u8]) -> io::Result<usize> {
        (self.send)(messages);
        Ok(messages.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Link {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use timely::communication::networking::MessageHeader;

    use super::*;

    fn message(source: usize, targets: Range<usize>, length: usize, body: usize) -> Vec<u8> {
        let (target_lower, target_upper, mut bytes) = (targets.start, targets.end, Vec::new());
        let header =
            MessageHeader { channel: 7, source, target_lower, target_upper, length, seqno: 0 };
        header.write_to(&mut bytes).unwrap();
        [bytes, vec![1; body]].concat()
    }

    #[test]
    fn timely_reads_only_sound_messages_and_then_a_farewell() {
        let mut network = Network::new(1, 2, 2, drop);
        let arrivals = network.connect(0, |_| ());
        let sound = [message(0, 2..4, 8, 8), message(1, 3..4, 16, 16)].concat();
        arrivals.deliver([sound.clone(), message(0, 0..0, 0, 0)].concat()).unwrap();
        for unsound in [
            message(2, 2..3, 8, 8),
            message(0, 1..3, 8, 8),
            message(0, 2..5, 8, 8),
            message(0, 2..3, 4, 4),
            message(0, 2..3, usize::MAX - 7, 8),
            sound[..sound.len() - 20].to_vec(),
        ] {
            assert!(arrivals.deliver(unsound).is_err());
        }

        let (mut link, mut read) = (network.links[0].clone().unwrap(), Vec::new());
        link.queue.send(None).unwrap();
        link.read_to_end(&mut read).unwrap();

        assert_eq!(read, [sound, vec![0; HEADER_BYTES]].concat());
    }
}
