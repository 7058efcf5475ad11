-- The latest schemas, with names folded to upper case.
CREATE TABLE folded WITH (KAFKA_TOPIC='people', FORMAT='AVRO');
-- A schema chosen by id keeps its case.
CREATE STREAM exact (id BIGINT KEY) WITH (KAFKA_TOPIC='people', VALUE_FORMAT='AVRO', VALUE_SCHEMA_ID=2);
-- A sink inherits the format but not the schema, and its topic can be read again.
CREATE STREAM names AS SELECT id, `name` FROM exact;
CREATE STREAM again WITH (KAFKA_TOPIC='NAMES', VALUE_FORMAT='AVRO');
CREATE STREAM a WITH (KAFKA_TOPIC='people', VALUE_FORMAT='PROTOBUF');
CREATE STREAM b WITH (KAFKA_TOPIC='people', VALUE_FORMAT='AVRO', VALUE_SCHEMA_ID=9);
CREATE STREAM c (n INT) WITH (KAFKA_TOPIC='people', VALUE_FORMAT='AVRO', VALUE_SCHEMA_ID=2);
CREATE STREAM d WITH (KAFKA_TOPIC='new', PARTITIONS=1, VALUE_FORMAT='AVRO');
