//! Tests of the engine, through the calls that a server makes.

mod damage;
mod queries;
mod recovery;
mod selects;
mod sharing;
mod statements;
mod watching;

use std::path::PathBuf;
use std::time::Duration;

use millrace_columns::{Value, text};

use super::sequencer::Message;
use super::*;
use crate::Emit;

/// Long enough for a busy machine. No test waits for it when it passes.
const PATIENCE: Duration = Duration::from_secs(120);

const CLICKS: &str = "CREATE STREAM clicks (page STRING KEY, n INT);";
const TOTALS: &str = "CREATE TABLE totals AS SELECT page, SUM(n) AS n FROM clicks GROUP BY page;";
const EARLIEST: &str = "SET 'auto.offset.reset' = 'earliest';";

/// An engine on a directory of its own.
struct Fixture {
    engine: Engine,
    config: Config,
    directory: tempfile::TempDir,
}

impl Fixture {
    fn new(sql: &[&str]) -> Self {
        Self::with(sql, |_| {})
    }

    /// Checkpoints are taken only on closing, unless `configure` says otherwise.
    fn with(sql: &[&str], configure: impl FnOnce(&mut Config)) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut config = Config::new(directory.path().join("data"));
        (config.emit, config.checkpoint_interval) = (Emit::EveryChange, Duration::MAX);
        (config.limits.slow_client, config.limits.pull_wait) = (PATIENCE, PATIENCE);
        configure(&mut config);
        let fixture = Self { engine: Engine::open(config.clone()).unwrap(), config, directory };
        fixture.run(&sql.concat());
        fixture
    }

    #[track_caller]
    fn run(&self, sql: &str) -> Vec<Executed> {
        self.engine.execute(&Request::new(sql)).unwrap()
    }

    #[track_caller]
    fn assert_refused(&self, sql: &str, cause: &str) -> Error {
        let error = self.engine.execute(&Request::new(sql)).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
        error
    }

    /// Inserts into CLICKS.
    #[track_caller]
    fn click(&self, clicks: impl IntoIterator<Item = (impl ToString, i32)>) {
        let row = |(page, n): (_, i32)| NewRow {
            values: vec![Value::String(ToString::to_string(&page)), Value::Integer(n)],
            timestamp: Some(n.into()),
        };
        self.engine.insert("CLICKS", &Vec::from_iter(clicks.into_iter().map(row))).unwrap();
    }

    #[track_caller]
    fn start(&self, sql: &str, properties: &[(&str, &str)]) -> Rows {
        self.engine.query(&request(sql, properties)).unwrap()
    }

    #[track_caller]
    fn pull(&self, sql: &str) -> Vec<String> {
        let (rows, end) = drain(&mut self.start(sql, &[]));
        assert!(matches!(end, End::Completed | End::LimitReached), "{end:?}");
        rows
    }

    /// The envelopes of a topic.
    fn topic(&self, name: &str) -> Vec<String> {
        let mut lines = Vec::new();
        let mut take = |line: &[u8]| {
            lines.push(str::from_utf8(line).unwrap().trim_end().to_owned());
            true
        };
        self.engine.read_envelopes(name, &mut take).unwrap();
        lines
    }

    fn state(&self, id: &str) -> QueryState {
        self.engine.describe_query(id).unwrap().state
    }

    #[track_caller]
    fn assert_failed(&self, id: &str, cause: &str) {
        let state = self.state(id);
        assert!(matches!(&state, QueryState::Error(why) if why.contains(cause)), "{state:?}");
    }

    fn ids(&self) -> Vec<String> {
        self.engine.queries().into_iter().map(|query| query.id).collect()
    }

    /// Stops without a checkpoint.
    fn crash(&self) {
        self.engine.stop(Message::Abort);
    }

    fn open(&self) -> Result<Engine, Error> {
        Engine::open(self.config.clone())
    }

    #[track_caller]
    fn restart(&mut self) {
        self.engine.close().unwrap();
        self.engine = self.open().unwrap();
    }

    #[track_caller]
    fn crash_and_restart(&mut self) {
        self.crash();
        self.restart();
    }

    /// The files of one folder of the data directory, by name.
    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = self.config.data_dir.join(folder).read_dir().unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }
}

fn request(sql: &str, properties: &[(&str, &str)]) -> Request {
    let properties = properties.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
    Request { properties: properties.collect(), ..Request::new(sql) }
}

/// The next row as text, or the end.
#[track_caller]
fn next(rows: &mut Rows) -> Result<String, End> {
    let row = match rows.next_within(PATIENCE) {
        Next::Row(row) => row,
        Next::End(end) => return Err(end),
        Next::Pending => panic!("no row came"),
    };
    let show = |(value, column): (&Value, &ResultColumn)| {
        let mut shown = String::new();
        text::write_value(value, &column.ty, &mut shown);
        shown
    };
    let values: Vec<_> = row.values.iter().zip(&rows.header().columns).map(show).collect();
    Ok(values.join(" ") + if row.tombstone { " deleted" } else { "" })
}

#[track_caller]
fn take(rows: &mut Rows, count: usize) -> Vec<String> {
    (0..count).map(|_| next(rows).unwrap()).collect()
}

#[track_caller]
fn drain(rows: &mut Rows) -> (Vec<String>, End) {
    let mut all = Vec::new();
    loop {
        match next(rows) {
            Ok(row) => all.push(row),
            Err(end) => return (all, end),
        }
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true");
        std::thread::sleep(Duration::from_millis(2));
    }
}
