-- One query for each kind of state. The plans beside this file were compiled from it.

CREATE TABLE customers (id INT PRIMARY KEY, country STRING, referrer INT, at BIGINT)
  WITH (TIMESTAMP = 'at');
CREATE STREAM orders (id INT KEY, customer INT, amount INT, at BIGINT) WITH (TIMESTAMP = 'at');
CREATE STREAM payments (id INT KEY, method STRING, at BIGINT) WITH (TIMESTAMP = 'at');

INSERT INTO orders VALUES (-1, 0, 5, 0);

CREATE TABLE revenue AS
  SELECT country, COUNT(*) AS orders, SUM(amount) AS total, COUNT_DISTINCT(customer) AS buyers
  FROM orders o JOIN customers c ON o.customer = c.id
  WINDOW HOPPING (SIZE 10 SECONDS, ADVANCE BY 5 SECONDS, GRACE PERIOD 1 SECOND)
  GROUP BY country;

CREATE TABLE visits AS
  SELECT customer, COUNT(*) AS orders, LATEST_BY_OFFSET(ROWOFFSET) AS last
  FROM orders WINDOW SESSION (3 SECONDS, GRACE PERIOD 1 SECOND)
  GROUP BY customer EMIT FINAL;

CREATE STREAM paid AS
  SELECT o.id, amount, method
  FROM orders o LEFT JOIN payments p WITHIN 2 SECONDS GRACE PERIOD 1 SECOND ON o.id = p.id;

CREATE STREAM changes AS
  SELECT id, amount - LAG(amount) OVER (PARTITION BY customer ORDER BY ROWTIME) AS change
  FROM orders;

CREATE TABLE spent AS
  SELECT customer, SUM(amount) AS total, MAX(amount) AS largest FROM orders GROUP BY customer;

CREATE TABLE best AS
  SELECT s.customer, country, total FROM spent s JOIN customers c ON s.customer = c.id
  QUALIFY ROW_NUMBER() OVER (PARTITION BY country ORDER BY total DESC) <= 2;

CREATE TABLE referred AS
  WITH RECURSIVE line (id) AS (
    SELECT id FROM customers WHERE referrer = 0
    UNION
    SELECT c.id FROM customers c JOIN line l ON c.referrer = l.id
  )
  SELECT id FROM line;
