-- Does a deep discount move more units through the catalog, or only give the margin away?
-- Moderate: no join, decimal arithmetic and a computed group key.
SELECT CASE
           WHEN cs_sales_price >= 0.9 * cs_list_price THEN '0-10%'
           WHEN cs_sales_price >= 0.7 * cs_list_price THEN '10-30%'
           WHEN cs_sales_price >= 0.5 * cs_list_price THEN '30-50%'
           ELSE 'over 50%'
       END AS discount,
       count(*) AS lines_sold,
       avg(cs_quantity) AS mean_units,
       sum((cs_sales_price - cs_wholesale_cost) * cs_quantity) AS gross_margin
FROM catalog_sales
WHERE cs_list_price > 0 AND cs_sales_price IS NOT NULL
GROUP BY 1
ORDER BY discount;
