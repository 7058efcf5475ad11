//! `serve --cluster`: any process answers, and a restart after a loss has all that was acknowledged.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::kills::{Model, recovered, write, write_until_lost};
use super::{ORDERS, Server, signal};
use crate::cluster::seats;
use crate::harness::{Sandbox, setting};

/// Process N has its standard error in `N.log`.
fn start(sandbox: &Sandbox, processes: usize, options: &str) -> Vec<Server> {
    thread::scope(|scope| {
        let start = |(process, seat)| {
            let options = format!("--emit every-change {options} {seat}");
            scope.spawn(move || Server::start_logging(sandbox, &options, &format!("{process}.log")))
        };
        let threads: Vec<_> = seats(processes).into_iter().enumerate().map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Signals the last process alone.
fn stop(mut servers: Vec<Server>) {
    signal(&servers.last().unwrap().process, "TERM");
    for server in &mut servers {
        assert_eq!(server.process.wait().unwrap().code(), Some(0));
    }
}

/// Sends each request to another process. Gives what queries that join, share, pause, are replaced
/// and use a schema have written, with a restart on `later` processes halfway.
fn shop(first: usize, later: usize) -> Vec<Vec<Json>> {
    let sandbox = Sandbox::new();
    let orders = |ids: std::ops::Range<u32>| {
        let insert = |id| {
            format!("INSERT INTO orders (ROWTIME, id, item) VALUES ({id}, {id}, 'i{}');", id % 7)
        };
        ids.map(insert).collect::<String>()
    };
    let price = |n| format!("INSERT INTO prices (ROWTIME, item, price) VALUES (0, 'i{n}', {n});");
    let priced =
        "AS SELECT o.item AS item, id, price FROM orders o JOIN prices p ON o.item = p.item";
    let totals = "TABLE totals AS SELECT item, SUM(price) AS total FROM priced";
    let before = [
        ORDERS.to_owned(),
        "CREATE TABLE prices (item STRING PRIMARY KEY, price INT)
           WITH (KAFKA_TOPIC='prices', KEY_FORMAT='JSON', VALUE_FORMAT='AVRO', PARTITIONS=1);"
            .to_owned(),
        (0..7).map(price).collect(),
        format!("CREATE STREAM priced WITH (VALUE_FORMAT='AVRO') {priced};"),
        format!("CREATE {totals} GROUP BY item;"),
        orders(0..10),
        format!("CREATE STREAM again {priced};"),
        "PAUSE CTAS_COUNTS;".to_owned(),
        orders(10..20),
    ];
    let after = [
        "RESUME CTAS_COUNTS;".to_owned(),
        format!("CREATE OR REPLACE {totals} WHERE id <> 25 GROUP BY item;"),
        orders(20..30),
    ];
    let execute = |servers: &[Server], scripts: &[String]| {
        scripts
            .iter()
            .zip(servers.iter().cycle())
            .for_each(|(sql, server)| _ = server.execute(sql));
    };
    let servers = start(&sandbox, first, "--workers 2");
    execute(&servers, &before);
    stop(servers);
    let servers = start(&sandbox, later, "");
    execute(&servers, &after);

    for server in &servers {
        assert_eq!(server.rows("SELECT n FROM counts WHERE item = 'i1';"), [json!([5])]);
        assert_eq!(server.rows("SELECT total FROM totals WHERE item = 'i4';"), [json!([12])]);
    }
    let topics = ["COUNTS", "PRICED", "AGAIN", "TOTALS"].iter().zip(servers.iter().cycle());
    topics
        .map(|(topic, server)| server.get(&format!("/topics/{topic}/records")).json_lines())
        .collect()
}

#[test]
fn any_process_takes_any_request_and_the_results_are_those_of_one() {
    let alone = shop(1, 1);
    assert_eq!(alone.iter().map(Vec::len).collect::<Vec<_>>(), [30, 30, 20, 29]);
    assert_eq!(shop(2, 3), alone);
}

#[test]
fn a_push_query_on_one_process_sees_a_write_to_another() {
    let sandbox = Sandbox::new();
    let servers = start(&sandbox, 3, "");
    servers[0].execute(ORDERS);
    let push = servers[1].query("SELECT item, n FROM counts EMIT CHANGES LIMIT 1;");
    servers[2].execute("INSERT INTO orders VALUES (1, 'tea');");
    assert_eq!(push.json_lines()[1], json!(["tea", 1]));

    for sql in
        ["ALTER SYSTEM 'num.stream.threads' = '2';", "CREATE STREAM q AS SELECT * FROM tcq_queues;"]
    {
        let refusal = servers[1].submit(sql).json(400).to_string();
        assert!(refusal.contains("not supported in a cluster"), "{refusal}");
    }
    stop(servers);
}

#[cfg(feature = "kafka")]
#[test]
fn a_cluster_on_kafka_is_refused() {
    let (brokers, seats) = (crate::cluster::listener(), seats(2));
    let brokers = brokers.local_addr().unwrap();
    let serve = format!("serve --listen 127.0.0.1:0 --kafka {brokers} {}", seats[0]);
    let error = Sandbox::new().run(&serve).failure(1);
    assert!(error.contains("`serve --cluster` is not supported with --kafka"), "{error}");
}

#[test]
fn kills_of_one_process_lose_nothing_that_was_acknowledged() {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(setting("SEED", 1)));
    Server::with_orders(&sandbox, "--emit every-change").stop();
    let mut allowed = vec![Model::default()];
    for kill in 0..setting("KILLS", 4) as usize {
        let processes = 2 + kill % 2;
        let mut servers = start(&sandbox, processes, "--checkpoint-interval 20ms");
        let mut model = recovered(&servers[kill % processes], &allowed);
        let (address, mut choices) = (servers[(kill + 1) % processes].address, random.fork());
        (0..3).for_each(|_| write(address, &mut model, &mut choices).unwrap());
        let writer = thread::spawn(move || write_until_lost(address, model, choices));
        thread::sleep(Duration::from_millis(random.u64(5..150)));

        let victim = [1, 2, 0, 1][kill % 4];
        servers[victim].process.kill().unwrap();

        for (process, server) in servers.iter_mut().enumerate().filter(|(it, _)| *it != victim) {
            assert_eq!(server.process.wait().unwrap().code(), Some(1));
            let log = sandbox.read(&format!("{process}.log"));
            let is_named = log.starts_with(&format!("error: process {victim} ("));
            assert!(is_named && log.lines().count() == 1, "{log}");
        }
        allowed = writer.join().unwrap();
    }
    assert!(recovered(&Server::start(&sandbox, "--emit every-change"), &allowed).orders > 0);
}
