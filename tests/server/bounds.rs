//! No client can make a server hold more and more, or hold the others up.

use std::io::{Read, Write};

use serde_json::json;

use super::{Server, eventually};
use crate::harness::Sandbox;

const PUSH: &str = "SELECT * FROM orders EMIT CHANGES;";

#[test]
fn a_body_is_bounded_whether_or_not_it_says_its_length() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "--max-body-bytes 1000");
    let long = " ".repeat(1001);
    for path in ["/ksql", "/query", "/query-stream", "/close-query", "/topics/orders/records"] {
        server.post(path, &["Content-Length: 1001"], "").refusal(41300);
        server
            .post(path, &["Transfer-Encoding: chunked"], format!("3e9\r\n{long}\r\n"))
            .refusal(41300);
    }
    server.post("/inserts-stream", &[], long).refusal(41300);
    let many_short_lines = "{\"target\": \"orders\"}\n".to_owned() + &"{\"id\": 1}\n".repeat(200);
    assert_eq!(server.post("/inserts-stream", &[], many_short_lines).json_lines().len(), 200);
}

#[test]
fn open_queries_are_bounded_and_a_vanished_client_frees_its_own() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "--max-open-queries 2");
    let (mut over_http, mut over_websocket) =
        (server.query(PUSH), server.address.upgrade(PUSH, &[]));
    assert!(over_http.json_line().is_object() && over_websocket.message().is_some());
    server.query(PUSH).refusal(40003);
    drop(over_http);
    eventually("the HTTP client's query is freed", || server.open_queries() == 1);
    drop(over_websocket);
    eventually("the WebSocket's query is freed", || server.open_queries() == 0);
    assert_eq!(server.query(PUSH).status, 200);
}

#[test]
fn a_slow_client_is_cut_off_with_a_message_and_stalls_nobody() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "--max-queued-rows 20");
    server.execute("CREATE STREAM copy AS SELECT * FROM orders;");
    let slow = server.query("SELECT * FROM copy EMIT CHANGES;");
    let record = format!("{}\n", json!({"key": 1, "value": {"item": "x".repeat(20_000)}}));
    let mut sent = 0;
    eventually("the client is cut off", || {
        sent += server.post("/topics/orders/records", &[], record.repeat(10)).json(200)["records"]
            .as_u64()
            .unwrap();
        server.open_queries() == 0
    });
    assert_eq!(server.rows("SELECT n FROM counts;"), [json!([sent])]);
    let last = slow.json_lines().pop().unwrap();
    assert_eq!(last["error_code"], 42900);
    assert!(last["message"].as_str().unwrap().contains("too slow"));
}

#[test]
fn a_connection_that_says_too_little_is_closed_and_makes_room() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "--max-connections 1 --client-timeout 1s");
    for opening in ["", "PRI * HTTP", "GET /info HTTP/1.1\r\nHost:"] {
        let mut idle = server.address.connect().unwrap();
        idle.write_all(opening.as_bytes()).unwrap();
        server.get("/info").json(200);
        // It was answered only once the other had gone, so this finds the end without waiting.
        idle.set_nonblocking(true).unwrap();
        idle.read_to_end(&mut Vec::new()).unwrap();
    }
    server.post("/ksql", &["Content-Length: 10"], "{").refusal(40800);
}

#[test]
fn a_client_that_never_reads_loses_its_connection() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "--max-connections 1 --client-timeout 1s");
    server
        .post("/topics/orders/records", &[], "{\"value\": {\"item\": \"x\"}}\n".repeat(1000))
        .json(200);
    let wide = "SELECT RPAD(item, 30000, 'x') FROM orders EMIT CHANGES;";
    let body = json!({"sql": wide, "properties": {"auto.offset.reset": "earliest"}});
    let deaf = server.post("/query-stream", &[], body);
    assert_eq!(deaf.status, 200);
    eventually("its query is freed", || server.open_queries() == 0);
}

#[test]
fn retention_removes_old_records() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "--retention 1s --checkpoint-interval 10ms");
    server.execute("INSERT INTO orders VALUES (1, 'old');");
    eventually("the record has gone", || server.get("/topics/orders/records").text(200).is_empty());
    assert_eq!(server.rows("SELECT n FROM counts WHERE item = 'old';"), [json!([1])]);
}
