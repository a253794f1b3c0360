-- Which pages are served most? A skewed text key with millions of groups, and a top-k.
SELECT url, count(*) AS requests, sum(bytes) AS total_bytes
FROM logs
WHERE status = 200
GROUP BY url
ORDER BY requests DESC, url
LIMIT 20;
