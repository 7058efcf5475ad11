//! Each pass, with plans as they are before and after it.

use super::{PASSES, inline_single_readers, prune_columns};
use crate::query::tests::bind;

/// Records what the pass called `name` does to each query, once the earlier passes have run.
fn check(name: &str, queries: &[&str]) {
    let mut recorded = String::new();
    for sql in queries {
        let (plan, selected) = bind(sql);
        let mut earlier = PASSES.iter().take_while(|pass| pass.name != name);
        let before = earlier
            .try_fold(inline_single_readers(plan).unwrap(), |plan, pass| pass.run(plan))
            .unwrap();
        let after = match PASSES.iter().find(|pass| pass.name == name) {
            Some(pass) => pass.run(before.clone()).unwrap(),
            None => prune_columns(before.clone(), &selected, false),
        };
        let sql = sql.split_whitespace().collect::<Vec<_>>().join(" ");
        recorded += &match (before.to_string(), after.to_string()) {
            (before, after) if before == after => format!("{sql}\nunchanged:\n{before}\n"),
            (before, after) => format!("{sql}\nbefore:\n{before}after:\n{after}\n"),
        };
    }
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(name, recorded);
    });
}

#[test]
fn constants_fold_unless_they_fail_or_vary() {
    check(
        "fold_constants",
        &[
            "SELECT total * (60 * 60), UCASE('a') FROM orders WHERE 1 < 2 AND total > 2 + 3",
            "SELECT 1 / 0, RANDOM() * (1 + 1) FROM orders",
        ],
    );
}

#[test]
fn subqueries_become_joins() {
    check(
        "decorrelate",
        &[
            "SELECT id FROM customers c WHERE NOT EXISTS (SELECT * FROM orders o WHERE o.customer = c.id)",
            "SELECT id, (SELECT COUNT(*) FROM orders o WHERE o.customer = c.id) FROM customers c",
            "SELECT id, (SELECT manager FROM regions r WHERE r.name = c.region) FROM customers c",
            "SELECT name, (SELECT id FROM customers c WHERE c.region = r.name) FROM regions r",
            "SELECT id, (SELECT COUNT(*) FROM orders o WHERE o.customer < c.id) FROM customers c",
        ],
    );
}

#[test]
fn predicates_move_down_only_where_that_is_safe() {
    check(
        "push_predicates",
        &[
            "SELECT * FROM customers c, regions r WHERE c.region = r.name AND r.manager > 1 AND 9 / c.id > 1",
            "SELECT * FROM customers c LEFT JOIN regions r ON c.region = r.name AND r.manager > 1
         WHERE c.id > 2 AND r.manager IS NULL",
            "SELECT * FROM (SELECT region, COUNT(*) AS n FROM customers GROUP BY region) WHERE region = 'x' AND n > 1",
            "SELECT * FROM (SELECT id FROM orders UNION ALL SELECT order_id FROM payments) WHERE id > 5",
            "SELECT * FROM orders o JOIN payments p WITHIN 1 HOUR ON o.id = p.order_id WHERE o.total > 5",
        ],
    );
}

#[test]
fn a_filter_on_a_rank_becomes_a_limit() {
    check(
        "limit_rankings",
        &[
            "SELECT * FROM customers QUALIFY RANK() OVER (ORDER BY name) BETWEEN 2 AND 4",
            "SELECT * FROM (SELECT id, ROW_NUMBER() OVER (ORDER BY name) AS n FROM customers) WHERE 3 > n AND id > 0",
            "SELECT * FROM customers QUALIFY RANK() OVER (ORDER BY name) < 1",
        ],
    );
}

#[test]
fn equalities_become_keys() {
    check(
        "find_join_keys",
        &[
            "SELECT * FROM customers c JOIN regions r ON UCASE(c.region) = r.name AND c.id < r.manager",
            "SELECT * FROM customers c LEFT JOIN regions r ON c.region = r.name AND c.id > 5",
            "SELECT * FROM customers c JOIN regions r ON c.region IS NOT DISTINCT FROM r.name AND c.id = r.manager",
        ],
    );
}

#[test]
fn a_top_n_over_a_stream_holds_only_its_leaders() {
    check(
        "use_append_only",
        &[
            "SELECT * FROM orders QUALIFY ROW_NUMBER() OVER (PARTITION BY customer ORDER BY at DESC) = 1",
            "SELECT * FROM orders ORDER BY total DESC LIMIT 3",
            "SELECT * FROM customers ORDER BY name LIMIT 3",
        ],
    );
}

#[test]
fn state_expires_by_window_or_by_range() {
    check("expire_state", &[
        "SELECT * FROM orders o JOIN payments p GRACE PERIOD 5 SECONDS
         ON o.id = p.order_id AND p.ROWTIME BETWEEN o.at AND o.at + 60000",
        "SELECT * FROM orders o JOIN payments p ON o.id = p.order_id AND p.amount < o.total",
        "SELECT customer, COUNT(*) FROM orders WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 5 SECONDS)
         GROUP BY customer QUALIFY RANK() OVER (PARTITION BY WINDOWSTART ORDER BY COUNT(*) DESC) = 1",
        "WITH n AS (SELECT customer, WINDOWEND AS until FROM orders
                    WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 5 SECONDS) GROUP BY customer)
         SELECT * FROM n a JOIN n b ON a.until = b.until",
    ]);
}

#[test]
fn residual_conditions_leave_the_join() {
    check(
        "remove_residuals",
        &[
            "SELECT * FROM customers c JOIN regions r ON c.region = r.name AND c.id < r.manager",
            "SELECT * FROM customers c LEFT JOIN regions r ON c.region = r.name AND c.id < r.manager",
            "SELECT * FROM customers c WHERE EXISTS (SELECT * FROM regions r WHERE c.id < r.manager)",
        ],
    );
}

#[test]
fn unread_columns_are_pruned() {
    check(
        "prune_columns",
        &[
            "SELECT o.total FROM orders o JOIN payments p ON o.id = p.order_id",
            "SELECT n FROM (SELECT customer, COUNT(*) AS n, SUM(total * 2) AS spent FROM orders GROUP BY customer)",
        ],
    );
}
