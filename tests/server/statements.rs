//! `/ksql`'s entities and errors, and the routes that report on the server.

use serde_json::json;

use super::{ORDERS, Server};
use crate::harness::Sandbox;

#[test]
fn a_command_has_an_id_a_status_and_a_sequence_number() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "");
    let entities = server.execute(ORDERS);
    assert_eq!(entities[1]["commandId"], "table/`COUNTS`/create");
    assert_eq!(entities[1]["commandStatus"]["queryId"], "CTAS_COUNTS");
    assert_eq!(
        server.get("/status").json(200)["commandStatuses"]["table/`COUNTS`/create"],
        "SUCCESS"
    );
    assert_eq!(
        server.get("/status/table/%60COUNTS%60/create").json(200),
        entities[1]["commandStatus"]
    );
    server.get("/status/table/NOTHING/create").refusal(40400);
    let after = json!({"ksql": "INSERT INTO orders VALUES (1, 'tea');", "commandSequenceNumber": entities[1]["commandSequenceNumber"]});
    assert_eq!(server.post("/ksql", &[], after).json(200), json!([]));
}

#[test]
fn every_refusal_is_json_with_a_code() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let error = server.submit("DROP TABLE counts;\nDROP STREAM nothing;").json(400);
    assert_eq!(error["@type"], "statement_error");
    assert!(error["statementText"].as_str().unwrap().starts_with("DROP STREAM nothing"));
    assert_eq!(server.execute("SHOW TABLES;")[0]["tables"][0]["name"], "COUNTS");
    server.submit("SELECT * FROM counts;").refusal(40002);
    assert!(server.submit("DESCRIBE order_s;").refusal(40001).contains("did you mean `ORDERS`"));
    assert!(server.submit("SHOW CONNECTORS;").refusal(40001).contains("not supported"));
    for body in ["", "{", "[]", r#"{"ksql": 1}"#, &"[".repeat(100_000)] {
        server.post("/ksql", &[], body).refusal(40000);
    }
    server.get("/ksql").refusal(40500);
    server.get("/nowhere").refusal(40400);
    server.get("/topics/%FF/records").refusal(40000);
    server.get("/ws/query").refusal(40000);
}

#[test]
fn show_describe_and_explain_have_the_fields_that_clients_read() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    server.execute("CREATE TYPE price AS DECIMAL(6, 2);");
    for (sql, pointer, expected) in [
        ("SHOW TABLES", "/tables/0/isWindowed", json!(false)),
        ("SHOW TOPICS", "/topics/0", json!({"name": "COUNTS", "replicaInfo": [1]})),
        ("SHOW QUERIES", "/queries/0/statusCount", json!({"RUNNING": 1})),
        ("SHOW QUERIES EXTENDED", "/queryDescriptions/0/sources", json!(["ORDERS"])),
        ("SHOW TYPES", "/types/PRICE/parameters", json!({"precision": 6, "scale": 2})),
        ("DEFINE v = 'x'; SHOW VARIABLES", "/variables", json!([{"name": "V", "value": "x"}])),
        ("SHOW VARIABLES", "/variables", json!([])),
        (
            "SET 'auto.offset.reset' = 'earliest'; SHOW PROPERTIES",
            "/overwrittenProperties",
            json!(["auto.offset.reset"]),
        ),
        ("SHOW FUNCTIONS", "/functions/0/name", json!("ABS")),
        ("DESCRIBE FUNCTION lag", "/functions/0/arguments/1/type", json!("INTEGER")),
        ("DESCRIBE FUNCTION histogram", "/functions/0/returnType", json!("MAP<STRING, BIGINT>")),
        ("DESCRIBE orders", "/sourceDescription/fields/0/type", json!("KEY")),
        ("DESCRIBE orders EXTENDED", "/sourceDescription/readQueries/0/id", json!("CTAS_COUNTS")),
        (
            "DESCRIBE TABLES",
            "/sourceDescriptions/0/writeQueries/0/sinkKafkaTopics",
            json!(["COUNTS"]),
        ),
        ("EXPLAIN ctas_counts", "/queryDescription/state", json!("RUNNING")),
        (
            "EXPLAIN SELECT item FROM orders EMIT CHANGES",
            "/queryDescription/sources",
            json!(["ORDERS"]),
        ),
    ] {
        let entities = server.execute(&format!("{sql};"));
        assert_eq!(entities[0].pointer(pointer), Some(&expected), "{sql}: {entities}");
    }
}

#[test]
fn an_assertion_waits_and_a_failed_one_stops_the_script() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| {
            server.execute(
                "DEFINE t = 'orders'; ASSERT TOPIC '${t}' TIMEOUT 2 MINUTES; DESCRIBE ${t};",
            )
        });
        server.execute(ORDERS);
        assert_eq!(waiting.join().unwrap()[1]["sourceDescription"]["name"], "ORDERS");
    });
    let script = "ASSERT NOT EXISTS SCHEMA ID 7; ASSERT TOPIC orders WITH (PARTITIONS=2) TIMEOUT 1 MILLISECOND; DROP TABLE counts;";
    let error = server.submit(script).json(417);
    assert_eq!(error["message"], "topic `orders` has 1 partitions, not 2");
    assert_eq!(error["entities"][0]["@type"], "assert_schema");
    assert_eq!(server.execute("SHOW TABLES;")[0]["tables"][0]["name"], "COUNTS");
}

#[test]
fn metrics_follow_the_queries() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    server.execute("INSERT INTO orders VALUES (1, 'tea'); PAUSE ctas_counts;");
    let page = server.get("/metrics").text(200);
    for line in [
        r#"millrace_queries{type="persistent"} 1"#,
        r#"millrace_query_state{query="CTAS_COUNTS",state="paused"} 1"#,
        r#"millrace_query_read_total{query="CTAS_COUNTS"} 1"#,
        r#"millrace_topic_records_total{topic="orders"} 1"#,
    ] {
        assert!(page.lines().any(|actual| actual == line), "{line} is not in\n{page}");
    }
    server.execute("DROP TABLE counts;");
    assert!(!server.get("/metrics").text(200).contains("CTAS_COUNTS"));
    assert_eq!(server.get("/healthcheck").json(200)["isHealthy"], true);
}

#[test]
fn a_server_of_plans_answers_queries_and_refuses_ddl() {
    let sandbox = Sandbox::new();
    sandbox.write("app.sql", ORDERS);
    sandbox.run("compile app.sql --out plans").success();
    let server = Server::start(&sandbox, "--plans plans");
    server.execute("INSERT INTO orders VALUES (1, 'tea');");
    assert_eq!(server.rows("SELECT n FROM counts WHERE item = 'tea';"), [json!([1])]);
    server.submit("DROP TABLE counts;").refusal(40300);
}
