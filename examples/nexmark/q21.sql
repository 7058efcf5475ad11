-- The bids that have a channel id: a fixed one for the four big channels, or else the URL's.
CREATE STREAM q21 AS
WITH labelled AS (
    SELECT auction, bidder, price, channel,
           CASE LCASE(channel)
               WHEN 'apple' THEN '0'
               WHEN 'google' THEN '1'
               WHEN 'facebook' THEN '2'
               WHEN 'baidu' THEN '3'
               ELSE REGEXP_EXTRACT('(?:^|&)channel_id=([^&]*)', url, 1)
           END AS channel_id
    FROM bid
)
SELECT *
FROM labelled
WHERE channel_id IS NOT NULL;
