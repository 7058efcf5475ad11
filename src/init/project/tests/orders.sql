-- Each test starts with an empty engine, and then with what comes before the first test.
RUN SCRIPT '../app.sql';

--@test: an order is large from 100 up
INSERT INTO orders VALUES (1, 'north', 99.99);
INSERT INTO orders VALUES (2, 'south', 100.00);
-- An ASSERT takes the next record, so this also shows that order 1 was left out.
ASSERT VALUES large_orders (id, amount) VALUES (2, 100.00);

--@test: each order adds to its customer's total
INSERT INTO orders VALUES (1, 'north', 10.00);
INSERT INTO orders VALUES (2, 'north', 2.50);
ASSERT VALUES spending (customer, orders, total) VALUES ('north', 1, 10.00);
ASSERT VALUES spending (customer, orders, total) VALUES ('north', 2, 12.50);
