-- How many sessions go from a search to a product to the checkout, each day? Two levels of groups.
WITH sessions AS (
    SELECT session_id,
           min(ts) AS started,
           max(CASE WHEN url LIKE '%/search?%' THEN 1 ELSE 0 END) AS searched,
           max(CASE WHEN url LIKE '%/product/%' THEN 1 ELSE 0 END) AS viewed,
           max(CASE WHEN url LIKE '%/checkout/%' AND method = 'POST' THEN 1 ELSE 0 END) AS paid
    FROM logs
    GROUP BY session_id
)
SELECT CAST(started AS DATE) AS start_day,
       count(*) AS sessions,
       sum(searched) AS searched,
       sum(searched * viewed) AS also_viewed,
       sum(searched * viewed * paid) AS also_paid
FROM sessions
GROUP BY 1
ORDER BY start_day;
