SELECT (SELECT id, name FROM customers) FROM orders;
SELECT * FROM (SELECT id FROM orders) o (a, b);
SELECT id FROM orders UNION SELECT id, name FROM customers;
SELECT id FROM orders UNION SELECT name FROM customers;
SELECT region, (SELECT manager FROM regions r WHERE manager = c.id) FROM customers c GROUP BY region;
SELECT (SELECT MAX(c.id) FROM regions) FROM customers c;

SELECT * FROM orders ORDER BY total EMIT CHANGES;
SELECT id FROM orders ORDER BY 2 LIMIT 1;
SELECT DISTINCT customer FROM orders ORDER BY total LIMIT 1;

SELECT ROW_NUMBER() FROM orders;
SELECT LEAD(total) OVER (ORDER BY at) FROM orders;
SELECT SUM(total) OVER (ORDER BY total) FROM orders;
SELECT SUM(total) OVER (ORDER BY at ROWS 3 PRECEDING) FROM orders;
SELECT LAG(name) OVER (ORDER BY id) FROM customers;

SELECT * FROM orders o LEFT JOIN payments p WITHIN 1 HOUR ON id = order_id AND amount < total;
SELECT DISTINCT RANDOM() FROM customers;
CREATE STREAM s AS SELECT * FROM orders WHERE id NOT IN (SELECT order_id FROM payments);

WITH RECURSIVE r (n) AS (SELECT n FROM r) SELECT * FROM r;
WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT n + id FROM r, customers) SELECT * FROM r;
WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT MAX(n) FROM r) SELECT * FROM r;
WITH RECURSIVE r (n) AS (SELECT id FROM orders UNION SELECT id FROM customers WHERE id NOT IN (SELECT n FROM r)) SELECT * FROM r;
