-- Visits and popular pages, from a web server's access log.

CREATE STREAM requests (
  visitor STRING,
  url STRING,
  status INT,
  client STRUCT<agent STRING, country STRING>,
  received BIGINT
) WITH (TIMESTAMP = 'received');

CREATE STREAM views AS
  SELECT visitor, URL_EXTRACT_PATH(url) AS page, URL_EXTRACT_PARAMETER(url, 'from') AS campaign
  FROM requests
  WHERE status = 200 AND LCASE(client->agent) NOT LIKE '%bot%';

-- A visit ends after half an hour without a page view.
CREATE TABLE visits AS
  SELECT visitor,
         (WINDOWEND - WINDOWSTART) / 1000 AS duration_s,
         EARLIEST_BY_OFFSET(campaign) AS campaign,
         COLLECT_LIST(page) AS pages
  FROM views
  WINDOW SESSION (30 MINUTES, GRACE PERIOD 1 MINUTE)
  GROUP BY visitor
  EMIT FINAL;

CREATE TABLE top_pages AS
  SELECT page, COUNT(DISTINCT visitor) AS visitors, COUNT(*) AS hits
  FROM views
  GROUP BY page
  ORDER BY visitors DESC, hits DESC
  LIMIT 3;
