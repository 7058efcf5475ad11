//! The results of `millrace bench`: as a table, as the JSON that is saved, and beside saved ones.

use std::fs;
use std::path::Path;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::EmitChoice;
use super::measure::{Cost, Latency};
use crate::error::Error;
use crate::table::{Heading, Table};

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    /// The version that was measured.
    millrace: String,
    workers: usize,
    emit: EmitChoice,
    pub(super) results: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    name: String,
    events: u64,
    #[serde(flatten)]
    cost: Cost,
    events_per_second: f64,
    events_per_cpu_second: f64,
    latency: Option<Latency>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    ratios: Option<Ratios>,
}

/// Each figure over the saved one. Latencies compare only at one rate.
#[derive(Clone, Copy, Serialize)]
struct Ratios {
    events_per_second: Option<f64>,
    events_per_cpu_second: Option<f64>,
    peak_bytes: Option<f64>,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
}

/// The figures of one line of the table, in the order of [`COLUMNS`].
type Figures = [Option<f64>; 5];

/// Each one's heading, and how it shows a figure.
type Column = (&'static str, fn(f64) -> String);

const COLUMNS: [Column; 5] = [
    ("EVENTS/S", |rate| HumanCount(rate as u64).to_string()),
    ("EVENTS/CPU-S", |rate| HumanCount(rate as u64).to_string()),
    ("PEAK MiB", |bytes| HumanCount((bytes / f64::from(1 << 20)).round() as u64).to_string()),
    ("P50 MS", |time| format!("{time:.2}")),
    ("P99 MS", |time| format!("{time:.2}")),
];

impl Entry {
    pub(super) fn new(name: &str, events: u64, cost: Cost, latency: Option<Latency>) -> Self {
        // A coarse clock may not have ticked.
        let rate = |seconds: f64| (events as f64 / seconds.max(1e-6)).round();
        Self {
            name: name.to_owned(),
            events,
            cost,
            events_per_second: rate(cost.wall_seconds),
            events_per_cpu_second: rate(cost.cpu_seconds),
            latency,
            ratios: None,
        }
    }

    fn rate(&self) -> Option<u32> {
        self.latency.map(|latency| latency.rate)
    }

    fn figures(&self) -> Figures {
        [
            Some(self.events_per_second),
            Some(self.events_per_cpu_second),
            Some(self.cost.peak_bytes as f64),
            self.latency.map(|latency| latency.p50_ms),
            self.latency.map(|latency| latency.p99_ms),
        ]
    }

    fn ratios_to(&self, saved: &Self) -> Ratios {
        let ratio = |column: usize| {
            Some(self.figures()[column]? / saved.figures()[column]?).filter(|it| it.is_finite())
        };
        let latency = |column| ratio(column).filter(|_| self.rate() == saved.rate());
        Ratios {
            events_per_second: ratio(0),
            events_per_cpu_second: ratio(1),
            peak_bytes: ratio(2),
            p50_ms: latency(3),
            p99_ms: latency(4),
        }
    }
}

impl Ratios {
    fn figures(self) -> Figures {
        let Self { events_per_second, events_per_cpu_second, peak_bytes, p50_ms, p99_ms } = self;
        [events_per_second, events_per_cpu_second, peak_bytes, p50_ms, p99_ms]
    }
}

impl Report {
    pub(super) fn new(workers: usize, emit: EmitChoice) -> Self {
        Self { millrace: env!("CARGO_PKG_VERSION").to_owned(), workers, emit, results: Vec::new() }
    }

    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display();
        let text = fs::read(path)
            .map_err(|error| Error::Failed(format!("cannot read {name}: {error}")))?;
        serde_json::from_slice(&text)
            .map_err(|error| Error::Failed(format!("{name} is not a saved run: {error}")))
    }

    /// A slip of the hand must not replace an input, nor lose the results for want of a directory.
    pub(super) fn check_destination(path: &Path) -> Result<(), Error> {
        let name = path.display();
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let is_taken = path.metadata().is_ok_and(|found| found.len() > 0 || found.is_dir());
        if is_taken && Self::read(path).is_err() {
            Err(Error::Failed(format!("{name} is not a saved run, and would be overwritten")))
        } else if parent.is_some_and(|parent| !parent.is_dir()) {
            Err(Error::Failed(format!("cannot write {name}: there is no such directory")))
        } else {
            Ok(())
        }
    }

    pub(super) fn write(&self, path: &Path) -> Result<(), Error> {
        fs::write(path, self.json())
            .map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))
    }

    /// Works out the ratios to `saved`, and gives the reasons to doubt them.
    pub(super) fn compare(&mut self, saved: &Self) -> Vec<String> {
        let mut doubts = Vec::new();
        if self.workers != saved.workers {
            doubts.push(format!("the saved run had --workers {}", saved.workers));
        }
        if self.emit != saved.emit {
            doubts.push("the saved run had another --emit".to_owned());
        }
        for entry in &mut self.results {
            let Some(old) = saved.results.iter().find(|old| old.name == entry.name) else {
                doubts.push(format!("the saved run has no {}", entry.name));
                continue;
            };
            if old.events != entry.events {
                doubts.push(format!("the saved run had {} events", HumanCount(old.events)));
            }
            if let Some((rate, _)) = old.rate().zip(entry.rate()).filter(|(old, new)| old != new) {
                doubts.push(format!("the saved run had --rate {rate}"));
            }
            entry.ratios = Some(entry.ratios_to(old));
        }
        doubts.sort();
        doubts.dedup();
        doubts
    }

    pub(super) fn json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report is JSON") + "\n"
    }

    pub(super) fn table(&self) -> String {
        let first = self.results.first().expect("something was measured");
        let columns = &COLUMNS[..if first.latency.is_some() { 5 } else { 3 }];
        let line = |name: &str, figures: Figures, ratios: Figures| {
            let cells =
                columns.iter().zip(figures).zip(ratios).map(|(((_, show), figure), ratio)| {
                    let ratio = ratio.map(|ratio| format!(" ({ratio:.2}x)")).unwrap_or_default();
                    figure.map(show).unwrap_or_default() + &ratio
                });
            [name.to_owned()].into_iter().chain(cells).collect::<Vec<_>>()
        };
        let ratios = |entry: &Entry| entry.ratios.map(Ratios::figures).unwrap_or_default();
        let entries = self.results.iter();
        let mut rows: Vec<_> = entries.map(|it| line(&it.name, it.figures(), ratios(it))).collect();
        if rows.len() > 1 {
            rows.push(line("geometric mean", self.means(Entry::figures), self.means(ratios)));
        }
        let heading = |name: &str| Heading { name: name.to_owned(), is_numeric: !name.is_empty() };
        let headings = [""].into_iter().chain(columns.iter().map(|(name, _)| *name)).map(heading);

        let (events, workers) = (HumanCount(first.events), self.workers);
        let plural = if workers == 1 { "" } else { "s" };
        let pace = |rate: u32| format!("; latency at {} records a second", HumanCount(rate.into()));
        let pace = first.rate().map(pace).unwrap_or_default();
        let table = Table::new(headings.collect()).draw(&rows);
        format!("{events} events on {workers} worker{plural}{pace}\n{table}")
    }

    /// The geometric mean of each column that every entry has a figure in.
    fn means(&self, figures: impl Fn(&Entry) -> Figures) -> Figures {
        std::array::from_fn(|column| {
            let logarithms = self.results.iter().map(|entry| Some(figures(entry)[column]?.ln()));
            Some((logarithms.sum::<Option<f64>>()? / self.results.len() as f64).exp())
        })
    }
}
