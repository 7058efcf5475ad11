-- The mean winning price in each category.
CREATE TABLE q4 AS
WITH sale AS (
    SELECT a.id, a.category, MAX(b.price) AS price
    FROM auction a
    JOIN bid b GRACE PERIOD 2 SECONDS
        ON b.auction = a.id AND b.date_time BETWEEN a.date_time AND a.expires
    GROUP BY a.id, a.category
)
SELECT category, AVG(price) AS avg_price
FROM sale
GROUP BY category;
