-- Which calls of the API were slowest in one week? A top-k of wide rows.
SELECT request_id, ts, client_ip, method, url, status, latency_ms, user_agent
FROM logs
WHERE ts >= TIMESTAMP '2024-03-11 00:00:00' AND ts < TIMESTAMP '2024-03-18 00:00:00'
  AND url LIKE 'https://shop.example.com/api/%'
ORDER BY latency_ms DESC, request_id
LIMIT 50;
