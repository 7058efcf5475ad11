CREATE STREAM results WITH (KAFKA_TOPIC = '${output}') AS
SELECT auction, bidder, price, seller, category
FROM bid
JOIN lot ON auction = id;
