-- Keys come first, and unnamed expressions are numbered.
CREATE STREAM s AS SELECT total + 1, id, AS_VALUE(id), ROWTIME AS t FROM orders WHERE total > 0;

-- A field's name gives way to a column's.
CREATE STREAM s AS SELECT id, address->id, address->city, EXPLODE(items) AS item FROM parcels;

SELECT address->* FROM parcels;

-- A projection of a table needs no state; a filter needs the old rows.
CREATE TABLE t AS SELECT id, UCASE(name) AS name FROM customers;
CREATE TABLE u AS SELECT id, name FROM customers WHERE region = 'north';

-- The old key becomes the last value.
CREATE STREAM s AS SELECT * FROM orders PARTITION BY id % 4, customer;

CREATE STREAM s AS SELECT * FROM visits;

CREATE TABLE t AS
SELECT COUNT(*) AS n, total / 10 AS band, total / 10 + 1 AS next FROM orders
GROUP BY total / 10 HAVING COUNT(*) > 1;

CREATE TABLE t AS SELECT region, COUNT(*) AS n FROM customers GROUP BY region;

CREATE TABLE t AS
SELECT customer, WINDOWSTART AS since, SUM(total) AS spent FROM orders
WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY customer;

CREATE TABLE t AS
SELECT customer, COUNT(*) AS n FROM orders WINDOW SESSION (5 MINUTES) GROUP BY customer EMIT FINAL;

-- A bare SELECT need not select its key, and may select a bound under its own name.
SELECT WINDOWSTART, COUNT(*) AS n FROM orders
WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 1 MINUTE) GROUP BY customer LIMIT 5;

-- Either side of ON may stand for the key.
CREATE STREAM s AS
SELECT c.id, total, manager FROM orders o
JOIN customers c ON o.customer = c.id
LEFT JOIN regions r ON c.region = r.name
PARTITION BY c.id;

CREATE STREAM s AS SELECT c.id, total FROM orders o LEFT JOIN customers c ON o.customer = c.id;

CREATE STREAM s AS
SELECT * FROM orders o FULL JOIN payments p WITHIN (0 SECONDS, 1 HOUR) ON o.id = p.order_id;

-- A foreign-key join keeps the left key.
CREATE TABLE t AS SELECT id, c.name, manager FROM customers c JOIN regions r ON region = r.name;
