-- Each seller's mean winning price over the ten sales that close last.
CREATE TABLE q6 AS
WITH sale AS (
    SELECT a.id, a.seller, a.expires, b.price
    FROM auction a
    JOIN bid b GRACE PERIOD 2 SECONDS
        ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
    QUALIFY ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC) = 1
), recent AS (
    SELECT seller, price
    FROM sale
    QUALIFY ROW_NUMBER() OVER (PARTITION BY seller ORDER BY expires DESC, id DESC) <= 10
)
SELECT seller, AVG(price) AS avg_price
FROM recent
GROUP BY seller;
