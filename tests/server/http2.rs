//! HTTP/2 by hand, because what matters here is where frames end and when windows open.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value as Json, json};

use super::{Server, eventually};
use crate::harness::Sandbox;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;

/// Room for a few rows, and never for a whole number of them.
const WINDOW: u8 = 250;

/// A connection with one push query, on stream 1.
struct Connection(TcpStream);

impl Connection {
    fn subscribe(server: &Server) -> Self {
        let mut connection = Self(server.address.connect().unwrap());
        connection.0.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
        connection.send(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, WINDOW]);
        let fields = [
            ":method",
            "POST",
            ":scheme",
            "http",
            ":authority",
            "127.0.0.1",
            ":path",
            "/query-stream",
        ];
        let literal = |text: &&str| [&[text.len() as u8], text.as_bytes()].concat();
        let block = fields
            .chunks(2)
            .flat_map(|field| [0].into_iter().chain(field.iter().flat_map(literal)));
        connection.send(HEADERS, 4, 1, &block.collect::<Vec<_>>());
        connection.send(DATA, 1, 1, br#"{"sql": "SELECT item FROM orders EMIT CHANGES;"}"#);
        assert!(connection.line()["queryId"].is_string());
        connection
    }

    fn send(&mut self, kind: u8, flags: u8, stream: u8, payload: &[u8]) {
        let head = [0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream];
        self.0.write_all(&[&head, payload].concat()).unwrap();
    }

    /// The payload of the next frame of this kind.
    fn receive(&mut self, kind: u8) -> Vec<u8> {
        loop {
            let mut head = [0; 9];
            self.0.read_exact(&mut head).unwrap();
            let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
            self.0.read_exact(&mut payload).unwrap();
            if head[3] == kind {
                return payload;
            }
        }
    }

    /// Takes a DATA frame that must be one line, and makes room for as much again.
    fn line(&mut self) -> Json {
        let frame = self.receive(DATA);
        assert!(frame.ends_with(b"\n"));
        self.send(WINDOW_UPDATE, 0, 1, &(frame.len() as u32).to_be_bytes());
        serde_json::from_slice(&frame).unwrap()
    }
}

fn post_orders(server: &Server, item: &str) {
    let record = format!("{}\n", json!({"value": {"item": item}}));
    server.post("/topics/orders/records", &[], record.repeat(20)).json(200);
}

#[test]
fn each_line_is_one_frame_and_a_reset_frees_the_query() {
    let (sandbox, item) = (Sandbox::new(), "x".repeat(70));
    let server = Server::with_orders(&sandbox, "");
    let mut connection = Connection::subscribe(&server);
    post_orders(&server, &item);
    for _ in 0..20 {
        assert_eq!(connection.line(), json!([item]));
    }
    connection.send(RESET, 0, 1, &[0, 0, 0, 8]);
    eventually("the query is freed", || server.open_queries() == 0);
}

#[test]
fn a_stream_whose_window_never_opens_is_reset() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "--client-timeout 2s");
    let mut connection = Connection::subscribe(&server);
    post_orders(&server, &"x".repeat(70));
    connection.receive(RESET);
    eventually("the query is freed", || server.open_queries() == 0);
}
