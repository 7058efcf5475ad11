//! The options that make a command one process of several.

use std::time::Duration;

use millrace_engine::cluster::Seat;

use crate::error::Error;
use crate::run::durability::duration;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
#[group(id = "in_cluster")]
pub(crate) struct ClusterOptions {
    /// The address of every process, in one order for all. The ports trust whoever connects
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address)]
    #[arg(requires = "process")]
    cluster: Vec<String>,
    /// Which of them this one is, counted from 0
    #[arg(long, value_name = "N", requires = "cluster")]
    process: Option<usize>,
    /// How long to wait for the others to start, and then for a sign of life
    #[arg(long, value_name = "TIME", default_value = "30s", requires = "cluster")]
    #[arg(value_parser = timeout)]
    cluster_timeout: Duration,
}

impl ClusterOptions {
    /// This process's place, unless it is the only one.
    pub(crate) fn seat(&self) -> Result<Option<Seat>, Error> {
        let (hosts, Some(process)) = (&self.cluster, self.process) else { return Ok(None) };
        if process >= hosts.len() {
            let last = hosts.len() - 1;
            let message = format!("--process is {process}, but --cluster has only 0 to {last}");
            return Err(Error::Usage(message));
        }
        if let Some(twice) = (1..hosts.len()).find(|&index| hosts[..index].contains(&hosts[index]))
        {
            return Err(Error::Usage(format!("--cluster has {} twice", hosts[twice])));
        }
        let seat = || Seat { hosts: hosts.clone(), process, timeout: self.cluster_timeout };
        Ok((hosts.len() > 1).then(seat))
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    match text.trim().rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
        Some((host, Ok(1..))) if !host.is_empty() => Ok(text.trim().to_owned()),
        _ => Err("expected HOST:PORT for each process, such as a.example:7100,b.example:7100"),
    }
}

/// A process gives several signs of life a second.
fn timeout(text: &str) -> Result<Duration, &'static str> {
    let is_enough = |timeout: &Duration| *timeout >= Duration::from_secs(1);
    Some(duration(text)?).filter(is_enough).ok_or("expected at least 1s")
}
