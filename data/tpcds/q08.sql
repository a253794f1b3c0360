-- Which income bands lean on coupons, and what margin do they leave us?
-- Moderate: a snowflake join over all years, with conditional aggregates.
SELECT ib_lower_bound, ib_upper_bound,
       count(*) AS lines_sold,
       count(CASE WHEN ss_coupon_amt > 0 THEN 1 END) AS lines_with_coupon,
       sum(ss_coupon_amt) AS coupons_redeemed,
       100 * sum(ss_net_profit) / sum(ss_net_paid) AS margin_percent
FROM store_sales
JOIN household_demographics ON hd_demo_sk = ss_hdemo_sk
JOIN income_band ON ib_income_band_sk = hd_income_band_sk
GROUP BY ib_lower_bound, ib_upper_bound
ORDER BY ib_lower_bound;
