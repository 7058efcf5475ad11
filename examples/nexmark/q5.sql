-- The auctions with the most bids in the last 10 seconds, every 2 seconds.
CREATE TABLE q5 AS
WITH tally AS (
    SELECT auction, COUNT(*) AS num, WINDOWSTART AS starttime
    FROM bid
    WINDOW HOPPING (SIZE 10 SECONDS, ADVANCE BY 2 SECONDS, GRACE PERIOD 2 SECONDS)
    GROUP BY auction
    EMIT FINAL
)
SELECT auction, num, starttime
FROM tally
QUALIFY RANK() OVER (PARTITION BY starttime ORDER BY num DESC) = 1;
