//! The options that keep a run safe over a long time: checkpoints, signals and a memory limit.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::ValueEnum;
use millrace_engine::{Checkpointing, Guarantee, Store, Supervision};
use millrace_plans::upgrade::Consent;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::Error;

#[derive(clap::Args)]
#[command(next_help_heading = "Checkpoints")]
pub(crate) struct Durability {
    /// Keep checkpoints in DIR, and resume from the last one there
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The time between checkpoints, such as 200ms, 5s or 1m
    #[arg(long, value_name = "TIME", default_value = "1s", requires = "data_dir")]
    #[arg(value_parser = duration)]
    checkpoint_interval: Duration,
    /// How often a result may be written, if the run crashes and resumes
    #[arg(long, value_name = "KIND", default_value = "exactly-once", requires = "data_dir")]
    guarantee: GuaranteeChoice,
    /// Stop when the process holds more memory than this, such as 512M or 4G
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<u64>,
    #[command(flatten)]
    upgrading: Upgrading,
}

/// What new plans may do to those that ran last.
#[derive(clap::Args)]
#[command(next_help_heading = "Upgrades")]
pub(crate) struct Upgrading {
    /// Deploy plans that remove a query, or change a sink so that its readers break
    #[arg(long)]
    allow_breaking: bool,
    /// Compute the state of this query, or of those that write this sink, from the input again
    #[arg(long, value_name = "QUERY")]
    rebuild: Vec<String>,
}

impl Upgrading {
    pub(crate) fn consent(&self) -> Consent {
        Consent { allow_breaking: self.allow_breaking, rebuild: self.rebuild.clone() }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum GuaranteeChoice {
    /// Output counts once its checkpoint is complete, and the rest is taken back
    ExactlyOnce,
    /// Output counts at once, and some may come again
    AtLeastOnce,
}

impl Durability {
    pub(crate) fn has_data_dir(&self) -> bool {
        self.data_dir.is_some()
    }

    /// Nothing can be exactly once without a checkpoint to resume from.
    pub(crate) fn guarantee(&self) -> Guarantee {
        match self.guarantee {
            GuaranteeChoice::ExactlyOnce if self.has_data_dir() => Guarantee::ExactlyOnce,
            _ => Guarantee::AtLeastOnce,
        }
    }

    /// Locks the data directory. If `handles_signals`, SIGTERM and SIGINT stop the run in good
    /// order from here on, and a second one ends the process at once.
    pub(crate) fn supervision(&self, handles_signals: bool) -> Result<Supervision, Error> {
        let store = self.data_dir.as_deref().map(Store::open).transpose().map_err(Error::failed)?;
        let (interval, guarantee) = (self.checkpoint_interval, self.guarantee());
        let consent = self.upgrading.consent();
        if store.is_none() && consent != Consent::default() {
            return Err(Error::Usage("--allow-breaking and --rebuild need --data-dir".to_owned()));
        }
        let checkpoints = store.map(|store| Checkpointing { store, interval, guarantee, consent });
        Ok(Supervision { checkpoints, ..self.without_checkpoints(handles_signals)? })
    }

    /// Like [`Self::supervision`], for a process that leaves the data directory to another.
    pub(crate) fn without_checkpoints(&self, handles_signals: bool) -> Result<Supervision, Error> {
        let stop = Arc::default();
        if handles_signals {
            handle_signals(&stop).map_err(|error| Error::failed(format!("signals: {error}")))?;
        }
        Ok(Supervision { checkpoints: None, memory_limit: self.memory_limit, stop })
    }
}

pub(crate) fn handle_signals(stop: &Arc<AtomicBool>) -> std::io::Result<()> {
    for signal in [SIGTERM, SIGINT] {
        flag::register_conditional_default(signal, stop.clone())?;
        flag::register(signal, stop.clone())?;
    }
    // Unhandled, this ends the process in silence. Handled, the write fails and names its file.
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    Ok(())
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let milliseconds = quantity(text, &units).ok_or("expected a time such as 200ms, 5s or 1m")?;
    Ok(Duration::from_millis(milliseconds))
}

fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_uppercase();
    let text = text.strip_suffix("IB").or(text.strip_suffix('B')).unwrap_or(&text);
    let units = [("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30), ("T", 1 << 40)];
    quantity(text, &units).ok_or("expected a size such as 512M or 4G")
}

/// A positive number and then one of `units`, as a count of the smallest.
fn quantity(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, scale) = units.iter().find(|(unit, _)| *unit == &text[number.len()..])?;
    let count = number.trim_end().parse::<f64>().ok()? * *scale as f64;
    (1.0..u64::MAX as f64).contains(&count).then_some(count as u64)
}

#[test]
fn quantities_need_a_unit_and_must_be_positive() {
    assert_eq!(duration("1.5s"), Ok(Duration::from_millis(1500)));
    assert_eq!(duration("20ms"), Ok(Duration::from_millis(20)));
    assert_eq!(["2g", "2GiB", "2048 MB"].map(size), [Ok(2 << 30); 3]);
    for text in ["", "5", "0s", "-1s", "s", "1e99s", "NaNs", "5 days"] {
        assert!(duration(text).is_err() && size(text).is_err(), "{text}");
    }
}
