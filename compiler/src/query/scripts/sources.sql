CREATE STREAM orders (id BIGINT KEY, customer BIGINT, total BIGINT, at BIGINT)
    WITH (TIMESTAMP = 'at');
CREATE STREAM payments (order_id BIGINT KEY, amount BIGINT);
CREATE STREAM parcels (id BIGINT KEY, address STRUCT<id INT, city STRING>, items ARRAY<STRING>);
CREATE STREAM visits (id BIGINT KEY, pages INT) WITH (WINDOW_TYPE = 'SESSION');
CREATE TABLE customers (id BIGINT PRIMARY KEY, name STRING, region STRING);
CREATE TABLE regions (name STRING PRIMARY KEY, manager BIGINT);
