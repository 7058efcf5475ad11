-- Every bid, with the first three directories of its URL.
CREATE STREAM q22 AS
SELECT auction, bidder, price, channel, parts[4] AS dir1, parts[5] AS dir2, parts[6] AS dir3
FROM (SELECT *, SPLIT(url, '/') AS parts FROM bid);
