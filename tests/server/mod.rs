//! `millrace serve` and `millrace shell`, each test against a server of its own on loopback.

mod access;
mod bounds;
mod cluster;
mod http;
mod http2;
mod kills;
mod queries;
mod shell;
mod statements;
mod watching;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use self::http::{Address, Response};
use crate::harness::Sandbox;

/// Only a test that is going to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

const ORDERS: &str = "
    CREATE STREAM orders (id INT KEY, item STRING) WITH (KAFKA_TOPIC='orders', FORMAT='JSON', PARTITIONS=1);
    CREATE TABLE counts AS SELECT item, COUNT(*) AS n FROM orders GROUP BY item;";

/// A running server, which is killed when the test ends.
struct Server {
    process: Child,
    address: Address,
}

impl Server {
    /// Serves the sandbox's `data`, with standard error in its `server.log`.
    fn start(sandbox: &Sandbox, options: &str) -> Self {
        Self::start_logging(sandbox, options, "server.log")
    }

    fn start_logging(sandbox: &Sandbox, options: &str, log_name: &str) -> Self {
        let mut command =
            sandbox.command(&format!("serve --listen 127.0.0.1:0 --data-dir data {options}"));
        let log = std::fs::File::create(sandbox.path(log_name)).unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let port =
            line.trim_end().rsplit_once("://127.0.0.1:").and_then(|(_, port)| port.parse().ok());
        let server = Self { process, address: Address(port.unwrap_or_default()) };
        assert!(port.is_some(), "{line}{}", sandbox.read(log_name));
        server
    }

    /// A server that has [`ORDERS`].
    fn with_orders(sandbox: &Sandbox, options: &str) -> Self {
        let server = Self::start(sandbox, options);
        server.execute(ORDERS);
        server
    }

    fn get(&self, path: &str) -> Response {
        self.address.request(&format!("GET {path}"), &[], "").unwrap()
    }

    fn post(&self, path: &str, headers: &[&str], body: impl ToString) -> Response {
        self.address.request(&format!("POST {path}"), headers, &body.to_string()).unwrap()
    }

    fn submit(&self, sql: &str) -> Response {
        self.post("/ksql", &[], json!({"ksql": sql}))
    }

    /// The entities of a script that must succeed.
    #[track_caller]
    fn execute(&self, sql: &str) -> Json {
        self.submit(sql).json(200)
    }

    fn query(&self, sql: &str) -> Response {
        self.post("/query-stream", &[], json!({"sql": sql}))
    }

    /// The rows of a query that ends by itself.
    #[track_caller]
    fn rows(&self, sql: &str) -> Vec<Json> {
        self.query(sql).json_lines().split_off(1)
    }

    fn open_queries(&self) -> usize {
        let queries = self.execute("SHOW QUERIES;")[0]["queries"].take();
        queries
            .as_array()
            .unwrap()
            .iter()
            .filter(|query| query["queryType"] != "PERSISTENT")
            .count()
    }

    /// Sends SIGTERM, and checks that the server stops in good order.
    fn stop(mut self) {
        signal(&self.process, "TERM");
        assert_eq!(self.process.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn signal(process: &Child, name: &str) {
    let kill = Command::new("sh").args(["-c", &format!("kill -{name} {}", process.id())]).status();
    assert!(kill.unwrap().success());
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
