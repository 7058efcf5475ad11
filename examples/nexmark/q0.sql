-- Every bid, less its channel and URL.
CREATE STREAM q0 AS
SELECT auction, bidder, price, date_time, extra
FROM bid;
