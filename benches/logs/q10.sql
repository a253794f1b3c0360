-- Which three missing pages do phones ask for most, in each country? A top-k within groups.
WITH misses AS (
    SELECT country, url, count(*) AS requests, count(DISTINCT client_ip) AS clients
    FROM logs
    WHERE status = 404 AND user_agent LIKE '%Mobile%'
    GROUP BY country, url
), ranked AS (
    SELECT *, row_number() OVER (PARTITION BY country ORDER BY requests DESC, url) AS place
    FROM misses
)
SELECT country, place, url, requests, clients
FROM ranked
WHERE place <= 3
ORDER BY country, place;
