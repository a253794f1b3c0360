-- How large is the audience? Distinct counts of numbers and of text over the whole table.
SELECT count(DISTINCT user_id) AS users, count(DISTINCT session_id) AS sessions, count(DISTINCT url) AS urls
FROM logs;
