-- The bids on each auction in every 10 s.
SELECT auction, date_time // 10000 * 10000 AS starttime, count(*) AS bids
FROM bid
GROUP BY ALL
