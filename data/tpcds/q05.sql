-- At which hours of which days do the tills ring up the most in December, so that we can staff them?
-- Moderate: a star join into few groups.
SELECT d_dow, d_day_name, t_hour, count(*) AS lines_rung_up, sum(ss_quantity) AS units
FROM store_sales
JOIN date_dim ON d_date_sk = ss_sold_date_sk
JOIN time_dim ON t_time_sk = ss_sold_time_sk
WHERE d_moy = 12
GROUP BY d_dow, d_day_name, t_hour
ORDER BY lines_rung_up DESC, d_dow, t_hour
LIMIT 25;
