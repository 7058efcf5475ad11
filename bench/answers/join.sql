-- Every bid, with the seller and the category of its auction.
SELECT b.auction, b.bidder, b.price, a.seller, a.category
FROM bid b
JOIN auction a ON a.id = b.auction
