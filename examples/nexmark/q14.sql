-- Bids of 1 to 50 million euros, with the part of the day and a count of letters.
CREATE STREAM q14 AS
WITH converted AS (
    SELECT auction, bidder, price * 0.908 AS price, date_time, extra,
           date_time / 3600000 % 24 AS hour
    FROM bid
)
SELECT auction, bidder, price,
       CASE WHEN hour BETWEEN 8 AND 18 THEN 'dayTime'
            WHEN hour <= 6 OR hour >= 20 THEN 'nightTime'
            ELSE 'otherTime' END AS bid_time_type,
       date_time, extra,
       LEN(extra) - LEN(REPLACE(extra, 'c', '')) AS c_counts
FROM converted
WHERE price > 1000000 AND price < 50000000;
