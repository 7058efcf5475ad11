//! The routes that stream: their framings, their values and their ends.

use serde_json::{Value as Json, json};

use super::Server;
use crate::harness::Sandbox;

/// `text` without the id of its query, which is different each time.
fn anonymous(text: &str) -> String {
    let (before, rest) = text.split_once(r#""queryId":""#).unwrap();
    format!("{before}{}", rest.split_once("\",").unwrap().1)
}

#[test]
fn accept_picks_the_framing() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    server.execute("INSERT INTO orders VALUES (1, 'tea');");
    let elements = "[{\"header\":{\"schema\":\"`ITEM` STRING KEY, `N` BIGINT\"}},\n{\"row\":{\"columns\":[\"tea\",1]}}]\n";
    let header = r#"{"columnNames":["ITEM","N"],"columnTypes":["STRING","BIGINT"]}"#;
    let (lines, array) = (format!("{header}\n[\"tea\",1]\n"), format!("[{header},[\"tea\",1]]\n"));
    let ask = |path, accept| {
        server.post(path, &[&format!("Accept: {accept}")], json!({"sql": "SELECT * FROM counts;"}))
    };
    for (path, accept, expected) in [
        ("/query", "", elements),
        ("/query", "application/json", elements),
        ("/query", "*/*", &lines),
        ("/query-stream", "", &lines),
        ("/query-stream", "*/*;q=0.1, application/json", &array),
        ("/query-stream", "application/vnd.ksql.v1+json", elements),
    ] {
        assert_eq!(anonymous(&ask(path, accept).text(200)), expected, "{path} {accept}");
    }
    ask("/query", "text/csv").refusal(40600);
}

#[test]
fn a_long_result_is_whole_in_every_framing() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let records: String = (0..3000)
        .map(|n| format!("{}\n", json!({"value": {"item": format!("{n:040}")}})))
        .collect();
    server.post("/topics/orders/records", &[], records).json(200);
    assert_eq!(server.get("/topics/orders/records").json_lines().len(), 3000);
    assert_eq!(server.rows("SELECT * FROM counts;").len(), 3000);
    for path in ["/query", "/query-stream"] {
        let all = server.post(
            path,
            &["Accept: application/json"],
            json!({"sql": "SELECT * FROM counts;"}),
        );
        assert_eq!(all.json(200).as_array().unwrap().len(), 3001);
    }
}

#[test]
fn inserted_values_come_back_as_they_were_spelt() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "");
    server.execute(
        "CREATE STREAM s (d DOUBLE, exact DECIMAL(30, 2), b BYTES, day DATE, t TIME, at_ TIMESTAMP, \
         `text` STRING, m MAP<STRING, ARRAY<INT>>, r STRUCT<a BOOLEAN>) \
         WITH (KAFKA_TOPIC='s', FORMAT='JSON', PARTITIONS=1);",
    );
    let fields = [
        ("d", "1.0"),
        ("exact", "1234567890123456789012345678.90"),
        ("b", r#""IQ==""#),
        ("day", r#""2020-01-28""#),
        ("t", r#""14:54""#),
        ("at_", r#""2020-01-28T14:54:42.000""#),
        ("`text`", r#""a\"\né""#),
        ("m", r#"{"k":[1,null]}"#),
        ("r", r#"{"A":true}"#),
    ];
    let row = fields.map(|(name, value)| format!("\"{name}\":{value}")).join(",");
    let insert = |row: &str| {
        server.post("/inserts-stream", &[], format!("{{\"target\":\"s\"}}\n{{{row}}}")).json_lines()
    };
    assert_eq!(insert(&row), [json!({"status": "ok", "seq": 0})]);
    let answer = server.query("SELECT * FROM s;").text(200);
    assert_eq!(
        answer.lines().nth(1).unwrap(),
        format!("[{}]", fields.map(|(_, value)| value).join(","))
    );
    for bad in [
        r#""exact":0.001"#,
        r#""exact":1e999999999"#,
        r#""b":"!""#,
        r#""d":[]"#,
        r#""m":{"k":[],"k":[]}"#,
    ] {
        assert_eq!(insert(bad)[0]["status"], "error", "{bad}");
    }
}

#[test]
fn the_first_bad_row_ends_an_insert_stream() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let body = "{\"target\":\"orders\"}\n{\"id\":1}\n\n{\"id\":\"two\"}\n{\"id\":3}\n";
    let message = "column `ID`: \"two\" is not of type INTEGER";
    assert_eq!(
        server.post("/inserts-stream", &["Accept: application/json"], body).json(200),
        json!([{"status": "ok", "seq": 0}, {"status": "error", "seq": 1, "error_code": 40000, "message": message}])
    );
    assert_eq!(server.rows("SELECT id FROM orders;"), [json!([1])]);
    server.post("/inserts-stream", &[], r#"{"target":"`orders`"}"#).refusal(40001);
    server.post("/inserts-stream", &[], "").refusal(40000);
}

#[test]
fn a_push_query_is_closed_from_another_connection() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let mut push = server.query("SELECT item FROM orders EMIT CHANGES;");
    let close = json!({"queryId": push.json_line()["queryId"]});
    server.execute("INSERT INTO orders VALUES (1, 'tea');");
    assert_eq!(push.json_line(), json!(["tea"]));
    assert_eq!(server.post("/close-query", &[], &close).text(200), "");
    assert_eq!(push.line(), "");
    server.post("/close-query", &[], &close).refusal(40000);
}

#[test]
fn a_websocket_sends_the_fields_and_then_each_row() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let mut socket = server.address.upgrade("SELECT item FROM orders EMIT CHANGES LIMIT 1;", &[]);
    assert_eq!(socket.message().unwrap()[0]["name"], "ITEM");
    server.execute("INSERT INTO orders VALUES (1, 'tea');");
    assert_eq!(socket.message(), Some(json!({"row": {"columns": ["tea"]}})));
    assert_eq!(socket.message(), None);
    let refusal = server.address.upgrade("SELECT * FROM nothing;", &[]).message().unwrap();
    assert_eq!(refusal["errorMessage"]["error_code"], 40001);
}

#[test]
fn print_shows_a_topic() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    server.execute("INSERT INTO orders VALUES (1, 'tea');");
    assert!(
        server.rows("PRINT orders FROM BEGINNING LIMIT 1;")[0][0].as_str().unwrap().contains("tea")
    );
}

#[test]
fn a_consistency_token_comes_last_and_is_taken_back() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let pull = |token: &Json| {
        let properties = json!({"ksql.query.pull.consistency.token.enabled": true});
        let request = json!({"request.ksql.query.pull.consistency.token": token});
        let body = json!({"sql": "SELECT * FROM counts;", "properties": properties, "requestProperties": request});
        server.post("/query-stream", &[], body)
    };
    let token = pull(&Json::Null).json_lines()[1]["consistencyToken"].take();
    assert!(token.is_string());
    assert_eq!(pull(&token).status, 200);
    assert_eq!(pull(&json!("not a token")).status, 400);
}

#[test]
fn sigterm_tells_the_open_queries_and_keeps_the_data() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    server.execute("INSERT INTO orders VALUES (1, 'tea');");
    let push = server.query("SELECT * FROM orders EMIT CHANGES;");
    server.stop();
    assert_eq!(push.json_lines()[1]["error_code"], 50303);
    assert_eq!(Server::start(&sandbox, "").rows("SELECT * FROM counts;"), [json!(["tea", 1])]);
}
