-- Both topics are keyed by the auction, and a bid's record has its event time.
CREATE STREAM bid (
    auction BIGINT KEY, bidder BIGINT, price BIGINT, channel STRING, url STRING,
    date_time BIGINT, extra STRING
) WITH (KAFKA_TOPIC = 'bid', KEY_FORMAT = 'KAFKA', VALUE_FORMAT = 'JSON');

CREATE TABLE lot (id BIGINT PRIMARY KEY, seller BIGINT, category BIGINT)
WITH (KAFKA_TOPIC = 'lot', KEY_FORMAT = 'KAFKA', VALUE_FORMAT = 'JSON');
