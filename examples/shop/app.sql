-- Revenue by country and hour, and the orders that nobody paid for.

CREATE TABLE customers (id INT PRIMARY KEY, name STRING, country STRING);

CREATE STREAM orders (id INT KEY, customer INT, amount DECIMAL(9, 2), placed STRING)
  WITH (TIMESTAMP = 'placed', TIMESTAMP_FORMAT = 'yyyy-MM-dd HH:mm:ssX');

CREATE STREAM payments (order_id INT KEY, method STRING, paid STRING)
  WITH (TIMESTAMP = 'paid', TIMESTAMP_FORMAT = 'yyyy-MM-dd HH:mm:ssX');

CREATE TABLE revenue AS
  SELECT country,
         FORMAT_TIMESTAMP(FROM_UNIXTIME(WINDOWSTART), 'HH:mm', 'UTC') AS starting,
         COUNT(*) AS orders,
         SUM(amount) AS total
  FROM orders o JOIN customers c ON o.customer = c.id
  WINDOW TUMBLING (SIZE 1 HOUR, GRACE PERIOD 5 MINUTES)
  GROUP BY country;

CREATE STREAM unpaid AS
  SELECT o.id, customer, amount
  FROM orders o
  LEFT JOIN payments p WITHIN 15 MINUTES GRACE PERIOD 1 MINUTE ON o.id = p.order_id
  WHERE method IS NULL;
