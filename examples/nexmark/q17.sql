-- Each auction's bids and prices, day by day.
CREATE TABLE q17 AS
SELECT auction, day,
       COUNT(*) AS total_bids,
       COUNT(*) FILTER (WHERE price < 10000) AS rank1_bids,
       COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS rank2_bids,
       COUNT(*) FILTER (WHERE price >= 1000000) AS rank3_bids,
       MIN(price) AS min_price, MAX(price) AS max_price,
       AVG(price) AS avg_price, SUM(price) AS sum_price
FROM (SELECT *, CAST(CAST(FROM_UNIXTIME(date_time) AS DATE) AS STRING) AS day FROM bid)
GROUP BY auction, day;
