-- Which product classes were most often nearly out of stock in 2001, and in which warehouse?
-- Moderate: a selective filter on the longest table.
SELECT w_warehouse_id, i_category, i_class,
       count(*) AS low_stock_weeks,
       count(DISTINCT inv_item_sk) AS products_affected
FROM inventory
JOIN date_dim ON d_date_sk = inv_date_sk
JOIN warehouse ON w_warehouse_sk = inv_warehouse_sk
JOIN item ON i_item_sk = inv_item_sk
WHERE d_year = 2001 AND inv_quantity_on_hand < 10
GROUP BY w_warehouse_id, i_category, i_class
ORDER BY low_stock_weeks DESC, w_warehouse_id, i_category, i_class
LIMIT 50;
