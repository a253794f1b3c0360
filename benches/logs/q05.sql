-- Which people download most? An integer key with millions of groups, after a match that ignores case.
SELECT user_id, sum(bytes) AS total_bytes, count(*) AS requests, max(ts) AS last_seen
FROM logs
WHERE user_id IS NOT NULL AND user_agent NOT ILIKE '%bot%' AND user_agent NOT LIKE '%Crawler%'
GROUP BY user_id
ORDER BY total_bytes DESC, user_id
LIMIT 25;
