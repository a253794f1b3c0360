-- Who are our hundred most valuable customers over all years, and through which channels do they buy?
-- Heavy: every sale of the three channels, grouped by customer.
WITH purchases AS (
    SELECT 'store' AS channel, ss_customer_sk AS buyer, ss_sold_date_sk AS day_sk, ss_net_paid AS paid
    FROM store_sales
    UNION ALL
    SELECT 'catalog', cs_bill_customer_sk, cs_sold_date_sk, cs_net_paid
    FROM catalog_sales
    UNION ALL
    SELECT 'web', ws_bill_customer_sk, ws_sold_date_sk, ws_net_paid
    FROM web_sales
)
SELECT c_customer_id, c_first_name, c_last_name, ca_state,
       sum(paid) AS lifetime_value,
       sum(CASE WHEN channel = 'store' THEN paid ELSE 0 END) AS in_store,
       sum(CASE WHEN channel = 'catalog' THEN paid ELSE 0 END) AS by_catalog,
       sum(CASE WHEN channel = 'web' THEN paid ELSE 0 END) AS on_web,
       min(d_date) AS first_purchase,
       max(d_date) AS last_purchase
FROM purchases
JOIN date_dim ON d_date_sk = day_sk
JOIN customer ON c_customer_sk = buyer
JOIN customer_address ON ca_address_sk = c_current_addr_sk
GROUP BY c_customer_id, c_first_name, c_last_name, ca_state
ORDER BY lifetime_value DESC NULLS LAST, c_customer_id
LIMIT 100;
