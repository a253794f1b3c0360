-- How long does each carrier leave a catalog order waiting, and what does it charge for a unit?
-- Moderate: arithmetic on every row of a year.
SELECT sm_carrier,
       count(*) AS shipments,
       avg(cs_ship_date_sk - cs_sold_date_sk) AS mean_wait_in_days,
       max(cs_ship_date_sk - cs_sold_date_sk) AS longest_wait_in_days,
       sum(cs_ext_ship_cost) / sum(cs_quantity) AS cost_per_unit
FROM catalog_sales
JOIN ship_mode ON sm_ship_mode_sk = cs_ship_mode_sk
JOIN date_dim ON d_date_sk = cs_sold_date_sk
WHERE d_year = 2002
GROUP BY sm_carrier
ORDER BY sm_carrier;
