-- The bids of a million or more.
SELECT auction, bidder, price
FROM bid
WHERE price >= 1000000
