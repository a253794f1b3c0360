-- How healthy was each hour? Time buckets, with a distinct count in each.
SELECT date_trunc('hour', ts) AS hour_start,
       count(*) AS requests,
       count(*) FILTER (WHERE status >= 500) AS failures,
       count(DISTINCT user_id) AS users,
       avg(latency_ms) AS mean_latency
FROM logs
GROUP BY 1
ORDER BY hour_start;
