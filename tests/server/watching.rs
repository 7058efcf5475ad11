//! The dynamic catalog, as a client of the server sees it.

use serde_json::json;

use super::{Server, eventually};
use crate::harness::Sandbox;

#[test]
fn the_catalog_is_described_but_not_listed() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let listed = server.execute("SHOW STREAMS; SHOW TABLES EXTENDED; SHOW ALL TOPICS;").to_string();
    assert!(listed.contains("ORDERS") && !listed.to_lowercase().contains("tcq"), "{listed}");
    let described = server.execute("DESCRIBE tcq_queues EXTENDED;");
    let fields = described[0]["sourceDescription"]["fields"].as_array().unwrap();
    let names: Vec<_> = fields.iter().map(|field| field["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["TCQTIME", "OPID", "QKIND", "KIND", "RECORDS"]);
}

#[test]
fn explain_gives_the_reason_that_the_state_cannot() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    server.execute("INSERT INTO orders (id) VALUES (1);");
    let explained = &server.execute("EXPLAIN CTAS_COUNTS;")[0]["queryDescription"];
    assert_eq!([&explained["state"], &explained["status"]], ["RUNNING", "REJECTING"]);
    let sql = "SELECT status, reason, rows_rejected FROM tcq_query_state;";
    assert_eq!(server.rows(sql), [json!(["REJECTING", explained["reason"], 1])]);

    server.execute("INSERT INTO orders VALUES (1, 'tea');");
    let sql = "SELECT state_rows, queries FROM tcq_operator_state WHERE opkind = 'A';";
    eventually("the group shows", || server.rows(sql) == [json!([1, ["CTAS_COUNTS"]])]);
}
