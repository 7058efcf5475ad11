-- What a source can declare, and the statements that write to one.

SET 'auto.offset.reset' = 'earliest';
SET 'ksql.timestamp.throw.on.invalid' = 'true';

CREATE SOURCE TABLE rooms (id INT PRIMARY KEY, name STRING)
  WITH (KAFKA_TOPIC = 'rooms', VALUE_FORMAT = 'JSON', TTL = '1 HOUR');
CREATE STREAM bookings (room INT KEY, made STRING, ends BIGINT, trace BYTES HEADER('trace'))
  WITH (KAFKA_TOPIC = 'bookings', VALUE_FORMAT = 'JSON', PARTITIONS = 1, REPLICAS = 1,
        RETENTION_MS = 604800000, TIMESTAMP = 'made', TIMESTAMP_FORMAT = 'yyyy-MM-dd HH:mmX');
CREATE STREAM notes (room INT KEY, note STRING, marks ARRAY<STRUCT<key STRING, value BYTES>> HEADERS);
CREATE STREAM hourly (room INT KEY, visits INT) WITH (WINDOW_TYPE = 'TUMBLING', WINDOW_SIZE = '1 HOUR');
CREATE STREAM diary (room INT KEY, entry STRING);

CREATE STREAM endings WITH (TIMESTAMP = 'ends') AS
  SELECT room, name, ends, trace, b.ROWTIME AS made_at, b.ROWOFFSET AS place
  FROM bookings b LEFT JOIN rooms r ON b.room = r.id;
CREATE STREAM by_note AS SELECT note, room, ARRAY_LENGTH(marks) AS marks FROM notes PARTITION BY note;
CREATE STREAM by_floor AS SELECT room / 100 AS floor, note FROM notes PARTITION BY room / 100;
CREATE STREAM busy AS SELECT room, visits FROM hourly WHERE visits > 1;
CREATE TABLE per_name AS SELECT name, COUNT(*) AS rooms FROM rooms GROUP BY name;

INSERT INTO diary SELECT room, note AS entry FROM notes;
CREATE STREAM diary_copy AS SELECT * FROM diary;
INSERT INTO diary (ROWTIME, room, entry) VALUES (5, 101, 'opened');
