-- The Nexmark benchmark's online auction. Times are milliseconds since 1970.

CREATE STREAM person (
    id BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING, state STRING,
    date_time BIGINT, extra STRING
) WITH (TIMESTAMP = 'date_time');

CREATE STREAM auction (
    id BIGINT, item_name STRING, description STRING, initial_bid BIGINT, reserve BIGINT,
    date_time BIGINT, expires BIGINT, seller BIGINT, category BIGINT, extra STRING
) WITH (TIMESTAMP = 'date_time');

CREATE STREAM bid (
    auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING,
    date_time BIGINT, extra STRING
) WITH (TIMESTAMP = 'date_time');

CREATE TABLE side_input (key BIGINT PRIMARY KEY, value STRING);
