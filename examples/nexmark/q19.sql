-- The ten highest bids on each auction, the earlier of equals first.
CREATE TABLE q19 AS
SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, date_time) AS rank_number
FROM bid
QUALIFY rank_number <= 10;
