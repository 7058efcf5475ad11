//! Turns timely's log into what one worker's operators have taken, given and cost.
//!
//! Timely logs its own operators and channels, several to a step. The ledger says whose each is,
//! and only a channel between two steps counts as a queue.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use timely::logging::{ChannelsEvent, StartStop, TimelyEvent, TimelyEventBuilder};

use crate::state::StateLog;
use crate::{Extent, OperatorEntry, OperatorEvent, Passage, Worker};

/// Keeps the totals of one worker's operators.
pub struct Meter(Rc<RefCell<Books>>);

/// The totals of an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The rows that it was sent. An update is two: the old row and the new.
    pub rows_in: u64,
    /// The rows that it gave, however many operators read them.
    pub rows_out: u64,
    /// The time spent in it.
    pub busy: Duration,
    /// The rows, groups or keys that it holds.
    pub state_rows: u64,
    /// An estimate of the memory that they take.
    pub state_bytes: u64,
}

/// A batch enters or leaves a queue.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    /// When.
    pub time: Instant,
    /// The operator whose queue it is.
    pub opid: u32,
    /// It is the operator's input, and not its output.
    pub is_input: bool,
    /// The batch enters.
    pub is_enqueue: bool,
    /// Its rows.
    pub records: u64,
}

#[derive(Default)]
struct Books {
    gauges: HashMap<u32, Gauge>,
    /// The opid for each timely operator, and when that was last scheduled.
    operators: HashMap<usize, (u32, Duration)>,
    /// For each channel, the operators whose input and whose output it is.
    channels: HashMap<usize, [Option<u32>; 2]>,
    unplaced: Unplaced,
    wants_traffic: Arc<AtomicBool>,
    traffic: Vec<Traffic>,
}

#[derive(Default)]
struct Gauge {
    reading: Reading,
    /// It has not run since its state was measured.
    is_measured: bool,
}

/// What has been built since the worker last ran.
#[derive(Default)]
struct Unplaced {
    /// The opid and the end of each range of timely's ids, by its start.
    ranges: BTreeMap<usize, (u32, usize)>,
    /// The id of each timely operator, by its dataflow and its number there.
    nodes: HashMap<[usize; 2], usize>,
    /// The nodes that bring ticks, which are not rows.
    clocks: HashSet<[usize; 2]>,
    channels: Vec<ChannelsEvent>,
}

impl Meter {
    /// Meters the queries that `worker` starts from now on, and has `listener` hear of their
    /// operators. [`Traffic`] is noted only while `wants_traffic` is set.
    pub fn install(
        worker: &mut Worker,
        wants_traffic: Arc<AtomicBool>,
        mut listener: impl FnMut(OperatorEvent, &str, &OperatorEntry) + 'static,
    ) -> Self {
        let books = Rc::new(RefCell::new(Books { wants_traffic, ..Books::default() }));
        let (for_log, for_ledger, for_passages) = (books.clone(), books.clone(), books.clone());
        let (timer, loggers) = (worker.timely.timer(), worker.timely.log_register());
        let (origin, mut loggers) = timer.zip(loggers).expect("the worker has a clock");
        loggers.insert::<TimelyEventBuilder, _>("timely", move |_, events| {
            for (time, event) in events.iter_mut().flat_map(|events| events.drain(..)) {
                for_log.borrow_mut().log(origin, time, event);
            }
        });
        drop(loggers);
        worker.on_operator_event(Box::new(move |event, query, entry| {
            match event {
                OperatorEvent::Created => for_ledger.borrow_mut().open(entry),
                OperatorEvent::Removed => for_ledger.borrow_mut().close(entry),
                OperatorEvent::Folded | OperatorEvent::Unfolded => {}
            }
            listener(event, query, entry);
        }));
        worker.on_passage(Some(Box::new(move |passage| for_passages.borrow_mut().pass(passage))));
        Self(books)
    }

    /// The traffic since the last call, up to the end of the worker's last step.
    pub fn take_traffic(&self) -> Vec<Traffic> {
        let mut traffic = std::mem::take(&mut self.0.borrow_mut().traffic);
        traffic.sort_by_key(|traffic| traffic.time);
        traffic
    }

    /// The totals of the operators that have run since the last call, by opid.
    pub fn read(&self, worker: &Worker) -> Vec<(u32, Reading)> {
        let gauges = &mut self.0.borrow_mut().gauges;
        let read = |entry: &OperatorEntry| {
            let gauge = gauges.get_mut(&entry.opid).filter(|gauge| !gauge.is_measured)?;
            let mut log = StateLog::new(Extent::All);
            log.measured = Some(0);
            entry.state.iter().for_each(|(_, part)| part.borrow_mut().save(&mut log));
            gauge.reading.state_rows = log.live as u64;
            gauge.reading.state_bytes = log.measured.unwrap_or(0) as u64;
            gauge.is_measured = true;
            Some((entry.opid, gauge.reading))
        };
        worker.operators().filter_map(read).collect()
    }
}

impl Books {
    fn open(&mut self, entry: &OperatorEntry) {
        self.gauges.insert(entry.opid, Gauge::default());
        let Range { start, end } = entry.timely_ids;
        if start < end {
            self.unplaced.ranges.insert(start, (entry.opid, end));
        }
    }

    fn close(&mut self, entry: &OperatorEntry) {
        self.gauges.remove(&entry.opid);
        entry.timely_ids.clone().for_each(|id| _ = self.operators.remove(&id));
        if !entry.timely_ids.is_empty() {
            self.channels.retain(|_, ends| !ends.contains(&Some(entry.opid)));
        }
    }

    fn log(&mut self, origin: Instant, time: Duration, event: TimelyEvent) {
        match event {
            // An operator's time includes that of any within it.
            TimelyEvent::Operates(operator) => {
                let Ok(node) = <[usize; 2]>::try_from(operator.addr) else { return };
                self.unplaced.nodes.insert(node, operator.id);
                self.unplaced.clocks.extend((operator.name == "ticks").then_some(node));
            }
            TimelyEvent::Channels(channel) if channel.scope_addr.len() == 1 => {
                self.unplaced.channels.push(channel);
            }
            TimelyEvent::Schedule(schedule) => {
                self.place();
                let Some((opid, started)) = self.operators.get_mut(&schedule.id) else { return };
                let since = std::mem::replace(started, time);
                if let (StartStop::Stop, Some(gauge)) =
                    (schedule.start_stop, self.gauges.get_mut(opid))
                {
                    gauge.reading.busy += time - since;
                    gauge.is_measured = false;
                }
            }
            TimelyEvent::Messages(message) => {
                let [input, output] = self.channels.get(&message.channel).map_or([None; 2], |e| *e);
                for (opid, is_input) in [(output, false), (input, true)] {
                    let Some(opid) = opid else { continue };
                    let records = message.record_count as u64;
                    self.count(opid, is_input, message.is_send, records, || origin + time);
                }
            }
            _ => {}
        }
    }

    fn pass(&mut self, Passage { opid, taken, given, busy }: Passage) {
        if let Some(gauge) = self.gauges.get_mut(&opid) {
            gauge.reading.busy += busy;
        }
        for (is_input, records) in [(true, taken), (false, given)] {
            for is_enqueue in [true, false].into_iter().filter(|_| records > 0) {
                self.count(opid, is_input, is_enqueue, records as u64, Instant::now);
            }
        }
    }

    fn count(
        &mut self,
        opid: u32,
        is_input: bool,
        is_enqueue: bool,
        records: u64,
        time: impl FnOnce() -> Instant,
    ) {
        if is_enqueue && let Some(Gauge { reading, is_measured }) = self.gauges.get_mut(&opid) {
            *(if is_input { &mut reading.rows_in } else { &mut reading.rows_out }) += records;
            *is_measured = false;
        }
        if self.wants_traffic.load(Ordering::Relaxed) {
            self.traffic.push(Traffic { time: time(), opid, is_input, is_enqueue, records });
        }
    }

    /// Finds the owners of what is new. Timely copies a batch to every channel that leaves a port,
    /// so only the first of them counts, and only the first to each reader.
    fn place(&mut self) {
        if self.unplaced.nodes.is_empty() {
            return;
        }
        let Unplaced { ranges, nodes, clocks, channels } = std::mem::take(&mut self.unplaced);
        let owner = |id: usize| {
            let (_, &(opid, end)) = ranges.range(..=id).next_back()?;
            (id < end).then_some(opid)
        };
        let owned = nodes.values().filter_map(|&id| Some((id, (owner(id)?, Duration::ZERO))));
        self.operators.extend(owned);
        let mut counted = HashSet::default();
        for ChannelsEvent { id, scope_addr, source: (source, port), target, .. } in channels {
            let [source, target] = [source, target.0].map(|node| [scope_addr[0], node]);
            let [from, to] = [source, target].map(|node| owner(*nodes.get(&node)?));
            if from != to && !clocks.contains(&source) {
                let input = to.filter(|_| counted.insert((source, port, to)));
                let output = from.filter(|_| counted.insert((source, port, from)));
                self.channels.extend(input.or(output).map(|_| (id, [input, output])));
            }
        }
    }
}

impl AddAssign for Reading {
    fn add_assign(&mut self, other: Self) {
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.busy += other.busy;
        self.state_rows += other.state_rows;
        self.state_bytes += other.state_bytes;
    }
}
