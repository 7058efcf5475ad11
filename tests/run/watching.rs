//! The dynamic catalog in a run, and `--analyze`.

use std::collections::BTreeMap;
use std::net::TcpListener;

use super::{assert_mentions, fields, orders, sandbox};
use crate::harness::{Sandbox, repository};

const JOIN: &str = "
    CREATE STREAM orders (id INT KEY, item STRING, amount INT);
    CREATE TABLE items (item STRING PRIMARY KEY, price INT);
    CREATE STREAM priced AS SELECT o.item, amount * price AS cost FROM orders o JOIN items i ON o.item = i.item;
    CREATE STREAM pairs AS SELECT a.id, b.amount FROM orders a JOIN orders b WITHIN 1 HOUR GRACE PERIOD 1 HOUR ON a.id = b.id;";

const OPTIONS: [&str; 3] =
    ["--workers 1", "--workers 3 --batch-size 7", "--workers 2 --emit final"];

/// [`JOIN`] and `sql`, with 500 orders and 7 items.
fn shop(sql: &str) -> Sandbox {
    let item = |n| format!("{{\"item\":\"item {n}\",\"price\":{n}}}\n");
    let items: String = (0..7).map(item).collect();
    let files = [("in/orders.jsonl", &*orders(500)), ("in/items.jsonl", &*items)];
    sandbox(&format!("{JOIN}{sql}"), &files)
}

fn run(sandbox: &Sandbox, options: &str, sink: &str, pointers: &[&str]) -> Vec<String> {
    sandbox.run(&format!("run app.sql -i in -o out {options}")).success();
    fields(&sandbox.read(&format!("out/{sink}.jsonl")), pointers)
}

#[test]
fn the_enqueues_of_arrangements_add_up_to_the_rows_that_were_fed() {
    for join in [
        "tcq_operators o WITHIN 1 DAY ON q.opid = o.opid AND o.kind = 'E'",
        "tcq_operators o ON q.opid = o.opid AND o.kind = 'E'",
        "tcq_operator_state o ON q.opid = o.opid",
    ] {
        let sandbox = shop(&format!(
            "CREATE TABLE fed AS SELECT o.opdesc, COUNT(*) AS batches, SUM(q.records) AS records
             FROM tcq_queues q JOIN {join} WINDOW TUMBLING (SIZE 5 SECONDS)
             WHERE o.opkind = 'F' AND q.qkind = 'I' AND q.kind = 'E' GROUP BY o.opdesc;"
        ));
        for options in OPTIONS {
            let rows = run(&sandbox, options, "fed", &["/RECORDS", "/WINDOWSTART", "/OPDESC"]);
            let windows = rows.iter().map(|row| row.split_once(' ').unwrap());
            let last: BTreeMap<_, _> = windows.map(|(records, window)| (window, records)).collect();
            let sum = |source: &str| -> u64 {
                let windows = last.iter().filter(|(window, _)| window.ends_with(source));
                windows.map(|(_, records)| records.parse::<u64>().unwrap()).sum()
            };
            assert_eq!([sum("ITEMS"), sum("ORDERS")], [7, 1_000], "{join} {options}: {last:?}");
        }
    }
}

#[test]
fn watchers_and_their_readers_make_no_queue_events() {
    let sandbox = shop(
        "CREATE STREAM copy AS SELECT * FROM tcq_queues;
         CREATE TABLE busy AS SELECT e.query_id, COUNT(*) AS n FROM copy q
           JOIN tcq_operators o ON q.opid = o.opid JOIN tcq_queries e ON o.qid = e.qid
           GROUP BY e.query_id;",
    );
    let busy = run(&sandbox, "--emit final --workers 2", "busy", &["/QUERY_ID"]);
    assert_eq!(busy, ["CSAS_PAIRS", "CSAS_PRICED"]);
}

#[test]
fn events_that_the_end_and_the_processing_log_cause_are_not_lost() {
    let sql = "
        CREATE STREAM s (k INT KEY, n INT);
        CREATE TABLE closed AS SELECT k, COUNT(*) AS n FROM s WINDOW TUMBLING (SIZE 1 DAY) GROUP BY k EMIT FINAL;
        CREATE STREAM trouble AS SELECT cause FROM ksql_processing_log;
        CREATE TABLE written AS SELECT o.queries[1] AS id, SUM(q.records) AS n
          FROM tcq_queues q JOIN tcq_operator_state o ON q.opid = o.opid
          WINDOW TUMBLING (SIZE 100000 DAYS) WHERE o.opkind = 'O' AND q.kind = 'D'
          GROUP BY o.queries[1] EMIT FINAL;";
    let sandbox = sandbox(sql, &[("in/s.jsonl", "{\"k\":1}\nbad\n{\"k\":2}\n{\"k\":3}\n")]);
    for options in OPTIONS {
        let written = run(&sandbox, options, "written", &["/ID", "/N"]);
        assert_eq!(written, ["CSAS_TROUBLE 1", "CTAS_CLOSED 3"], "{options}");
    }
}

#[test]
fn the_tables_end_with_the_totals() {
    let sandbox =
        shop("CREATE TABLE totals AS SELECT * FROM tcq_query_state WHERE sink = 'PRICED';");
    sandbox.write("in/orders.jsonl", orders(500) + "bad\n");
    let columns = ["/STATUS", "/ROWS_IN", "/ROWS_OUT", "/ROWS_REJECTED", "/QRYSTR"];
    let [row] = &run(&sandbox, "--emit final --workers 2", "totals", &columns)[..] else {
        panic!()
    };
    assert_mentions(row, &[" 508 500 1 CREATE STREAM"]);
}

#[test]
fn a_run_that_goes_on_counts_each_operator_once_whatever_its_plans() {
    let sql = "
        CREATE TABLE fed AS SELECT o.opkind, SUM(q.records) AS n
          FROM tcq_queues q JOIN tcq_operators o ON q.opid = o.opid
          WHERE o.kind = 'E' AND o.opkind = 'O' AND q.kind = 'E' GROUP BY o.opkind;
        -- An unchanged row that is written again at the end would be a final result.
        SET 'sql.semantics' = 'standard';
        CREATE TABLE sinks AS SELECT opkind, COUNT(*) AS n FROM tcq_operator_state
          WHERE opkind = 'O' GROUP BY opkind;
        UNSET 'sql.semantics';";
    let sandbox = shop(sql);
    let totals = |count: usize| {
        sandbox.write("in/orders.jsonl", orders(count));
        let options = "--data-dir data --allow-breaking";
        ["fed", "sinks"].map(|sink| run(&sandbox, options, sink, &["/N"]).pop().unwrap())
    };
    assert_eq!(totals(500), ["1000", "4"]);
    assert_eq!(totals(600), ["1200", "4"]);
    sandbox.write("app.sql", format!("{JOIN}{sql} CREATE STREAM copy AS SELECT * FROM orders;"));
    totals(600);
    assert_eq!(totals(700), ["1500", "5"]);
    sandbox.write("app.sql", format!("{JOIN}{sql}"));
    assert_eq!(totals(800), ["1700", "4"]);
}

#[test]
fn a_cluster_refuses_to_be_watched() {
    let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = ports.each_ref().map(|port| port.local_addr().unwrap().to_string()).join(",");
    let cluster = &format!("run app.sql -i in --discard --cluster {addresses} --process 0");
    let watched = shop("SELECT * FROM tcq_queries;").run(cluster).stderr;
    assert_mentions(&watched, &["tcq_", "not supported with --cluster"]);
    let analyzed = shop("").run(&format!("{cluster} --analyze")).stderr;
    assert_mentions(&analyzed, &["--analyze is not supported"]);
}

#[test]
fn the_queries_of_the_manual_run() {
    let page = std::fs::read_to_string(repository("docs/watching.md")).unwrap();
    let blocks = page.split("```sql").skip(1).map(|block| block.split("```").next().unwrap());
    let printed = blocks.map(|sql| shop(sql).run("run app.sql -i in").success());
    let [statuses, memory, rates] = &printed.collect::<Vec<_>>()[..] else { panic!() };
    assert_mentions(statuses, &["REASON"]);
    assert_mentions(memory, &["STATE_BYTES", "from ORDERS"]);
    assert_mentions(rates, &["BATCHES", "from ITEMS"]);
}

#[test]
fn analyze_gives_rows_time_and_state_for_each_step() {
    let sql = "
        CREATE STREAM orders (id INT KEY, item STRING, amount INT);
        CREATE TABLE daily AS SELECT item, COUNT(*) AS n FROM orders
          WINDOW TUMBLING (SIZE 100000 DAYS) WHERE amount < 10 GROUP BY item EMIT FINAL;";
    let sandbox = sandbox(sql, &[("orders.jsonl", &orders(2_000))]);
    let command = "run app.sql -i orders.jsonl --discard --workers 2 --analyze";
    let table = sandbox.run(command).failure(0);
    assert_mentions(&table, &["rows in | rows out", "CTAS_DAILY", "2,000", "scan stream ORDERS"]);

    let lines = sandbox.run(&format!("{command} --message-format json")).failure(0);
    let steps: Vec<_> = lines.lines().filter(|line| line.contains("\"analysis\"")).collect();
    let steps = steps.join("\n");
    let rows = fields(&steps, &["/rows_in", "/rows_out", "/state_rows"]);
    assert_eq!([&rows[0], rows.last().unwrap()], ["2000 2000 0", "7 7 0"]);
    assert!(rows.iter().any(|filter| filter == "2000 200 0"), "{steps}");
    let aggregate = rows.iter().position(|row| row == "200 7 7").unwrap();
    for figure in fields(&steps, &["/cpu_ms", "/state_bytes"])[aggregate].split(' ') {
        assert!(figure.parse::<f64>().unwrap() > 0.0, "{steps}");
    }
}
