-- How many bids each bidder makes in a session, which a pause of over 10 seconds ends.
CREATE TABLE q11 AS
SELECT bidder, COUNT(*) AS bid_count, WINDOWSTART AS starttime, WINDOWEND + 10000 AS endtime
FROM bid
WINDOW SESSION (10 SECONDS, GRACE PERIOD 2 SECONDS)
GROUP BY bidder;
