RUN SCRIPT '../app.sql';
INSERT INTO customers (id, country) VALUES (1, 'Norway');

--@test: an order counts for its hour until the grace period ends
INSERT INTO orders VALUES (1, 1, 10.00, '2025-03-03 10:04:00Z');
INSERT INTO orders VALUES (2, 1, 20.00, '2025-03-03 09:59:00Z');
INSERT INTO orders VALUES (3, 1, 30.00, '2025-03-03 10:06:00Z');
INSERT INTO orders VALUES (4, 1, 40.00, '2025-03-03 09:58:00Z');
INSERT INTO orders VALUES (5, 1, 50.00, '2025-03-03 10:07:00Z');

ASSERT VALUES revenue (starting, total) VALUES ('10:00', 10.00);
ASSERT VALUES revenue (starting, total) VALUES ('09:00', 20.00);
ASSERT VALUES revenue (starting, total) VALUES ('10:00', 40.00);
-- Order 4 came too late, so the next record is that of order 5.
ASSERT VALUES revenue (starting, total) VALUES ('10:00', 90.00);

--@test: an order is unpaid after 15 minutes
INSERT INTO orders VALUES (1, 1, 10.00, '2025-03-03 09:00:00Z');
INSERT INTO orders VALUES (2, 1, 20.00, '2025-03-03 09:01:00Z');
INSERT INTO payments VALUES (1, 'card', '2025-03-03 09:10:00Z');
-- Only records move time.
INSERT INTO payments VALUES (2, 'card', '2025-03-03 09:30:00Z');

ASSERT VALUES unpaid (id, amount) VALUES (2, 20.00);
