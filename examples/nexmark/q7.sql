-- The highest bids of every 10 seconds.
CREATE TABLE q7 AS
SELECT auction, bidder, price, date_time, extra
FROM bid
QUALIFY RANK() OVER (PARTITION BY date_time / 10000 ORDER BY price DESC) = 1;
