-- Standard SQL over changing rows: sets, rankings and recursion.

SET 'sql.semantics' = 'standard';

CREATE TABLE parts (id INT PRIMARY KEY, parent INT, weight INT);
CREATE STREAM scans (part INT KEY, station STRING, score INT);

CREATE TABLE total AS SELECT SUM(weight) AS weight, COUNT(*) AS parts FROM parts;
CREATE TABLE weights AS SELECT DISTINCT weight FROM parts;
CREATE TABLE numbers AS SELECT id AS n FROM parts UNION ALL SELECT weight FROM parts UNION ALL SELECT 0;
CREATE TABLE leaves AS SELECT id FROM parts EXCEPT SELECT parent FROM parts;
CREATE TABLE shared AS SELECT id FROM parts INTERSECT SELECT parent FROM parts;

CREATE TABLE runners_up AS SELECT id, weight FROM parts ORDER BY weight DESC NULLS FIRST LIMIT 2 OFFSET 1;
CREATE TABLE ranks AS SELECT id, RANK() OVER (ORDER BY weight) AS place FROM parts;
CREATE TABLE dense_ranks AS SELECT id, DENSE_RANK() OVER (ORDER BY weight) AS place FROM parts;
CREATE TABLE best_scans AS
  SELECT part, station FROM scans QUALIFY ROW_NUMBER() OVER (PARTITION BY part ORDER BY score DESC) = 1;
CREATE TABLE last_scans AS
  SELECT part, station FROM scans QUALIFY ROW_NUMBER() OVER (PARTITION BY part ORDER BY ROWTIME DESC) = 1;

CREATE TABLE assembly AS
  WITH RECURSIVE below (id, depth) AS (
    SELECT id, 0 FROM parts WHERE parent IS NULL
    UNION
    SELECT p.id, depth + 1 FROM parts p JOIN below b ON p.parent = b.id)
  SELECT id, depth FROM below;
