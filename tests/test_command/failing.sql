CREATE STREAM s (k INT KEY, n INT, deep STRUCT<list ARRAY<STRING>>);
CREATE TABLE t AS SELECT k, SUM(n) AS n FROM s GROUP BY k;

--@test: a value differs
INSERT INTO s (ROWTIME, k, n) VALUES (7, 1, 2), (8, 1, 3);
ASSERT VALUES t VALUES (1, 2);
ASSERT VALUES t VALUES (1, 3);

--@test: a nested value differs
INSERT INTO s (ROWTIME, deep) VALUES (7, STRUCT(list := ARRAY['a', 'it''s']));
ASSERT VALUES s (deep) VALUES (STRUCT(list := ARRAY['a', 'b']));

--@test: the record was rejected
INSERT INTO s (n) VALUES (1);
ASSERT VALUES t (n) VALUES (1);

--@test: a column is misspelt
ASSERT VALUES s (deap) VALUES (NULL);

--@test: a statement is refused
CREATE STREAM u AS SELECT m FROM s

--@test: a property differs
ASSERT TABLE t (k INT PRIMARY KEY, n INT) WITH (KAFKA_TOPIC = 'T', KEY_FORMAT = 'JSON', VALUE_FORMAT = 'AVRO');

--@test: nothing fails
--@expected.error: Exception
INSERT INTO s (k) VALUES (1);

--@test: a missing feature is no expected failure
--@expected.error: Exception
CREATE STREAM u (n INT NOT NULL);

--@test: a query stops
SET 'ksql.timestamp.throw.on.invalid' = 'true';
CREATE STREAM dated (day STRING) WITH (TIMESTAMP = 'day', TIMESTAMP_FORMAT = 'yyyy-MM-dd');
CREATE STREAM copy AS SELECT * FROM dated;
INSERT INTO dated VALUES ('soon');

--@test: a SELECT checks nothing
SELECT * FROM t;

--@test: a script runs itself
RUN SCRIPT 'loop.sql';

--@test: there is nothing to do
