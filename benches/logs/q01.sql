-- How much traffic did the campaigns for shoes bring? A search within many distinct strings.
SELECT count(*) AS requests, sum(bytes) AS total_bytes, min(ts) AS earliest, max(ts) AS latest
FROM logs
WHERE url LIKE '%/shoes%utm_source=%';
