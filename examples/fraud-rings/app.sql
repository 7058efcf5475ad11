-- Finds rings: accounts whose money comes back to them through other accounts.

SET 'sql.semantics' = 'standard';

-- A table, because a transfer can be reversed.
CREATE TABLE transfers (id INT PRIMARY KEY, payer STRING, payee STRING, amount DECIMAL(9, 2));

-- A ring is named after its first member in the alphabet.
CREATE TABLE ring_members AS
  WITH RECURSIVE
    large AS (SELECT payer, payee FROM transfers WHERE amount >= 1000),
    flows (origin, reached) AS (
      SELECT payer, payee FROM large
      UNION
      SELECT f.origin, l.payee FROM flows f JOIN large l ON f.reached = l.payer)
  SELECT there.origin AS account, MIN(there.reached) AS ring
  FROM flows there JOIN flows back ON there.reached = back.origin AND back.reached = there.origin
  GROUP BY there.origin;

CREATE TABLE rings AS SELECT ring, COUNT(*) AS accounts FROM ring_members GROUP BY ring;
