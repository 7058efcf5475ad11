-- Who in California, Idaho or Oregon is selling something in category 10?
CREATE STREAM q3 AS
SELECT p.name, p.city, p.state, a.id
FROM auction a
JOIN person p ON p.id = a.seller
WHERE a.category = 10 AND p.state IN ('CA', 'ID', 'OR');
