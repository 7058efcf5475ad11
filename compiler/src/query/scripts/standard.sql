-- One row is updated in place.
CREATE TABLE t AS SELECT COUNT(DISTINCT customer) AS n FROM orders;

-- A new leader deletes the old one.
CREATE TABLE t AS SELECT customer, SUM(total) AS spent FROM orders GROUP BY customer ORDER BY 2 DESC LIMIT 1;

-- No selected column identifies a row.
CREATE TABLE t AS SELECT DISTINCT region FROM customers;

-- A NULL group must reach the table's readers.
SET 'sql.semantics' = 'standard';
CREATE TABLE t AS SELECT region, SUM(id) AS n FROM customers GROUP BY 1;
CREATE TABLE u AS SELECT * FROM t;

CREATE TABLE t AS
SELECT * FROM orders QUALIFY ROW_NUMBER() OVER (PARTITION BY customer ORDER BY total DESC) = 1;

-- A WITH query that is read twice is planned once.
CREATE TABLE t AS
WITH spending AS (SELECT customer, SUM(total) AS spent FROM orders GROUP BY customer)
SELECT * FROM spending WHERE spent > (SELECT AVG(spent) FROM spending);

-- A stream meets a declared table by lookup, and a query over one by a join.
CREATE STREAM s AS
SELECT o.id, name FROM orders o LEFT JOIN customers c ON c.id = o.customer AND c.id < o.total;
CREATE TABLE t AS SELECT o.id, name FROM orders o JOIN (SELECT * FROM customers) c ON c.id = o.customer;

CREATE STREAM s AS
SELECT o.id, amount FROM orders o
JOIN payments p ON p.order_id = o.id AND p.ROWTIME BETWEEN o.at AND o.at + INTERVAL '1' HOUR;

CREATE STREAM s AS
SELECT id, total FROM orders UNION ALL SELECT order_id, amount FROM payments
UNION ALL SELECT id, NULL FROM parcels;

CREATE TABLE t AS SELECT id FROM customers EXCEPT SELECT manager FROM regions;

CREATE STREAM s AS
SELECT id, total - LAG(total) OVER (PARTITION BY customer ORDER BY at) AS rise,
       SUM(total) OVER (PARTITION BY customer ORDER BY at) AS so_far
FROM orders;

-- Only the steps that read the rows so far are inside the recursion.
CREATE TABLE t AS
WITH RECURSIVE above (id, boss) AS (
    SELECT id, id FROM customers
    UNION
    SELECT a.id, line.manager FROM above a
    JOIN (SELECT id, manager FROM customers c JOIN regions r ON region = r.name) line ON line.id = a.boss
)
SELECT id, COUNT(*) AS depth FROM above GROUP BY id;
