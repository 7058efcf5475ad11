-- Every test here passes. Each «value» is changed in turn by scripts.rs, and the test must then fail.

--@test: every type is compared by value
CREATE STREAM s (
  k STRING KEY, b BOOLEAN, n BIGINT, x DOUBLE, d DECIMAL(30, 2), raw BYTES, day DATE, at TIMESTAMP,
  list ARRAY<INT>, dict MAP<STRING, INT>, pair STRUCT<l INT, r STRING>) WITH (FORMAT = 'AVRO');
CREATE STREAM copy AS SELECT * FROM s;
INSERT INTO s VALUES ('k1', TRUE, 9007199254740992, 0.1, 1234567890123456789012.5, TO_BYTES('1', 'utf8'),
  '2024-01-01', '2024-01-01T00:00:00.001', ARRAY[1, NULL], MAP('a' := 1, 'b' := 2), STRUCT(l := 1));
ASSERT VALUES copy VALUES (
  «'k1'|'K1'», «TRUE|NULL», «9007199254740992|9007199254740993», «0.1|0.10000001»,
  «1234567890123456789012.50|1234567890123456789012.51», TO_BYTES(«'1'|'2'», 'utf8'),
  «'2024-01-01'|'2024-01-02'», «'2024-01-01T00:00:00.001'|'2024-01-01T00:00:00.002'»,
  ARRAY[1, «NULL|0»], MAP(«'b'|'c'» := 2, 'a' := «1|2»), STRUCT(l := 1, r := «NULL|''»));

--@test: records are taken in order, with their times, windows and tombstones
CREATE STREAM s (k INT KEY, n INT);
CREATE TABLE t AS SELECT k, SUM(n) AS n FROM s WINDOW SESSION (1 SECOND) GROUP BY k;
INSERT INTO s (ROWTIME, k, n) VALUES (100, 1, 5), (300, 1, 6);
ASSERT VALUES t (ROWTIME, n, WINDOWEND) VALUES («100|101», «5|11», «100|300»);
«ASSERT NULL VALUES t (k) KEY|ASSERT VALUES t (k) VALUES» («1|2»);
«ASSERT VALUES t (k) VALUES|ASSERT NULL VALUES t (k) KEY» (1);
«|ASSERT VALUES t (k) VALUES (1);»

--@test: a source is compared with its declaration
CREATE STREAM s (k INT KEY, at BIGINT) WITH (KAFKA_TOPIC = 'in', VALUE_FORMAT = 'JSON', TIMESTAMP = 'at');
ASSERT «STREAM|TABLE» s (k INT «KEY|», at «BIGINT|INT»«|, more INT»);
ASSERT STREAM s (k INT KEY, at BIGINT)
  WITH (KAFKA_TOPIC = «'in'|'IN'», VALUE_FORMAT = «'json'|'avro'», PARTITIONS = «1|2»«, TIMESTAMP = 'AT'|»);

--@test: properties and variables last from one statement to the next
DEFINE floor = '2';
CREATE STREAM s (n INT);
INSERT INTO s VALUES (2), (3);
SET 'auto.offset.reset' = 'earliest';
CREATE STREAM late AS SELECT n FROM s WHERE n > ${floor};
ASSERT VALUES late VALUES (${floor} + «1|0»);

--@test: a topic that was deleted starts again
CREATE STREAM s (word STRING);
INSERT INTO s VALUES ('
--@test: this is text');
ASSERT VALUES s (ROWOFFSET) VALUES (0);
DROP STREAM s DELETE TOPIC;
/*
--@test: this is a comment
*/
CREATE STREAM s (word STRING);
INSERT INTO s VALUES ('new');
ASSERT VALUES s VALUES («'new'|'old'»);

--@test: the last statement is expected to fail
--@expected.message: in any words
--@author: nobody reads this
CREATE STREAM s (n «INT|NONSENSE»);
CREATE STREAM t AS SELECT «absent|n» FROM s;

--@test: any assertion may be expected to fail
--@expected.error: «java.lang.AssertionError|java.lang.Exception»
CREATE STREAM s (n INT);
ASSERT VALUES s VALUES (1);
INSERT INTO s VALUES (1);
