-- Every bid, with its bidder and each auction that the bidder sells.
CREATE STREAM q23 AS
SELECT b.bidder, b.price, b.channel, b.url, b.extra AS bid_extra,
       p.id AS person_id, p.name, p.email_address, p.credit_card, p.city, p.state,
       p.extra AS person_extra,
       a.item_name, a.description, a.initial_bid, a.reserve, a.date_time AS auction_date_time,
       a.expires, a.seller, a.category, a.extra AS auction_extra
FROM person p
JOIN auction a ON a.seller = p.id
JOIN bid b ON b.bidder = p.id;
