//! GROUP BY without a window, over a stream and over a table.

use super::operators::*;
use super::record::{Side, one_source, topic};
use super::{Streams, Tables, check};

#[test]
fn over_a_stream() {
    let sql = format!("CREATE TABLE out AS SELECT g, {AGGREGATES} FROM l GROUP BY g;");
    check(Streams, &sql, one_source(), |input| aggregate_stream(&topic(input, Side::Left)));
}

#[test]
fn between_where_and_having() {
    let sql = format!(
        "CREATE TABLE out AS SELECT g, {AGGREGATES} FROM l WHERE v < 7 GROUP BY g HAVING SUM(v) > 0;"
    );
    check(Streams, &sql, one_source(), |input| {
        let kept = filter_stream(&topic(input, Side::Left), |row| row[1].is_some_and(|v| v < 7));
        filter_table(&aggregate_stream(&kept), |row| row[1] > Some(0))
    });
}

#[test]
fn over_a_table() {
    let sql = "CREATE TABLE out AS SELECT g, COUNT(*) AS n, SUM(v) AS total FROM l GROUP BY g;";
    check(Tables, sql, one_source(), |input| aggregate_table(&topic(input, Side::Left)));
}

#[test]
fn over_a_filtered_table() {
    let sql = "CREATE TABLE out AS SELECT g, COUNT(*) AS n, SUM(v) AS total FROM l WHERE v > -4
               GROUP BY g HAVING COUNT(*) > 0;";
    check(Tables, sql, one_source(), |input| {
        let kept = filter_table(&topic(input, Side::Left), |row| row[1] > Some(-4));
        filter_table(&aggregate_table(&kept), |row| row[0] > Some(0))
    });
}
