-- People who register and open an auction within the same 10 seconds.
CREATE STREAM q8 AS
WITH newcomer AS (
    SELECT id, name, WINDOWSTART AS starttime
    FROM person
    WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 2 SECONDS)
    GROUP BY id, name
    EMIT FINAL
), selling AS (
    SELECT seller, WINDOWSTART AS starttime
    FROM auction
    WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 2 SECONDS)
    GROUP BY seller
    EMIT FINAL
)
SELECT n.id, n.name, n.starttime
FROM newcomer n
JOIN selling s ON s.seller = n.id AND s.starttime = n.starttime;
