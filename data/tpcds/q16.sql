-- How many promotions did we start each year, how long did they run, and how many went out by post?
-- Small: for the CPU.
SELECT d_year, count(*) AS promotions,
       avg(p_end_date_sk - p_start_date_sk) AS mean_length_in_days,
       count(CASE WHEN p_channel_dmail = 'Y' THEN 1 END) AS by_post,
       sum(p_cost) AS cost
FROM promotion
JOIN date_dim ON d_date_sk = p_start_date_sk
GROUP BY d_year
ORDER BY d_year;
