-- Does each department take more on a weekend day than on a weekday?
-- Moderate: a star join with a distinct count.
SELECT i_category, d_weekend,
       count(DISTINCT d_date_sk) AS trading_days,
       sum(ss_net_paid) AS takings,
       sum(ss_net_paid) / count(DISTINCT d_date_sk) AS takings_per_day
FROM store_sales
JOIN date_dim ON d_date_sk = ss_sold_date_sk
JOIN item ON i_item_sk = ss_item_sk
WHERE d_year = 2000 AND i_category IS NOT NULL
GROUP BY i_category, d_weekend
ORDER BY i_category, d_weekend;
