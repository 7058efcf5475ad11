//! `kill -9` at random moments loses nothing that was acknowledged, and doubles nothing.
//!
//! `KILLS` sets how many times the server is killed, and `SEED` what is written and when.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::http::Address;
use super::{Server, eventually};
use crate::harness::{Sandbox, setting};

const COPIES: usize = 2;

/// What the server must hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Model {
    /// The orders have the ids from 0 up to this.
    pub(super) orders: u64,
    /// Which of the streams that copy the orders exist.
    copies: [bool; COPIES],
}

#[test]
fn a_killed_server_keeps_what_it_acknowledged() {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(setting("SEED", 1)));
    Server::with_orders(&sandbox, "--emit every-change").stop();
    let mut allowed = vec![Model::default()];
    for kill in 0..setting("KILLS", 6) {
        // A write can be torn only if no checkpoint has vouched for it.
        let tears = kill % 3 == 2;
        let interval = if tears { "1h" } else { "20ms" };
        let server = Server::start(
            &sandbox,
            &format!("--emit every-change --checkpoint-interval {interval}"),
        );
        let mut model = recovered(&server, &allowed);
        if tears {
            write(server.address, &mut model, &mut random).unwrap();
            tear_one_more_write(server, &sandbox, &model, &mut random);
            allowed = vec![model];
            continue;
        }
        let (address, choices) = (server.address, random.fork());
        let writer = thread::spawn(move || write_until_lost(address, model, choices));
        thread::sleep(Duration::from_millis(random.u64(5..150)));
        drop(server);
        allowed = writer.join().unwrap();
    }
    assert!(recovered(&Server::start(&sandbox, "--emit every-change"), &allowed).orders > 0);
}

/// Writes until a change is not acknowledged, and gives the model without that change and with it.
pub(super) fn write_until_lost(address: Address, mut model: Model, mut random: Rng) -> Vec<Model> {
    loop {
        let acknowledged = model.clone();
        if write(address, &mut model, &mut random).is_none() {
            return vec![acknowledged, model];
        }
    }
}

/// Makes one change to both the model and the server. Gives `None` if that is not acknowledged.
pub(super) fn write(address: Address, model: &mut Model, random: &mut Rng) -> Option<()> {
    let script = |sql| {
        (
            "/ksql",
            json!({"ksql": sql, "streamsProperties": {"auto.offset.reset": "earliest"}})
                .to_string(),
        )
    };
    let first = model.orders;
    let (path, body) = match random.u8(..8) {
        0 => {
            let copy = random.usize(..COPIES);
            model.copies[copy] ^= true;
            script(match model.copies[copy] {
                true => format!("CREATE STREAM copy{copy} AS SELECT * FROM orders;"),
                false => format!("DROP STREAM copy{copy} DELETE TOPIC;"),
            })
        }
        1..4 => {
            model.orders += 1;
            script(format!("INSERT INTO orders VALUES ({first}, '{}');", item(first)))
        }
        _ => {
            model.orders += random.u64(1..6);
            let record = |id| format!("{}\n", json!({"key": id, "value": {"item": item(id)}}));
            ("/topics/orders/records", (first..model.orders).map(record).collect())
        }
    };
    let response = address.request(&format!("POST {path}"), &[], &body).ok()?;
    assert_eq!(response.status, 200, "{body}");
    Some(())
}

fn item(id: u64) -> String {
    format!("item{}", id % 3)
}

/// Leaves the journal as a power cut would: with part of its last write, and perhaps zeros for the rest.
fn tear_one_more_write(server: Server, sandbox: &Sandbox, model: &Model, random: &mut Rng) {
    let files = sandbox.path("data/journal").read_dir().unwrap();
    let last: PathBuf = files.map(|entry| entry.unwrap().path()).max().unwrap();
    let mut journal: File = OpenOptions::new().append(true).open(last).unwrap();
    let before = journal.metadata().unwrap().len();
    server.execute(&format!("INSERT INTO orders VALUES ({}, 'torn');", model.orders));
    drop(server);
    let after = journal.metadata().unwrap().len();
    // The last bytes may be zeros anyway, so the cut is well before them.
    let cut = random.u64(before + 1..after - 8);
    journal.set_len(cut).unwrap();
    if random.bool() {
        journal.write_all(&vec![0; (after - cut) as usize]).unwrap();
    }
}

/// Checks that the server holds one of the `allowed` models in full, and gives that one.
pub(super) fn recovered(server: &Server, allowed: &[Model]) -> Model {
    let field = |topic: &str, pointer: &str| -> Vec<Json> {
        let records = server.get(&format!("/topics/{topic}/records")).json_lines();
        records.iter().map(|record| record.pointer(pointer).unwrap().clone()).collect()
    };
    let (ids, streams) = (field("orders", "/key"), server.execute("SHOW STREAMS;").to_string());
    let copies = std::array::from_fn(|copy| streams.contains(&format!("COPY{copy}")));
    let model = Model { orders: ids.len() as u64, copies };
    assert!(allowed.contains(&model), "{model:?} is none of {allowed:?}");
    assert_eq!(ids, Vec::from_iter(0..model.orders));

    assert_eq!(field("COUNTS", "/key"), Vec::from_iter((0..model.orders).map(item)));
    assert_eq!(field("COUNTS", "/value/N"), Vec::from_iter((0..model.orders).map(|id| id / 3 + 1)));
    let total = server
        .rows("SELECT n FROM counts;")
        .iter()
        .map(|row| row[0].as_u64().unwrap())
        .sum::<u64>();
    assert_eq!(total, model.orders);
    for topic in (0..COPIES).filter(|copy| copies[*copy]).map(|copy| format!("COPY{copy}")) {
        eventually("the copy has caught up", || field(&topic, "/key").len() >= ids.len());
        assert_eq!(field(&topic, "/key"), ids);
    }
    model
}
