-- Windows, aggregates, and what expires with time.

SET 'ksql.functions.collect_list.limit' = '2';

CREATE STREAM taps (gate STRING KEY, card INT, fare INT);

CREATE TABLE tumbling_fares AS
  SELECT gate, COUNT(*) AS taps, SUM(fare) AS fares, WINDOWSTART AS since FROM taps
  WINDOW TUMBLING (SIZE 10 SECONDS, RETENTION 1 HOUR, GRACE PERIOD 2 SECONDS) GROUP BY gate;

CREATE TABLE hopping_fares AS
  SELECT gate, MAX(fare) AS highest, COLLECT_LIST(card) AS cards FROM taps
  WINDOW HOPPING (SIZE 10 SECONDS, ADVANCE BY 5 SECONDS, GRACE PERIOD 0 SECONDS)
  GROUP BY gate EMIT FINAL;

CREATE TABLE rushes AS
  SELECT gate, COUNT(DISTINCT card) AS cards, COUNT(*) FILTER (WHERE fare > 2) AS dear FROM taps
  WINDOW SESSION (4 SECONDS, GRACE PERIOD 1 MINUTE) GROUP BY gate;

CREATE TABLE recent WITH (TTL = '8 SECONDS') AS
  SELECT card, COUNT(*) AS taps FROM taps GROUP BY card;

CREATE STREAM running AS
  SELECT gate, SUM(fare) OVER (PARTITION BY gate ORDER BY ROWTIME) AS so_far,
         LAG(card) OVER (PARTITION BY gate ORDER BY ROWTIME) AS previous
  FROM taps;

CREATE TABLE busiest AS
  SELECT gate, taps, since
  FROM (SELECT gate, COUNT(*) AS taps, WINDOWSTART AS since FROM taps
        WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 2 SECONDS) GROUP BY gate) counted
  QUALIFY ROW_NUMBER() OVER (PARTITION BY since ORDER BY taps DESC) = 1;
