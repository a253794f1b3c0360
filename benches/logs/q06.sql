-- Which other sites send the most users? The key is cut out of a string.
SELECT split_part(referrer, '/', 3) AS site, count(DISTINCT user_id) AS users, count(*) AS requests
FROM logs
WHERE referrer NOT LIKE 'https://shop.example.com/%'
GROUP BY 1
ORDER BY users DESC, site
LIMIT 20;
