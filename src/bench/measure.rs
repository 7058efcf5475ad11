//! One run of a job, in a child process, so that the CPU time and the peak memory are its own.
//!
//! The child is this program with the same arguments. A variable gives it its [`Task`], and it
//! answers with JSON on standard output.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use millrace_engine::{Binding, Inputs, Job, Observer, Outputs, Rejected, RunError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Options;
use crate::error::Error;
use crate::run::durability::handle_signals;

const TASK_VARIABLE: &str = "MILLRACE_BENCH_TASK";

/// The first of this many parts of a paced run is not counted: the dataflows are still starting.
const WARM_UP_PARTS: usize = 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub(super) subject: Subject,
    pub(super) part: Part,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Subject {
    /// The one that the arguments name.
    Application,
    Nexmark {
        query: String,
        data: OsString,
    },
}

/// Each is answered with the type of its name.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Part {
    Cost,
    Latency,
}

/// A run at full speed, from before its plans are compiled or read.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Cost {
    /// Those that were read.
    pub(super) records: u64,
    pub(super) rejected: u64,
    /// Those that reached a sink.
    pub(super) rows: u64,
    pub(super) wall_seconds: f64,
    pub(super) cpu_seconds: f64,
    pub(super) peak_bytes: u64,
}

/// The time from when a record is due until all that it causes has reached the sinks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Latency {
    /// In records a second.
    pub(super) rate: u32,
    /// Those that count.
    pub(super) records: u64,
    pub(super) p50_ms: f64,
    pub(super) p99_ms: f64,
}

impl Task {
    /// The task of this process, if it is a child.
    pub(super) fn assigned() -> Result<Option<Self>, Error> {
        let task = std::env::var(TASK_VARIABLE).ok().map(|text| serde_json::from_str(&text));
        task.transpose().map_err(|error| Error::Failed(format!("{TASK_VARIABLE}: {error}")))
    }

    /// Has a child do the task. Messages call it `name`.
    pub(super) fn delegate<T: DeserializeOwned>(
        &self,
        name: &str,
        interruption: &Interruption,
    ) -> Result<T, Error> {
        let task = serde_json::to_string(self).expect("a task is JSON");
        let output = std::env::current_exe().and_then(|program| {
            let mut child = Command::new(program);
            child.args(std::env::args_os().skip(1)).env(TASK_VARIABLE, task).stdin(Stdio::null());
            child.output()
        });
        interruption.check().map_err(Error::failed)?;
        let output =
            output.map_err(|error| Error::Failed(format!("cannot start a run: {error}")))?;
        serde_json::from_slice(&output.stdout).map_err(|_| {
            _ = io::stderr().write_all(&output.stderr);
            Error::Failed(format!("the run of {name} ended with {}", output.status))
        })
    }
}

impl Part {
    /// Runs what `load` gives, and prints the answer.
    pub(super) fn perform(
        self,
        options: &Options,
        load: impl FnOnce() -> Result<(Job, Vec<Binding>), Error>,
    ) -> Result<(), Error> {
        let started = Instant::now();
        let (job, bindings) = load()?;
        let run = |inputs, observer: &mut dyn Observer| {
            millrace_engine::run(&job, inputs, Outputs::default(), options.run_options(), observer)
        };
        let answer = match self {
            Self::Cost => {
                let summary = run(Inputs::rows(&job, &bindings)?, &mut ())?;
                let (cpu, peak_bytes) = usage()?;
                serde_json::to_string(&Cost {
                    records: summary.inputs.iter().map(|input| input.records).sum(),
                    rejected: summary.inputs.iter().map(|input| input.rejected).sum(),
                    rows: summary.sinks.iter().map(|sink| sink.rows).sum(),
                    wall_seconds: started.elapsed().as_secs_f64(),
                    cpu_seconds: cpu.as_secs_f64(),
                    peak_bytes,
                })
            }
            Self::Latency => {
                let limit = options.duration.as_secs_f64() * f64::from(options.rate.get());
                let (inputs, due) =
                    Inputs::paced(&job, &bindings, options.rate, limit.ceil() as u64)?;
                let mut stopwatch = Stopwatch::default();
                run(inputs, &mut stopwatch)?;
                serde_json::to_string(&Latency::of(&stopwatch.0, due, options.rate.get()))
            }
        };
        crate::print(answer.expect("an answer is JSON"))
    }
}

impl Cost {
    /// Noise only adds, so the least of each figure is the truest.
    pub(super) fn best(self, other: Self) -> Self {
        Self {
            wall_seconds: self.wall_seconds.min(other.wall_seconds),
            cpu_seconds: self.cpu_seconds.min(other.cpu_seconds),
            peak_bytes: self.peak_bytes.min(other.peak_bytes),
            ..self
        }
    }
}

/// Notes each time at which the results of more records are out, and of how many in all.
#[derive(Default)]
struct Stopwatch(Vec<(Instant, u64)>);

impl Observer for Stopwatch {
    fn rejected(&mut self, _: &Rejected, _: bool) -> Result<(), RunError> {
        Ok(())
    }

    fn advanced(&mut self, records: u64) -> Result<(), RunError> {
        self.0.push((Instant::now(), records));
        Ok(())
    }
}

impl Latency {
    fn of(laps: &[(Instant, u64)], due: impl Fn(u64) -> Instant, rate: u32) -> Self {
        let mut waits = Vec::new();
        for &(out, records) in laps {
            let new = waits.len() as u64..records;
            waits.extend(new.map(|record| out.saturating_duration_since(due(record))));
        }
        let mut waits = waits.split_off(waits.len() / WARM_UP_PARTS);
        waits.sort_unstable();
        let percentile = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100).saturating_sub(1);
            waits.get(rank).map_or(0.0, |wait| wait.as_micros() as f64 / 1e3)
        };
        Self { rate, records: waits.len() as u64, p50_ms: percentile(50), p99_ms: percentile(99) }
    }
}

/// The CPU time of this process so far, and the most bytes that it has had resident.
#[cfg(unix)]
fn usage() -> Result<(Duration, u64), Error> {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a `rusage`, and that is valid when zeroed, as well as when filled.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    // Linux counts the parent's peak in `ru_maxrss`, but not in this line.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let own = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak = own.and_then(|text| text.trim().parse().ok()).unwrap_or(usage.ru_maxrss as u64);
    let unit = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
    Ok((time(usage.ru_utime) + time(usage.ru_stime), peak * unit))
}

#[cfg(not(unix))]
fn usage() -> Result<(Duration, u64), Error> {
    Err(Error::Unsupported("measuring CPU time is not supported on this system".to_owned()))
}

/// Turns a signal into an error, so that gigabytes of temporary data are not left behind.
pub(super) struct Interruption(Arc<AtomicBool>);

impl Interruption {
    pub(super) fn watch() -> Result<Self, Error> {
        let flag = Arc::default();
        handle_signals(&flag).map_err(|error| Error::failed(format!("signals: {error}")))?;
        Ok(Self(flag))
    }

    /// A writer that fails once there has been a signal.
    pub(super) fn guard(&self, writer: impl Write) -> impl Write {
        struct Guarded<'a, W>(&'a Interruption, W);
        impl<W: Write> Write for Guarded<'_, W> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.check().and_then(|()| self.1.write(bytes))
            }

            fn flush(&mut self) -> io::Result<()> {
                self.1.flush()
            }
        }
        Guarded(self, writer)
    }

    fn check(&self) -> io::Result<()> {
        match self.0.load(Ordering::Relaxed) {
            true => Err(io::Error::other("stopped by a signal")),
            false => Ok(()),
        }
    }
}

#[test]
fn a_stall_counts_against_every_record_that_fell_due_in_it() {
    let start = Instant::now();
    let at = |milliseconds| start + Duration::from_millis(milliseconds);
    // A record is due each millisecond, and is out 2 ms later, but for the last hundred.
    let mut laps: Vec<_> = (0..900).map(|record| (at(record + 2), record + 1)).collect();
    laps.extend([(at(1000), 1000), (at(5000), 1000)]);

    let Latency { records, p50_ms, p99_ms, .. } = Latency::of(&laps, at, 1000);

    assert_eq!((records, p50_ms, p99_ms), (900, 2.0, 91.0));
}
