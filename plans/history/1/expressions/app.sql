-- Every type, operator and kind of expression.

CREATE STREAM samples (
  id INT KEY, ok BOOLEAN, n BIGINT, x DOUBLE, price DECIMAL(6, 2), word STRING, raw BYTES,
  born DATE, alarm TIME, seen TIMESTAMP, scores ARRAY<INT>, tags MAP<STRING, STRING>,
  place STRUCT<city STRING, zip INT>);

CREATE STREAM copies AS SELECT * FROM samples;

CREATE STREAM arithmetic AS
  SELECT id, n + 1 AS plus, n - id AS minus, price * 2 AS twice, x / 4 AS quarter, n % 3 AS rest,
         -price AS negated, word || '!' AS loud, CAST(word AS INT) AS parsed,
         CAST(seen AS STRING) AS spelt
  FROM samples;

CREATE STREAM logic AS
  SELECT id, n = 7 AS eq, n <> 7 AS ne, n < 7 AS lt, n <= 7 AS le, n > 7 AS gt, n >= 7 AS ge,
         n IS DISTINCT FROM 7 AS differs, word IS NULL AS absent, NOT ok AS negated,
         id IN (1, 3) AS listed, word LIKE 'p%' AS alike, ok AND x > 0 AS conjunction,
         ok OR x > 0 AS disjunction,
         CASE WHEN n < 0 THEN 'low' WHEN n < 10 THEN 'middle' ELSE 'high' END AS band
  FROM samples;

CREATE STREAM nested AS
  SELECT id, place->city AS city, scores[1] AS head, tags['k'] AS tag, ARRAY[id, 0] AS pair,
         MAP('n' := n) AS named, STRUCT(w := word, d := CAST(word AS DOUBLE)) AS built,
         TRANSFORM(scores, s => s * id) AS scaled, REDUCE(scores, 0, (t, s) => t + s) AS total,
         UCASE(word) AS capitals, COALESCE(CAST(word AS INT), -1) AS fallback
  FROM samples;

CREATE STREAM exploded AS SELECT id, EXPLODE(scores) AS score FROM samples WHERE ok;

SET 'sql.semantics' = 'standard';

CREATE STREAM three_valued AS
  SELECT id, n > 7 AS gt, ok AND x > 0 AS conjunction, ok OR x > 0 AS disjunction, n + 1 AS plus,
         word || '!' AS loud
  FROM samples;
