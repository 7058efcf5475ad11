//! Who can reach a server, and what they can reach through it.

use serde_json::json;

use super::Server;
use crate::harness::{Outcome, Sandbox};

/// `ada:open sesame`
const LOGIN: &str = "Authorization: Basic YWRhOm9wZW4gc2VzYW1l";

#[test]
fn the_default_address_is_loopback() {
    assert!(Sandbox::new().run("serve --help").success().contains("[default: 127.0.0.1:8088]"));
}

#[test]
fn another_address_needs_users_or_an_explicit_flag() {
    let sandbox = Sandbox::new();
    sandbox.write("users", "ada:open sesame\n");
    // The missing file stops each server before it opens the port.
    let serve =
        |options| sandbox.run(&format!("serve --listen 0.0.0.0:0 --topics missing {options}"));
    assert!(serve("").failure(2).contains("--allow-unauthenticated"));
    assert!(serve("--allow-unauthenticated").failure(1).contains("cannot read missing"));
    assert!(serve("--users users").failure(1).contains("passwords cross the network in clear"));
}

#[test]
fn with_users_every_route_needs_a_login() {
    let sandbox = Sandbox::new();
    sandbox.write("users", "# who may query\nbob:hunter2\r\nada:open sesame\n");
    let server = Server::start(&sandbox, "--users users");
    for path in ["/info", "/healthcheck", "/metrics", "/status", "/topics/t/records", "/nowhere"] {
        let response = server.get(path);
        assert!(response.headers.contains("www-authenticate: basic"));
        response.refusal(40100);
    }
    server.address.upgrade("SELECT 1;", &[]).refusal(40100);
    let show = |headers: &[&str]| server.post("/ksql", headers, json!({"ksql": "SHOW STREAMS;"}));
    // ada:hunter2, an empty login, no base64, and the right login under another scheme.
    for wrong in ["Basic YWRhOmh1bnRlcjI=", "Basic Og==", "Basic !", "Bearer YWRhOm9wZW4gc2VzYW1l"]
    {
        show(&[&format!("Authorization: {wrong}")]).refusal(40100);
    }
    assert_eq!(show(&[LOGIN]).json(200)[0]["@type"], "streams");
}

#[test]
fn secrets_are_neither_answered_nor_logged() {
    let sandbox = Sandbox::new();
    sandbox.write("users", "ada:open sesame\n");
    let server = Server::start(&sandbox, "--users users --set sasl.jaas.config=sesame");
    let properties = server.post("/ksql", &[LOGIN], json!({"ksql": "SHOW PROPERTIES;"})).text(200);
    assert!(properties.contains("[hidden]") && !properties.contains("sesame"), "{properties}");
    server.stop();
    assert!(!sandbox.read("server.log").contains("sesame"));

    for line in ["ada open sesame\n", "ada:open sesame \n"] {
        sandbox.write("users", line);
        let complaint = sandbox.run("serve --listen 127.0.0.1:0 --users users").failure(1);
        assert!(complaint.contains("line 1") && !complaint.contains("sesame"), "{complaint}");
    }
}

#[test]
fn tls_serves_only_clients_that_speak_it_and_trust_the_certificate() {
    let sandbox = Sandbox::new();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    sandbox.write("cert.pem", identity.cert.pem());
    sandbox.write("key.pem", identity.signing_key.serialize_pem());
    sandbox.write("users", "ada:open sesame\n");
    sandbox.write("script.sql", "SHOW TABLES;");
    let server = Server::start(&sandbox, "--users users --tls-cert cert.pem --tls-key key.pem");
    let shell = |options: &str, password: &str| {
        let mut shell = sandbox
            .command(&format!("shell https://127.0.0.1:{} -u ada {options}", server.address.0));
        let script = std::fs::File::open(sandbox.path("script.sql")).unwrap();
        Outcome::of(shell.env("MILLRACE_PASSWORD", password).stdin(script))
    };
    assert!(shell("--ca-cert cert.pem", "open sesame").success().contains("Name"));
    assert!(shell("--ca-cert cert.pem", "guess").failure(1).contains("user name and password"));
    assert!(shell("", "open sesame").failure(1).contains("certificate"));
    assert!(server.address.request("GET /info", &[LOGIN], "").is_err());
}

#[test]
fn a_page_on_another_origin_cannot_run_statements() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let drop_from =
        |origin: &str| server.post("/ksql", &[origin], json!({"ksql": "DROP TABLE counts;"}));
    let own = format!("Origin: http://127.0.0.1:{}", server.address.0);
    for origin in [
        "Origin: https://page.example",
        "Origin: null",
        "Origin: http://127.0.0.1",
        &format!("{own}0"),
    ] {
        drop_from(origin).refusal(40300);
        server.address.upgrade("SELECT * FROM counts;", &[origin]).refusal(40300);
    }
    assert_eq!(server.address.upgrade("SELECT * FROM orders LIMIT 1;", &[&own]).status, 101);
    assert_eq!(drop_from(&own).json(200)[0]["commandStatus"]["status"], "SUCCESS");
}

#[test]
fn a_page_cannot_point_its_own_name_at_the_server() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "--allow-host db.example");
    let show = |headers: &[&str]| server.post("/ksql", headers, json!({"ksql": "SHOW STREAMS;"}));
    let rebound = ["Host: page.example:8088", "Origin: http://page.example:8088"];
    assert!(show(&rebound).refusal(40300).contains("--allow-host"));
    server.address.upgrade("SELECT 1;", &rebound).refusal(40300);
    show(&["Host: localhost.page.example"]).refusal(40300);
    for host in ["Host: localhost:8088", "Host: [::1]:8088", "Host: DB.example"] {
        show(&[host]).json(200);
    }
}

#[test]
fn sql_from_the_network_cannot_read_files() {
    let sandbox = Sandbox::new();
    sandbox.write("private.sql", "CREATE TYPE private_words AS INT;");
    let server = Server::start(&sandbox, "");
    for path in ["private.sql".into(), sandbox.path("private.sql")] {
        let sql = format!("RUN SCRIPT '{}';", path.display());
        for response in
            [server.submit(&sql), server.submit(&format!("EXPLAIN {sql}")), server.query(&sql)]
        {
            assert!(!response.text(400).to_lowercase().contains("private_words"));
        }
    }
    assert_eq!(server.execute("SHOW TYPES;")[0]["types"], json!({}));
}

#[test]
fn a_topic_name_cannot_escape_the_data_directory() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, "");
    for topic in ["..", "../../escaped", sandbox.path("escaped").to_str().unwrap()] {
        let with = format!("KAFKA_TOPIC='{topic}', FORMAT='JSON', PARTITIONS=1");
        server
            .submit(&format!("CREATE STREAM s (v INT) WITH ({with}); INSERT INTO s VALUES (1);"))
            .refusal(40001);
        let path = format!("/topics/{}/records", topic.replace('/', "%2F").replace('.', "%2E"));
        server.post(&path, &[], r#"{"value": {"v": 1}}"#).refusal(40400);
        server.get(&path).refusal(40400);
    }
    server.stop();
    let mut names: Vec<_> =
        sandbox.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["data", "server.log"]);
}

#[test]
fn a_second_server_on_the_same_directory_is_refused() {
    let sandbox = Sandbox::new();
    let server = Server::with_orders(&sandbox, "");
    let second = sandbox.run("serve --listen 127.0.0.1:0 --data-dir data");
    assert_eq!(second.stdout, "");
    assert!(second.failure(1).contains("data"));
    assert_eq!(server.execute("SHOW TABLES;")[0]["tables"][0]["name"], "COUNTS");
}
