//! Queries that read one another's sinks. The model of a pipeline is its queries' models, composed.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::joins::{INNER, table_join};
use super::operators::*;
use super::record::{Cell, Input, Record, Row, Side, one_source, topic, two_sources};
use super::{Streams, Tables, check, check_view};

#[test]
fn a_chain_of_a_filter_and_two_aggregates() {
    let sql = "
        CREATE STREAM kept AS SELECT * FROM l WHERE v > -7;
        CREATE TABLE sums AS SELECT g AS k, MAX(v) AS g, SUM(v) AS v FROM kept GROUP BY kept.g;
        CREATE TABLE out AS SELECT g, COUNT(*) AS n, SUM(v) AS total FROM sums GROUP BY g;";
    check(Streams, sql, one_source(), |input| {
        let kept = filter_stream(&topic(input, Side::Left), |row| row[1] > Some(-7));
        aggregate_table(&select(&aggregate_stream(&kept), &[4, 1]))
    });
}

#[test]
fn a_chain_of_a_join_and_an_aggregate() {
    let sql = "
        CREATE TABLE pairs AS SELECT l.k, l.v AS g, r.v AS v FROM l JOIN r ON l.k = r.k;
        CREATE TABLE out AS SELECT g, COUNT(*) AS n, SUM(v) AS total FROM pairs GROUP BY g;";
    check(Tables, sql, two_sources(), |input| aggregate_table(&table_join(input, INNER)));
}

#[test]
fn two_inserts_into_one_stream() {
    let sql = format!(
        "CREATE STREAM both_sides AS SELECT * FROM l;
         INSERT INTO both_sides SELECT * FROM r;
         CREATE TABLE out AS SELECT g, {AGGREGATES} FROM both_sides GROUP BY g;"
    );
    check(Streams, &sql, two_sources(), |input| {
        aggregate_stream(&input.iter().map(|(_, record)| record.clone()).collect::<Vec<_>>())
    });
}

#[test]
fn a_diamond_of_aggregates() {
    let sql = "
        CREATE TABLE counts AS SELECT g, COUNT(*) AS n FROM l GROUP BY g;
        CREATE TABLE gains AS SELECT g, SUM(v) AS total FROM l GROUP BY g HAVING SUM(v) > 0;
        CREATE TABLE out AS SELECT c.g, n, total FROM counts c JOIN gains ON c.g = gains.g;";
    check_view(Streams, sql, in_time_order(), table_history, |input| {
        let both = select(&aggregate_stream(&topic(input, Side::Left)), &[0, 1]);
        filter_table(&both, |row| row[1] > Some(0))
    });
}

#[test]
fn a_diamond_of_table_filters() {
    let sql = "
        CREATE TABLE high AS SELECT * FROM l WHERE v > -5;
        CREATE TABLE low AS SELECT * FROM l WHERE v < 5;
        CREATE TABLE out AS SELECT high.k, high.g, low.v FROM high JOIN low ON high.k = low.k;";
    check_view(Tables, sql, in_time_order(), table_history, |input| {
        let mut keyed = topic(input, Side::Left);
        keyed.retain(|record| record.key.is_some());
        filter_table(&keyed, |row| row[1].is_some_and(|v| v.abs() < 5))
    });
}

/// Input in which a timestamp names one record, and so tells what caused each output.
fn in_time_order() -> impl Strategy<Value = Input> {
    one_source().prop_map(|input| {
        let stamp = |((side, record), timestamp)| (side, Record { timestamp, ..record });
        input.into_iter().zip(0..).map(stamp).collect()
    })
}

/// The table after each input record that changed it. One record reaches both sides of a diamond,
/// and SQL does not say which comes first, so the rows in between are not compared with the model.
fn table_history(changelog: &[Record]) -> Vec<(i64, BTreeMap<Cell, Option<Row>>)> {
    let mut table = Table::default();
    let mut history = vec![(-1, BTreeMap::new())];
    for changes in changelog.chunk_by(|a, b| a.timestamp == b.timestamp) {
        changes.iter().for_each(|change| _ = table.apply(change));
        let rows = table.0.values().map(|row| (row.key, row.value.clone()));
        history.push((changes[0].timestamp, rows.collect()));
    }
    history.dedup_by(|later, earlier| later.1 == earlier.1);
    history
}
