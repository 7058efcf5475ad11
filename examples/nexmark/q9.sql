-- Each auction with its winning bid: the highest, and the earlier of equals.
CREATE TABLE q9 AS
SELECT a.*, b.auction, b.bidder, b.price, b.date_time AS bid_date_time, b.extra AS bid_extra
FROM auction a
JOIN bid b GRACE PERIOD 2 SECONDS
    ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
QUALIFY ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time) = 1;
