-- Each mistake is reported once: what only follows from it is not.
CREATE TYPE point AS STRUCT<x INT y INT>;
CREATE STREAM moves (place point);
CREATE STREAM far AS SELECT * FROM moves;
INSERT INTO far VALUES (1);
CREATE STREAM fine (a INT);
CREATE STREAM typo AS SELECT * FROM fime;
SELECT a FROM fine;
ALTER STREAM fine ADD COLUMN b NUMBER;
CREATE STREAM uses_b AS SELECT b FROM fine;
SHOW STREAMS;
TERMINATE ALL;
CREATE SOURCE CONNECTOR c WITH ('connector.class' = 'Jdbc');
