-- Every bid, with a value that is looked up in a table.
CREATE STREAM q13 AS
SELECT auction, bidder, price, date_time, value
FROM (SELECT *, auction % 10000 AS slot FROM bid) b
JOIN side_input s ON s.key = b.slot;
