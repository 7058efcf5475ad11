-- Every bid, with the day and the minute that would name its partition in a file system.
CREATE STREAM q10 AS
SELECT auction, bidder, price, date_time, extra,
       FORMAT_TIMESTAMP(FROM_UNIXTIME(date_time), 'yyyy-MM-dd', 'UTC') AS dt,
       FORMAT_TIMESTAMP(FROM_UNIXTIME(date_time), 'HH:mm', 'UTC') AS hm
FROM bid;
