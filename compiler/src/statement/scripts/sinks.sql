CREATE STREAM s (k INT KEY, a INT, at BIGINT) WITH (KAFKA_TOPIC='people', VALUE_FORMAT='DELIMITED', VALUE_DELIMITER='|');
CREATE STREAM inherits AS SELECT * FROM s;
CREATE STREAM overrides WITH (KAFKA_TOPIC='out', FORMAT='JSON', PARTITIONS=2, TIMESTAMP='at') AS SELECT * FROM s;
CREATE STREAM keyless AS SELECT a FROM s PARTITION BY NULL;
CREATE STREAM rekeyed AS SELECT a, 1 AS one FROM keyless PARTITION BY a;
-- ksqlDB's own constructs keep its refusal; beyond them the key gets a format that holds it.
CREATE STREAM two_keys AS SELECT k, a, at FROM s PARTITION BY k, a;
CREATE TABLE pairs AS SELECT k, a, COUNT(DISTINCT at) AS n FROM s GROUP BY k, a;
CREATE STREAM no_key WITH (KEY_FORMAT='JSON') AS SELECT a FROM s PARTITION BY NULL;
CREATE STREAM windowed WITH (WINDOW_TYPE='SESSION') AS SELECT * FROM s;
CREATE STREAM echo WITH (KAFKA_TOPIC='people') AS SELECT * FROM inherits;
CREATE STREAM `no topic` AS SELECT * FROM s;
-- A mistake in the query does not hide one in the properties.
CREATE STREAM twice WITH (TIMESTAMP='placed') AS SELECT a, at FROM s;
