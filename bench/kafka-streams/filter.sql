CREATE STREAM results WITH (KAFKA_TOPIC = '${output}') AS
SELECT auction, bidder, price
FROM bid
WHERE price >= 1000000;
