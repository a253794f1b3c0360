-- How do the parts of the site differ? substr and length on every URL.
SELECT substr(url, 26, 4) AS section,
       count(*) AS requests,
       avg(length(url)) AS mean_length,
       max(length(url)) AS longest,
       sum(CASE WHEN cached THEN bytes ELSE 0 END) AS cached_bytes
FROM logs
GROUP BY 1
ORDER BY section;
