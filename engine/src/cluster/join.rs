//! How the processes of a cluster find one another, and make sure that they run the same thing.
//!
//! Each listens at its own address and calls those before it. Both ends of a connection say hello
//! with their terms. Whatever else comes to the port is dropped, and the port closes after that.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use millrace_plans::explain::printable;
use serde::{Deserialize, Serialize};

use super::Seat;
use super::frame::{Frame, Kind};

/// This and the hello's frame never change, so that any two versions can tell that they differ.
const MAGIC: &[u8; 16] = b"millrace cluster";
const MAX_HELLO_BYTES: u64 = 4 << 20;

/// The time between two tries to call, or two looks for a caller.
const POLL: Duration = Duration::from_millis(10);
/// How long a connection may take to open, or a caller to go on with its hello.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a process that has met a misfit waits for the rest, so that they hear of it too.
const GRACE: Duration = Duration::from_secs(2);
/// The most callers that are saying hello at once. Another is dropped, and a peer calls again.
const MAX_CALLERS: usize = 64;
const DIFFERENCES_NAMED: usize = 5;

/// What all processes must agree on: a value for each name.
pub type Terms = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
struct Hello {
    process: usize,
    terms: Terms,
}

type Met = (Hello, TcpStream);

/// A connection to each process but this one. It gives up if `stop` is set.
pub(super) fn meet(
    seat: &Seat,
    terms: Terms,
    stop: &AtomicBool,
) -> Result<Vec<Option<TcpStream>>, String> {
    let address = &seat.hosts[seat.process];
    let listener = TcpListener::bind(address)
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        .map_err(|error| format!("process {} cannot listen at {address}: {error}", seat.process))?;
    // The threads that call go on for as long as this lasts.
    let ours = Arc::new(Hello { process: seat.process, terms });
    let (sender, meetings) = channel();
    for (process, host) in seat.hosts[..seat.process].iter().cloned().enumerate() {
        let (ours, sender, timeout) = (Arc::downgrade(&ours), sender.clone(), seat.timeout);
        spawn(move || {
            while let Some(met) = ours.upgrade().map(|ours| call(&host, process, &ours, timeout)) {
                match met {
                    Some(met) => return drop(sender.send(met)),
                    None => thread::sleep(5 * POLL),
                }
            }
        })?;
    }

    let mut streams: Vec<Option<TcpStream>> = seat.hosts.iter().map(|_| None).collect();
    let mut missing: BTreeSet<usize> =
        (0..streams.len()).filter(|&it| it != seat.process).collect();
    let (mut refusal, mut since, mut wait) = (None, Instant::now(), seat.timeout);
    let callers = Arc::new(());
    while !missing.is_empty() && since.elapsed() < wait {
        if stop.load(Ordering::Relaxed) {
            return Err("stopped by a signal before the cluster was complete".to_owned());
        }
        for stream in listener.incoming().take(MAX_CALLERS).map_while(Result::ok) {
            if Arc::strong_count(&callers) <= MAX_CALLERS {
                answer(stream, ours.clone(), sender.clone(), callers.clone())?;
            }
        }
        let Ok((theirs, stream)) = meetings.recv_timeout(POLL) else { continue };
        if let (None, Some(differences)) = (&refusal, differences(&ours, &theirs)) {
            refusal =
                Some(format!("process {} does not run the same: {differences}", theirs.process));
            (since, wait) = (Instant::now(), GRACE);
        }
        missing.remove(&theirs.process);
        // A process that was started again replaces its earlier self.
        if theirs.process != seat.process
            && let Some(slot) = streams.get_mut(theirs.process)
        {
            *slot = Some(stream);
        }
    }
    let absent: Vec<String> = missing.iter().map(|&process| seat.name_of(process)).collect();
    match refusal {
        Some(refusal) => Err(refusal),
        None if absent.is_empty() => await_all(seat, &streams).map(|()| streams),
        None => Err(format!("{} did not join within {:?}", absent.join(" and "), seat.timeout)),
    }
}

/// Waits until each of the others has met everyone too.
fn await_all(seat: &Seat, streams: &[Option<TcpStream>]) -> Result<(), String> {
    let each = |step: &dyn Fn(&TcpStream) -> io::Result<()>| {
        let mut streams = streams.iter().enumerate().filter_map(|(n, it)| Some((n, it.as_ref()?)));
        streams.try_for_each(|(process, stream)| {
            let name = seat.name_of(process);
            step(stream).map_err(|_| format!("{name} gave up before the cluster was complete"))
        })
    };
    each(&|mut stream| Frame::new(Kind::Pulse, Vec::new()).write(&mut stream))?;
    each(&|mut stream| {
        stream.set_read_timeout(Some(seat.timeout))?;
        Frame::read(&mut stream, 0).map(drop)
    })
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), String> {
    let thread = thread::Builder::new().name("cluster".to_owned()).spawn(work);
    thread.map(drop).map_err(|error| format!("no thread starts: {error}"))
}

/// The name is looked up for each try, since a host may get its address only when it starts.
fn call(host: &str, process: usize, ours: &Hello, timeout: Duration) -> Option<Met> {
    let mut addresses = host.to_socket_addrs().ok()?;
    let mut stream = addresses.find_map(|it| TcpStream::connect_timeout(&it, PATIENCE).ok())?;
    say(&mut stream, ours).ok()?;
    let theirs = hear(&mut stream, timeout).ok()?;
    // A call to a free port of this machine may be connected to itself.
    (theirs.process == process || theirs.terms != ours.terms).then_some((theirs, stream))
}

/// A caller is told nothing before it has said hello.
fn answer(
    mut stream: TcpStream,
    ours: Arc<Hello>,
    meetings: Sender<Met>,
    callers: Arc<()>,
) -> Result<(), String> {
    spawn(move || {
        let _counted = callers;
        if let Ok(theirs) = hear(&mut stream, PATIENCE)
            && say(&mut stream, &ours).is_ok()
        {
            drop(meetings.send((theirs, stream)));
        }
    })
}

fn say(stream: &mut TcpStream, hello: &Hello) -> io::Result<()> {
    let mut bytes = MAGIC.to_vec();
    Frame::new(Kind::Hello, serde_json::to_vec(hello)?).write(&mut bytes)?;
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(&bytes)
}

fn hear(stream: &mut TcpStream, timeout: Duration) -> io::Result<Hello> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(timeout))?;
    let mut magic = [0; MAGIC.len()];
    stream.read_exact(&mut magic)?;
    if magic != *MAGIC {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(serde_json::from_slice(&Frame::read(stream, MAX_HELLO_BYTES)?.payload)?)
}

fn differences(ours: &Hello, theirs: &Hello) -> Option<String> {
    let differs = |name: &&String| ours.terms.get(*name) != theirs.terms.get(*name);
    let mut names: BTreeSet<_> =
        ours.terms.keys().chain(theirs.terms.keys()).filter(differs).collect();
    // Another version may describe the same application in other terms.
    if names.iter().any(|name| *name == super::VERSION) {
        names.retain(|name| *name == super::VERSION);
    }
    let describe = |name: &&String| {
        let [here, there] = [ours, theirs].map(|it| it.terms.get(*name).map_or("absent", |it| it));
        printable(&format!("{name} is {here} here and {there} there"))
    };
    let mut parts: Vec<String> = names.iter().take(DIFFERENCES_NAMED).map(describe).collect();
    if names.len() > parts.len() {
        parts.push(format!("and {} more", names.len() - parts.len()));
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hello(terms: &[(&str, &str)]) -> Hello {
        let terms = terms.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        Hello { process: 0, terms: terms.collect() }
    }

    #[test]
    fn another_version_is_named_alone() {
        let ours = hello(&[(super::super::VERSION, "1.0"), ("query A", "1")]);
        let later = hello(&[(super::super::VERSION, "1.1"), ("query B", "1")]);
        let edited = hello(&[(super::super::VERSION, "1.0")]);
        assert_eq!(differences(&ours, &ours), None);
        assert_eq!(differences(&ours, &later).unwrap(), "the version is 1.0 here and 1.1 there");
        assert_eq!(differences(&ours, &edited).unwrap(), "query A is 1 here and absent there");
    }
}
