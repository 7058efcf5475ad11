-- Every way to join, and every kind of join.

CREATE TABLE teams (id INT PRIMARY KEY, name STRING);
CREATE TABLE homes (id INT PRIMARY KEY, city STRING);
CREATE TABLE players (id INT PRIMARY KEY, team INT);
CREATE STREAM shots (id INT KEY, team INT, at BIGINT) WITH (TIMESTAMP = 'at');
CREATE STREAM saves (id INT KEY, keeper STRING, at BIGINT) WITH (TIMESTAMP = 'at');

CREATE STREAM looked_up AS SELECT team, name FROM shots s JOIN teams t ON s.team = t.id;
CREATE STREAM looked_up_left AS SELECT team, name FROM shots s LEFT JOIN teams t ON s.team = t.id;

CREATE STREAM near AS
  SELECT s.id, keeper FROM shots s JOIN saves v WITHIN (1 SECOND, 3 SECONDS) GRACE PERIOD 1 SECOND ON s.id = v.id;
CREATE STREAM near_left AS
  SELECT s.id, keeper FROM shots s LEFT JOIN saves v WITHIN 2 SECONDS ON s.id = v.id;
CREATE STREAM near_right AS
  SELECT v.id, team FROM shots s RIGHT JOIN saves v WITHIN 2 SECONDS GRACE PERIOD 1 SECOND ON s.id = v.id;
CREATE STREAM near_full AS
  SELECT ROWKEY, team, keeper FROM shots s FULL JOIN saves v WITHIN 2 SECONDS GRACE PERIOD 1 SECOND ON s.id = v.id;

CREATE TABLE housed AS SELECT t.id, name, city FROM teams t JOIN homes h ON t.id = h.id;
CREATE TABLE housed_left AS SELECT t.id, name, city FROM teams t LEFT JOIN homes h ON t.id = h.id;
CREATE TABLE housed_right AS SELECT h.id, name, city FROM teams t RIGHT JOIN homes h ON t.id = h.id;
CREATE TABLE housed_full AS SELECT ROWKEY, name, city FROM teams t FULL JOIN homes h ON t.id = h.id;
CREATE TABLE roster AS SELECT p.id, name FROM players p JOIN teams t ON p.team = t.id;

CREATE TABLE staffed AS
  SELECT id, name FROM teams t WHERE EXISTS (SELECT * FROM players p WHERE p.team = t.id);
CREATE TABLE unstaffed AS
  SELECT id, name FROM teams t WHERE NOT EXISTS (SELECT * FROM players p WHERE p.team = t.id);

CREATE STREAM in_range AS
  SELECT s.id, keeper FROM shots s
  JOIN saves v GRACE PERIOD 1 SECOND ON s.id = v.id AND v.at BETWEEN s.at AND s.at + 2000;
