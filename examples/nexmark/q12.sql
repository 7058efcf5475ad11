-- How many bids each bidder makes in every 10 seconds.
CREATE TABLE q12 AS
SELECT bidder, COUNT(*) AS bid_count, WINDOWSTART AS starttime, WINDOWEND AS endtime
FROM bid
WINDOW TUMBLING (SIZE 10 SECONDS, GRACE PERIOD 2 SECONDS)
GROUP BY bidder;
