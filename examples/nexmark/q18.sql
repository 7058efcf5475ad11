-- Each bidder's latest bid on each auction.
CREATE TABLE q18 AS
SELECT *
FROM bid
QUALIFY ROW_NUMBER() OVER (PARTITION BY auction, bidder ORDER BY date_time DESC) = 1;
