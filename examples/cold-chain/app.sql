-- Watches refrigerated trucks for cargo that stays too warm, and for doors left open.

CREATE TABLE cargo (truck STRING PRIMARY KEY, goods STRING, warmest DOUBLE);

CREATE STREAM readings (truck STRING KEY, taken BIGINT, celsius DOUBLE) WITH (TIMESTAMP = 'taken');

CREATE FUNCTION clock(millis BIGINT) RETURNS STRING AS
  FORMAT_TIMESTAMP(FROM_UNIXTIME(millis), 'HH:mm', 'UTC');

-- One warm reading is noise. A whole quarter of an hour of them spoils the cargo.
CREATE TABLE spoiling AS
  SELECT r.truck AS truck,
         clock(WINDOWSTART) AS since,
         LATEST_BY_OFFSET(goods) AS goods,
         MAX(celsius) AS peak
  FROM readings r JOIN cargo c ON r.truck = c.truck
  WINDOW HOPPING (SIZE 15 MINUTES, ADVANCE BY 5 MINUTES, GRACE PERIOD 1 MINUTE)
  GROUP BY r.truck
  HAVING MIN(celsius - warmest) > 0 AND COUNT(*) >= 3
  EMIT FINAL;

CREATE STREAM door_opened AS
  SELECT truck, clock(taken) AS seen, rise
  FROM (SELECT truck, taken, celsius - LAG(celsius) OVER (PARTITION BY truck) AS rise
        FROM readings) changes
  WHERE rise > 3;
