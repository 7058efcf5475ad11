-- Large orders, and what each customer has spent.

CREATE STREAM orders (id INT KEY, customer STRING, amount DECIMAL(9, 2));

CREATE STREAM large_orders AS
  SELECT id, customer, amount FROM orders WHERE amount >= 100;

CREATE TABLE spending AS
  SELECT customer, COUNT(*) AS orders, SUM(amount) AS total FROM orders GROUP BY customer;
