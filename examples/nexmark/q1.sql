-- Every bid, converted from dollars to euros.
CREATE STREAM q1 AS
SELECT auction, bidder, price * 0.908 AS price, date_time, extra
FROM bid;
